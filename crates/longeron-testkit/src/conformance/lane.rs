//! An API domain in which runs take turns, unseen by the providers of other lanes.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};

use super::Suite;
use crate::{Cluster, Identity, Process};

/// The provider's `--poll` in most runs.
pub(super) const POLL: Duration = Duration::from_millis(250);
/// The provider's `--search-window`.
pub(super) const WINDOW: Duration = Duration::from_secs(3);

pub(super) struct Lane<'a> {
    pub(super) suite: &'a Suite,
    pub(super) cluster: &'static Cluster,
    pub(super) domain: String,
    pub(super) identity: Identity,
}

impl<'a> Lane<'a> {
    pub(super) async fn open(suite: &'a Suite) -> Result<Self> {
        let (cluster, name) = (Cluster::shared().await?, format!("c{:08x}", fastrand::u32(..)));
        let domain = format!("{name}.test");
        let output = (suite.command)().args(["crds", "--api-domain", &domain]).output().context("cannot run it")?;
        ensure!(output.status.success(), "cannot print the CRDs: {}", String::from_utf8_lossy(&output.stderr));
        let crds: Vec<_> = serde_saphyr::from_multiple(str::from_utf8(&output.stdout)?)?;
        cluster.install_crds(&crds).await?;
        Ok(Self { suite, cluster, domain, identity: cluster.provider_identity(&name, &crds).await? })
    }

    pub(super) fn start_provider(&self, kubeconfig: &Path, poll: Duration) -> Result<Process> {
        let mut command = (self.suite.command)();
        command.env("KUBECONFIG", kubeconfig).env("NO_PROXY", "127.0.0.1");
        command.args(["--debug", "--metrics-bind-address=0", "--retry=50ms", "--creation-grace=1s"]);
        command.arg(format!("--api-domain={}", self.domain)).arg(format!("--poll={}ms", poll.as_millis()));
        command.arg(format!("--search-window={}ms", WINDOW.as_millis()));
        Process::spawn(command)
    }
}
