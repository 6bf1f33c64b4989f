//! Asks the API server whether we may do what an offer needs.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::{api::PostParams, core::ApiResource};
use longeron_kube::internal::{cluster::in_time, share::Share};

use crate::claim::Config;

/// The label by which the Helm chart's ClusterRole aggregates permissions on offered kinds.
const AGGREGATE: &str = "longeron.dev/aggregate-to-claim-controller";

/// Says which permissions are missing and how to grant them, if any are.
pub(super) async fn missing(client: &kube::Client, share: &Share, config: &Config) -> Result<Option<String>> {
    // A share that lists its namespaces needs rights on claims only there.
    let listed = share.namespaces().listed().map(|names| names.iter().map(|name| Some(name.as_str())).collect());
    let mut needs: Vec<(_, _, _, &[&str])> = Vec::new();
    for namespace in listed.unwrap_or_else(|| vec![None]) {
        needs.push((&config.claim, None, namespace, &["get", "list", "watch", "patch"]));
        needs.push((&config.claim, Some("status"), namespace, &["patch"]));
    }
    needs.push((&config.composite, None, None, &["get", "list", "watch", "create", "patch", "delete"]));
    let mut lacking = Vec::new();
    for (kind, subresource, namespace, verbs) in needs {
        let allowed = try_join_all(verbs.iter().map(|verb| may(client, kind, subresource, namespace, verb))).await?;
        let denied: Vec<_> = verbs.iter().zip(allowed).filter(|(_, allowed)| !allowed).map(|(verb, _)| *verb).collect();
        if !denied.is_empty() {
            let resource =
                [Some(kind.plural.as_str()), subresource].into_iter().flatten().collect::<Vec<_>>().join("/");
            let place = namespace.map(|name| format!(" in {name}")).unwrap_or_default();
            lacking.push(format!("{} on {resource}{place}", denied.join(", ")));
        }
    }
    let (group, all) = (&config.claim.group, lacking.join("; "));
    let fix = format!("grant them in a ClusterRole with the label {AGGREGATE}=true");
    Ok((!all.is_empty())
        .then(|| format!("the controller lacks these rights in the API group {group}: {all}. To mend this, {fix}")))
}

async fn may(
    client: &kube::Client,
    kind: &ApiResource,
    subresource: Option<&str>,
    namespace: Option<&str>,
    verb: &str,
) -> Result<bool> {
    let attributes = ResourceAttributes {
        group: Some(kind.group.clone()),
        resource: Some(kind.plural.clone()),
        subresource: subresource.map(Into::into),
        namespace: namespace.map(Into::into),
        verb: Some(verb.into()),
        ..Default::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let (api, review) = (kube::Api::all(client.clone()), SelfSubjectAccessReview { spec, ..Default::default() });
    let answer =
        in_time(api.create(&PostParams::default(), &review)).await.context("cannot check the controller's rights")?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
