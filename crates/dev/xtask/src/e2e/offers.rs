//! An offer for a plain CRD, whose permissions reach the claim controller through the chart's aggregated ClusterRole.

use anyhow::{Result, ensure};
use longeron_testkit::that;
use serde_json::{Value, json};

use crate::e2e::{
    chart::RELEASE,
    kubectl::{all, apply, delete, get, gone, ready_reason, until},
};

const GROUP: &str = "offers.longeron.test";

/// A ClaimOffer that is named after the claim's plural.
pub(crate) fn offer(api_version: &str, composite: &str, kind: &str, plural: &str) -> Value {
    json!({
        "apiVersion": "claims.longeron.dev/v1alpha1",
        "kind": "ClaimOffer",
        "metadata": {"name": plural},
        "spec": {
            "compositeRef": {"apiVersion": api_version, "kind": composite},
            "claimNames": {"kind": kind, "plural": plural},
        },
    })
}

pub(crate) async fn permissions() -> Result<()> {
    let api_version = format!("{GROUP}/v1");
    let (claims, composites) = (format!("crds lockers.{GROUP}"), format!("xlockers.{GROUP}"));
    let offer = [offer(&api_version, "XLocker", "Locker", "lockers")];
    apply(&[composite_crd()]).await?;
    apply(&offer).await?;
    let message = ready_reason("claimoffers lockers", "MissingRights").await?;
    let named = ["xlockers", "lockers/status", "create", "watch"].iter().all(|word| message.contains(word));
    ensure!(named, "the offer does not say what it lacks: {message}");
    ensure!(get(&claims).await?.is_null(), "there is a kind that the controller could not serve");

    apply(&[role()]).await?;
    ready_reason("claimoffers lockers", "Offered").await?;
    let metadata = json!({"name": "mine", "namespace": RELEASE});
    let claim = [json!({"apiVersion": api_version, "kind": "Locker", "metadata": metadata, "spec": {"size": 3}})];
    apply(&claim).await?;
    until("the claim has its composite", async || {
        that(all(&composites).await?.iter().map(|it| &it["spec"]["size"]).eq([3]))
    })
    .await?;

    delete(&claim).await?;
    gone(&composites).await?;
    delete(&offer).await?;
    gone(&claims).await?;
    delete(&[role(), composite_crd()]).await
}

fn composite_crd() -> Value {
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("xlockers.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": "XLocker", "plural": "xlockers"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

fn role() -> Value {
    let rule = |resource, verbs: &[&str]| json!({"apiGroups": [GROUP], "resources": [resource], "verbs": verbs});
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "longeron-e2e-lockers", "labels": {"longeron.dev/aggregate-to-claim-controller": "true"}},
        "rules": [
            rule("lockers", &["get", "list", "watch", "patch"]),
            rule("lockers/status", &["patch"]),
            rule("xlockers", &["get", "list", "watch", "create", "patch", "delete"]),
        ],
    })
}
