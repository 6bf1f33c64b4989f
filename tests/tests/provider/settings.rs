//! What the spec may say, and what becomes of it in GitLab.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{consistently, eventually, that};
use longeron_tests::{Installation, Kind, World};
use serde_json::json;
use sim_gitlab::{ADMIN_TOKEN, AccessLevel, Config};

#[tokio::test]
async fn every_given_setting_is_corrected_and_the_event_names_it() -> Result<()> {
    let world = World::new().await?;
    let given = json!({
        "description": "d", "maintenanceNote": "n", "paused": true, "locked": true, "runUntagged": false,
        "tagList": ["x"], "accessLevel": "ref_protected", "maximumTimeout": 600,
    });
    let runner = world.runner("build").with_parameters(given.clone()).create().await?;
    let wanted = runner.in_gitlab().await?;
    world.gitlab.edit_runner(wanted.id, |it| {
        (it.description, it.maintenance_note, it.tags, it.maximum_timeout) = (None, None, Vec::new(), None);
        (it.paused, it.locked, it.run_untagged, it.access_level) = (false, false, true, AccessLevel::NotProtected);
    });
    for field in given.as_object().into_iter().flatten().map(|(field, _)| field) {
        runner.event("UpdatedExternalResource", field).await?;
    }
    let mut now = runner.in_gitlab().await?;
    now.updated_at = wanted.updated_at;
    assert_eq!(format!("{now:?}"), format!("{wanted:?}"));
    Ok(())
}

#[tokio::test]
async fn an_absent_setting_is_left_alone_and_an_empty_one_clears() -> Result<()> {
    let world = World::new().await?;
    let runner = world.runner("build").create().await?;
    world.gitlab.edit_runner(runner.id().await?, |it| {
        (it.description, it.maintenance_note) = (Some("theirs".into()), Some("theirs".into()));
        (it.tags, it.maximum_timeout) = (vec!["theirs".into()], Some(900));
    });
    eventually("status shows the change", async || {
        that(runner.get().await?["status"]["atProvider"]["description"] == "theirs")
    })
    .await?;
    assert_eq!(runner.in_gitlab().await?.tags, ["theirs"]);

    let empty = json!({"description": "", "maintenanceNote": "", "tagList": [], "maximumTimeout": 0});
    let now = runner.with_parameters(empty).create().await?.in_gitlab().await?;
    assert_eq!((now.description.unwrap_or_default(), now.maintenance_note.unwrap_or_default()), Default::default());
    assert_eq!((now.tags.len(), now.maximum_timeout), (0, None));
    Ok(())
}

#[tokio::test]
async fn tags_that_gitlab_rewrites_cause_no_loop() -> Result<()> {
    let world = World::new().await?;
    let tags = json!({"tagList": [" b ", "a,c", "a", "", "'q'"], "description": "  "});
    let runner = world.runner("build").with_parameters(tags).create().await?;
    let writes = world.gitlab_writes();
    consistently(Duration::from_secs(3), "nothing is written", async || that(world.gitlab_writes() == writes)).await?;
    assert_eq!(runner.get().await?["status"]["atProvider"]["tagList"], json!(["a", "b", "c", "q"]));
    Ok(())
}

#[tokio::test]
async fn a_spec_that_cannot_work_names_its_field_and_creates_nothing() -> Result<()> {
    let world = &World::new().await?;
    let cases = [
        (json!({"forProvider": {"runUntagged": false}}), "spec.forProvider.tagList"),
        (json!({"writeConnectionSecretToRef": null}), "spec.writeConnectionSecretToRef"),
        (json!({"writeConnectionSecretToRef": {"name": "../other"}}), "spec.writeConnectionSecretToRef"),
        (json!({"providerConfigRef": {"kind": "Other"}}), "spec.providerConfigRef.kind"),
        (json!({"providerConfigRef": {"name": "missing"}}), "spec.providerConfigRef"),
    ];
    try_join_all(cases.into_iter().enumerate().map(async |(index, (spec, field))| {
        let runner = world.runner(&format!("r{index}")).with(json!({"spec": spec})).apply().await?;
        runner.condition("Synced", "False", field).await?;
        runner.delete().await
    }))
    .await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_sub_path_and_a_sloppily_saved_credential_work() -> Result<()> {
    let gitlab = Config { sub_path: "/code/gitlab".into(), ..Config::default() };
    let world = World::with(Installation::shared().await?, gitlab).await?;
    world.set_credential(&format!("\u{feff} {ADMIN_TOKEN} \r\n")).await?;
    let runner = world.runner("build").create().await?;
    runner.working_token().await?;
    ensure!(runner.details().await?["url"].ends_with("/code/gitlab"));
    Ok(())
}

#[tokio::test]
async fn a_secret_in_a_missing_namespace_is_found_out_before_the_create() -> Result<()> {
    let world = World::new().await?;
    let runner = world.runner_of(Kind { namespaced: false, ..Kind::PROJECT }, "build");
    let runner = runner.with(json!({"spec": {"writeConnectionSecretToRef": {"namespace": "missing"}}})).apply().await?;
    runner.condition("Synced", "False", "spec.writeConnectionSecretToRef").await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);
    runner.delete().await
}
