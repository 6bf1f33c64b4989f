//! Asks the API server what the provider's ServiceAccount may do.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    api::authorization::v1::{SubjectAccessReview, SubjectAccessReviewStatus},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use longeron_kube::internal::cluster::{Api, ApiError, Object, Write};
use serde_json::{Value, json};

use super::Arguments;
use crate::{Check, commands::Snapshot};

/// Crossplane gives a provider's pod this label, with the name of its Provider.
const POD_LABEL: &str = "pkg.crossplane.io/provider";
const REVIEWS_AT_ONCE: usize = 16;

/// The verbs that the provider needs on one resource.
struct Need<'a> {
    group: &'a str,
    resource: &'a str,
    subresource: &'a str,
    verbs: &'a [&'a str],
}

pub(super) async fn check(
    snapshot: &Snapshot,
    crds: &[&CustomResourceDefinition],
    arguments: &Arguments,
) -> Result<Vec<Check>> {
    let unchecked = |why: String| Ok(vec![Check::warning(format!("They were not checked: {why}"))]);
    let (client, namespace) = (&snapshot.shared.client, &arguments.provider_namespace);
    let account = match &arguments.service_account {
        Some(name) => Ok(Some(name.clone())),
        None => account_of_pod(snapshot, namespace).await,
    };
    let account = match account {
        Ok(Some(account)) => account,
        Ok(None) => {
            return unchecked(format!(
                "{namespace} has no pod of this provider. Install it, or set --provider-namespace or --service-account."
            ));
        }
        Err(error) if error.is_forbidden() => return unchecked(format!("{error}. Set --service-account.")),
        Err(error) => return Err(error).context("cannot list the provider's pods"),
    };
    let user = format!("system:serviceaccount:{namespace}:{account}");
    let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
    let api = Api::of::<SubjectAccessReview>(client);
    let review = async |Need { group, resource, subresource, verbs }| {
        let mut denied = Vec::new();
        for verb in verbs {
            let attributes = json!({
                "group": group, "resource": resource, "subresource": subresource, "verb": verb,
                "namespace": arguments.namespace,
            });
            let body = json!({"spec": {"user": user, "groups": groups, "resourceAttributes": attributes}});
            let status: SubjectAccessReviewStatus = api.post(None, body, Write::Plain).await?.status()?;
            denied.extend((!status.allowed).then_some(*verb));
        }
        let name = format!("{}/{subresource}", format!("{resource}.{group}").trim_end_matches('.'));
        anyhow::Ok((!denied.is_empty()).then(|| format!("{} {}", denied.join(", "), name.trim_end_matches('/'))))
    };
    let reviews = stream::iter(needs(crds)).map(review).buffered(REVIEWS_AT_ONCE).try_collect::<Vec<_>>().await;
    let denied: Vec<_> = match reviews {
        Err(error) if error.downcast_ref().is_some_and(ApiError::is_forbidden) => return unchecked(error.to_string()),
        reviews => reviews.context("cannot review the provider's rights")?.into_iter().flatten().collect(),
    };
    Ok(vec![match denied.is_empty() {
        true => Check::ok(format!("{user} has every right that it needs.")),
        false => Check::failure(format!(
            "{user} may not {}. Check that Crossplane's RBAC manager runs, or bind a role with these rights to it.",
            denied.join("; ")
        )),
    }])
}

async fn account_of_pod(snapshot: &Snapshot, namespace: &str) -> Result<Option<String>, ApiError> {
    let pods = Api::core(&snapshot.shared.client, "Pod").list(Some(namespace), POD_LABEL).await?;
    let is_ours =
        |pod: &&Object| pod.meta.labels.get(POD_LABEL).is_some_and(|it| it.contains(snapshot.shared.family.name));
    let spec = pods.iter().find(is_ours).map(Object::spec::<Value>).transpose().map_err(ApiError::undecodable)?;
    Ok(spec.and_then(|spec| spec["serviceAccountName"].as_str().map(Into::into)))
}

fn needs<'a>(crds: &[&'a CustomResourceDefinition]) -> Vec<Need<'a>> {
    let need = |group, resource, verbs| Need { group, resource, subresource: "", verbs };
    let mut all = vec![
        need("", "secrets", &["get", "list", "watch", "create", "patch", "delete"][..]),
        need("", "configmaps", &["get", "list", "watch", "patch"]),
        need("", "events", &["create"]),
    ];
    for crd in crds {
        let (group, resource) = (crd.spec.group.as_str(), crd.spec.names.plural.as_str());
        if resource == "providerconfigusages" {
            all.push(need(group, resource, &["get", "list", "watch", "create", "patch"]));
        } else {
            all.push(need(group, resource, &["get", "list", "watch", "patch"]));
            all.push(Need { subresource: "status", ..need(group, resource, &["patch"]) });
        }
    }
    all
}
