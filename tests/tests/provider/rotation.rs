//! An expiring token is replaced on schedule, and its dates are reported correctly.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use futures::{future::try_join_all, try_join};
use longeron_testkit::{consistently, eventually, that};
use longeron_tests::{Installation, Kind, Runner, World};
use serde_json::{Value, json};
use sim_gitlab::{Fault, Owner, PROJECT_ID};

const CREATED_AT: &str = "runner.gitlab.crossplane.io/token-created-at";
const EXPIRES_AT: &str = "runner.gitlab.crossplane.io/token-expires-at";
const RESET: &str = "/api/v4/runners/*/reset_authentication_token";
const DAY: Duration = Duration::from_secs(86_400);
const SHORT_LIFE: Duration = Duration::from_secs(3);

type Time = DateTime<Utc>;

/// The dates in an object's status.
#[derive(Debug, PartialEq)]
struct Dates {
    created: Time,
    renew: Time,
    expires: Time,
}

impl Dates {
    /// Fails unless the annotations have the same dates.
    fn of(object: &Value) -> Result<Self> {
        let time =
            |value: &Value| anyhow::Ok(DateTime::parse_from_rfc3339(value.as_str().context("no date")?)?.to_utc());
        let (status, annotations) = (&object["status"], &object["metadata"]["annotations"]);
        let dates = Self {
            created: time(&status["atProvider"]["tokenCreatedAt"])?,
            renew: time(&status["tokenRenewAt"])?,
            expires: time(&status["atProvider"]["tokenExpiresAt"])?,
        };
        let annotated = (time(&annotations[CREATED_AT])?, time(&annotations[EXPIRES_AT])?);
        ensure!(annotated == (dates.created, dates.expires), "{annotated:?} are annotated, but status has {dates:?}");
        Ok(dates)
    }

    /// Waits until the dates describe GitLab's current token, whose lifetime is `life`.
    async fn current(runner: &Runner<'_>, life: Duration) -> Result<Self> {
        eventually("the dates are those of the current token", async || {
            let dates = Self::of(&runner.get().await?)?;
            let expires = runner.in_gitlab().await?.token_expires_at.context("it does not expire")?;
            ensure!(dates.expires.timestamp() == expires.timestamp(), "{dates:?}, but it expires at {expires}");
            ensure!((dates.expires - life..=Utc::now()).contains(&dates.created), "{dates:?}");
            Ok(dates)
        })
        .await
    }

    /// Each date is cut to a whole second.
    fn renews_at_two_thirds(&self) -> bool {
        (self.expires - (self.expires - self.created) / 3 - self.renew).abs() <= TimeDelta::seconds(1)
    }
}

fn text(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// A runner and its Secret as upstream's provider leaves them, and the manifest that goes with them.
async fn inherited<'a>(world: &'a World, name: &str, created: Time, expires: Time) -> Result<Runner<'a>> {
    let theirs = world.gitlab.add_runner(Some(Owner::Project(PROJECT_ID)));
    world.gitlab.edit_runner(theirs.id, |it| it.token_expires_at = Some(expires));
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "connection.crossplane.io/v1alpha1",
        "metadata": {"name": name, "namespace": world.namespace}, "stringData": {"token": theirs.token},
    });
    world.apply(&secret).await?;
    let annotations = json!({CREATED_AT: text(created), EXPIRES_AT: text(expires)});
    Ok(world.runner(name).importing(theirs.id).with(json!({"metadata": {"annotations": annotations}})))
}

async fn reset_times(world: &World, runner: &Runner<'_>) -> Result<Vec<Time>> {
    let path = format!("/runners/{}/reset_authentication_token", runner.id().await?);
    Ok(world.requests_to(&path).iter().map(|request| request.at).collect())
}

#[tokio::test]
async fn every_scope_rotates_on_the_same_runner_without_waiting_for_a_poll() -> Result<()> {
    let provider = Installation::without_crds().await?;
    let crds: Vec<_> = provider.crds.iter().filter(|crd| crd.spec.group.contains("gitlab.m.")).cloned().collect();
    provider.cluster.install_crds(&crds).await?;
    provider.start(&["--poll=1h"])?;
    try_join_all(Kind::all().filter(|kind| kind.namespaced).map(async |kind| {
        let world = World::with(provider.clone(), Default::default()).await?;
        world.gitlab.set_token_lifetime(Some(SHORT_LIFE));
        let runner = world.runner_of(kind, "build").create().await?;
        let first = runner.in_gitlab().await?;
        eventually("it was reset twice", async || that(runner.in_gitlab().await?.resets >= 2)).await?;
        world.gitlab.set_token_lifetime(Some(DAY));
        let lasts = async || that(runner.in_gitlab().await?.token_expires_at > Some(Utc::now() + DAY / 2));
        eventually("it has a token that lasts", lasts).await?;

        assert!(Dates::current(&runner, DAY).await?.renews_at_two_thirds());
        runner.resets().await?;
        runner.event("RotatedToken", "due for renewal").await?;
        let details = runner.details().await?;
        assert_eq!(details["runner-token"], details["token"]);
        assert_eq!(world.runner_ids(), [first.id]);
        let issues = [vec![first.created_at], reset_times(&world, &runner).await?].concat();
        // Load can only make a rotation later.
        assert!(issues.windows(2).all(|pair| (pair[1] - pair[0]).num_milliseconds() >= 1990), "{issues:?}");
        anyhow::Ok(())
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn dates_are_right_from_the_first_create_and_outlive_a_restart_and_a_wiped_status() -> Result<()> {
    let world = World::private().await?;
    let process = world.provider.start(&[])?;
    world.gitlab.set_token_lifetime(Some(3 * DAY));
    // The create's reply is then the only source of the expiry.
    world.gitlab.set_graphql(false);
    let runner = world.runner("build").apply().await?;
    let first = Dates::of(&runner.ready().await?)?;
    assert_eq!(first, Dates::current(&runner, 3 * DAY).await?);
    assert!(first.renews_at_two_thirds(), "{first:?}");

    eventually("a new date would differ", async || that(Utc::now() > first.created + TimeDelta::seconds(1))).await?;
    process.kill()?;
    runner.patch_status(json!({"status": null})).await?;
    world.provider.start(&[])?;
    assert_eq!(Dates::of(&runner.ready().await?)?, first);

    let wiped = runner.patch_status(json!({"status": null})).await?;
    assert_eq!(wiped["status"], json!({"observedGeneration": -1}));
    assert_eq!(Dates::of(&runner.ready().await?)?, first);
    runner.patch(json!({"metadata": {"annotations": {CREATED_AT: null, EXPIRES_AT: "soon"}}})).await?;
    assert_eq!(Dates::current(&runner, 3 * DAY).await?, first);
    assert_eq!(runner.resets().await?, 0);

    // A token that is not due causes no write anywhere.
    let writes = || anyhow::Ok(world.provider.requests()?.iter().filter(|it| it.is_write()).count());
    let path = format!("/runners/{}", runner.id().await?);
    let polls = async |count| {
        let wanted = world.requests_to(&path).len() + count;
        eventually("polls have passed", async || that(world.requests_to(&path).len() >= wanted)).await
    };
    polls(2).await?;
    let before = (writes()?, world.gitlab_writes());
    polls(3).await?;
    assert_eq!((writes()?, world.gitlab_writes()), before);
    Ok(())
}

#[tokio::test]
async fn a_secret_with_no_dates_is_dated_by_upstreams_annotations() -> Result<()> {
    let world = &World::new().await?;
    let now = Utc::now();
    let young = inherited(world, "young", now - DAY, now + 8 * DAY).await?.create().await?;
    let old = inherited(world, "old", now - 8 * DAY, now + DAY).await?.create().await?;

    let dates = Dates::of(&young.get().await?)?;
    assert_eq!([dates.created, dates.renew].map(text), [now - DAY, now + 5 * DAY].map(text));
    young.reconcile().await?;
    assert_eq!((young.resets().await?, old.resets().await?), (0, 1));

    // The token that replaces the old one never expires, so no expiry may be shown.
    for runner in [old, world.runner("new").create().await?] {
        let object = runner.get().await?;
        let (annotations, status) = (&object["metadata"]["annotations"], &object["status"]);
        assert_eq!(annotations[CREATED_AT], status["atProvider"]["tokenCreatedAt"]);
        assert!(annotations[CREATED_AT].as_str() >= Some(&text(now)), "{annotations}");
        let expiries = [&annotations[EXPIRES_AT], &status["atProvider"]["tokenExpiresAt"], &status["tokenRenewAt"]];
        assert_eq!(expiries, [&Value::Null; 3]);
    }
    Ok(())
}

#[tokio::test]
async fn a_window_is_honoured_unless_it_is_as_long_as_the_life() -> Result<()> {
    let world = &World::new().await?;
    world.gitlab.set_token_lifetime(Some(9 * DAY));
    try_join_all([2, 9, 10, i64::MAX].map(async |days| {
        let runner = world.runner(&format!("r{days}")).with_parameters(json!({"tokenRenewBeforeDays": days}));
        let runner = runner.create().await?;
        let dates = Dates::current(&runner, 9 * DAY).await?;
        if days == 2 {
            assert_eq!(dates.renew, dates.expires - 2 * DAY);
            runner.condition("TokenPublished", "True", "Current").await?;
        } else {
            assert!(dates.renews_at_two_thirds(), "{days}: {dates:?}");
            assert_eq!(runner.event("RenewalWindowTooLong", "two thirds").await?["type"], "Warning");
        }
        runner.reconcile().await?;
        assert_eq!(runner.resets().await?, 0, "{days}");
        anyhow::Ok(())
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn a_failed_reset_is_retried_and_only_expiry_makes_the_runner_unready() -> Result<()> {
    let failing = async || {
        let world = World::new().await?;
        world.gitlab.inject(Fault::on("POST", RESET).reply(500, ""));
        anyhow::Ok(world)
    };
    let recover = async |world: &World, runner: &Runner<'_>| {
        world.gitlab.set_token_lifetime(Some(9 * DAY));
        world.gitlab.clear_faults();
        runner.event("RotatedToken", "due for renewal").await?;
        assert_eq!((runner.resets().await?, world.gitlab.runner_count()), (1, 1));
        Dates::current(runner, 9 * DAY).await.map(drop)
    };
    let before_expiry = async {
        let world = failing().await?;
        // Only the renewal window makes this token due: it reaches two thirds of its lifetime a day later.
        let runner = inherited(&world, "build", Utc::now() - 5 * DAY, Utc::now() + 4 * DAY).await?;
        let runner = runner.with_parameters(json!({"tokenRenewBeforeDays": 5})).apply().await?;
        eventually("it is tried again", async || that(reset_times(&world, &runner).await?.len() >= 4)).await?;
        runner.condition("Synced", "False", "cannot replace the token").await?;
        runner.condition("Ready", "True", "").await?;
        runner.working_token().await?;
        recover(&world, &runner).await
    };
    let after_expiry = async {
        let world = failing().await?;
        world.gitlab.set_token_lifetime(Some(SHORT_LIFE));
        let runner = world.runner("build").with_parameters(json!({"tokenRenewBeforeDays": 1})).apply().await?;
        runner.condition("Ready", "False", "the token expired at").await?;
        runner.condition("Synced", "False", "cannot replace the token").await?;
        runner.event("TokenExpired", "could not be replaced").await?;
        recover(&world, &runner).await
    };
    try_join!(before_expiry, after_expiry).map(drop)
}

#[tokio::test]
async fn without_update_a_due_or_lost_token_is_reported_and_left_alone() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&["--poll=1h"])?;
    let restricted = |name| world.runner(name).allowing(&["Observe", "Create", "Delete"]);
    let lost = restricted("lost").create().await?;
    world.gitlab.set_token_lifetime(Some(SHORT_LIFE));
    let expired = restricted("expired").apply().await?;
    expired.condition("Ready", "False", "the token expired at").await?;

    world.gitlab.set_token_lifetime(Some(9 * DAY));
    let due = inherited(&world, "due", Utc::now() - 8 * DAY, Utc::now() + DAY).await?;
    let due = due.allowing(&["Observe"]).create().await?;
    due.condition("TokenPublished", "True", "due for renewal, but spec.managementPolicies does not allow").await?;
    due.event("RenewalRestricted", "Update").await?;
    world.remove_secret("lost").await?;
    lost.condition("Ready", "False", "TokenLost").await?;
    for runner in [&lost, &expired] {
        runner.condition("Ready", "False", "does not allow Update").await?;
    }
    let untouched = async || that(world.requests_to("reset_authentication_token").is_empty());
    consistently(Duration::from_millis(500), "no token is reset", untouched).await?;

    for runner in [lost, expired, due] {
        assert_eq!(runner.allowing(&["*"]).create().await?.resets().await?, 1);
    }
    Ok(())
}
