//! The examples in `examples/composition`, applied as they are.

use anyhow::{Context, Result, ensure};
use longeron_testkit::that;
use serde_json::{Value, json};
use tokio::time::{Duration, sleep};

use crate::e2e::{
    chart::Chart,
    environment::Environment,
    kubectl::{all, apply, condition, delete, get, gone, kubectl, secret_value, until},
    packages::{DOMAIN, GROUP_RUNNERS, PROJECT_RUNNERS, SYSTEM, activate},
    team::Team,
};

/// Ten of the provider's polls.
const QUIET: Duration = Duration::from_secs(20);
const COMPOSED: &str = "managed -A -l crossplane.io/composite";
const PUBLISHED: &str = "secrets -A --field-selector type=connection.crossplane.io/v1alpha1";

fn files(name: &str) -> String {
    format!("-f examples/composition/team-runner/{name}.yaml -f examples/composition/group-runner-claim/{name}.yaml")
}

/// The platform's own configs, which the Compositions name. They borrow the team's credential.
async fn platform_configs(team: &Team) -> Result<[Value; 2]> {
    let spec = get(&team.args("providerconfigs.DOMAIN gitlab")).await?["spec"].take();
    let kinds = [
        ("gitlab.m.crossplane.io/v1beta1", "ClusterProviderConfig"),
        ("gitlab.crossplane.io/v1beta1", "ProviderConfig"),
    ];
    Ok(kinds.map(|(api, kind)| json!({"apiVersion": api, "kind": kind, "metadata": {"name": "default"}, "spec": spec})))
}

pub(crate) async fn run(team: &Team) -> Result<()> {
    println!("Compose");
    let (sim, configs, others) = (&team.gitlab.sim, platform_configs(team).await?, team.gitlab.sim.runner_count());
    sim.add_project(format!("teams/{}/api", team.namespace));
    apply(&configs).await?;
    kubectl(&format!("apply {} {}", files("definition"), files("composition"))).await?;
    condition(&files("definition"), "Established", "True").await?;
    condition("-f examples/composition/group-runner-claim/definition.yaml", "Offered", "True").await?;
    kubectl(&team.args(&format!("apply {}", files("example")))).await?;
    condition(&team.args(&files("example")), "Ready", "True").await?;

    let runner = |token: String| sim.accepts(&token).and_then(|id| sim.runner(id)).context("no such runner");
    let tagged = runner(team.working_token("build-runner").await?)?;
    ensure!(tagged.tags.len() == 2 && tagged.tags.contains(&team.namespace), "its tags are {:?}", tagged.tags);
    let shown = get(&team.args("teamrunners build")).await?["status"]["runnerId"].take();
    ensure!(shown == tagged.id, "the TeamRunner shows the runner {shown}");
    println!("  ok: a namespaced TeamRunner is Ready, with a tagged runner and its token in the team's namespace");

    let first = team.working_token("shared-runner").await?;
    let keys = get(&team.args("secret shared-runner")).await?["data"].as_object().map_or(0, |data| data.len());
    ensure!(keys == 4, "the claim's Secret has {keys} keys");
    kubectl("annotate runners.groups.gitlab.crossplane.io --all longeron.dev/rotate-requested-at=now").await?;
    until("the claim has the new token", async || that(team.working_token("shared-runner").await? != first)).await?;
    println!("  ok: a legacy claim is Ready, and its Secret follows a rotation");

    let state = async || team.versions(&[COMPOSED, "composite,claim -A", PUBLISHED]).await;
    until("Crossplane has caught up", async || {
        let before = state().await?;
        sleep(QUIET / 4).await;
        that(state().await? == before)
    })
    .await?;
    let (before, writes) = (state().await?, team.gitlab.writes());
    sleep(QUIET).await;
    let after = state().await?;
    ensure!(after == before && team.gitlab.writes() == writes, "something keeps changing:\n{before:?}\n{after:?}");
    println!("  ok: then none of {} objects changes, and nothing is written to GitLab, for {QUIET:?}", before.len());

    kubectl(&team.args(&format!("delete {} --timeout=3m", files("example")))).await?;
    gone(COMPOSED).await?;
    gone(&team.args("secrets build-runner shared-runner")).await?;
    let published = format!("-n {SYSTEM} {}", PUBLISHED.replace("-A ", ""));
    until("no connection Secret is left", async || that(all(&published).await?.is_empty())).await?;
    ensure!(sim.runner_count() == others, "a composed runner is left in GitLab");
    kubectl(&format!("delete {} {} --timeout=3m", files("composition"), files("definition"))).await?;
    delete(&configs).await?;
    println!("  ok: both delete cleanly");
    Ok(())
}

/// The composites that have a `RunnerDeployment`, and so also need the chart.
pub(crate) async fn with_pods(env: &Environment, team: &Team) -> Result<()> {
    let file = |name| format!("-f examples/composition/team-ci/{name}.yaml");
    let (chart, configs, sim) = (Chart::find(env, DOMAIN).await?, platform_configs(team).await?, &team.gitlab.sim);
    let (project, others) = (sim.add_project(format!("teams/{}/api", team.namespace)), sim.runner_count());
    chart.install().await?;
    apply(&configs).await?;
    kubectl(&format!("apply {} {}", file("definition"), file("composition"))).await?;
    condition(&file("definition"), "Established", "True").await?;
    kubectl(&team.args(&format!("apply {}", file("example")))).await?;
    condition(&team.args(&file("example")), "Ready", "True").await?;
    condition(&team.args("runnerdeployments"), "Ready", "True").await?;
    ensure!(all(&team.args("pods")).await?.len() == 2, "there are not two pods");
    team.run_a_job(project).await?;
    let state = async || team.versions(&["runnerdeployments,pods"]).await;
    let before = state().await?;
    sleep(QUIET).await;
    ensure!(state().await? == before, "the fleet or a pod keeps changing");

    kubectl(&team.args(&format!("delete {} --timeout=3m", file("example")))).await?;
    gone(&team.args("runnerdeployments,pods")).await?;
    until("the runner goes", async || that(sim.runner_count() == others)).await?;
    kubectl(&format!("delete {} {} --timeout=3m", file("composition"), file("definition"))).await?;
    println!("  ok: a TeamCI composes a runner with a RunnerDeployment, whose pods run a job, settle and go");
    whole_team(team).await?;
    delete(&configs).await?;
    chart.remove().await
}

/// Expects the chart and the platform's configs to be there.
async fn whole_team(team: &Team) -> Result<()> {
    let (file, sim) = (|name| format!("-f examples/composition/team/{name}.yaml"), &team.gitlab.sim);
    let kinds = ["groups.groups", "members.groups", "variables.groups", "deploytokens.groups", "projects.projects"];
    let kinds = kinds.map(|kind| format!("{kind}.gitlab.m.{DOMAIN}"));
    activate(&[&kinds[..], &[PROJECT_RUNNERS, GROUP_RUNNERS].map(Into::into)].concat()).await?;
    let (users, others) = (["alice", "bob"].map(|name| sim.add_user(name)), sim.runner_count());
    kubectl(&format!("apply {} {}", file("definition"), file("composition"))).await?;
    condition(&file("definition"), "Established", "True").await?;
    kubectl(&team.args(&format!("apply {}", file("example")))).await?;
    condition(&team.args(&file("example")), "Ready", "True").await?;

    let read = |path: &str| sim.call("GET", path, Value::Null);
    let levels = users
        .map(|user| read(&format!("/groups/payments/members/{user}")).map(|mut it| it["access_level"].take()).ok());
    ensure!(levels == [Some(json!(40)), Some(json!(30))], "the members have the roles {levels:?}");
    ensure!(read("/groups/payments/variables/KUBE_NAMESPACE")?["value"] == team.namespace, "the variable is wrong");
    let pull = secret_value(&team.args("secret payments-pull"), "token").await?;
    ensure!(
        sim.live_tokens().iter().map(|it| &it.secret).eq([&pull]),
        "the published deploy token is not the only one"
    );
    read("/projects/payments%2Fledger-deploy")?;
    team.run_a_job(read("/projects/payments%2Fledger")?["id"].as_u64().context("the project has no ID")?).await?;
    println!(
        "  ok: a Team gives a group, two projects, two members, a variable, a deploy token, and pods that run a job"
    );

    kubectl(&team.args(&format!("delete {} --timeout=3m", file("example")))).await?;
    gone(&team.args(&format!("{},runnerdeployments,pods", kinds.join(",")))).await?;
    let marked = [sim.groups(), sim.projects()].concat().into_iter().filter(|it| it.starts_with("payments"));
    let marked = marked.filter(|path| path.rsplit('/').next().is_some_and(|last| last.contains("deletion_scheduled")));
    ensure!(marked.count() == 3, "GitLab has {:?} and {:?}", sim.groups(), sim.projects());
    until("no runner or token is left", async || that(sim.runner_count() == others && sim.live_tokens().is_empty()))
        .await?;
    kubectl(&format!("delete {} {} --timeout=3m", file("composition"), file("definition"))).await?;
    println!("  ok: its deletion removes the token and the runner, and marks the projects and the group for deletion");
    Ok(())
}
