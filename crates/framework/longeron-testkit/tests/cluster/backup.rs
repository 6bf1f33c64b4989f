use std::{io::Write, process::Stdio};

use anyhow::{Context, Result};
use longeron_testkit::{Backup, Cluster, Restore};
use serde_json::{Value, json};

use crate::{widget, widget_crd};

/// A widget with a finalizer and a status, and a Secret that it owns.
struct Scene {
    cluster: &'static Cluster,
    api_version: String,
    namespace: String,
}

impl Scene {
    async fn new(group: &str) -> Result<Self> {
        let cluster = Cluster::shared().await?;
        cluster.install_crds(&[widget_crd(group)?]).await?;
        let (api_version, namespace) = (format!("{group}/v1"), cluster.namespace("backup").await?);
        cluster.apply(&widget(group, &namespace, "{size: 1}")).await?;
        let (finalizer, status) =
            (json!({"metadata": {"finalizers": ["a.test/b"]}}), json!({"status": {"phase": "Up"}}));
        cluster.patch(&api_version, "Widget", Some(&namespace), "a", finalizer).await?;
        let widget = cluster.patch_status(&api_version, "Widget", Some(&namespace), "a", status).await?;
        let owner = json!({"apiVersion": api_version, "kind": "Widget", "name": "a", "uid": widget["metadata"]["uid"]});
        let metadata = json!({"name": "s", "namespace": namespace, "ownerReferences": [owner]});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"k": "v"}});
        cluster.apply(&secret.to_string()).await?;
        Ok(Self { cluster, api_version, namespace })
    }

    async fn back_up(&self) -> Result<Backup> {
        Backup::take(self.cluster, &[(&self.api_version, "Widget"), ("v1", "Secret")], Some(&self.namespace)).await
    }

    async fn lose(&self) -> Result<Backup> {
        let backup = self.back_up().await?;
        self.cluster.lose(backup.objects()).await?;
        assert!(self.back_up().await?.objects().is_empty(), "the finalizer holds nothing");
        Ok(backup)
    }
}

#[tokio::test]
async fn velero_restores_secrets_first_with_no_status_or_owners() -> Result<()> {
    let scene = Scene::new("velero.test").await?;
    let backup = scene.lose().await?;
    assert!(backup.restore(scene.cluster, Restore::Velero).await?.is_empty());

    let restored = scene.back_up().await?;
    let ([secret, widget], [old_secret, old_widget]) = (restored.objects(), backup.objects()) else { panic!() };
    assert_eq!((&secret["data"], &secret["metadata"]["ownerReferences"]), (&old_secret["data"], &Value::Null));
    assert_eq!((&widget["status"], &widget["metadata"]["finalizers"]), (&Value::Null, &json!(["a.test/b"])));
    assert_ne!(widget["metadata"]["uid"], old_widget["metadata"]["uid"]);
    assert!(scene.cluster.collect_garbage(backup.objects()).await?.is_empty());
    assert_eq!(backup.restore(scene.cluster, Restore::Velero).await?.len(), 2, "both names are taken");
    Ok(())
}

#[tokio::test]
async fn apply_restores_what_kubectl_does_and_leaves_garbage() -> Result<()> {
    let scene = Scene::new("apply.test").await?;
    assert!(scene.cluster.collect_garbage(scene.back_up().await?.objects()).await?.is_empty());
    let dump = scene
        .cluster
        .kubectl()
        .args(["get", "secrets,widgets.apply.test", "-oyaml", "-n", &scene.namespace])
        .output()?;
    let backup = scene.lose().await?;
    let mut kubectl =
        scene.cluster.kubectl().args(["apply", "--validate=false", "-f-"]).stdin(Stdio::piped()).spawn()?;
    kubectl.stdin.take().context("no stdin")?.write_all(&dump.stdout)?;
    assert!(kubectl.wait()?.success());
    let by_kubectl = scene.lose().await?;

    backup.restore(scene.cluster, Restore::Apply).await?;
    let summary = |backup: &Backup| -> Vec<Value> {
        let summarize = |it: &Value| {
            let metadata = &it["metadata"];
            let annotations: Vec<_> =
                metadata["annotations"].as_object().into_iter().flat_map(|it| it.keys()).collect();
            json!([
                it["spec"],
                it["data"],
                it["status"],
                metadata["finalizers"],
                metadata["ownerReferences"],
                annotations
            ])
        };
        backup.objects().iter().map(summarize).collect()
    };
    assert_eq!(summary(&scene.back_up().await?), summary(&by_kubectl));

    let collected = scene.cluster.collect_garbage(backup.objects()).await?;
    assert_eq!(collected.iter().map(|it| &it["kind"]).collect::<Vec<_>>(), ["Secret"]);
    assert_eq!(scene.back_up().await?.objects().len(), 1);
    Ok(())
}

#[tokio::test]
async fn loaded_objects_keep_their_uids_and_status() -> Result<()> {
    let scene = Scene::new("load.test").await?;
    let backup = scene.lose().await?;
    scene.cluster.load(backup.objects()).await?;
    for (old, new) in backup.objects().iter().zip(scene.back_up().await?.objects()) {
        let mut expected = old.clone();
        expected["metadata"]["resourceVersion"] = new["metadata"]["resourceVersion"].clone();
        assert_eq!(*new, expected);
    }
    Ok(())
}
