//! The CRDs of provider configs, and of the records of their use.

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition,
};
use longeron_core::{access::AccessRule, wire::Conditions};
use longeron_kube::internal::crd::{
    definition::{Definition, age_column, column, condition_column},
    fields::{described, integer, object, string, time},
    schema,
};

use super::{declaration::with_versions, paths, reference};
use crate::Connect;
use crate::family::{ConfigKind, Family, Scope};

/// The field of a `ClusterProviderConfig`'s spec that the framework adds.
pub(crate) const ACCESS: &str = "access";

/// Whether the provider's config has a field of that name for a purpose of its own.
pub(crate) fn has_own_access<C: Connect>() -> bool {
    schema::of_object::<C::Config>().is_ok_and(|spec| spec["properties"].get(ACCESS).is_some())
}

/// The CRD of one kind of provider config.
pub(crate) fn config<C: Connect>(family: &Family, kind: ConfigKind) -> Result<CustomResourceDefinition> {
    let (scope, users) = match kind {
        ConfigKind::Legacy => (Scope::Cluster, "cluster-scoped resources"),
        ConfigKind::Cluster => (Scope::Cluster, "namespaced resources in any namespace"),
        ConfigKind::Namespaced => (Scope::Namespaced, "resources in the same namespace"),
    };
    let mut spec = schema::of_object::<C::Config>().context("cannot describe the spec of a provider config")?;
    if kind == ConfigKind::Namespaced {
        paths::default_namespaces(&mut spec);
    }
    if kind == ConfigKind::Cluster && !has_own_access::<C>() {
        let about = "Who may use this config, and for what. With any rule present, what no rule allows is refused. With \
                     none, every namespace may create resources, but may not import any or create one that serves the \
                     whole instance.";
        spec["properties"][ACCESS] = described(about, schema::of::<Vec<AccessRule>>()?);
        spec["properties"][ACCESS]["maxItems"] = 1000.into();
    }
    let status = [
        ("conditions", schema::of::<Conditions>()?),
        ("credentialExpiresAt", time("When the credential stops working, if the server says.")),
        ("observedGeneration", integer("The `metadata.generation` that this status describes.")),
        ("users", integer("How many resources use this config. Its deletion waits until there are none.")),
    ];
    let fields = [
        ("spec", described("Where to connect, and with which credential.", spec)),
        ("status", object("Whether this config works, and whether it is in use.", &[], status)),
    ];
    let secret_name = column("SECRET-NAME", "string", ".spec.credentials.secretRef.name");
    Definition {
        resource: family.config(kind),
        scope,
        categories: categories(family),
        columns: vec![
            condition_column("Ready"),
            column("USERS", "integer", ".status.users"),
            age_column(),
            CustomResourceColumnDefinition { priority: Some(1), ..secret_name },
        ],
        schema: object(&format!("Tells provider-{} how to connect for {users}.", family.name), &["spec"], fields),
    }
    .build()
    .and_then(|crd| with_versions(crd, C::OTHER_VERSIONS))
}

/// The CRD of `ProviderConfigUsage`, for resources of this scope.
pub(crate) fn usage<C: Connect>(family: &Family, scope: Scope) -> Result<CustomResourceDefinition> {
    let resource = [
        ("apiVersion", string("The resource's API group and version.")),
        ("kind", string("The resource's kind.")),
        ("name", string("The resource's name.")),
        ("uid", string("The resource's UID.")),
    ];
    let fields = [
        ("providerConfigRef", reference::provider_config("The provider config that is in use.", scope)),
        ("resourceRef", object("The resource that uses it.", &["apiVersion", "kind", "name"], resource)),
    ];
    let description = "Records that a resource uses a provider config, so that the config outlives it. The provider \
                       writes these itself.";
    Definition {
        resource: family.usage(scope),
        scope,
        categories: categories(family),
        columns: vec![
            age_column(),
            column("CONFIG-NAME", "string", ".providerConfigRef.name"),
            column("RESOURCE-KIND", "string", ".resourceRef.kind"),
            column("RESOURCE-NAME", "string", ".resourceRef.name"),
        ],
        schema: object(description, &["providerConfigRef", "resourceRef"], fields),
    }
    .build()
    .and_then(|crd| with_versions(crd, C::OTHER_VERSIONS))
}

fn categories(family: &Family) -> Vec<&'static str> {
    vec!["crossplane", "provider", family.name]
}
