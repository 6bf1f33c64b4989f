//! Two clusters, and the provider in one of them with only the shipped RBAC rules.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use longeron_testkit::{Cluster, Identity, Process};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub(crate) const API: &str = "bootstrap.longeron.dev/v1alpha1";
pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_provider-bootstrap");

pub(crate) struct TestEnv {
    /// Where the provider runs. The config `default` names it.
    pub(crate) local: &'static Cluster,
    /// The config `remote` names it.
    pub(crate) remote: Cluster,
    pub(crate) identity: Identity,
    pub(crate) provider: Process,
}

impl TestEnv {
    pub(crate) async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<TestEnv> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    async fn start() -> Result<Self> {
        let (local, remote) = tokio::try_join!(Cluster::shared(), Cluster::start())?;
        let crds: Vec<_> = serde_saphyr::from_multiple(&output(Command::new(BINARY).arg("crds"))?)?;
        local.install_crds(&crds).await?;
        let identity = local.provider_identity("longeron-bootstrap", &crds).await?;
        let joins: Vec<Value> =
            serde_saphyr::from_multiple(include_str!("../../../../../package/rbac/bootstrap-joins.yaml"))?;
        for object in joins.iter().filter(|it| it["kind"] != "DeploymentRuntimeConfig") {
            local.apply(&object.to_string()).await?;
        }
        remote.apply(include_str!("../../../../../package/rbac/bootstrap-target.yaml")).await?;
        // Let bootstrap tokens request certificates, as kubeadm does.
        for cluster in [local, &remote] {
            let arguments =
                "create clusterrolebinding joining --clusterrole=system:node-bootstrapper --group=system:bootstrappers";
            output(cluster.kubectl().args(arguments.split(' ')))?;
        }

        let mut command = Command::new(BINARY);
        // The poll interval outlasts the tests, so only the connector's own requeues check a token.
        command.args(["--debug", "--poll=1h", "--retry=50ms", "--metrics-bind-address=0"]);
        command.env("KUBECONFIG", identity.kubeconfig()).env("NO_PROXY", "127.0.0.1");
        let env = Self { local, remote, identity, provider: Process::spawn(command)? };
        env.configure("default", json!({"credentials": {"source": "InjectedIdentity"}})).await?;
        let token = output(env.remote.kubectl().args(["-n", "kube-system", "create", "token", "longeron-bootstrap"]))?;
        env.configure_with("remote", &kubeconfig(&env.remote, token.trim())?.to_string()).await?;
        Ok(env)
    }

    pub(crate) async fn configure(&self, name: &str, spec: Value) -> Result<()> {
        let config = json!({"apiVersion": API, "kind": "ProviderConfig", "metadata": {"name": name}, "spec": spec});
        self.local.apply(&config.to_string()).await
    }

    pub(crate) async fn configure_with(&self, name: &str, kubeconfig: &str) -> Result<()> {
        let (secret, spec) = credential(name, "default", kubeconfig);
        self.local.apply(&secret.to_string()).await?;
        self.configure(name, spec).await
    }
}

/// A Secret that matches `kubeconfig`, and the spec of a config that reads it.
pub(crate) fn credential(name: &str, namespace: &str, kubeconfig: &str) -> (Value, Value) {
    let metadata = json!({"name": name, "namespace": namespace});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": kubeconfig}});
    let selector = json!({"name": name, "namespace": namespace, "key": "value"});
    (secret, json!({"credentials": {"source": "Secret", "secretRef": selector}}))
}

/// A kubeconfig that has only this bearer token.
pub(crate) fn kubeconfig(cluster: &Cluster, token: &str) -> Result<Value> {
    let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(cluster.kubeconfig())?)?;
    config["users"][0]["user"] = json!({"token": token});
    Ok(config)
}

pub(crate) async fn client(cluster: &Cluster, token: &str) -> Result<kube::Client> {
    let config = kube::config::Kubeconfig::from_yaml(&kubeconfig(cluster, token)?.to_string())?;
    Ok(kube::Config::from_custom_kubeconfig(config, &Default::default()).await?.try_into()?)
}

/// The user and groups that the API server authenticates the token as, or `None` if it rejects the token.
pub(crate) async fn authenticate(cluster: &Cluster, token: &str) -> Result<Option<Value>> {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let request = kube::core::Request::new("/apis/authentication.k8s.io/v1/selfsubjectreviews");
    let request = request.create(&Default::default(), review.to_string().into())?;
    match client(cluster, token).await?.request::<Value>(request).await {
        Err(kube::Error::Api(status)) if status.code == 401 => Ok(None),
        review => Ok(Some(review?["status"]["userInfo"].take())),
    }
}

pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
