//! Restores from a backup, as Velero and `kubectl apply` do them.
//!
//! Every backup is out of date: the fleet gains a pod after it is taken, whose agent only the CI server then knows of.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{Backup, Process, Restore, consistently, eventually, that};
use serde_json::{Value, json};
use sim_github::JobState;

use super::support::{AUTOSCALED, DEPLOYMENT, Fleet, GitHub, GitLab, LONG, QUIET, SHORT, names, secret, until};
use crate::{
    objects::items,
    stack::{POOLS, Stack},
    team::Team,
};

/// What is restored, and in which order.
#[derive(Clone, Copy, Debug)]
enum Order {
    ChildrenFirst,
    FleetFirst,
    NoPods,
    NoChildren,
}

const CASES: [(Restore, Order); 5] = [
    (Restore::Velero, Order::ChildrenFirst),
    (Restore::Velero, Order::FleetFirst),
    (Restore::Velero, Order::NoPods),
    (Restore::Apply, Order::ChildrenFirst),
    (Restore::Apply, Order::NoChildren),
];

fn is_fleet(object: &Value) -> bool {
    object["apiVersion"] == POOLS
}

/// The fleet, its children, and its GitHub credential if it has one.
async fn back_up(fleet: &Fleet<'_>) -> Result<Backup> {
    let credential = fleet.stack.find(&secret(fleet.namespace(), "github", json!({}))).await?;
    Backup::of(&fleet.stack.cluster, fleet.children().await?.into_iter().chain(credential).chain([fleet.get().await?]))
        .await
}

/// Returns a backup of the fleet with one pod, once it has two.
async fn outgrown_backup(fleet: &Fleet<'_>, size: &str) -> Result<Backup> {
    fleet.running(1).await?;
    let backup = back_up(fleet).await?;
    fleet.edit(json!({size: 2})).await?;
    fleet.running(2).await.map(|_| backup)
}

async fn lose(fleet: &Fleet<'_>) -> Result<()> {
    fleet.stack.cluster.lose(back_up(fleet).await?.objects()).await
}

async fn restore(stack: &Stack, backup: Backup, (how, order): (Restore, Order)) -> Result<()> {
    let is_child = |it: &Value| it["metadata"]["labels"]["longeron.dev/fleet"].is_string();
    let backup = match order {
        Order::ChildrenFirst => backup,
        Order::FleetFirst => backup.reversed(),
        Order::NoPods => backup.partition(|it| it["kind"] != "Pod").0,
        Order::NoChildren => backup.partition(|it| !is_child(it)).0,
    };
    backup.restore(&stack.cluster, how).await?;
    stack.cluster.collect_garbage(backup.objects()).await.map(drop)
}

/// Fails unless it has one pod and one Secret, and every owner reference is to what now exists.
async fn check_whole(fleet: &Fleet<'_>) -> Result<()> {
    let (object, mut children) = (fleet.check_running(1).await?, fleet.children().await?);
    // Only a fleet that has had a job has a budget.
    children.retain(|it| it["kind"] != "PodDisruptionBudget");
    ensure!(children.len() == 5, "its children are {:?}", names(&children));
    for child in children.iter().filter(|it| it["kind"] != "Secret" && it["kind"] != "ServiceAccount") {
        let owners = items(&child["metadata"]["ownerReferences"]);
        ensure!(owners.iter().any(|it| it["uid"] == object["metadata"]["uid"]), "a child's owners are {owners:?}");
    }
    Ok(())
}

async fn check_github(site: &GitHub<'_>, fleet: &Fleet<'_>, id: u64) -> Result<()> {
    eventually("it is whole, with one registration", async || {
        check_whole(fleet).await?;
        ensure!(site.sim.runners().len() == 1, "GitHub has {} runners", site.sim.runners().len());
        Ok(())
    })
    .await?;
    ensure!(site.only_set()?.id == id);
    site.start_job(SHORT).await?;
    fleet.delete().await?;
    site.check_empty()
}

async fn check_gitlab(site: &GitLab<'_>, fleet: &Fleet<'_>) -> Result<()> {
    eventually("it is whole, with one manager record", async || {
        check_whole(fleet).await?;
        ensure!(site.managers() == [fleet.file(".runner_system_id").await?], "GitLab has {:?}", site.managers());
        Ok(())
    })
    .await?;
    fleet.delete().await?;
    that(site.managers().is_empty() && site.team.only_runner()?.resets == 0)
}

#[tokio::test]
async fn a_fleet_on_github_carries_on() -> Result<()> {
    let case = async |(case, kind, size): (_, &str, &str)| {
        let site = GitHub::start().await?;
        let fleet = site.fleet(kind, json!({size: 1})).await?;
        let (backup, id) = (outgrown_backup(&fleet, size).await?, site.only_set()?.id);
        lose(&fleet).await?;
        restore(site.stack, backup, case).await?;
        check_github(&site, &fleet, id).await.with_context(|| format!("{kind} {case:?}"))
    };
    let kinds = [(DEPLOYMENT, "replicas"), (AUTOSCALED, "minRunners")].into_iter().cycle();
    try_join_all(CASES.into_iter().zip(kinds).map(|(it, (kind, size))| case((it, kind, size)))).await.map(drop)
}

#[tokio::test]
async fn a_fleet_on_gitlab_carries_on() -> Result<()> {
    let case = async |(case, kind, size): (_, &str, &str)| {
        let site = GitLab::start().await?;
        let fleet = site.fleet(kind, json!({size: 1})).await?;
        let backup = outgrown_backup(&fleet, size).await?;
        lose(&fleet).await?;
        restore(site.stack, backup, case).await?;
        check_gitlab(&site, &fleet).await.with_context(|| format!("{kind} {case:?}"))
    };
    let kinds = [(DEPLOYMENT, "replicas"), (AUTOSCALED, "minRunners")].into_iter().cycle();
    try_join_all(CASES.into_iter().zip(kinds).map(|(it, (kind, size))| case((it, kind, size)))).await.map(drop)
}

#[tokio::test]
async fn a_restored_pod_waits_for_its_fleet_and_keeps_its_job() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    fleet.running(1).await?;
    let (backup, id) = (back_up(&fleet).await?, site.only_set()?.id);
    lose(&fleet).await?;
    let (object, rest) = backup.partition(is_fleet);
    rest.restore(&site.stack.cluster, Restore::Velero).await?;
    // No listener is there to acquire it.
    let job = site.sim.add_job(id, LONG);
    site.sim.assign_job(job);
    until("the restored pod takes the job", || site.count(JobState::Running) == 1).await?;
    let pod = names(&fleet.pods().await?);
    object.restore(&site.stack.cluster, Restore::Velero).await?;
    fleet.shows("/updatedReplicas", 1).await?;
    consistently(QUIET, "the pod stays", async || {
        let pods = fleet.pods().await?;
        that(names(&pods).contains(&pod[0]) && pods.iter().all(|it| it["metadata"]["deletionTimestamp"].is_null()))
    })
    .await?;
    site.sim.end_job(job, JobState::Succeeded);
    check_github(&site, &fleet, id).await
}

#[tokio::test]
async fn a_fleet_that_is_collected_for_its_stale_owner_leaves_everything_to_its_successor() -> Result<()> {
    let site = GitHub::start().await?;
    let (stack, fleet) = (site.stack, Fleet::new(site.stack, &site.namespace, DEPLOYMENT, "ci"));
    let github = json!({"configUrl": format!("{}/acme", site.sim.url()), "credentialsSecretRef": {"name": "github"}});
    // The credential stands in for a composite, which is restored with the fleet and then makes another.
    let compose = async || {
        let uid = stack.get(&secret(&site.namespace, "github", json!({}))).await?["metadata"]["uid"].take();
        let mut manifest = fleet.object.clone();
        manifest["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "Secret", "name": "github", "uid": uid, "controller": true}]);
        manifest["spec"] = json!({"github": github});
        stack.apply(&manifest).await
    };
    compose().await?;
    let (backup, id) = (outgrown_backup(&fleet, "replicas").await?, site.only_set()?.id);
    lose(&fleet).await?;
    restore(stack, backup, (Restore::Apply, Order::ChildrenFirst)).await?;
    eventually("the fleet is collected", async || that(stack.find(&fleet.object).await?.is_none())).await?;
    ensure!(site.only_set()?.id == id);
    compose().await?;
    check_github(&site, &fleet, id).await
}

#[tokio::test]
async fn a_fleet_that_was_backed_up_before_its_create_was_answered_finds_its_scale_set() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    let (mut object, id) = (fleet.running(1).await?, site.only_set()?.id);
    let first_uid = object["metadata"]["annotations"]["longeron.dev/first-uid"].take();
    object["metadata"]["annotations"] = json!({"longeron.dev/first-uid": first_uid});
    let credential = site.stack.get(&secret(&site.namespace, "github", json!({}))).await?;
    let backup = Backup::of(&site.stack.cluster, [credential, object]).await?;
    lose(&fleet).await?;
    restore(site.stack, backup, (Restore::Velero, Order::NoChildren)).await?;
    check_github(&site, &fleet, id).await
}

#[tokio::test]
async fn a_credential_that_is_restored_without_its_fleet_loses_its_finalizer() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({})).await?;
    fleet.running(0).await?;
    let (credential, _) = back_up(&fleet).await?.partition(|it| it["kind"] == "Secret");
    fleet.delete().await?;
    site.stack.cluster.lose(credential.objects()).await?;
    credential.restore(&site.stack.cluster, Restore::Velero).await?;
    site.stack.delete(&secret(&site.namespace, "github", json!({}))).await
}

#[tokio::test]
async fn fleets_that_are_restored_while_the_controller_is_stopped_carry_on() -> Result<()> {
    let stack = &Stack::without_controllers().await?;
    let process = Process::spawn(stack.composites.command())?;
    let (gitlab, github) = (GitLab::of(stack, Team::new(stack).await?)?, GitHub::within(stack).await?);
    let deleted = GitHub::within(stack).await?;
    stack.apply(&gitlab.runner("Project", "build")).await?;
    let fleets = [
        (gitlab.fleet(DEPLOYMENT, json!({})).await?, Restore::Apply),
        (github.fleet(DEPLOYMENT, json!({})).await?, Restore::Apply),
        (deleted.fleet(DEPLOYMENT, json!({})).await?, Restore::Velero),
    ];
    let backups = try_join_all(fleets.iter().map(|(fleet, _)| outgrown_backup(fleet, "replicas"))).await?;
    let id = github.only_set()?.id;
    process.kill()?;
    for ((fleet, how), backup) in fleets.iter().zip(backups) {
        lose(fleet).await?;
        restore(stack, backup, (*how, Order::ChildrenFirst)).await?;
    }
    // Status named the session, so GitHub has to let it lapse.
    github.sim.end_session(id);
    stack.remove(&fleets[2].0.object).await?;
    stack.remove(&secret(&deleted.namespace, "github", json!({}))).await?;

    let _process = Process::spawn(stack.composites.command())?;
    tokio::try_join!(check_gitlab(&gitlab, &fleets[0].0), check_github(&github, &fleets[1].0, id), fleets[2].0.gone())?;
    deleted.check_empty()
}
