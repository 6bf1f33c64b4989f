//! The CRD of `ClaimOffer`.

use anyhow::Result;
use claims_api_types::{ClaimOfferSpec, GROUP, VERSION};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::ApiResource;
use longeron_kube::internal::cluster::resource;
use longeron_kube::internal::crd::{
    definition::{Definition, Scope, age_column, column, condition_column},
    fields::object,
    schema,
};

use super::derive::common_status;

pub(super) fn kind() -> ApiResource {
    resource(GROUP, VERSION, "ClaimOffer", "claimoffers")
}

pub(super) fn crd() -> Result<CustomResourceDefinition> {
    let status = common_status()?.into_iter().filter(|(name, _)| *name != "connectionDetails");
    let fields = [
        ("spec", schema::of_object::<ClaimOfferSpec>()?),
        ("status", object("Whether claims are being bound, and if not, why.", &[], status)),
    ];
    Definition {
        resource: kind(),
        scope: Scope::Cluster,
        categories: vec!["longeron"],
        columns: vec![
            condition_column("Ready"),
            column("REASON", "string", ".status.conditions[?(@.type=='Ready')].reason"),
            column("CLAIM", "string", ".spec.claimNames.kind"),
            column("COMPOSITE", "string", ".spec.compositeRef.kind"),
            age_column(),
        ],
        schema: object("Offers a namespaced claim for a cluster-scoped kind.", &["spec"], fields),
    }
    .build()
}
