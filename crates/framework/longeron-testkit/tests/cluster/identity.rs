use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{Event, Pod, Secret};
use k8s_openapi::api::events;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use longeron_testkit::{Cluster, eventually};
use serde_json::{Value, from_value, json};

use crate::{widget, widget_crd};

fn is_forbidden<T>(outcome: kube::Result<T>) -> bool {
    matches!(outcome, Err(kube::Error::Api(status)) if status.code == 403)
}

fn secret_owned_by(name: &str, api_version: &str, kind: &str) -> Result<Secret> {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "a", "uid": "1", "blockOwnerDeletion": true});
    Ok(from_value(json!({"metadata": {"name": name, "ownerReferences": [owner]}}))?)
}

#[tokio::test]
async fn a_provider_has_the_rights_that_crossplane_grants_and_no_more() -> Result<()> {
    let (cluster, crds, post) = (Cluster::start().await?, [widget_crd("rights.test")?], PostParams::default());
    cluster.install_crds(&crds).await?;
    let ns = cluster.namespace("rights").await?;
    cluster.apply(&widget("rights.test", &ns, "{}")).await?;
    let client = cluster.provider_identity("rights", &crds).await?.client()?;

    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("rights.test", "v1", "Widget"));
    let widgets = Api::<DynamicObject>::namespaced_with(client.clone(), &ns, &kind);
    widgets.patch("a", &PatchParams::default(), &Patch::Merge(json!({"spec": {"size": 2}}))).await?;
    widgets.patch_status("a", &PatchParams::default(), &Patch::Merge(json!({"status": {"phase": "Up"}}))).await?;
    Api::<Event>::namespaced(client.clone(), &ns).list(&Default::default()).await?;

    assert!(is_forbidden(widgets.delete("a", &Default::default()).await));
    assert!(is_forbidden(Api::namespaced(client.clone(), &ns).create(&post, &Pod::default()).await));
    assert!(is_forbidden(Api::namespaced(client.clone(), &ns).create(&post, &events::v1::Event::default()).await));
    assert!(is_forbidden(Api::all(client.clone()).create(&post, &crds[0]).await));

    let secrets = Api::namespaced(client, &ns);
    assert!(is_forbidden(secrets.create(&post, &secret_owned_by("theirs", "v1", "Pod")?).await));
    let ours = secret_owned_by("ours", "rights.test/v1", "Widget")?;
    eventually("it may own a Secret", async || Ok(secrets.create(&post, &ours).await?)).await?;
    Ok(())
}

#[tokio::test]
async fn the_audit_log_holds_each_request_of_one_identity_once() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let (identity, other) =
        (cluster.provider_identity("log", &[]).await?, cluster.provider_identity("log2", &[]).await?);
    assert_eq!(cluster.requests(&identity)?, []);
    other.client()?.apiserver_version().await?;

    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(identity.kubeconfig())?, &KubeConfigOptions::default())
            .await?;
    config.proxy_url = None;
    let secrets = Api::<Secret>::default_namespaced(Client::try_from(config)?);
    let dry_run = PostParams { dry_run: true, ..Default::default() };
    secrets.create(&dry_run, &from_value(json!({"metadata": {"name": "a"}}))?).await?;
    secrets.get_opt("a").await?;
    let _open = secrets.watch(&Default::default(), "0").await?;

    let mut requests = eventually("three requests are logged", async || {
        let requests = cluster.requests(&identity)?;
        ensure!(requests.len() >= 3, "{requests:?}");
        Ok(requests)
    })
    .await?;
    requests.sort_by(|a, b| a.verb.cmp(&b.verb));
    let seen: Value = requests.iter().map(|r| json!([r.verb, r.name, r.dry_run, r.code, r.is_write()])).collect();
    let expected =
        json!([["create", "a", true, 201, true], ["get", "a", false, 404, false], ["watch", null, false, 200, false]]);
    assert_eq!(seen, expected);
    assert!(requests.iter().all(|r| r.resource == "secrets" && r.namespace.as_deref() == Some("crossplane-system")));
    Ok(())
}

#[tokio::test]
async fn an_identity_has_its_rules_everywhere_or_only_in_its_own_namespace() -> Result<()> {
    let rule = |resource| from_value(json!({"apiGroups": [""], "resources": [resource], "verbs": ["list"]}));
    let identity = Cluster::shared().await?.identity("chosen", &[rule("pods")?], &[rule("secrets")?]).await?;
    let (client, all) = (identity.client()?, Default::default());
    assert_eq!(identity.namespace(), "chosen");
    let kubeconfig = Kubeconfig::read_from(identity.kubeconfig())?;
    assert_eq!(json!(kubeconfig.contexts)[0]["context"]["namespace"], "chosen");

    Api::<Pod>::all(client.clone()).list(&all).await?;
    Api::<Secret>::default_namespaced(client.clone()).list(&all).await?;
    assert!(is_forbidden(Api::<Secret>::namespaced(client.clone(), "default").list(&all).await));
    assert!(is_forbidden(Api::<Event>::default_namespaced(client).list(&all).await));
    Ok(())
}

#[tokio::test]
async fn a_bootstrap_token_authenticates() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let secret = "
apiVersion: v1
kind: Secret
metadata: {name: bootstrap-token-abcdef, namespace: kube-system}
type: bootstrap.kubernetes.io/token
stringData: {token-id: abcdef, token-secret: abcdefghijklmnop, usage-bootstrap-authentication: 'true'}";
    cluster.apply(secret).await?;
    let reviews = Api::<k8s_openapi::api::authentication::v1::TokenReview>::all(cluster.client()?);
    let review = from_value(json!({"spec": {"token": "abcdef.abcdefghijklmnop"}}))?;
    eventually("the token is accepted", async || {
        let status = reviews.create(&PostParams::default(), &review).await?.status.unwrap_or_default();
        ensure!(status.authenticated == Some(true), "{status:?}");
        Ok(())
    })
    .await
}
