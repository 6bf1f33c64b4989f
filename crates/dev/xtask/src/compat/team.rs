//! Moves groups, projects, members, variables and tokens from upstream's provider to ours, and back.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{eventually, that};
use longeron_tests::{Managed, World};
use serde_json::{Value, json};
use sim_gitlab::OwnedToken;
use tokio::time::sleep;

use crate::compat::{
    checks::Checks,
    peer::{POLL, Peer},
    stored,
};
use crate::narrate::heading;

/// Three polls.
const QUIET: Duration = Duration::from_secs(6);

/// What a change of provider must not change.
#[derive(PartialEq)]
struct Snapshot {
    specs: Vec<Value>,
    /// The keys that upstream publishes.
    secrets: Vec<BTreeMap<String, String>>,
    tokens: Vec<OwnedToken>,
}

impl Snapshot {
    async fn of(world: &World, objects: &[Managed<'_>]) -> Result<Self> {
        let (mut specs, mut secrets) = (Vec::new(), Vec::new());
        for object in objects {
            specs.push(object.get().await?["spec"].take());
            let mut details = if object.secret().await?.is_some() { object.details().await? } else { BTreeMap::new() };
            details.remove("username");
            secrets.push(details);
        }
        Ok(Self { specs, secrets, tokens: world.gitlab.owned_tokens() })
    }
}

pub(crate) async fn run(world: &World, peer: &Peer, checks: &Checks) -> Result<()> {
    heading("Upstream creates a team of 11 kinds in each scope");
    peer.restore_crds().await?;
    let upstream = peer.start(&[])?;
    let mut objects = apply(world, "upstream").await?;
    sleep(QUIET).await;
    upstream.terminate().await?;
    let before = Snapshot::of(world, &objects).await?;

    heading("Upstream stops, and ours takes over");
    world.gitlab.clear_requests();
    world.provider.install_crds().await?;
    let provider = world.provider.start(&[POLL, "--token-overlap=1s", "--creation-grace=2s"])?;
    for object in &objects {
        object.reconcile().await?;
        object.ready().await?;
    }
    checks.that("22 objects are Ready, with no write to GitLab", async || no_writes(world).await).await;
    checks.that("the same specs, Secrets and tokens", async || unchanged(world, &objects, &before).await).await;
    checks.that("no setting is reported as ignored", async || all_applied(&objects).await).await;
    checks
        .that("ours renews upstream's tokens when upstream would have", async || renewals_agree(&objects).await)
        .await;

    heading("Ours creates a team in each scope, and stops. Upstream takes all of them");
    objects.extend(apply(world, "ours").await?);
    sleep(QUIET).await;
    ensure!(provider.terminate().await?.success(), "ours did not stop cleanly");
    let before = Snapshot::of(world, &objects).await?;
    world.gitlab.clear_requests();
    peer.restore_crds().await?;
    let upstream = peer.start(&[])?;
    let has_read_both =
        async || that(world.requests_to("/deploy_tokens/16").len() + world.requests_to("/access_tokens/16").len() > 1);
    eventually("upstream polls the last token", has_read_both).await?;
    checks
        .that("44 objects are Ready, with no write to GitLab", async || {
            all_ready(&objects).await.and(no_writes(world).await)
        })
        .await;
    // Upstream fills in the specs of the objects that it has not seen before.
    let kept = async || {
        Snapshot::of(world, &objects)
            .await
            .and_then(|now| that(now.secrets == before.secrets && now.tokens == before.tokens))
    };
    checks.that("the same Secrets and tokens", kept).await;

    heading("Upstream deletes everything");
    checks
        .that("the objects go, and GitLab has nothing of the teams left", async || delete(world, &objects).await)
        .await;
    checks.that("the provider configs go", async || stored::delete_configs(world).await).await;
    upstream.terminate().await.map(drop)
}

async fn apply<'a>(world: &'a World, maker: &str) -> Result<Vec<Managed<'a>>> {
    let mut objects = world.apply_team(true, &format!("{maker}-namespaced")).await?;
    objects.extend(world.apply_team(false, &format!("{maker}-cluster")).await?);
    all_ready(&objects).await.map(|()| objects)
}

async fn all_ready(objects: &[Managed<'_>]) -> Result<()> {
    for object in objects {
        eventually("it is Ready", async || stored::is_ready(&object.get().await?)).await?;
    }
    Ok(())
}

async fn no_writes(world: &World) -> Result<()> {
    sleep(QUIET).await;
    let writes = world.gitlab_writes();
    ensure!(writes.is_empty(), "it sent {writes:?}");
    Ok(())
}

async fn unchanged(world: &World, objects: &[Managed<'_>], before: &Snapshot) -> Result<()> {
    let now = Snapshot::of(world, objects).await?;
    ensure!(now.specs == before.specs, "a spec has changed");
    ensure!(now == *before, "a Secret or a token has changed");
    Ok(())
}

async fn all_applied(objects: &[Managed<'_>]) -> Result<()> {
    for object in objects {
        let conditions = object.get().await?["status"]["conditions"].to_string();
        ensure!(!conditions.contains("SettingsApplied"), "{} has {conditions}", stored::name(object));
    }
    Ok(())
}

/// Upstream renews `renewBeforeDays` before the expiry, or after two thirds of the life.
async fn renewals_agree(objects: &[Managed<'_>]) -> Result<()> {
    for token in objects.iter().filter(|it| it.manifest["kind"] == "AccessToken") {
        let (status, window) =
            (token.get().await?["status"].take(), &token.manifest["spec"]["forProvider"]["renewBeforeDays"]);
        let (created, expires) =
            (stored::time(&status["atProvider"]["createdAt"])?, stored::time(&status["atProvider"]["expiresAt"])?);
        let due = expires - window.as_i64().map_or((expires - created) / 3, chrono::TimeDelta::days);
        ensure!(
            (stored::time(&status["renewAt"])? - due).num_seconds().abs() < 5,
            "{} is not due at {due}",
            json!(status)
        );
    }
    Ok(())
}

/// Upstream does not wait for what a group holds, so the groups go last. It cannot remove a project that GitLab has
/// renamed for deletion, so the simulator does.
async fn delete(world: &World, objects: &[Managed<'_>]) -> Result<()> {
    let rank = |it: &Managed<'_>| ["Project", "Group"].iter().position(|kind| it.manifest["kind"] == *kind);
    for turn in [None, Some(0), Some(1)] {
        try_join_all(objects.iter().filter(|it| rank(it) == turn).map(Managed::remove)).await?;
        for object in objects.iter().filter(|it| rank(it) == turn) {
            eventually("it is gone", async || {
                world.gitlab.remove_marked();
                that(object.find().await?.is_none())
            })
            .await?;
        }
    }
    that(world.gitlab.groups() == ["acme"] && world.gitlab.live_tokens().is_empty())
}
