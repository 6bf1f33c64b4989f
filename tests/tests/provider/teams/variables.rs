//! A variable is known by its key and its scope, and its value is never shown.

use anyhow::Result;
use longeron_testkit::{eventually, that};
use longeron_tests::World;
use serde_json::{Value, json};
use sim_gitlab::{GROUP_ID, Owner, PROJECT_ID};

use super::{await_quiet, spec};

const PROJECT: Option<Owner> = Some(Owner::Project(PROJECT_ID));

async fn store(world: &World, value: &str) -> Result<Value> {
    let metadata = json!({"name": "value", "namespace": world.namespace});
    world
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"k": value}}))
        .await?;
    Ok(json!({"projectId": PROJECT_ID, "key": "KEY", "valueSecretRef": {"name": "value", "key": "k"}}))
}

#[tokio::test]
async fn a_variable_of_the_same_key_in_another_scope_is_left_alone() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let theirs = json!({"key": "KEY", "value": "theirs", "environment_scope": "production"});
    world.gitlab.call("POST", "/projects/1/variables", theirs)?;
    let ours =
        world.managed("Variable.projects", "all", json!({"projectId": PROJECT_ID, "key": "KEY", "value": "ours"}));
    let ours = ours.create().await?;
    ours.patch(spec(json!({"environmentScope": "production"}))).await?;
    ours.condition("Synced", "False", "cannot change its owner, key or environment scope").await?;
    let values = || ["*", "production"].map(|scope| world.gitlab.variable(PROJECT, "KEY", scope));
    assert_eq!(values(), [Some("ours".into()), Some("theirs".into())]);
    ours.delete().await?;
    assert_eq!(values(), [None, Some("theirs".into())]);
    Ok(())
}

#[tokio::test]
async fn a_scope_that_the_licence_would_drop_makes_no_variable() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let parameters = json!({"groupId": GROUP_ID, "key": "KEY", "value": "x", "environmentScope": "production"});
    let variable = world.managed("Variable.groups", "scoped", parameters).apply().await?;
    variable.condition("Synced", "False", "needs GitLab Premium").await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);
    world.gitlab.set_licensed(true);
    variable.ready().await.map(drop)
}

#[tokio::test]
async fn a_value_saved_with_a_line_break_is_explained_and_never_shown() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let variable = world.managed("Variable.projects", "key", store(&world, "hunter2hunter2\n").await?).apply().await?;
    variable.condition("Synced", "False", "ends with a line break").await?;
    store(&world, "hunter2hunter2").await?;
    let state = variable.ready().await?["status"]["atProvider"].take();
    assert_eq!([&state["masked"], &state["raw"], &state["description"]], [&json!(true), &json!(true), &json!("")]);
    store(&world, "hunter3hunter3").await?;
    variable.event("UpdatedExternalResource", "value: changed").await?;
    assert!(!json!([variable.get().await?, variable.events().await?]).to_string().contains("hunter"));
    Ok(())
}

#[tokio::test]
async fn a_hidden_value_is_sent_once_for_each_change() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let hidden = json!({"key": "KEY", "value": "the-old-value", "masked_and_hidden": true, "raw": true});
    world.gitlab.call("POST", "/projects/1/variables", hidden)?;
    let variable = world.managed("Variable.projects", "key", store(&world, "first-value").await?);
    let variable = variable.importing("project/1/KEY/*").create().await?;
    for (value, writes) in [("first-value", 1), ("second-value", 2)] {
        store(&world, value).await?;
        let is_sent = async || that(world.gitlab.variable(PROJECT, "KEY", "*").as_deref() == Some(value));
        eventually("GitLab has the value", is_sent).await?;
        await_quiet(&world, &[&variable]).await?;
        assert_eq!(world.gitlab_writes().len(), writes);
    }
    Ok(())
}

#[tokio::test]
async fn a_variable_of_a_hidden_project_is_not_given_up_until_an_administrator_sees_it_gone() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let variable =
        world.managed("Variable.projects", "key", json!({"projectId": PROJECT_ID, "key": "KEY"})).create().await?;
    world.gitlab.move_project(PROJECT_ID, "hidden/app");
    variable.remove().await?;
    variable.condition("Synced", "False", "deleted, moved or hidden").await?;
    world.gitlab.delete_project(PROJECT_ID);
    world.set_credential(sim_gitlab::ADMIN_TOKEN).await?;
    variable.gone().await
}
