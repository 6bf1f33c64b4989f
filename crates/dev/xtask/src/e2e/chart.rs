//! The pushed chart, installed with Helm.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::e2e::{
    environment::Environment,
    kubectl::{all, get, gone, helm, kubectl, ready_reason},
};

/// The name of the Helm release and of its namespace.
pub(crate) const RELEASE: &str = "longeron-e2e-chart";
const OFFER: &str = "claimoffers runnerpools";
const CRDS: &str = "crds claimoffers.claims.longeron.dev xrunnerpools.runners.longeron.dev \
                    runnerdeployments.runners.longeron.dev autoscalingrunnersets.runners.longeron.dev";

pub(crate) struct Chart {
    /// Helm's arguments that name the chart.
    source: String,
    domain: &'static str,
    /// The stand-in agent's image.
    agent: String,
}

impl Chart {
    /// Finds the chart in the registry. It will compose Runners of this API domain.
    pub(crate) async fn find(env: &Environment, domain: &'static str) -> Result<Self> {
        ensure!(get(CRDS).await?.is_null(), "this cluster already has the chart's CRDs: use a throwaway one");
        let mut source =
            format!("oci://{}/charts/longeron --version {}", env.release.registry, env.release.chart_version());
        if helm(&format!("show chart {source}")).await.is_err() {
            source += " --plain-http";
        }
        Ok(Self { source, domain, agent: env.image("stand-in-agent") })
    }

    /// Installs the chart without setting the controllers' images, to check the defaults that were pushed with it.
    pub(crate) async fn install(&self) -> Result<()> {
        let Self { domain, agent, .. } = self;
        let agents = format!("gitlab.runnerImage={agent},github.runnerImage={agent}");
        let values =
            format!("--set image.pullPolicy=Always,gitlab.webhook.enabled=true,gitlab.apiDomain={domain},{agents}");
        helm(&format!(
            "install {RELEASE} {} -n {RELEASE} --create-namespace {values} --wait --timeout 3m",
            self.source
        ))
        .await?;
        ready_reason(OFFER, "Offered").await.map(drop)
    }

    /// Checks that the pods never restarted or logged a token, then uninstalls the release. The CRDs and objects stay.
    pub(crate) async fn uninstall(&self) -> Result<()> {
        let pods = all(&format!("-n {RELEASE} pods")).await?;
        let restarts: Vec<_> = pods.iter().map(|pod| &pod["status"]["containerStatuses"][0]["restartCount"]).collect();
        ensure!(restarts == [0, 0], "wanted two pods that never restarted, but the counts are {}", json!(restarts));
        let log = logs().await?;
        ensure!(log.contains("Reconciling"), "the logs show no reconcile");
        ensure!(["glrt-", "glpat-", "ghp_"].iter().all(|prefix| !log.contains(prefix)), "a token shows in a log");
        helm(&format!("uninstall {RELEASE} -n {RELEASE}")).await?;
        gone(&format!("-n {RELEASE} pods")).await
    }

    /// Removes everything, in the order that docs/install.md gives. There must be no claims left.
    pub(crate) async fn remove(&self) -> Result<()> {
        kubectl(&format!("delete {OFFER} --timeout=3m")).await?;
        gone("crds runnerpools.runners.longeron.dev").await?;
        self.uninstall().await?;
        kubectl(&format!("delete {CRDS} --timeout=3m")).await?;
        kubectl("delete clusterrole longeron-claim-controller-offers").await?;
        kubectl(&format!("delete namespace {RELEASE} --wait=false")).await.map(drop)
    }
}

async fn logs() -> Result<String> {
    kubectl(&format!("logs -n {RELEASE} -l app.kubernetes.io/part-of=longeron --prefix --tail=-1")).await
}

/// What to show when a check fails.
pub(crate) async fn state() -> String {
    let objects = kubectl("get pods,fleets,claimoffers,runnerpools,xrunnerpools -A").await;
    [objects, logs().await].map(|text| text.unwrap_or_else(|error| error.to_string())).join("\n")
}
