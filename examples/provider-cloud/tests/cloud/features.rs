//! Each feature that the recipes show, as a user meets it. Polling is off, so only a watch can wake an object.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use longeron::Options;
use longeron_testkit::{Cluster, Identity, Process, eventually, that};
use serde_json::{Value, json};

use crate::stand_in::{StandIn, config, object, secret};

struct World {
    cluster: &'static Cluster,
    cloud: StandIn,
    domain: String,
    namespace: String,
    identity: Identity,
    provider: Process,
}

fn spawn(domain: &str, identity: &Identity, retry: &str) -> Result<Process> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_provider-cloud"));
    command.args([
        "--api-domain",
        domain,
        "--poll=1h",
        "--retry",
        retry,
        "--creation-grace=100ms",
        "--metrics-bind-address=0",
    ]);
    command.env("KUBECONFIG", identity.kubeconfig());
    Process::spawn(command)
}

impl World {
    async fn new(name: &str, retry: &str) -> Result<Self> {
        let (cluster, cloud, domain) = (Cluster::shared().await?, StandIn::start().await?, format!("{name}.test"));
        let mut options = Options::default();
        options.api_domain = Some(domain.clone());
        let crds = provider_cloud::provider().crds(&options)?;
        cluster.install_crds(&crds).await?;
        let (namespace, identity) = (cluster.namespace(name).await?, cluster.provider_identity(name, &crds).await?);
        for object in config(&domain, &namespace, &cloud.url) {
            cluster.apply(&object.to_string()).await?;
        }
        Ok(Self { provider: spawn(&domain, &identity, retry)?, cluster, cloud, domain, namespace, identity })
    }

    fn api(&self) -> String {
        format!("cloud.m.{}/v1alpha1", self.domain)
    }

    async fn apply(&self, kind: &str, name: &str, parameters: Value) -> Result<()> {
        self.cluster.apply(&object(&self.domain, &self.namespace, kind, name, parameters).to_string()).await
    }

    async fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<()> {
        self.cluster.patch(&self.api(), kind, Some(&self.namespace), name, patch).await.map(drop)
    }

    async fn set_password(&self, password: &str) -> Result<()> {
        self.cluster.apply(&secret(&self.namespace, "password", password).to_string()).await
    }

    async fn add_bucket(&self, name: &str) -> Result<()> {
        self.apply("Bucket", name, json!({"passwordSecretRef": {"name": "password", "key": "value"}})).await
    }

    async fn get(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        self.cluster.get(&self.api(), kind, Some(&self.namespace), name).await
    }

    async fn delete(&self, kind: &str, name: &str) -> Result<()> {
        self.cluster.remove(&self.api(), kind, Some(&self.namespace), name).await?;
        eventually("it is gone", async || that(self.get(kind, name).await?.is_none())).await
    }

    /// Waits for a condition such as `Ready=True`, whose message has `text`.
    async fn says(&self, kind: &str, name: &str, condition: &str, text: &str) -> Result<Value> {
        let (type_, status) = condition.split_once('=').context("no status")?;
        eventually(&format!("{name} has {condition} with {text:?}"), async || {
            let object = self.get(kind, name).await?.context("it does not exist")?;
            let is_it =
                |it: &Value| it["type"] == type_ && it["status"] == status && it["message"].to_string().contains(text);
            let conditions = &object["status"]["conditions"];
            ensure!(conditions.as_array().is_some_and(|all| all.iter().any(is_it)), "{conditions}");
            Ok(object)
        })
        .await
    }

    async fn events(&self, reason: &str) -> Result<usize> {
        Ok(self
            .cluster
            .list("v1", "Event", Some(&self.namespace))
            .await?
            .iter()
            .filter(|it| it["reason"] == reason)
            .count())
    }

    async fn has_machine_with(&self, field: &str, value: Value) -> Result<()> {
        eventually(&format!("the machine has {value}"), async || {
            let machines = self.cloud.all("machines");
            ensure!(matches!(&machines[..], [only] if only["settings"][field] == value), "{machines:?}");
            Ok(())
        })
        .await
    }
}

/// With a retry of an hour, every step that follows a failure is due to a watch.
#[tokio::test]
async fn a_source_is_awaited_followed_and_kept_to_its_namespace() -> Result<()> {
    let world = World::new("sources", "1h").await?;
    world.add_bucket("logs").await?;
    world.says("Bucket", "logs", "Synced=False", "/password: it does not exist").await?;
    for password in ["first-password", "second-password"] {
        world.set_password(&format!("{password}\n")).await?;
        eventually("it is applied", async || that(json!(world.cloud.all("buckets"))[0]["password"] == password))
            .await?;
    }
    let other = world.cluster.namespace("other").await?;
    world.cluster.apply(&secret(&other, "password", "not-yours").to_string()).await?;
    world
        .apply(
            "Bucket",
            "thief",
            json!({"passwordSecretRef": {"name": "password", "namespace": other, "key": "value"}}),
        )
        .await?;
    world.says("Bucket", "thief", "Synced=False", "may read only its own namespace").await?;
    assert_eq!(world.cloud.all("buckets").len(), 1);
    Ok(())
}

#[tokio::test]
async fn references_wait_for_their_targets_and_follow_them() -> Result<()> {
    let world = World::new("references", "50ms").await?;
    let mounts = json!([{"path": "/a", "url": "https://given.test"}, {"path": "/b", "bucketRef": {"name": "logs"}}]);
    let keys = json!([{"name": "one"}, {"name": "two"}]);
    world.apply("Machine", "web", json!({"cores": 1, "image": "debian", "keyRefs": keys, "mounts": mounts})).await?;
    world.says("Machine", "web", "Synced=False", "spec.forProvider.keyRefs: ApiKey one does not exist").await?;
    for key in ["one", "two"] {
        world.apply("ApiKey", key, json!({})).await?;
        world.says("ApiKey", key, "Ready=True", "").await?;
    }
    world.add_bucket("logs").await?;
    world.says("Machine", "web", "Synced=False", "mounts.1.bucketRef: Bucket logs is not Ready yet").await?;
    world.set_password("a-password").await?;
    let resolved = json!([{"path": "/a", "url": "https://given.test"}, {"path": "/b", "url": "https://logs.test"}]);
    world.has_machine_with("mounts", resolved).await?;
    world.says("Machine", "web", "Ready=True", "").await?;

    // The machine is settled, and is not polled.
    world.delete("ApiKey", "one").await?;
    world.has_machine_with("keys", json!(["1", "2"])).await?;
    world.apply("ApiKey", "one", json!({})).await?;
    world.has_machine_with("keys", json!(["4", "2"])).await?;
    world.patch("Machine", "web", json!({"spec": {"forProvider": {"keyRefs": [{"name": "two"}]}}})).await?;
    world.has_machine_with("keys", json!(["2"])).await?;

    world
        .patch("Machine", "web", json!({"spec": {"forProvider": {"keyRefs": null, "keys": null, "keySelector": {}}}}))
        .await?;
    world.has_machine_with("keys", json!(["4", "2"])).await?;
    let elsewhere = json!([{"path": "/b", "bucketRef": {"name": "logs", "namespace": "default"}}]);
    world.patch("Machine", "web", json!({"spec": {"forProvider": {"mounts": elsewhere}}})).await?;
    world.says("Machine", "web", "Synced=False", "in another namespace may not be read").await.map(drop)
}

#[tokio::test]
async fn an_operation_outlives_the_provider_and_its_failure_is_shown() -> Result<()> {
    let world = World::new("operations", "50ms").await?;
    world.cloud.data().delay = Duration::from_secs(3600);
    world.apply("Machine", "web", json!({"cores": 1, "image": "debian"})).await?;
    world.says("Machine", "web", "Ready=False", "waiting for the create operation 0").await?;
    world.provider.kill()?;
    let _second = spawn(&world.domain, &world.identity, "50ms")?;
    world
        .patch("Machine", "web", json!({"metadata": {"annotations": {"crossplane.io/reconcile-requested-at": "1"}}}))
        .await?;
    eventually("the new process has looked", async || that(world.events("ReconcileRequestHandled").await? > 0)).await?;
    world.cloud.data().jobs[0].due = Some(Instant::now());
    world.says("Machine", "web", "Ready=True", "").await?;
    assert_eq!(world.cloud.data().jobs.len(), 1);

    world.cloud.data().delay = Duration::ZERO;
    world.cloud.data().error = Some("no capacity");
    world.patch("Machine", "web", json!({"spec": {"forProvider": {"cores": 64}}})).await?;
    world.says("Machine", "web", "Synced=False", "has failed: no capacity").await?;
    world.cloud.data().error = None;
    world.has_machine_with("cores", json!(64)).await
}

#[tokio::test]
async fn a_replaced_key_works_until_its_overlap_ends_and_goes_with_its_object() -> Result<()> {
    let world = World::new("successors", "50ms").await?;
    world.apply("ApiKey", "ci", json!({})).await?;
    world.says("ApiKey", "ci", "Ready=True", "").await?;
    world.cluster.remove("v1", "Secret", Some(&world.namespace), "ci").await?;
    eventually("a successor is published", async || that(world.events("RotatedToken").await? == 1)).await?;
    let key = world.says("ApiKey", "ci", "TokenPublished=True", "").await?;
    assert_eq!((&key["status"]["external"]["name"], world.cloud.all("keys").len()), (&json!("2"), 2));
    // A manifest that still has the first ID must not bring that key back.
    world.patch("ApiKey", "ci", json!({"metadata": {"annotations": {"crossplane.io/external-name": "1"}}})).await?;
    world.says("ApiKey", "ci", "Synced=False", "1 has been replaced by a successor").await?;
    world.delete("ApiKey", "ci").await?;
    assert_eq!(world.cloud.all("keys"), [Value::Null; 0]);
    Ok(())
}

#[tokio::test]
async fn the_api_server_enforces_the_rules() -> Result<()> {
    let world = World::new("rules", "50ms").await?;
    for (parameters, why) in [
        (json!({"cores": 1}), "set exactly one of image, snapshot"),
        (json!({"cores": 1, "image": "a", "snapshot": "b"}), "set exactly one of image, snapshot"),
        (json!({"cores": 1, "image": "é".repeat(32)}), "shorten image to at most 63 bytes"),
    ] {
        let error = world.apply("Machine", "web", parameters).await.err().context("it was accepted")?;
        assert!(format!("{error:#}").contains(why), "{error:#}");
    }
    world.apply("Machine", "web", json!({"cores": 1, "image": "typo", "keyRefs": [{"name": "missing"}]})).await?;
    world.apply("Machine", "web", json!({"cores": 1, "image": "debian"})).await?;
    world.says("Machine", "web", "Ready=True", "").await?;
    for edit in [json!({"image": "ubuntu"}), json!({"image": null, "snapshot": "a"})] {
        let error = world
            .patch("Machine", "web", json!({"spec": {"forProvider": edit}}))
            .await
            .err()
            .context("it was accepted")?;
        assert!(format!("{error:#}").contains("spec.forProvider.image"), "{error:#}");
    }
    world.delete("Machine", "web").await
}

#[tokio::test]
async fn a_connector_has_conditions_and_events_of_its_own() -> Result<()> {
    let world = World::new("conditions", "50ms").await?;
    world.set_password("a-password").await?;
    world.add_bucket("logs").await?;
    world.says("Bucket", "logs", "Writable=True", "").await?;
    world.cloud.data().things.values_mut().for_each(|bucket| bucket["isFull"] = json!(true));
    for (request, count) in [("1", 1), ("2", 2)] {
        world
            .patch(
                "Bucket",
                "logs",
                json!({"metadata": {"annotations": {"crossplane.io/reconcile-requested-at": request}}}),
            )
            .await?;
        eventually("it is reconciled", async || that(world.events("ReconcileRequestHandled").await? == count)).await?;
    }
    world.says("Bucket", "logs", "Writable=False", "").await?;
    assert_eq!((world.events("BucketFull").await?, world.events("CustomName").await?), (1, 0));

    let parameters = json!({"passwordSecretRef": {"name": "password", "key": "value"}});
    let mut named = object(&world.domain, &world.namespace, "Bucket", "named", parameters);
    named["metadata"]["annotations"] = json!({"crossplane.io/external-name": "mine"});
    world.cluster.apply(&named.to_string()).await?;
    eventually("the connector knows who named it", async || that(world.events("CustomName").await? == 1)).await
}

#[tokio::test]
async fn objects_move_to_a_new_storage_version_and_the_old_one_can_then_go() -> Result<()> {
    let world = World::new("versions", "50ms").await?;
    let (api, name) = ("apiextensions.k8s.io/v1", format!("buckets.cloud.m.{}", world.domain));
    let crd = async || world.cluster.get(api, "CustomResourceDefinition", None, &name).await?.context("no CRD");
    let set_versions = async |versions: Value| {
        world.cluster.patch(api, "CustomResourceDefinition", None, &name, json!({"spec": {"versions": versions}})).await
    };
    let current = crd().await?["spec"]["versions"].take();
    let mut earlier = current.clone();
    (earlier[0]["storage"], earlier[1]["storage"]) = (json!(false), json!(true));
    set_versions(earlier).await?;
    world.set_password("a-password").await?;
    world.add_bucket("logs").await?;
    world.says("Bucket", "logs", "Ready=True", "").await?;
    set_versions(current.clone()).await?;
    assert!(set_versions(json!([current[0]])).await.is_err(), "the old version may still be stored");

    let mut migrate = Command::new(env!("CARGO_BIN_EXE_provider-cloud"));
    migrate.args(["migrate", "--api-domain", &world.domain]).env("KUBECONFIG", world.cluster.kubeconfig());
    let migrate = Process::spawn(migrate)?;
    assert!(
        migrate.wait().await?.success() && migrate.output().contains("v1beta1: rewrote 1 objects"),
        "{}",
        migrate.output()
    );
    set_versions(json!([current[0]])).await?;
    let newest = world.api().replace("v1alpha1", "v1beta1");
    eventually("the bucket can be deleted", async || {
        world.cluster.remove(&newest, "Bucket", Some(&world.namespace), "logs").await?;
        that(world.cloud.all("buckets").is_empty())
    })
    .await
}
