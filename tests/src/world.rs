use std::{io::Write, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use longeron_testkit::{Cluster, eventually, that};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, Config, GROUP_ID, LoggedRequest, Owner, Profile, Role, Scope, Sim};

use crate::{conditions::check_condition, installation::Installation};

/// One test's own namespace and GitLab, with provider configs that join them.
///
/// The configs and the credential's Secret are all named after the namespace.
pub struct World {
    /// The cluster.
    pub cluster: &'static Cluster,
    /// The provider.
    pub provider: Arc<Installation>,
    /// The simulated GitLab.
    pub gitlab: Sim,
    /// The namespace.
    pub namespace: String,
}

impl World {
    /// A world served by the shared provider.
    pub async fn new() -> Result<Self> {
        Self::with(Installation::shared().await?, Config::default()).await
    }

    /// One world on the shared provider for each GitLab profile. Replicas lag by a second, within its creation grace.
    pub async fn of_each_profile() -> Result<Vec<Self>> {
        let mut worlds = Vec::new();
        for profile in Profile::each() {
            let profile = Profile { replica_lag: profile.replica_lag.and(Some(Duration::from_secs(1))), ..profile };
            worlds.push(Self::with(Installation::shared().await?, Config { profile, ..Config::default() }).await?);
        }
        Ok(worlds)
    }

    /// A world on the shared provider of every kind, with a GitLab of this profile. Its credential is that of an Owner
    /// of `acme`, whose ID is returned.
    pub async fn for_teams(profile: &str) -> Result<(Self, u64)> {
        let config = Config { profile: profile.parse()?, ..Config::default() };
        let world = Self::with(Installation::shared_for_teams().await?, config).await?;
        let user = world.gitlab.add_user("platform");
        world.gitlab.grant(user, Owner::Group(GROUP_ID), Role::Owner);
        world.set_credential(&world.gitlab.add_token(user, &[Scope::Api])).await?;
        let is_in_use = async || that(world.gitlab.requests().iter().any(|request| request.user == Some(user)));
        eventually("the provider has the credential", is_in_use).await?;
        Ok((world, user))
    }

    /// A world with a [private](Installation::private) provider, which is not started yet.
    pub async fn private() -> Result<Self> {
        Self::with(Installation::private().await?, Config::default()).await
    }

    /// A world with this provider and this kind of GitLab.
    pub async fn with(provider: Arc<Installation>, gitlab: Config) -> Result<Self> {
        let cluster = provider.cluster;
        let (gitlab, namespace) = (Sim::start_with(gitlab).await?, cluster.namespace("test").await?);
        let world = Self { cluster, provider, gitlab, namespace };
        world.set_credential(ADMIN_TOKEN).await?;
        world.apply(&world.config(true)).await?;
        if world.provider.is_shared() {
            world.apply(&world.config(false)).await?;
        }
        Ok(world)
    }

    /// The manifest of its namespaced or cluster-scoped `ProviderConfig`.
    pub fn config(&self, namespaced: bool) -> Value {
        let (name, infix) = (&self.namespace, if namespaced { ".m" } else { "" });
        json!({
            "apiVersion": format!("gitlab{infix}.{}/v1beta1", self.provider.domain),
            "kind": "ProviderConfig",
            "metadata": {"name": name, "namespace": namespaced.then_some(name)},
            "spec": {
                "baseURL": self.gitlab.url(),
                "credentials": {"source": "Secret", "secretRef": {"name": name, "namespace": name, "key": "token"}},
            },
        })
    }

    /// The manifest of a `ClusterProviderConfig` of the same name and spec, which is not applied yet.
    pub fn cluster_config(&self) -> Value {
        let mut config = self.config(true);
        (config["kind"], config["metadata"]) = (json!("ClusterProviderConfig"), json!({"name": self.namespace}));
        config
    }

    /// Writes the credential that its configs use.
    pub async fn set_credential(&self, token: &str) -> Result<()> {
        let metadata = json!({"name": self.namespace, "namespace": self.namespace});
        self.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": token}}))
            .await
    }

    /// Applies one object, server-side.
    pub async fn apply(&self, object: &Value) -> Result<()> {
        self.cluster.apply(&object.to_string()).await
    }

    /// The stored object that `manifest` describes, if there is one.
    pub async fn find(&self, manifest: &Value) -> Result<Option<Value>> {
        let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str);
        let required = |pointer| text(pointer).with_context(|| format!("the manifest has no {pointer}"));
        let (api_version, kind, name) = (required("/apiVersion")?, required("/kind")?, required("/metadata/name")?);
        self.cluster.get(api_version, kind, text("/metadata/namespace"), name).await
    }

    /// Like [`Runner::condition`](crate::Runner::condition), for any object. Returns the object.
    pub async fn condition(&self, manifest: &Value, type_: &str, status: &str, text: &str) -> Result<Value> {
        eventually(&format!("{type_} of the {} is {status}, saying {text:?}", manifest["kind"]), async || {
            let object = self.find(manifest).await?.context("it does not exist")?;
            check_condition(&object, type_, status, text).map(|()| object)
        })
        .await
    }

    /// Runs `kubectl` with `input`, on another thread so that the simulated GitLab goes on answering.
    pub(crate) async fn kubectl(&self, arguments: &[&str], input: &Value) -> Result<()> {
        let mut kubectl = self.cluster.kubectl();
        let mut child =
            kubectl.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().context("no standard input")?.write_all(input.to_string().as_bytes())?;
        let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await??;
        ensure!(output.status.success(), "kubectl failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Patches a Secret in its namespace.
    pub async fn patch_secret(&self, name: &str, patch: Value) -> Result<()> {
        self.cluster.patch("v1", "Secret", Some(&self.namespace), name, patch).await.map(drop)
    }

    /// Deletes a Secret in its namespace.
    pub async fn remove_secret(&self, name: &str) -> Result<()> {
        self.cluster.remove("v1", "Secret", Some(&self.namespace), name).await
    }

    /// The requests to GitLab so far whose path ends in `suffix`.
    pub fn requests_to(&self, suffix: &str) -> Vec<LoggedRequest> {
        self.gitlab.requests().into_iter().filter(|request| request.path.ends_with(suffix)).collect()
    }

    /// The IDs of all runners in GitLab, oldest first.
    pub fn runner_ids(&self) -> Vec<u64> {
        self.gitlab.runners().iter().map(|runner| runner.id).collect()
    }

    /// The method and path of each request to GitLab that could have changed something.
    pub fn gitlab_writes(&self) -> Vec<String> {
        let writes = self.gitlab.requests().into_iter().filter(|it| it.method != "GET" && !it.path.contains("graphql"));
        writes.map(|request| format!("{} {}", request.method, request.path)).collect()
    }
}

impl Drop for World {
    /// Removes the credential, so that the shared provider stops calling this port. Another test's GitLab may get it.
    fn drop(&mut self) {
        if self.provider.is_shared() {
            let mut kubectl = self.cluster.kubectl();
            kubectl.args(["-n", &self.namespace, "patch", "secret", &self.namespace, "-p", r#"{"data":null}"#]);
            _ = kubectl.output();
        }
    }
}
