use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use longeron_testkit::Cluster;
use serde_json::json;

use crate::{widget, widget_crd, widget_yaml};

#[tokio::test]
async fn an_object_is_applied_patched_listed_and_deleted() -> Result<()> {
    let cluster = Cluster::shared().await?;
    cluster.install_crds(&[widget_crd("life.test")?]).await?;
    let namespace = cluster.namespace("life").await?;
    let (v1, ns, manifest) = ("life.test/v1", Some(namespace.as_str()), widget("life.test", &namespace, "{size: 1}"));

    cluster.apply(&manifest).await?;
    cluster
        .patch(v1, "Widget", ns, "a", json!({"metadata": {"finalizers": ["a.test/b"]}, "spec": {"size": 2}}))
        .await?;
    let patched = cluster.patch_status(v1, "Widget", ns, "a", json!({"status": {"phase": "Up"}})).await?;
    assert_eq!((&patched["spec"]["size"], &patched["status"]["phase"]), (&json!(2), &json!("Up")));
    assert_eq!(cluster.list(v1, "Widget", None).await?, [patched]);
    assert!(cluster.list(v1, "Widget", Some("default")).await?.is_empty());

    cluster.apply(&manifest).await?;
    cluster.delete(&manifest).await?;
    let held = cluster.get(v1, "Widget", ns, "a").await?.unwrap();
    assert_eq!(held["spec"]["size"], 1, "applying again overrides the patch");
    assert!(held["metadata"]["deletionTimestamp"].is_string());

    cluster.patch(v1, "Widget", ns, "a", json!({"metadata": {"finalizers": null}})).await?;
    assert_eq!(cluster.get(v1, "Widget", ns, "a").await?, None);
    cluster.remove(v1, "Widget", ns, "a").await
}

#[tokio::test]
async fn one_manifest_may_define_a_kind_and_use_it() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let object = "{apiVersion: both.test/v1, kind: Widget, metadata: {name: a}}";
    cluster.apply(&format!("---{}---\n# nothing\n---\n{object}\n---\n", widget_yaml("both.test"))).await?;
    assert!(cluster.get("both.test/v1", "Widget", Some("default"), "a").await?.is_some());
    Ok(())
}

#[tokio::test]
async fn mistakes_are_explained() -> Result<()> {
    let cluster = Cluster::shared().await?;
    cluster.install_crds(&[widget_crd("strict.test")?]).await?;
    for (manifest, expected) in [
        (widget("strict.test", "default", "{size: 0}"), "spec.size in body should be greater than or equal to 1"),
        (widget("strict.test", "default", "{colour: red}"), ".spec.colour"),
        (widget("strict.test", "nowhere", "{}"), r#"namespaces "nowhere" not found"#),
        (widget("absent.test", "default", "{}"), "no kind Widget in absent.test/v1"),
        ("{apiVersion: v1, kind: Secret}".to_owned(), "/metadata/name"),
        ("{unclosed".to_owned(), "invalid YAML"),
    ] {
        let error = cluster.apply(&manifest).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{manifest}: {error}");
    }
    let error = cluster.get("v1", "Secret", None, "a").await.unwrap_err();
    assert!(error.to_string().contains("no namespace was given"), "{error}");
    Ok(())
}

#[test]
fn the_shared_cluster_outlives_the_runtimes_that_use_it() -> Result<()> {
    for _ in 0..3 {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        // Spawned, which also proves that these futures are `Send`.
        runtime.block_on(runtime.spawn(async {
            let cluster = Cluster::shared().await?;
            cluster.apply(&widget_yaml("again.test")).await?;
            cluster.install_crds(&[]).await?;
            cluster.provider_identity("again", &[]).await?;
            let name = cluster.namespace("again").await?;
            Api::<Namespace>::all(cluster.client()?).get(&name).await?;
            anyhow::Ok(())
        }))??;
    }
    Ok(())
}

#[tokio::test]
async fn kubectl_reaches_the_cluster() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let output = cluster.kubectl().args(["get", "namespace", "default", "--output=name"]).output()?;
    assert_eq!(output.stdout, b"namespace/default\n", "{output:?}");
    Ok(())
}
