//! What the Helm chart installs: the two controllers behind a `RunnerPool`, and its offer.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::rbac::v1::PolicyRule;
use longeron_testkit::{Cluster, eventually};

use crate::controller::Controller;
use crate::stack::crds_of;

const OFFER: &str = "
apiVersion: claims.longeron.dev/v1alpha1
kind: ClaimOffer
metadata: {name: runnerpools}
spec:
  compositeRef: {apiVersion: runners.longeron.dev/v1alpha1, kind: XRunnerPool}
  claimNames: {kind: RunnerPool, plural: runnerpools}
";

/// The text of these files of the chart's rules, as one YAML list.
macro_rules! roles {
    ($($name:literal),+) => { concat!($(include_str!(concat!("../../../../package/chart/roles/", $name, ".yaml"))),+) };
}

/// Installs and starts the controllers whose binaries are beside `provider`.
pub(crate) async fn install(cluster: &Cluster, provider: &Path) -> Result<[Controller; 2]> {
    let start = async |name, everywhere, at_home| {
        let binary = provider.with_file_name(name);
        let mut crds = crds_of(&binary).await?;
        // Left for the offer to derive.
        crds.retain(|crd| crd.spec.names.kind != "RunnerPool");
        cluster.install_crds(&crds).await?;
        let identity = cluster.identity(name, &rules(everywhere)?, &rules(at_home)?).await?;
        let controller = Controller::new(&binary, &[], identity);
        controller.start().map(|()| controller)
    };
    // Nothing aggregates roles here, so the rights for the offer are given directly.
    let with_offer = roles!("claim-controller", "claim-controller-runnerpools");
    let claims = start("claim-controller", with_offer, roles!("claim-controller-namespace"));
    let runners = start("runner-controller", roles!("runner-controller"), roles!("runner-controller-namespace"));
    Ok(tokio::try_join!(claims, runners)?.into())
}

/// Makes the offer, and waits until a `RunnerPool` can be applied.
pub(crate) async fn offer_pools(cluster: &Cluster) -> Result<()> {
    cluster.apply(OFFER).await?;
    eventually("RunnerPool is offered", async || {
        let offer = cluster.get("claims.longeron.dev/v1alpha1", "ClaimOffer", None, "runnerpools").await?;
        let conditions = offer.context("the offer is gone")?["status"]["conditions"].take();
        ensure!(conditions[0]["reason"] == "Offered", "the offer's conditions are {conditions}");
        cluster.list("runners.longeron.dev/v1alpha1", "RunnerPool", None).await.map(drop)
    })
    .await
}

fn rules(yaml: &str) -> Result<Vec<PolicyRule>> {
    Ok(serde_saphyr::from_str(&yaml.replace("GITLAB_API_DOMAIN", "crossplane.io"))?)
}
