//! What a namespace may do with a `ClusterProviderConfig`.

use anyhow::{Result, ensure};
use longeron_testkit::{eventually, that};
use longeron_tests::{Kind, Owner, Runner, World};
use serde_json::{Value, json};
use sim_gitlab::PROJECT_ID;

const GROUP: Kind = Kind { owner: Owner::Group, namespaced: true };
const INSTANCE: Kind = Kind { owner: Owner::Instance, namespaced: true };

async fn allow(world: &World, rules: Value) -> Result<()> {
    let mut config = world.cluster_config();
    config["spec"]["access"] = rules;
    world.apply(&config).await
}

fn sharing(runner: Runner<'_>) -> Runner<'_> {
    runner.with(json!({"spec": {"providerConfigRef": {"kind": "ClusterProviderConfig"}}}))
}

/// Applies the runner, and returns its status once the rules have refused it.
async fn refused(runner: Runner<'_>, missing: &str) -> Result<Value> {
    let runner = runner.apply().await?;
    runner.condition("Stalled", "True", missing).await?;
    let status = runner.get().await?["status"].take();
    runner.delete().await.map(|()| status)
}

#[tokio::test]
async fn with_no_rules_a_namespace_creates_project_and_group_runners_and_no_more() -> Result<()> {
    let world = World::new().await?;
    allow(&world, json!([])).await?;
    sharing(world.runner("project")).create().await?;
    sharing(world.runner_of(GROUP, "group")).create().await?;
    refused(sharing(world.runner_of(INSTANCE, "instance")), "allowInstance").await?;

    let theirs = world.gitlab.add_runner(Some(sim_gitlab::Owner::Project(PROJECT_ID)));
    let rotate = json!({"metadata": {"annotations": {"longeron.dev/rotate-requested-at": "now"}}});
    refused(sharing(world.runner("import")).importing(theirs.id).with(rotate), "allowImport").await?;
    refused(sharing(world.runner("look")).importing(theirs.id).allowing(&["Observe"]), "allowImport").await?;
    assert!(world.requests_to(&format!("/runners/{}", theirs.id)).is_empty());

    // Annotations that claim a create have the runner read, and still show nothing of it.
    let forged = json!({"metadata": {"annotations": {"longeron.dev/created": theirs.id.to_string()}}});
    let status = refused(sharing(world.runner("forged")).importing(theirs.id).with(forged), "allowImport").await?;
    assert!(status["atProvider"].is_null(), "{status}");
    assert_eq!((world.gitlab.runner_count(), world.gitlab.runner(theirs.id).map(|it| it.resets)), (3, Some(0)));
    Ok(())
}

#[tokio::test]
async fn paths_are_judged_by_where_gitlab_says_that_the_owner_is() -> Result<()> {
    let world = World::new().await?;
    let (gitlab, home) = (&world.gitlab, format!("Acme/{}", world.namespace));
    let (group, own) = (gitlab.add_group(&home), gitlab.add_project(format!("{home}/sub/app")));
    let (neighbour, moved) = (gitlab.add_project(format!("{home}-b/app")), gitlab.add_project(format!("{home}/left")));
    gitlab.move_project(moved, "elsewhere/secret-name");
    allow(&world, json!([{"namespaces": ["test-*"], "paths": ["ACME/$(NAMESPACE)"], "allowImport": true}])).await?;
    let by_id = |name, id| sharing(world.runner(name)).with_parameters(json!({"projectId": id}));
    let by_path =
        |name, path| sharing(world.runner(name)).with_parameters(json!({"projectId": null, "projectPath": path}));

    by_id("id", own).create().await?;
    by_path("path", format!("{home}/SUB/app")).create().await?;
    sharing(world.runner_of(GROUP, "group")).with_parameters(json!({"groupId": group})).create().await?;
    let mut messages = Vec::new();
    for runner in [by_id("neighbour", neighbour), by_id("missing", 999_999), by_path("moved", format!("{home}/left"))] {
        let status = refused(runner, "paths").await?;
        messages
            .extend(status["conditions"].as_array().into_iter().flatten().filter_map(|it| it.get("message").cloned()));
    }
    assert!(messages.iter().all(|it| *it == messages[0] && !it.to_string().contains("secret-name")), "{messages:?}");

    let [ours, theirs] =
        [own, neighbour].map(|project| gitlab.add_runner(Some(sim_gitlab::Owner::Project(project))).id);
    by_id("import", own).importing(ours).create().await?;
    refused(by_id("honest", neighbour).importing(theirs), "paths").await?;
    let lying = by_id("lying", own).importing(theirs).apply().await?;
    lying.condition("Synced", "False", "not in the place").await?;
    ensure!(!lying.get().await?["status"].to_string().contains(&format!("project {neighbour}")));
    lying.delete().await?;
    assert_eq!(gitlab.runner_count(), 5);
    Ok(())
}

#[tokio::test]
async fn a_tightened_rule_stops_edits_and_keeps_the_token_working() -> Result<()> {
    let world = World::new().await?;
    allow(&world, json!([{"namespaces": [world.namespace], "allowInstance": true}])).await?;
    let runner = sharing(world.runner_of(INSTANCE, "build")).create().await?;
    // With no rules, what a namespace has carries on.
    allow(&world, json!([])).await?;
    let runner = runner.with_parameters(json!({"description": "allowed"})).create().await?;

    allow(&world, json!([{"namespaces": ["other"]}])).await?;
    runner.condition("Synced", "False", "namespaces").await?;
    let runner = runner.with_parameters(json!({"description": "refused"})).apply().await?;
    runner.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
    eventually("the token is replaced", async || that(runner.in_gitlab().await?.resets == 1)).await?;
    runner.working_token().await?;
    runner.condition("Ready", "True", "").await?;
    assert_eq!(runner.in_gitlab().await?.description.as_deref(), Some("allowed"));
    runner.delete().await?;
    that(world.gitlab.runner_count() == 0)
}

#[tokio::test]
async fn an_import_through_a_namespace_s_own_config_gives_no_right_to_the_shared_one() -> Result<()> {
    let world = World::new().await?;
    allow(&world, json!([])).await?;
    let theirs = world.gitlab.add_runner(None).id;
    let runner = world.runner_of(INSTANCE, "theirs").importing(theirs).create().await?;
    let runner = sharing(runner).apply().await?;
    runner.condition("Synced", "False", "allowImport").await?;
    runner.delete().await?;
    that(world.gitlab.runner(theirs).is_some())
}
