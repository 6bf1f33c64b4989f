//! Leader election. Each process signs in to GitLab as a user of its own, which shows who acted.

use std::sync::Arc;

use anyhow::Result;
use longeron_testkit::{Process, eventually, that};
use longeron_tests::{Runner, World};
use serde_json::json;
use sim_gitlab::{LoggedRequest, Owner, PROJECT_ID, Role, Scope};

use super::{SERVING, address, get};

/// Short enough to wait out, and long enough to be renewed on a busy machine.
const SHORT: &str = "--lease-duration=15s";

struct Candidate<'a> {
    world: &'a World,
    process: Arc<Process>,
    user: u64,
}

impl<'a> Candidate<'a> {
    async fn start(world: &'a World, name: &str, lease: &str) -> Result<Self> {
        let user = world.gitlab.add_user(name);
        world.gitlab.grant(user, Owner::Project(PROJECT_ID), Role::Maintainer);
        let mut command = world.provider.command(&["--leader-election", lease, SERVING])?;
        command.env("GITLAB_TOKEN", world.gitlab.add_token(user, &[Scope::Api])).env_remove("POD_NAMESPACE");
        let process = world.provider.spawn(command)?;
        get(address(&process).await?, "/readyz", 200).await?;
        Ok(Self { world, process, user })
    }

    fn requests(&self) -> Vec<LoggedRequest> {
        self.world.gitlab.requests().into_iter().filter(|request| request.user == Some(self.user)).collect()
    }

    fn creates(&self) -> usize {
        self.requests().iter().filter(|request| request.path.ends_with("user/runners")).count()
    }

    async fn gives_up(&self) -> Result<()> {
        eventually("the former leader exits", async || that(!self.process.is_running())).await?;
        assert_eq!(self.process.wait().await?.code(), Some(1));
        that(self.process.output().contains("lost the leader election lease"))
    }
}

async fn world() -> Result<World> {
    let world = World::private().await?;
    let mut config = world.cluster_config();
    config["spec"]["credentials"] = json!({"source": "Environment", "env": {"name": "GITLAB_TOKEN"}});
    world.apply(&config).await.map(|()| world)
}

fn runner<'a>(world: &'a World, name: &str) -> Runner<'a> {
    world.runner(name).with(json!({"spec": {"providerConfigRef": {"kind": "ClusterProviderConfig"}}}))
}

/// A leader that has created one runner, and a standby that stayed idle while the leader created another.
async fn pair<'a>(world: &'a World, lease: &str) -> Result<(Candidate<'a>, Candidate<'a>)> {
    let leader = Candidate::start(world, "leader", lease).await?;
    runner(world, "first").create().await?;
    let standby = Candidate::start(world, "standby", SHORT).await?;
    runner(world, "second").create().await?;
    assert_eq!((leader.creates(), standby.requests().len()), (2, 0));
    Ok((leader, standby))
}

async fn terminated_and_then_lease_taken() -> Result<()> {
    let world = world().await?;
    // This lease outlasts the test, so the standby can lead only if the leader releases it.
    let (leader, standby) = pair(&world, "--lease-duration=1h").await?;
    that(leader.process.terminate().await?.success())?;
    runner(&world, "third").create().await?;
    assert_eq!(standby.creates(), 1);

    let lease = format!("crossplane-leader-election-provider-gitlab.{}", world.provider.domain);
    let (api_version, namespace) = ("coordination.k8s.io/v1", Some("crossplane-system"));
    let taken = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}});
    let taken = world.cluster.patch(api_version, "Lease", namespace, &lease, taken).await?;
    standby.gives_up().await?;
    assert_eq!(world.cluster.get(api_version, "Lease", namespace, &lease).await?, Some(taken));
    Ok(())
}

async fn killed() -> Result<()> {
    let world = world().await?;
    let (leader, standby) = pair(&world, SHORT).await?;
    leader.process.kill()?;
    runner(&world, "third").create().await?;
    assert_eq!((standby.creates(), world.gitlab.runner_count()), (1, 3));
    Ok(())
}

async fn frozen() -> Result<()> {
    let world = world().await?;
    let (leader, standby) = pair(&world, SHORT).await?;
    leader.process.pause()?;
    runner(&world, "third").create().await?;

    // The new leader is gone, so any request from now on comes from the resumed process.
    standby.process.kill()?;
    let fourth = runner(&world, "fourth").apply().await?;
    let (object, writes) = (fourth.get().await?, world.gitlab_writes());
    leader.process.resume()?;
    leader.gives_up().await?;
    assert_eq!((fourth.get().await?, world.gitlab_writes()), (object, writes));
    Ok(())
}

/// The cases run concurrently, since they mostly wait for leases to expire.
#[tokio::test]
async fn only_the_leader_acts_however_it_loses_the_lease() -> Result<()> {
    tokio::try_join!(terminated_and_then_lease_taken(), killed(), frozen()).map(drop)
}
