//! An API domain in which runs take turns, unseen by the providers of other lanes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Suite;
use crate::{
    Cluster, Identity,
    conformance::{Controller, run::HOLD},
};

/// The provider's `--poll` in most runs.
pub(super) const POLL: Duration = Duration::from_millis(250);
/// The provider's `--creation-grace`.
pub(super) const GRACE: Duration = Duration::from_secs(1);
/// The provider's `--search-window`, which a late write must land well within.
const WINDOW: Duration = HOLD.saturating_mul(3);

pub(super) struct Lane<'a> {
    suite: &'a Suite,
    pub(super) cluster: &'static Cluster,
    pub(super) domain: String,
    /// The API version and kind of each of the provider's kinds of usage.
    pub(super) usages: Vec<(String, String)>,
    identity: Identity,
}

impl<'a> Lane<'a> {
    pub(super) async fn open(suite: &'a Suite) -> Result<Self> {
        let (cluster, name) = (Cluster::shared().await?, format!("c{:08x}", fastrand::u32(..)));
        let domain = format!("{name}.test");
        let output = (suite.command)().args(["crds", "--api-domain", &domain]).output().context("cannot run it")?;
        ensure!(output.status.success(), "cannot print the CRDs: {}", String::from_utf8_lossy(&output.stderr));
        let crds: Vec<_> = serde_saphyr::from_multiple(str::from_utf8(&output.stdout)?)?;
        cluster.install_crds(&crds).await?;
        let usages = crds.iter().map(|crd| &crd.spec).filter(|spec| spec.names.kind.ends_with("ProviderConfigUsage"));
        let usages = usages
            .filter_map(|it| Some((format!("{}/{}", it.group, it.versions.first()?.name), it.names.kind.clone())));
        Ok(Self {
            suite,
            cluster,
            domain,
            usages: usages.collect(),
            identity: cluster.provider_identity(&name, &crds).await?,
        })
    }

    pub(super) fn provider(&self, poll: Duration) -> Controller<'_> {
        let mut command = (self.suite.command)();
        command.args(["--debug", "--metrics-bind-address=0", "--retry=50ms"]);
        command.arg(format!("--creation-grace={}ms", GRACE.as_millis()));
        command.arg(format!("--api-domain={}", self.domain)).arg(format!("--poll={}ms", poll.as_millis()));
        command.arg(format!("--search-window={}ms", WINDOW.as_millis()));
        Controller::new("provider", &self.identity, command)
    }
}
