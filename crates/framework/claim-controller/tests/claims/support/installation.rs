//! A cluster that has what the chart installs, and the controller's processes.

use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::rbac::v1::PolicyRule;
use longeron_testkit::{ApiRequest, Cluster, Identity, Process};
use serde_json::json;
use tokio::sync::OnceCell;

use super::{Kinds, Shape};

const BINARY: &str = env!("CARGO_BIN_EXE_claim-controller");
const CLUSTER_RULES: &str = include_str!("../../../../../../package/chart/roles/claim-controller.yaml");
const NAMESPACE_RULES: &str = include_str!("../../../../../../package/chart/roles/claim-controller-namespace.yaml");

/// The namespace of the composites' connection Secrets.
pub(crate) const SECRETS: &str = "composites";
/// A label with which a composite passes a dry run but cannot be created. It stops a bind between those two steps.
pub(crate) const HOLD: &str = "example.org/hold";
/// A region that is valid in a claim and invalid in a composite.
pub(crate) const UNKNOWN_REGION: &str = "atlantis";

pub(crate) struct Installation {
    pub(crate) cluster: Cluster,
    pub(crate) identity: Identity,
    processes: Mutex<Vec<Arc<Process>>>,
}

impl Installation {
    /// The one whose controller runs for every test that needs no flags or restarts. It offers each [`Shape`].
    pub(crate) async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Installation> = OnceCell::const_new();
        let start = async || {
            let installation = Self::new().await?;
            installation.start(&[])?;
            // Crossplane may be installed after us.
            installation.cluster.apply(include_str!("xrd-crd.yaml")).await?;
            installation.offer_each_shape().await?;
            Ok(installation)
        };
        SHARED.get_or_try_init(start).await
    }

    /// One with no Crossplane, no offers and no process. It takes a cluster, as a controller serves all of one.
    pub(crate) async fn new() -> Result<Self> {
        let cluster = Cluster::start().await?;
        cluster.apply(include_str!("admission.yaml")).await?;
        cluster
            .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SECRETS}}).to_string())
            .await?;
        let crds = Command::new(BINARY).arg("crds").output()?;
        ensure!(crds.status.success(), "cannot print the CRDs: {}", String::from_utf8_lossy(&crds.stderr));
        cluster.apply(str::from_utf8(&crds.stdout)?).await?;
        let [everywhere, at_home] = [CLUSTER_RULES, NAMESPACE_RULES].map(serde_saphyr::from_str::<Vec<PolicyRule>>);
        let identity = cluster.identity("claim-controller", &everywhere?, &at_home?).await?;
        Ok(Self { cluster, identity, processes: Mutex::default() })
    }

    /// Makes the offers of [`Kinds::shared`], and waits for a running controller to serve them.
    pub(crate) async fn offer_each_shape(&self) -> Result<()> {
        try_join_all(Shape::ALL.map(async |shape| Kinds::shared(self, shape).offered().await.map(drop))).await.map(drop)
    }

    /// Starts a controller, which runs until it is stopped or this is dropped.
    pub(crate) fn start(&self, flags: &[&str]) -> Result<Arc<Process>> {
        let mut command = Command::new(BINARY);
        command.args(["--debug", "--retry=50ms", "--metrics-bind-address=127.0.0.1:0"]).args(flags);
        command.env("KUBECONFIG", self.identity.kubeconfig()).env("NO_PROXY", "127.0.0.1").env_remove("POD_NAMESPACE");
        let process = Arc::new(Process::spawn(command)?);
        self.processes().push(process.clone());
        Ok(process)
    }

    /// Everything that its controllers have logged.
    pub(crate) fn log(&self) -> String {
        self.processes().iter().map(|process| process.output()).collect()
    }

    /// The last lines of the log that contain `word`, for a failure's message.
    pub(crate) fn log_about(&self, word: &str) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().filter(|line| line.contains(word)).collect();
        format!("--- the controller on {word} ---\n{}", lines[lines.len().saturating_sub(8)..].join("\n"))
    }

    /// The controllers' requests so far, as the API server recorded them.
    pub(crate) fn requests(&self) -> Result<Vec<ApiRequest>> {
        self.cluster.requests(&self.identity)
    }

    fn processes(&self) -> MutexGuard<'_, Vec<Arc<Process>>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
