//! A token is replaced when that is asked for, or when the published one is lost or dead.

use anyhow::Result;
use futures::future::try_join_all;
use longeron_testkit::{eventually, that};
use longeron_tests::{Runner, World};
use serde_json::json;
use sim_gitlab::{ADMIN_ID, Fault, Scope};

const ROTATE: &str = "longeron.dev/rotate-requested-at";

/// Asks for a rotation, and returns the number of resets after one more reconcile, which must not repeat it.
async fn request(runner: &Runner<'_>, value: &str) -> Result<u32> {
    runner.annotate(ROTATE, Some(value)).await?;
    runner.reconcile().await?;
    eventually("it is handled", async || that(runner.get().await?["status"]["lastHandledRotateAt"] == value)).await?;
    settled_resets(runner).await
}

async fn settled_resets(runner: &Runner<'_>) -> Result<u32> {
    runner.working_token().await?;
    runner.reconcile().await?;
    runner.resets().await
}

#[tokio::test]
async fn each_requested_value_rotates_once() -> Result<()> {
    let world = World::private().await?;
    let process = world.provider.start(&["--poll=1h"])?;
    let runner = world.runner("build").with(json!({"metadata": {"annotations": {ROTATE: "zero"}}})).create().await?;
    assert_eq!(settled_resets(&runner).await?, 0, "the first token answers a request in the first manifest");
    assert_eq!(request(&runner, "one").await?, 1);
    runner.event("RotatedToken", ROTATE).await?;

    process.kill()?;
    runner.patch_status(json!({"status": null})).await?;
    world.provider.start(&["--poll=1h"])?;
    assert_eq!(settled_resets(&runner).await?, 1, "after a restart");
    world.remove_secret("build").await?;
    assert_eq!(settled_resets(&runner).await?, 2, "one for the loss, and none for the old request");
    assert_eq!(request(&runner, "two").await?, 3);

    runner.annotate(ROTATE, None).await?;
    assert_eq!(settled_resets(&runner).await?, 3, "taking the annotation away asks for nothing");
    world.remove_secret("build").await?;
    assert_eq!(settled_resets(&runner).await?, 4);
    assert_eq!(request(&runner, "two").await?, 4, "a value that comes back is not new");
    assert_eq!(world.gitlab.runner_count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_deleted_blanked_or_renamed_secret_gets_a_working_token_without_waiting_for_a_poll() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&["--poll=1h"])?;
    let runner = world.runner("build").create().await?;
    world.remove_secret("build").await?;
    assert_eq!(runner.resets().await?, 1);
    assert_eq!(runner.event("RotatedToken", "no longer held").await?["type"], "Warning");

    let damage = [
        json!({"data": {"token": ""}}),
        json!({"data": null}),
        json!({"stringData": {"token": "glrt-mistaken"}}),
        json!({"data": null, "metadata": {"labels": null, "annotations": null}}),
    ];
    for (patch, resets) in damage.into_iter().zip(2..) {
        world.patch_secret("build", patch.clone()).await?;
        assert_eq!(runner.resets().await?, resets, "{patch}");
    }

    let details = runner.details().await?;
    let runner = runner.publishing_to("renamed").create().await?;
    assert_eq!(runner.details().await?, details, "a token that is still there moves, and its users keep working");
    assert_eq!(request(&runner, "now").await?, 6);
    let runner = runner.publishing_to("build").create().await?;
    assert_eq!(runner.resets().await?, 6, "the dead token under the old name gives way to the live one");
    assert_eq!(world.gitlab.runner_count(), 1);

    runner.delete().await?;
    for name in ["build", "renamed"] {
        assert_eq!(world.runner(name).secret().await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn a_reset_by_someone_else_is_noticed_without_side_effects() -> Result<()> {
    let world = World::new().await?;
    let runner = world.runner("build").create().await?;
    world.gitlab.reset_token(runner.id().await?);
    assert_eq!(runner.event("RotatedToken", "reset by someone else").await?["type"], "Warning");
    assert_eq!(settled_resets(&runner).await?, 2);
    assert_eq!(world.requests_to("/verify"), []);
    let stored = runner.in_gitlab().await?;
    assert_eq!((stored.contacted_at, stored.managers), (None, vec![]));
    Ok(())
}

#[tokio::test]
async fn doing_without_graphql_harms_nothing() -> Result<()> {
    try_join_all(["scope", "off", "broken"].map(async |why| {
        let world = World::new().await?;
        match why {
            "scope" => {
                let narrow = world.gitlab.add_token(ADMIN_ID, &[Scope::CreateRunner, Scope::ManageRunner]);
                world.set_credential(&narrow).await?;
            }
            "off" => world.gitlab.set_graphql(false),
            _ => _ = world.gitlab.inject(Fault::on("POST", "/api/graphql").reply(502, "Bad Gateway")),
        }
        let runner = world.runner("build").create().await?;
        assert_eq!(settled_resets(&runner).await?, 0, "{why}");
        world.gitlab.reset_token(runner.id().await?);
        assert_eq!(request(&runner, "now").await?, 2, "{why}");
        assert_eq!(world.requests_to("/verify"), []);
        assert_eq!(world.gitlab.runner_count(), 1);
        anyhow::Ok(())
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn a_reset_whose_reply_is_lost_happens_again() -> Result<()> {
    let world = World::new().await?;
    let runner = world.runner("build").create().await?;
    world.gitlab.inject(Fault::on("POST", "*/reset_authentication_token").times(1).commit_then_drop());
    assert_eq!(request(&runner, "now").await?, 2);
    Ok(())
}

#[tokio::test]
async fn no_token_is_reset_while_its_secret_cannot_be_written() -> Result<()> {
    let world = World::new().await?;
    let runner = world.runner("build").create().await?;
    world.patch_secret("build", json!({"immutable": true})).await?;
    runner.annotate(ROTATE, Some("now")).await?;
    runner.condition("Synced", "False", "immutable").await?;
    runner.working_token().await?;
    assert_eq!(runner.in_gitlab().await?.resets, 0);

    world.remove_secret("build").await?;
    assert_eq!(request(&runner, "now").await?, 1);
    Ok(())
}
