//! The first migration route: our provider replaces upstream's, and then upstream's replaces ours.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use chrono::TimeDelta;
use longeron_testkit::{Process, eventually, eventually_within, that};
use longeron_tests::{Runner, World};
use serde_json::json;

use crate::compat::{
    checks::Checks,
    peer::{POLL, Peer},
    samples,
    stored::{self, CREATED_AT, EXPIRES_AT, Snapshot, name, time},
};
use crate::narrate::heading;
use crate::{objects::IN_USE_FINALIZER, programs::output_of};

/// Short, so that upstream has rotated some tokens before it stops.
const FIRST_LIFETIME: Duration = Duration::from_secs(15);
/// Long enough for a change of provider to be over before any token is due.
const LIFETIME: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);
/// How late a rotation may be. Upstream rotates only when it polls.
const LATENESS: TimeDelta = TimeDelta::seconds(5);

pub(crate) async fn run(world: &World, peer: &Peer, checks: &Checks, keep: Option<&Path>) -> Result<()> {
    heading("Upstream creates two runners of each of the six kinds, and rotates one of each");
    let upstream = peer.start(&[])?;
    let runners = create(world, &upstream).await?;
    upstream.terminate().await?;
    let before = Snapshot::of_all(&runners).await?;
    checks.that("12 runners are Ready, with tokens that work and expire", async || count(world, 12)).await;
    if let Some(directory) = keep {
        let wanted = ["fresh-namespaced-project", "rotated-cluster-group"];
        for runner in runners.iter().filter(|runner| wanted.contains(&name(runner))) {
            samples::save(world, runner, directory).await?;
        }
    }

    heading("Upstream stops, and ours takes over");
    world.gitlab.clear_requests();
    world.provider.install_crds().await?;
    let provider = world.provider.start(&[POLL])?;
    for runner in &runners {
        runner.reconcile().await?;
        runner.ready().await?;
    }
    checks.that("no create, and no other write to GitLab but resets", async || only_resets(world)).await;
    checks.that("the same tokens, where upstream had rotated", async || kept(&before[..6], &runners[..6]).await).await;
    checks.that("the same tokens, where it had not", async || kept(&before[6..], &runners[6..]).await).await;

    heading("Ours rotates");
    let expected = "each token is reset once, at two thirds of the life that upstream recorded";
    checks.that(expected, async || rotated_on_time(world, &before, &runners).await).await;
    checks.that("annotations and status have the new dates", async || dates_are_current(&runners).await).await;
    checks.that("no spec has changed", async || same_specs(&before, &runners).await).await;
    ensure!(provider.terminate().await?.success(), "ours did not stop cleanly");

    heading("Ours stops, and upstream takes them back");
    take_back(world, peer, checks, &runners).await
}

async fn create<'a>(world: &'a World, upstream: &Process) -> Result<Vec<Runner<'a>>> {
    world.gitlab.set_token_lifetime(Some(FIRST_LIFETIME));
    let mut runners = stored::apply_six(world, "rotated").await?;
    let created = async || that(world.gitlab.runner_count() >= 6 || !upstream.is_running());
    eventually("upstream creates six runners", created).await?;
    ensure!(upstream.is_running(), "upstream has exited");
    world.gitlab.set_token_lifetime(Some(LIFETIME));
    eventually("upstream rotates them", async || that(world.gitlab.runners().iter().all(|it| it.resets > 0))).await?;
    runners.extend(stored::apply_six(world, "fresh").await?);
    stored::all_ready(&runners).await?;
    Ok(runners)
}

async fn take_back(world: &World, peer: &Peer, checks: &Checks, runners: &[Runner<'_>]) -> Result<()> {
    let before = Snapshot::of_all(runners).await?;
    world.gitlab.clear_requests();
    world.gitlab.set_token_lifetime(Some(DAY));
    peer.restore_crds().await?;
    let upstream = peer.start(&[])?;
    checks.that("upstream applies an edit to each", async || stored::edit_all(runners, "taken back").await).await;
    checks.that("no create, and the same tokens", async || count(world, 12).and(kept(&before, runners).await)).await;
    let expected = "upstream resets each once, at two thirds of the life that ours recorded";
    checks.that(expected, async || rotated_on_time(world, &before, runners).await).await;
    let expected = "as documented, upstream renews the key `token` and leaves `runner-token` dead";
    checks.that(expected, async || chart_keys_are_dead(world, runners).await).await;

    heading("Upstream deletes everything");
    let runners_go = async || stored::delete_all(runners).await.and_then(|()| count(world, 0));
    checks.that("the objects go, and GitLab has no runner left", runners_go).await;
    checks.that("the provider configs go", async || stored::delete_configs(world).await).await;
    let expected = "our finalizer is left on the credential, and the documented patch frees it";
    checks.that(expected, async || remove_credential_finalizer(world).await).await;
    upstream.terminate().await.map(drop)
}

fn count(world: &World, expected: usize) -> Result<()> {
    let found = world.gitlab.runner_count();
    ensure!(found == expected, "GitLab has {found} runners");
    Ok(())
}

/// Token resets are allowed here, because `rotated_on_time` checks them for each runner.
fn only_resets(world: &World) -> Result<()> {
    let writes = world.gitlab_writes();
    ensure!(writes.iter().all(|write| write.ends_with("/reset_authentication_token")), "it sent {writes:?}");
    Ok(())
}

async fn kept(before: &[Snapshot], runners: &[Runner<'_>]) -> Result<()> {
    for (before, runner) in before.iter().zip(runners) {
        before.check_unchanged(runner).await?;
    }
    Ok(())
}

async fn same_specs(before: &[Snapshot], runners: &[Runner<'_>]) -> Result<()> {
    for (before, runner) in before.iter().zip(runners) {
        let (old, new) = (&before.object, runner.get().await?);
        let same = old["spec"] == new["spec"] && old["metadata"]["generation"] == new["metadata"]["generation"];
        ensure!(same, "{} had {} and has {}", name(runner), old["spec"], new["spec"]);
    }
    Ok(())
}

async fn rotated_on_time(world: &World, before: &[Snapshot], runners: &[Runner<'_>]) -> Result<()> {
    for (before, runner) in before.iter().zip(runners) {
        let reset = async || that(runner.in_gitlab().await?.resets > before.resets);
        eventually_within(LIFETIME, &format!("{} is rotated", name(runner)), reset).await?;
        runner.working_token().await?;
    }
    for (before, runner) in before.iter().zip(runners) {
        let resets = world.requests_to(&format!("/runners/{}/reset_authentication_token", before.id));
        let due = before.due()?;
        let delays: Vec<_> = resets.iter().map(|reset| reset.at - due).collect();
        let on_time = matches!(delays[..], [delay] if (TimeDelta::seconds(-1)..LATENESS).contains(&delay));
        let seconds: Vec<_> = delays.iter().map(TimeDelta::num_seconds).collect();
        ensure!(on_time, "{} was reset {seconds:?} seconds after it was due", name(runner));
    }
    Ok(())
}

/// Upstream reads status first, and the annotations if status has no dates.
async fn dates_are_current(runners: &[Runner<'_>]) -> Result<()> {
    for runner in runners {
        eventually("the dates are those of the current token", async || {
            let object = runner.get().await?;
            let (annotations, state) = (&object["metadata"]["annotations"], &object["status"]["atProvider"]);
            let expires = runner.in_gitlab().await?.token_expires_at.context("it never expires")?;
            for (stored, actual) in [
                (&annotations[CREATED_AT], expires - LIFETIME),
                (&state["tokenCreatedAt"], expires - LIFETIME),
                (&annotations[EXPIRES_AT], expires),
                (&state["tokenExpiresAt"], expires),
            ] {
                // Stored dates have whole seconds, and the provider dates a token a moment apart from GitLab.
                let close = (time(stored)? - actual).abs() < TimeDelta::seconds(2);
                ensure!(close, "{} has {stored} for {actual}", name(runner));
            }
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn chart_keys_are_dead(world: &World, runners: &[Runner<'_>]) -> Result<()> {
    for runner in runners {
        let copy = runner.details().await?.remove("runner-token").context("the key is gone")?;
        ensure!(world.gitlab.accepts(&copy).is_none(), "that of {} still works", name(runner));
    }
    Ok(())
}

/// The last step of the way back in docs/migrating.md.
async fn remove_credential_finalizer(world: &World) -> Result<()> {
    let (name, finalizers) = (&*world.namespace, stored::credential(world).await?["finalizers"].take());
    ensure!(finalizers == json!([IN_USE_FINALIZER]), "its finalizers are {finalizers}");
    let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [IN_USE_FINALIZER], "labels": {IN_USE_FINALIZER: null}}});
    output_of(world.cluster.kubectl().args(["-n", name, "patch", "secret", name, "-p", &patch.to_string()]))?;
    world.remove_secret(name).await?;
    stored::gone(world, "v1", "Secret", name).await
}
