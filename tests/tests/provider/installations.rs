//! What differs between GitLab installations: replicas, fine-grained tokens, sub-paths, clocks and deleted owners.

use std::time::Duration;

use anyhow::Result;
use chrono::TimeDelta;
use futures::future::try_join_all;
use longeron_testkit::{admission_policy_version, consistently, eventually, that};
use longeron_tests::{Installation, Kind, World};
use serde_json::json;
use sim_gitlab::{ADMIN_ID, Config, Fault, GROUP_ID, Owner, PROJECT_ID, ReplicaReads, Role, Scope};

const CREATE: &str = "/user/runners";
const CONFIRM_GONE: &str = "longeron.dev/confirm-gone";

fn config(profile: &str) -> Result<Config> {
    Ok(Config { profile: profile.parse()?, ..Config::default() })
}

async fn world_of(profile: &str) -> Result<World> {
    World::with(Installation::shared().await?, config(profile)?).await
}

/// A world whose replicas lag for long enough that many polls meet them.
async fn lagging_world() -> Result<World> {
    let world = World::with(Installation::private().await?, config("replicas=6s")?).await?;
    world.provider.start(&["--creation-grace=8s", "--poll=200ms"])?;
    Ok(world)
}

#[tokio::test]
async fn a_stale_read_after_a_fresh_one_makes_no_second_runner_and_no_second_reset() -> Result<()> {
    let world = lagging_world().await?;
    world.gitlab.set_replica_reads(ReplicaReads::Fresh);
    let runner = world.runner("build").create().await?;
    world.gitlab.set_replica_reads(ReplicaReads::Stale);
    let missed = || world.gitlab.requests().iter().any(|it| it.status == 404);
    eventually("a read misses the runner", async || that(missed())).await?;

    runner.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
    runner.event("RotatedToken", "").await?;
    let once = async || that(world.requests_to(CREATE).len() == 1 && runner.in_gitlab().await?.resets == 1);
    consistently(Duration::from_secs(9), "there is one create and one reset", once).await?;
    runner.resets().await.map(drop)
}

#[tokio::test]
async fn a_stale_search_makes_no_second_runner_and_a_stale_404_releases_no_object() -> Result<()> {
    let world = lagging_world().await?;
    world.gitlab.set_replica_reads(ReplicaReads::Stale);
    world.gitlab.inject(Fault::on("POST", "*/user/runners").times(1).commit_then_drop());
    let interrupted = world.runner("interrupted").apply().await?;
    eventually("its create is sent", async || that(world.gitlab.runner_count() == 1)).await?;

    let deleted = world.runner("deleted").apply().await?;
    eventually("it has an ID", async || deleted.id().await).await?;
    deleted.delete().await?;
    assert_eq!(interrupted.resets().await?, 1);
    assert_eq!((world.runner_ids(), world.requests_to(CREATE).len()), (vec![interrupted.id().await?], 2));
    Ok(())
}

async fn forbid_deleting_secrets(world: &World) -> Result<()> {
    let (name, rule) = (
        &world.namespace,
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["secrets"]}),
    );
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": format!("request.namespace != '{name}'")}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let version = admission_policy_version();
        world.apply(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})).await?;
    }
    let probe = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "probe", "namespace": name}});
    eventually("the policy is in force", async || {
        world.apply(&probe).await?;
        that(world.remove_secret("probe").await.is_err())
    })
    .await
}

#[tokio::test]
async fn with_a_fine_grained_token_only_our_own_confirmed_delete_releases_the_object() -> Result<()> {
    let world = World::with(Installation::private().await?, config("fine-grained")?).await?;
    let process = world.provider.start(&[])?;
    let (ours, theirs) = (world.runner("ours").create().await?, world.runner("theirs").create().await?);
    // The provider cannot remove the finalizer of an object whose Secret it may not delete.
    forbid_deleting_secrets(&world).await?;
    ours.remove().await?;
    ours.condition("Synced", "False", "cannot unpublish").await?;
    process.kill()?;
    world
        .cluster
        .remove(admission_policy_version(), "ValidatingAdmissionPolicyBinding", None, &world.namespace)
        .await?;
    world.gitlab.delete_runner(theirs.id().await?);
    theirs.remove().await?;

    world.provider.start(&[])?;
    ours.gone().await?;
    theirs.condition("Synced", "False", "to finish this deletion").await?;
    that(theirs.secret().await?.is_some())
}

#[tokio::test]
async fn the_runner_of_a_deleted_project_or_group_is_explained_and_its_object_can_be_deleted() -> Result<()> {
    let cases = [("17.1", true), ("18.3", true), ("18.3", false), ("newest", false), ("fine-grained", true)];
    try_join_all(cases.map(async |(profile, of_project)| {
        let world = world_of(profile).await?;
        let user = world.gitlab.add_user("owner");
        world.gitlab.grant(user, Owner::Group(GROUP_ID), Role::Owner);
        world.set_credential(&world.gitlab.add_token(user, &[Scope::Api])).await?;
        let kind =
            if of_project { Kind::PROJECT } else { Kind { owner: longeron_tests::Owner::Group, ..Kind::PROJECT } };
        let confirmed = world.runner_of(kind, "confirmed").create().await?;
        let orphaned = world.runner_of(kind, "orphaned").create().await?;
        let (name, writes) = (if of_project { "project 1" } else { "group 1" }, world.gitlab_writes());
        if of_project {
            world.gitlab.delete_project(PROJECT_ID)
        } else {
            world.gitlab.delete_group(GROUP_ID)
        }

        for runner in [&confirmed, &orphaned] {
            runner.condition("Synced", "False", &format!("{name} was deleted")).await?;
            runner.remove().await?;
            runner.condition("Synced", "False", "to finish this deletion").await?;
        }
        confirmed.annotate(CONFIRM_GONE, Some(&confirmed.id().await?.to_string())).await?;
        orphaned.patch(json!({"spec": {"managementPolicies": ["Observe"]}})).await?;
        confirmed.gone().await?;
        orphaned.gone().await?;
        assert_eq!((confirmed.secret().await?.is_some(), orphaned.secret().await?.is_some()), (false, true));
        assert_eq!(world.gitlab_writes(), writes, "{profile}");
        anyhow::Ok(())
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn the_runner_of_a_deleted_project_can_be_replaced_in_another() -> Result<()> {
    let world = World::new().await?;
    let (user, other) = (world.gitlab.add_user("owner"), world.gitlab.add_project("acme/other"));
    world.gitlab.grant(user, Owner::Group(GROUP_ID), Role::Owner);
    world.set_credential(&world.gitlab.add_token(user, &[Scope::Api])).await?;
    let runner = world.runner("build").create().await?;
    world.gitlab.delete_project(PROJECT_ID);
    let runner = runner.with_parameters(json!({"projectId": other})).apply().await?;
    runner.condition("Synced", "False", "project 1 was deleted").await?;
    runner.annotate(CONFIRM_GONE, Some(&runner.id().await?.to_string())).await?;
    runner.ready().await?;
    that(runner.in_gitlab().await?.owner == Some(Owner::Project(other)))
}

#[tokio::test]
async fn an_object_that_vanishes_during_its_create_leaves_nothing_though_reads_lag() -> Result<()> {
    let world = lagging_world().await?;
    world.gitlab.set_replica_reads(ReplicaReads::Stale);
    world.gitlab.inject(Fault::on("POST", "*/user/runners").delay(Duration::from_secs(3)));
    let runner = world.runner("build").apply().await?;
    eventually("the create is sent", async || that(!world.requests_to(CREATE).is_empty())).await?;
    runner.patch(json!({"metadata": {"finalizers": null}})).await?;
    runner.delete().await?;
    let deleted = || world.gitlab.requests().iter().any(|it| it.method == "DELETE" && it.status == 204);
    eventually("the runner is deleted", async || that(deleted())).await?;
    that(world.gitlab.runner_count() == 0)
}

#[tokio::test]
async fn an_administrator_sees_that_the_project_was_deleted_and_deletes_its_runner() -> Result<()> {
    let world = World::new().await?;
    let runner = world.runner("build").create().await?;
    world.gitlab.delete_project(PROJECT_ID);
    runner.condition("Ready", "False", "project 1 was deleted").await?;
    runner.delete().await?;
    that(world.gitlab.runner_count() == 0)
}

#[tokio::test]
async fn a_lost_role_is_not_taken_for_a_deleted_project() -> Result<()> {
    let world = World::new().await?;
    let user = world.gitlab.add_user("maintainer");
    world.gitlab.grant(user, Owner::Project(PROJECT_ID), Role::Maintainer);
    world.set_credential(&world.gitlab.add_token(user, &[Scope::Api])).await?;
    let runner = world.runner("build").create().await?;
    world.gitlab.grant(user, Owner::Project(PROJECT_ID), Role::Developer);
    runner.condition("Synced", "False", "must be Maintainer").await?;
    that(!runner.get().await?["status"].to_string().contains("was deleted"))
}

#[tokio::test]
async fn a_search_that_cannot_see_notes_makes_no_second_runner() -> Result<()> {
    let world = World::new().await?;
    world.gitlab.set_notes_shown(false);
    world.gitlab.inject(Fault::on("POST", "*/user/runners").times(1).commit_then_drop());
    let runner = world.runner("build").apply().await?;
    runner.condition("Synced", "False", "does not show this credential the maintenance note").await?;
    assert_eq!(world.requests_to(CREATE).len(), 1);

    world.gitlab.set_notes_shown(true);
    assert_eq!((runner.resets().await?, world.gitlab.runner_count()), (1, 1));
    Ok(())
}

#[tokio::test]
async fn under_a_sub_path_the_scope_api_is_asked_for() -> Result<()> {
    let world = world_of("sub-path").await?;
    world.set_credential(&world.gitlab.add_token(ADMIN_ID, &[Scope::CreateRunner, Scope::ManageRunner])).await?;
    let runner = world.runner("build").apply().await?;
    runner.condition("Synced", "False", "give the credential the scope api").await?;
    world.set_credential(&world.gitlab.add_token(ADMIN_ID, &[Scope::Api])).await?;
    assert_eq!((runner.resets().await?, world.gitlab.runner_count()), (0, 1));
    Ok(())
}

#[tokio::test]
async fn an_interrupted_create_is_found_whatever_gitlabs_clock_shows() -> Result<()> {
    try_join_all([-3, 3].map(async |hours| {
        let world = World::new().await?;
        world.gitlab.set_clock_offset(TimeDelta::hours(hours));
        world.runner("first").create().await?;
        world.gitlab.inject(Fault::on("POST", "*/user/runners").times(1).commit_then_drop());
        world.runner("second").create().await?.event("RecoveredExternalResource", "").await?;
        that(world.requests_to(CREATE).len() == 2)
    }))
    .await
    .map(drop)
}
