//! Deleting a namespace terminates and leaves nothing in GitLab, in whatever order its objects go.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use futures::future::{try_join, try_join_all};
use longeron_testkit::{Process, that};
use serde_json::json;
use sim_gitlab::{Fault, GROUP_ID, PROJECT_ID};

use crate::e2e::{
    gitlab::GitLab,
    kubectl::{all, apply, condition, get, gone, kubectl, replace_and_try_to_delete, until},
    local::{DOMAIN, LocalProvider},
    team::Team,
};

const RUNNERS: &str = "runners.projects.DOMAIN,runners.groups.DOMAIN,runners.instance.DOMAIN";
const CONFIG: &str = "providerconfigs.DOMAIN";
const INPUTS: &str = "secrets,configmaps";

pub(crate) async fn run(setup: &LocalProvider) -> Result<()> {
    println!("Teardown, with the provider as a local process");
    let mut provider = setup.start()?;
    let result = async {
        try_join(in_every_order(), garbage_collection()).await?;
        while_the_provider_is_down(setup, &mut provider).await
    };
    result.await.with_context(|| format!("the provider's log:\n{}\n", provider.output()))?;
    provider.terminate().await.map(drop)
}

async fn team() -> Result<Team> {
    Team::new(DOMAIN, GitLab::start(Ipv4Addr::LOCALHOST.into(), "127.0.0.1").await?).await
}

async fn team_with_runners() -> Result<Team> {
    let team = team().await?;
    apply(&[
        team.runner("projects", "project", json!({"projectId": PROJECT_ID})),
        team.runner("groups", "group", json!({"groupId": GROUP_ID})),
        team.runner("instance", "instance", json!({})),
    ])
    .await?;
    condition(&team.args(RUNNERS), "Ready", "True").await?;
    ensure!(team.gitlab.sim.runner_count() == 3, "GitLab does not have the three runners");
    Ok(team)
}

async fn in_every_order() -> Result<()> {
    let orders: [&[&str]; 7] = [
        &[],
        &[INPUTS, CONFIG, RUNNERS],
        &[INPUTS, RUNNERS, CONFIG],
        &[CONFIG, INPUTS, RUNNERS],
        &[CONFIG, RUNNERS, INPUTS],
        &[RUNNERS, INPUTS, CONFIG],
        &[RUNNERS, CONFIG, INPUTS],
    ];
    try_join_all(orders.map(async |order| {
        let team = team_with_runners().await?;
        let mut stranded = team.runner("projects", "no-config", json!({"projectId": PROJECT_ID}));
        stranded["spec"]["providerConfigRef"]["name"] = json!("missing");
        apply(&[stranded, team.runner("projects", "broken-reference", json!({"projectIdRef": {"name": "none"}}))])
            .await?;
        // GitLab is down meanwhile, so that the runners outlast everything else.
        team.gitlab.sim.inject(Fault::on("DELETE", "*").reply(503, ""));
        for what in order {
            kubectl(&team.args(&format!("delete {what} --all --wait=false"))).await?;
        }
        team.start_deletion().await?;
        condition(&team.args(CONFIG), "Terminating", "True").await?;
        team.gitlab.sim.clear_faults();
        team.delete_namespace(0).await.with_context(|| format!("after deleting {order:?}"))
    }))
    .await?;
    println!("  ok: a namespace terminates and leaves no runner, in {} orders of deletion", orders.len());
    Ok(())
}

async fn garbage_collection() -> Result<()> {
    let team = team_with_runners().await?;
    let mut orphan = team.runner("groups", "group", json!({"groupId": GROUP_ID}));
    orphan["spec"]["managementPolicies"] = json!(["Observe", "Create", "Update"]);
    apply(&[orphan]).await?;
    let owners = async || anyhow::Ok(get(&team.args("secret group")).await?["metadata"]["ownerReferences"].take());
    until("the orphan's Secret has no owner", async || that(owners().await?.is_null())).await?;

    // This collects an object's dependents before its finalizer runs.
    kubectl(&team.args(&format!("delete {RUNNERS} --all --cascade=foreground --timeout=3m"))).await?;
    gone(&team.args("providerconfigusages.DOMAIN")).await?;
    gone(&team.args("secret project instance")).await?;
    team.working_token("group").await?;
    until("the credential and CA are released", async || {
        that(all(&team.args(INPUTS)).await?.iter().all(|it| it["metadata"]["finalizers"].is_null()))
    })
    .await?;
    team.delete_namespace(1).await?;
    println!("  ok: foreground deletion collects usages and Secrets, and spares an orphan's token");
    Ok(())
}

async fn while_the_provider_is_down(setup: &LocalProvider, provider: &mut Process) -> Result<()> {
    let team = team_with_runners().await?;
    team.gitlab.sim.inject(Fault::on("POST", "/api/v4/user/runners").times(1).commit_then_hang());
    apply(&[team.runner("projects", "interrupted", json!({"projectId": PROJECT_ID}))]).await?;
    until("the fourth runner exists", async || that(team.gitlab.sim.runner_count() == 4)).await?;
    provider.kill()?;
    replace_and_try_to_delete(&team.runner("groups", "group", json!({"groupId": GROUP_ID}))).await?;
    team.start_deletion().await?;
    gone(&team.args("secret project group instance")).await?;
    *provider = setup.start()?;
    team.delete_namespace(0).await?;
    println!("  ok: so does one deleted in mid-create and after a `kubectl replace`, while the provider is dead");
    Ok(())
}
