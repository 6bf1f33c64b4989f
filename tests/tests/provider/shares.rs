//! Several providers that each serve a share of the cluster.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{Identity, Process, consistently, eventually, that};
use longeron_tests::{Runner, World};
use serde_json::{Value, json};
use sim_gitlab::{Config, Fault, Owner, PROJECT_ID};

/// Longer than a poll, and than the delay before a config's users are counted.
const QUIET: Duration = Duration::from_millis(1500);

fn shard(name: &str) -> Value {
    json!({"metadata": {"labels": {"shard": name}}})
}

fn credential(world: &World) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": world.namespace, "namespace": world.namespace}})
}

/// Another namespace, with the same provider and GitLab.
async fn neighbour(world: &World) -> Result<World> {
    let mut other = World::with(world.provider.clone(), Config::default()).await?;
    other.gitlab = world.gitlab.clone();
    other.apply(&other.config(true)).await.map(|()| other)
}

async fn remove(world: &World, objects: &[&Value]) -> Result<()> {
    try_join_all(objects.iter().map(async |it| world.cluster.delete(&it.to_string()).await)).await.map(drop)
}

async fn count(world: &World, objects: &[&Value]) -> Result<usize> {
    Ok(try_join_all(objects.iter().map(|it| world.find(it))).await?.into_iter().flatten().count())
}

/// Installs the example of a share with only Roles for the world's namespace, and starts its provider.
async fn start_with_roles(world: &World) -> Result<(Identity, Arc<Process>)> {
    let own = world.cluster.namespace("system").await?;
    let example = include_str!("../../../package/rbac/gitlab-share.yaml")
        .replace("team-a-system", &own)
        .replace("team-a", &world.namespace)
        .replace("crossplane.io", &world.provider.domain);
    ensure!(!example.contains("kind: ClusterRole"));
    world.cluster.apply(&example).await?;
    let deployment = world.cluster.get("apps/v1", "Deployment", Some(&own), "provider-gitlab").await?;
    let args = deployment.context("no Deployment")?["spec"]["template"]["spec"]["containers"][0]["args"].take();
    let identity = world.cluster.identity_of(&own, "provider-gitlab").await?;
    let mut command = world.provider.command(&[])?;
    command.args(serde_json::from_value::<Vec<String>>(args)?).env("KUBECONFIG", identity.kubeconfig());
    Ok((identity, world.provider.spawn(command)?))
}

#[tokio::test]
async fn two_shares_with_their_own_leases_and_keys_never_manage_the_same_runner() -> Result<()> {
    const IMPORTS: usize = 12;
    let world = World::private().await?;
    let worlds = &[neighbour(&world).await?, world];
    let ids: Vec<_> = (0..IMPORTS).map(|_| worlds[0].gitlab.add_runner(Some(Owner::Project(PROJECT_ID))).id).collect();
    let rotation = json!({"metadata": {"annotations": {"longeron.dev/rotate-requested-at": "now"}}});
    let import = |world, id| World::runner(world, &format!("r{id}")).importing(id).with(rotation.clone()).apply();
    let pairs = try_join_all(ids.iter().map(|id| try_join_all(worlds.iter().map(|world| import(world, *id))))).await?;
    let first = &worlds[0].namespace;
    for (world, flag) in worlds.iter().zip([format!("--namespaces={first}"), format!("--namespaces=!{first}")]) {
        let mut command = world.provider.command(&["--leader-election", "--retry=300ms", &flag])?;
        command.env("POD_NAMESPACE", &world.namespace);
        world.provider.spawn(command)?;
    }

    let is_manager = |object: &Value| object["status"]["external"]["name"].is_string();
    for (pair, id) in pairs.iter().zip(&ids) {
        let winner = eventually("one has imported it", async || {
            try_join_all(pair.iter().map(Runner::get)).await?.iter().position(is_manager).context("neither has")
        });
        let winner = winner.await?;
        assert_eq!(pair[winner].resets().await?, 1, "runner {id}");
        pair[1 - winner].condition("Synced", "False", "already managed by a runner").await?;
        pair[1 - winner].delete().await?;
    }
    assert_eq!(worlds[0].runner_ids(), ids);
    let mut leases = Vec::new();
    for world in worlds {
        leases.extend(world.cluster.list("coordination.k8s.io/v1", "Lease", Some(&world.namespace)).await?);
    }
    assert!(leases.len() == 2 && leases[0]["metadata"]["name"] != leases[1]["metadata"]["name"]);
    Ok(())
}

#[tokio::test]
async fn many_imports_share_a_few_lists() -> Result<()> {
    const IMPORTS: usize = 60;
    let world = &World::private().await?;
    let ids = (0..IMPORTS).map(|_| world.gitlab.add_runner(Some(Owner::Project(PROJECT_ID))).id);
    let runners = try_join_all(ids.map(|id| world.runner(&format!("r{id}")).importing(id).apply())).await?;
    world.provider.start(&[&format!("--namespaces={}", world.namespace), "--retry=1s", "--poll=1m"])?;
    for runner in &runners {
        runner.ready().await?;
    }
    let mut lists = world.provider.requests()?;
    lists.retain(|it| it.verb == "list" && it.resource == "runners" && it.namespace.is_none() && it.code == 200);
    println!("{IMPORTS} imports took {} lists", lists.len());
    ensure!((1..IMPORTS / 4).contains(&lists.len()), "{} lists", lists.len());
    Ok(())
}

#[tokio::test]
async fn a_runner_moves_between_shares_with_its_secrets_even_during_its_create() -> Result<()> {
    let world = &World::private().await?;
    let first = world.provider.start(&["--selector=shard=a"])?;
    world.provider.start(&["--selector=shard=b"])?;
    let renamed = world.runner("renamed").with(shard("a")).create().await?;
    let token = renamed.working_token().await?;
    world.runner("unserved").with(shard("c")).apply().await?;

    // The create takes longer than the other share would wait for an interrupted one.
    world.gitlab.inject(Fault::on("POST", "/api/v4/user/runners").times(1).delay(Duration::from_secs(3)));
    let slow = world.runner("slow").with(shard("a")).apply().await?;
    eventually("the create has begun", async || that(slow.get().await?["metadata"]["finalizers"].is_array())).await?;
    slow.patch(shard("b")).await?;
    let renamed = renamed.with(shard("b")).publishing_to("second").apply().await?;
    assert_eq!((slow.resets().await?, renamed.resets().await?, renamed.working_token().await?), (0, 0, token));
    assert_eq!(world.gitlab.runner_count(), 2);

    let thief = world.runner("thief").with(shard("a")).importing(slow.id().await?).allowing(&["Observe"]);
    let thief = thief.publishing_to("slow").apply().await?;
    thief.condition("Synced", "False", "belongs to an object outside this share").await?;
    thief.delete().await?;

    first.kill()?;
    world.remove_secret("slow").await?;
    assert_eq!(slow.resets().await?, 1);
    try_join_all([slow.delete(), renamed.delete()]).await?;
    let secrets = world.cluster.list("v1", "Secret", Some(&world.namespace)).await?;
    assert_eq!((secrets.len(), world.gitlab.runner_count()), (1, 0));
    Ok(())
}

#[tokio::test]
async fn a_config_and_its_credential_outlive_the_users_of_every_share() -> Result<()> {
    let world = &World::private().await?;
    let (config, credential) = (&world.config(true), &credential(world));
    world.provider.start(&["--selector=shard=a"])?;
    let retired = world.provider.start(&["--selector=shard=b"])?;
    let runners = try_join_all(["a", "b"].map(|name| world.runner(name).with(shard(name)).create())).await?;
    let status = async || anyhow::Ok(world.find(config).await?.context("the config is gone")?["status"].take());
    eventually("both users are counted", async || that(status().await?["users"] == 2)).await?;
    let version = async || anyhow::Ok(json!(world.find(config).await?)["metadata"]["resourceVersion"].take());
    let before = version().await?;
    consistently(QUIET, "the status is left alone", async || that(version().await? == before)).await?;

    retired.kill()?;
    remove(world, &[config, credential]).await?;
    runners[0].delete().await?;
    eventually("the other share's user is counted", async || that(status().await?["users"] == 1)).await?;
    consistently(QUIET, "both are kept", async || that(count(world, &[config, credential]).await? == 2)).await?;
    let late = world.runner("late").with(shard("a")).apply().await?;
    late.condition("Synced", "False", "takes no new users").await?;
    late.delete().await?;

    world.provider.start(&["--selector=shard notin (a)"])?;
    runners[1].delete().await?;
    eventually("both are gone", async || that(count(world, &[config, credential]).await? == 0)).await?;
    that(world.gitlab.runner_count() == 0)
}

#[tokio::test]
async fn a_share_with_only_roles_takes_over_and_creates_but_does_not_import() -> Result<()> {
    let world = &World::private().await?;
    let (config, credential) = (&world.config(true), &credential(world));
    let whole = world.provider.start(&[])?;
    let older = world.runner("older").create().await?;
    whole.terminate().await?;
    // Creation times have whole seconds, and the share's key must be newer than the object.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let (identity, process) = start_with_roles(world).await?;
    let own = world.runner("own").create().await?;
    older.reconcile().await?;
    own.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
    own.event("RotatedToken", "").await?;
    assert_eq!((older.resets().await?, own.resets().await?), (0, 1));

    let id = world.gitlab.add_runner(Some(Owner::Project(PROJECT_ID))).id;
    let import = world.runner("import").importing(id).apply().await?;
    import.condition("Synced", "False", "may not list runners.projects.gitlab.").await?;
    let cluster_wide = json!({"spec": {"providerConfigRef": {"kind": "ClusterProviderConfig"}}});
    let borrower = world.runner("borrower").with(cluster_wide).apply().await?;
    borrower.condition("Synced", "False", "may not list clusterproviderconfigs").await?;

    remove(world, &[config, credential]).await?;
    try_join_all([&older, &own, &import, &borrower].map(Runner::delete)).await?;
    eventually("both are gone", async || that(count(world, &[config, credential]).await? == 0)).await?;
    assert_eq!(world.runner_ids(), [id]);
    let refused = world.cluster.requests(&identity)?.into_iter().filter(|it| it.code == 403 && it.is_write());
    assert_eq!(refused.collect::<Vec<_>>(), []);
    ensure!(!process.output().contains("Cannot watch"), "{}", process.output());
    Ok(())
}

#[tokio::test]
async fn a_share_with_only_roles_keeps_a_credential_that_a_config_it_cannot_see_needs() -> Result<()> {
    let overlaps = [true, false].map(async |is_whole| {
        let world = &World::private().await?;
        let (other, credential) = (neighbour(world).await?, &credential(world));
        let rest = format!("--namespaces=!{}", world.namespace);
        world.provider.start(&Vec::from_iter((!is_whole).then_some(rest.as_str())))?;
        world.apply(&world.cluster_config()).await?;
        let reference = json!({"kind": "ClusterProviderConfig", "name": world.namespace});
        let outsider =
            other.runner("outsider").with(json!({"spec": {"providerConfigRef": reference}})).create().await?;
        start_with_roles(world).await?;
        // An overlapping provider with no flags has another seal key, and the two must still settle.
        let insider = world.runner("insider").create().await?;
        let label = format!("longeron.dev/in-use-gitlab.{}", world.provider.domain);
        let is_stated = async || that(json!(world.find(credential).await?)["metadata"]["labels"][&label] == "cluster");
        eventually("the label says that it is needed from outside", is_stated).await?;

        remove(world, &[credential]).await?;
        insider.delete().await?;
        consistently(QUIET, "it is kept", async || that(count(world, &[credential]).await? == 1)).await?;
        outsider.delete().await?;
        eventually("it is gone", async || that(count(world, &[credential]).await? == 0)).await
    });
    try_join_all(overlaps).await.map(drop)
}
