//! GitLab's job events, as hints to read the queue.

use std::time::Instant;

use anyhow::{Context, Result};
use longeron_testkit::{Process, eventually};
use serde_json::json;
use sim_gitlab::PROJECT_ID;

use crate::{
    fleets::support::{AUTOSCALED, GitLab, LONG, QUIET, secret},
    stack::Stack,
    team::Team,
};

#[tokio::test]
async fn only_an_event_with_the_token_is_a_hint_and_a_flood_costs_one_read_a_second() -> Result<()> {
    let stack = Stack::without_controllers().await?;
    let mut command = stack.composites.command();
    command.args(["--gitlab-poll=1h", "--gitlab-webhook-bind-address=127.0.0.1:0"]);
    let (controller, site) = (Process::spawn(command)?, GitLab::of(&stack, Team::new(&stack).await?)?);
    let url = eventually("the webhook is served", async || {
        let log = controller.output();
        let (_, port) = log
            .lines()
            .find(|it| it.contains("job events"))
            .and_then(|it| it.split_once("127.0.0.1:"))
            .context("it is not")?;
        Ok(format!("http://127.0.0.1:{}/", port.chars().take_while(char::is_ascii_digit).collect::<String>()))
    })
    .await?;
    stack.apply(&site.runner("Project", "build")).await?;
    let fleet = site.fleet(AUTOSCALED, json!({"gitlab": {"webhookSecretRef": {"name": "hook"}}})).await?;
    fleet.says("Synced", "False", "spec.gitlab.webhookSecretRef").await?;
    stack.apply(&secret(fleet.namespace(), "hook", json!({"token": "hunter2\n"}))).await?;
    fleet.running(0).await?;
    fleet.settled().await?;

    let (client, gitlab) = (reqwest::Client::builder().no_proxy().build()?, &site.team.gitlab);
    let send = async |token: &str, status: &str| {
        let event = json!({"object_kind": "build", "build_status": status});
        anyhow::Ok(client.post(&url).header("x-gitlab-token", token).json(&event).send().await?.status().as_u16())
    };
    gitlab.add_job(PROJECT_ID, &[], LONG);
    assert_eq!(
        [send("wrong", "pending").await?, send("", "pending").await?, send("hunter2", "success").await?],
        [401, 401, 200]
    );
    fleet.check_only(&fleet.settled().await?, QUIET / 2).await?;
    assert_eq!((site.kubelet.seen().0, send("hunter2", "pending").await?), (0, 200));
    fleet.shows("/replicas", 1).await?;

    gitlab.clear_requests();
    let began = Instant::now();
    while began.elapsed() < QUIET {
        send("hunter2", "pending").await?;
    }
    let reads = gitlab.requests().iter().filter(|it| it.path.ends_with("/graphql")).count() as u64;
    assert!((1..=began.elapsed().as_secs() + 3).contains(&reads), "{reads} reads");
    assert!(!controller.output().contains("hunter2"));
    Ok(())
}
