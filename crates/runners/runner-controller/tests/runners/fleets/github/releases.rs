//! By default a fleet follows the runner's releases.

use anyhow::Result;
use longeron_testkit::Process;
use serde_json::json;
use sim_github::JobState;

use crate::{
    fleets::support::{AUTOSCALED, GitHub, LONG, running_image, until},
    stack::Stack,
};

#[tokio::test]
async fn old_idle_pods_pull_the_newest_image_while_busy_and_pinned_ones_stay() -> Result<()> {
    let stack = Stack::without_controllers().await?;
    let mut command = stack.composites.command();
    command.arg("--max-idle-age=3s");
    let _controller = Process::spawn(command)?;
    let (default, pinned) = (GitHub::within(&stack).await?, GitHub::within(&stack).await?);
    pinned
        .fleet(AUTOSCALED, json!({"minRunners": 1, "template": running_image("runner:2.300.0")}))
        .await?
        .running(1)
        .await?;
    let fleet = default.fleet(AUTOSCALED, json!({})).await?;
    fleet.running(0).await?;
    default.start_job(LONG).await?;
    let container = fleet.first("Pod").await?["spec"]["containers"][0].take();
    assert_eq!(
        [&container["image"], &container["imagePullPolicy"]],
        ["ghcr.io/actions/actions-runner:latest", "Always"]
    );

    fleet.edit(json!({"minRunners": 1})).await?;
    until("the idle pod is replaced twice", || default.kubelet.seen().0 >= 4).await?;
    assert_eq!((default.count(JobState::Running), pinned.kubelet.seen().0), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_runner_that_github_refuses_is_pulled_again() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 1, "template": running_image("exit-7:latest")})).await?;
    fleet.pending("no longer accepts").await?;
    site.kubelet.mend();
    fleet.running(1).await?;
    fleet.delete().await
}
