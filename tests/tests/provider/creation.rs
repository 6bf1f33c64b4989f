//! However a create is interrupted, it ends in exactly one runner, or in none if the object is deleted.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{future::try_join_all, try_join};
use longeron_testkit::{eventually, that};
use longeron_tests::{Kind, Runner, World};
use serde_json::json;
use sim_gitlab::{ADMIN_ID, Fault, Scope};

const CREATE: &str = "/api/v4/user/runners";
const PENDING: &str = "crossplane.io/external-create-pending";
/// Half of the search window.
const LATE: Duration = Duration::from_secs(2);

fn next_create() -> Fault {
    Fault::on("POST", CREATE).times(1)
}

/// Applies a runner whose create meets `fault`, and waits until that create has reached GitLab.
async fn interrupted<'a>(world: &'a World, runner: Runner<'a>, fault: Fault) -> Result<Runner<'a>> {
    world.gitlab.inject(fault);
    let runner = runner.with_parameters(json!({"maintenanceNote": "ours"})).apply().await?;
    eventually("the create is sent", async || that(!world.requests_to(CREATE).is_empty())).await?;
    Ok(runner)
}

/// Waits until the search for a lost create is over, then checks for exactly one working runner with no marker.
async fn check_recovered(world: &World, runner: &Runner<'_>) -> Result<()> {
    runner.resets().await?;
    eventually("every create is settled", async || {
        let object = runner.get().await?;
        ensure!(object["status"]["external"]["unsettled"].is_null(), "{}", object["status"]);
        ensure!(object["metadata"]["finalizers"].is_array(), "it has no finalizer");
        that(runner.in_gitlab().await?.maintenance_note.as_deref() == Some("ours"))
    })
    .await?;
    assert_eq!(world.runner_ids(), [runner.id().await?]);
    assert!(!runner.get().await?["status"].to_string().contains("[longeron:"));
    runner.resets().await.map(drop)
}

#[tokio::test]
async fn a_create_whose_reply_is_lost_is_adopted_in_every_scope() -> Result<()> {
    let faults = [next_create().commit_then_drop(), next_create().commit_then_reply(502, "Bad Gateway")];
    try_join_all(Kind::all().zip(faults.iter().cycle()).map(async |(kind, fault)| {
        let world = World::new().await?;
        let runner = interrupted(&world, world.runner_of(kind, "build"), fault.clone()).await?;
        check_recovered(&world, &runner).await?;
        runner.event("RecoveredExternalResource", "").await?;
        assert_eq!((world.requests_to(CREATE).len(), runner.resets().await?), (1, 1), "{kind:?}");
        anyhow::Ok(())
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn a_kill_in_mid_create_leaks_nothing_whatever_happens_before_the_restart() -> Result<()> {
    let first = World::private().await?;
    let process = first.provider.start(&["--call-timeout=5m"])?;
    let another = async || World::with(first.provider.clone(), Default::default()).await;
    let (second, third, fourth) = try_join!(another(), another(), another())?;
    let hung = async |world| interrupted(world, world.runner("build"), next_create().commit_then_hang()).await;
    let (committed, replaced, deleted) = try_join!(hung(&first), hung(&second), hung(&third))?;
    let unsent = interrupted(&fourth, fourth.runner("build"), next_create().hang()).await?;
    process.kill()?;
    assert_eq!([&first, &second, &third, &fourth].map(|world| world.gitlab.runner_count()), [1, 1, 1, 0]);

    replaced.replace().await?;
    deleted.remove().await?;
    first.provider.start(&[])?;
    try_join!(
        check_recovered(&first, &committed),
        check_recovered(&second, &replaced),
        check_recovered(&fourth, &unsent)
    )?;
    deleted.gone().await?;
    assert_eq!((third.gitlab.runner_count(), deleted.secret().await?), (0, None));
    assert_eq!([&first, &second, &third, &fourth].map(|world| world.requests_to(CREATE).len()), [1, 1, 1, 2]);
    Ok(())
}

#[tokio::test]
async fn a_create_that_lands_late_is_found_and_a_deletion_in_mid_create_leaves_nothing() -> Result<()> {
    let deletes = |world: &World| world.gitlab_writes().iter().filter(|it| it.starts_with("DELETE")).count();
    let kept = async {
        let world = World::new().await?;
        let runner = interrupted(&world, world.runner("build"), next_create().commit_late(LATE, 504)).await?;
        check_recovered(&world, &runner).await?;
        // Under load the first search may come after the late create has landed, and then there is no second create.
        assert_eq!(deletes(&world), world.requests_to(CREATE).len() - 1);
        anyhow::Ok(())
    };
    let faults = [next_create().delay(LATE), next_create().commit_late(LATE, 504), next_create().commit_then_drop()];
    let deleted = faults.map(async |fault| {
        let world = World::new().await?;
        let runner = interrupted(&world, world.runner("build"), fault.clone()).await?;
        runner.delete().await?;
        assert_eq!((world.gitlab.runner_count(), runner.secret().await?), (0, None), "{fault:?}");
        assert_eq!(deletes(&world), world.requests_to(CREATE).len(), "{fault:?}");
        anyhow::Ok(())
    });
    try_join!(kept, try_join_all(deleted)).map(drop)
}

#[tokio::test]
async fn a_credential_that_cannot_list_stops_until_a_person_has_checked() -> Result<()> {
    try_join_all([true, false].map(async |committed| {
        let world = World::new().await?;
        world.set_credential(&world.gitlab.add_token(ADMIN_ID, &[Scope::CreateRunner, Scope::ManageRunner])).await?;
        let fault = if committed { next_create().commit_then_drop() } else { next_create().reply(502, "") };
        let runner = interrupted(&world, world.runner("build"), fault).await?;
        for text in ["cannot determine creation result", "read_api", "maintenance note", PENDING] {
            runner.condition("Synced", "False", text).await?;
        }
        // Losing the annotations by accident does not count as a person's confirmation.
        runner.replace().await?;
        runner.reconcile().await?;
        runner.condition("Synced", "False", "cannot determine creation result").await?;
        assert_eq!(world.requests_to(CREATE).len(), 1);

        if let Some(id) = world.runner_ids().first() {
            runner.annotate("crossplane.io/external-name", Some(&id.to_string())).await?;
        }
        runner.annotate(PENDING, None).await?;
        check_recovered(&world, &runner).await
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn kubectl_replace_makes_no_second_runner() -> Result<()> {
    let settled = async {
        let world = World::new().await?;
        let runner = world.runner("build").with_parameters(json!({"maintenanceNote": "ours"})).create().await?;
        for wipe_status in [false, true] {
            if wipe_status {
                runner.annotate("crossplane.io/paused", Some("true")).await?;
                runner.condition("Synced", "False", "ReconcilePaused").await?;
                runner.patch_status(json!({"status": null})).await?;
            }
            runner.replace().await?;
            runner.reconcile().await?;
            check_recovered(&world, &runner).await?;
            assert_eq!((world.requests_to(CREATE).len(), runner.resets().await?), (1, 0));
        }
        runner.delete().await?;
        that(world.gitlab.runner_count() == 0)
    };
    let in_mid_create = [next_create().delay(LATE), next_create().commit_late(LATE, 504)].map(async |fault| {
        let world = World::new().await?;
        let runner = interrupted(&world, world.runner("build"), fault).await?;
        runner.replace().await?;
        check_recovered(&world, &runner).await
    });
    try_join!(settled, try_join_all(in_mid_create)).map(drop)
}

#[tokio::test]
async fn nothing_is_created_for_a_secret_that_is_someone_elses() -> Result<()> {
    let world = World::new().await?;
    let metadata = json!({"name": "theirs", "namespace": world.namespace});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": "theirs"}});
    world.apply(&secret).await?;
    let runner = world.runner("theirs");
    let before = runner.secret().await?;
    let runner = runner.apply().await?;
    runner.condition("Synced", "False", "name another in spec.writeConnectionSecretToRef").await?;
    runner.delete().await?;
    assert_eq!((runner.secret().await?, world.gitlab_writes()), (before, vec![]));

    // The create is slow, so that the second object looks while the Secret is still absent.
    world.gitlab.inject(next_create().delay(Duration::from_secs(1)));
    let contenders = try_join_all(["a", "b"].map(|name| world.runner(name).publishing_to("shared").apply())).await?;
    let (winner, loser) = eventually("one of them has a runner", async || match contenders[0].id().await {
        Ok(_) => Ok((&contenders[0], &contenders[1])),
        Err(_) => contenders[1].id().await.map(|_| (&contenders[1], &contenders[0])),
    })
    .await?;
    loser.condition("Synced", "False", "belongs to runner.projects").await?;
    loser.delete().await?;
    assert_eq!((winner.resets().await?, world.requests_to(CREATE).len()), (0, 1));
    Ok(())
}

#[tokio::test]
async fn sigterm_finishes_the_writes_in_flight() -> Result<()> {
    let world = World::private().await?;
    let process = world.provider.start(&[])?;
    let rotating = world.runner("rotating").create().await?;
    world.gitlab.clear_requests();
    world.gitlab.inject(Fault::on("POST", "*/reset_authentication_token").delay(LATE));
    rotating.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
    let creating = interrupted(&world, world.runner("creating"), next_create().delay(LATE)).await?;
    eventually("the reset is sent", async || that(!world.requests_to("_token").is_empty())).await?;

    assert_eq!(process.terminate().await?.code(), Some(0));
    assert_eq!((creating.resets().await?, rotating.resets().await?), (0, 1));
    assert_eq!(creating.in_gitlab().await?.maintenance_note.as_deref(), Some("ours"));
    Ok(())
}

#[tokio::test]
async fn a_replace_during_a_create_that_lands_late_leaks_nothing() -> Result<()> {
    let world = World::new().await?;
    world.gitlab.set_latency(LATE * 2);
    let runner = interrupted(&world, world.runner("build"), next_create().commit_late(LATE, 504)).await?;
    world.gitlab.set_latency(Duration::ZERO);
    runner.replace().await?;
    check_recovered(&world, &runner).await?;
    longeron_testkit::consistently(LATE * 2, "no more land", async || that(world.gitlab.runner_count() == 1)).await
}
