//! The provider's CRDs and role under an API domain of their own, so that concurrent runs do not see each other.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::service::{Service, Site};
use crate::{
    Cluster, Identity,
    conformance::{run::WRITE_DELAY, scenario::Controller},
};

/// The provider's `--poll` in most runs.
pub(super) const POLL: Duration = Duration::from_millis(250);
/// The provider's `--creation-grace`.
pub(super) const GRACE: Duration = Duration::from_secs(1);
/// The provider's `--search-window`, which a late write must land well within.
const WINDOW: Duration = WRITE_DELAY.saturating_mul(3);
/// How long an operation of a slow service takes. A resource that is missing for so long is believed to be gone.
pub(super) const OPERATION: Duration = GRACE.saturating_mul(2);
/// The provider's `--operation-timeout`, which an operation that lands late must end within.
const OPERATION_TIMEOUT: Duration = OPERATION.saturating_add(WINDOW);
/// The provider's `--token-overlap`.
const OVERLAP: Duration = GRACE.saturating_mul(2);

pub(super) struct Installation<'a> {
    command: &'a (dyn Fn() -> Command + Sync),
    pub(super) cluster: &'static Cluster,
    pub(super) domain: String,
    /// The API version and kind of each of the provider's ProviderConfigUsage CRDs.
    pub(super) usages: Vec<(String, String)>,
    identity: Identity,
}

impl<'a> Installation<'a> {
    /// Installs every CRD of the provider or, to save time, only the API groups that the objects of `only_for` are in.
    pub(super) async fn new(
        command: &'a (dyn Fn() -> Command + Sync),
        only_for: Option<&impl Service>,
    ) -> Result<Self> {
        let (cluster, name) = (Cluster::shared().await?, format!("c{:08x}", fastrand::u32(..)));
        let domain = format!("{name}.test");
        let output = command().args(["crds", "--api-domain", &domain]).output().context("cannot run the provider")?;
        ensure!(output.status.success(), "cannot print the CRDs: {}", String::from_utf8_lossy(&output.stderr));
        let mut crds: Vec<CustomResourceDefinition> = serde_saphyr::from_multiple(str::from_utf8(&output.stdout)?)?;
        if let Some(service) = only_for {
            let site = Site { domain: domain.clone(), namespace: "default".into(), url: String::new() };
            let objects = [service.prerequisites(&site), vec![service.resource(&site)]].concat();
            let groups: Vec<_> =
                objects.iter().filter_map(|it| Some(it["apiVersion"].as_str()?.split_once('/')?.0)).collect();
            crds.retain(|crd| groups.contains(&crd.spec.group.as_str()));
        }
        cluster.install_crds(&crds).await?;
        let usages = crds.iter().map(|crd| &crd.spec).filter(|spec| spec.names.kind.ends_with("ProviderConfigUsage"));
        let usages = usages
            .filter_map(|it| Some((format!("{}/{}", it.group, it.versions.first()?.name), it.names.kind.clone())));
        Ok(Self {
            command,
            cluster,
            domain,
            usages: usages.collect(),
            identity: cluster.provider_identity(&name, &crds).await?,
        })
    }

    pub(super) fn provider(&self, poll: Duration) -> Controller<'_> {
        let mut command = (self.command)();
        command.args(["--debug", "--metrics-bind-address=0", "--retry=50ms"]);
        command.arg(format!("--creation-grace={}ms", GRACE.as_millis()));
        command.arg(format!("--api-domain={}", self.domain)).arg(format!("--poll={}ms", poll.as_millis()));
        command.arg(format!("--search-window={}ms", WINDOW.as_millis()));
        command.arg(format!("--operation-timeout={}ms", OPERATION_TIMEOUT.as_millis()));
        command.arg(format!("--token-overlap={}ms", OVERLAP.as_millis()));
        Controller::new("provider", &self.identity, command)
    }
}
