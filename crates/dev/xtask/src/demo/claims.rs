//! What the Helm chart installs: the two controllers behind a `RunnerPool`, and its offer.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::rbac::v1::PolicyRule;
use longeron_testkit::{Cluster, eventually};
use longeron_tests::crds_of;

use crate::demo::controller::Controller;
use crate::programs::built;

const OFFER: &str = "
apiVersion: claims.longeron.dev/v1alpha1
kind: ClaimOffer
metadata: {name: runnerpools}
spec:
  compositeRef: {apiVersion: runners.longeron.dev/v1alpha1, kind: XRunnerPool}
  claimNames: {kind: RunnerPool, plural: runnerpools}
";

/// Joins the named files of the chart's RBAC rules into one YAML list.
macro_rules! roles {
    ($($name:literal),+) => { concat!($(include_str!(concat!("../../../../../package/chart/roles/", $name, ".yaml"))),+) };
}

/// Installs and starts claim-controller and runner-controller.
pub(crate) async fn install(cluster: &Cluster) -> Result<[Controller; 2]> {
    let start = async |name, cluster_rules, namespace_rules| {
        let binary = built(name)?;
        let mut crds = crds_of(&binary, &[])?;
        // claim-controller derives this CRD from the ClaimOffer.
        crds.retain(|crd| crd.spec.names.kind != "RunnerPool");
        cluster.install_crds(&crds).await?;
        let identity = cluster.identity(name, &rules(cluster_rules)?, &rules(namespace_rules)?).await?;
        let controller = Controller::new(&binary, &[], identity);
        controller.start().map(|()| controller)
    };
    // No controller manager runs here to aggregate ClusterRoles, so the offer's rules are granted directly.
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
