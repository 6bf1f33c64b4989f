//! Crossplane starts a `safe-start` provider before any of its managed kinds has a CRD.

use std::time::Duration;

use anyhow::Result;
use longeron_testkit::{consistently, eventually, that};
use longeron_tests::{Installation, Kind, Owner, World};
use sim_gitlab::Config;

use super::{SERVING, address, get};

/// Waits for two seconds in which the provider sends no request to the API server. A provider that polls never does.
async fn await_no_requests(provider: &Installation) -> Result<()> {
    eventually("the provider falls silent", async || {
        let before = provider.requests()?.len();
        consistently(Duration::from_secs(2), "it is silent", async || that(provider.requests()?.len() == before)).await
    })
    .await
}

#[tokio::test]
async fn each_kind_works_from_when_its_crd_appears_and_costs_nothing_before() -> Result<()> {
    let provider = Installation::without_crds().await?;
    let crds = |prefix: &str| {
        let group = format!("{prefix}.{}", provider.domain);
        provider.crds.iter().filter(|crd| crd.spec.group == group).cloned().collect::<Vec<_>>()
    };
    let process = provider.start(&[SERVING])?;
    get(address(&process).await?, "/readyz", 200).await?;
    await_no_requests(&provider).await?;

    provider.cluster.install_crds(&[crds("gitlab.m"), crds("projects.gitlab.m")].concat()).await?;
    let world = World::with(provider.clone(), Config::default()).await?;
    world.runner("build").create().await?;

    provider.cluster.install_crds(&[crds("gitlab"), crds("instance.gitlab")].concat()).await?;
    world.apply(&world.config(false)).await?;
    let shared = world.runner_of(Kind { owner: Owner::Instance, namespaced: false }, "shared").create().await?;

    // Deleting a CRD deletes its objects, and so their runners.
    let crd = serde_json::to_value(&crds("projects.gitlab.m")[0])?;
    world.cluster.delete(&crd.to_string()).await?;
    eventually("the CRD is gone", async || that(world.find(&crd).await?.is_none())).await?;
    assert_eq!(world.runner_ids(), [shared.id().await?]);
    await_no_requests(&provider).await?;

    provider.cluster.install_crds(&crds("projects.gitlab.m")).await?;
    eventually("it takes objects again", async || world.runner("build").apply().await).await?.ready().await?;
    assert_eq!(world.gitlab.runner_count(), 2);
    let log = process.output();
    assert!(!log.contains(r#""ERROR""#) && !log.contains("Cannot watch"), "{log}");
    Ok(())
}
