//! What a namespace may do with the team kinds and a `ClusterProviderConfig`.

use anyhow::Result;
use futures::future::try_join_all;
use longeron_tests::{Managed, World};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, GROUP_ID, PROJECT_ID};

use super::spec;

/// A world whose shared config has an administrator's credential, and these rules.
async fn world_with(rules: Value) -> Result<World> {
    let (world, _) = World::for_teams("18.3").await?;
    world.set_credential(ADMIN_TOKEN).await?;
    let mut config = world.cluster_config();
    config["spec"]["access"] = rules;
    world.apply(&config).await.map(|()| world)
}

fn sharing<'a>(world: &'a World, kind: &str, name: &str, parameters: Value) -> Managed<'a> {
    world
        .managed(kind, name, parameters)
        .with(json!({"spec": {"providerConfigRef": {"kind": "ClusterProviderConfig"}}}))
}

/// An object of each kind that would gain something in the group `acme` or the project `acme/app`.
fn intruders(world: &World) -> Vec<Managed<'_>> {
    let token = json!({"name": "bot", "scopes": ["read_repository"], "renewalPeriodDays": 30});
    let kinds = [
        ("Member", json!({"userID": 2, "accessLevel": 50})),
        ("Variable", json!({"key": "KEY"})),
        ("AccessToken", token),
        ("DeployToken", json!({"scopes": ["read_repository"]})),
    ];
    let mut all = vec![
        sharing(world, "Group.groups", "subgroup", json!({"path": "sub", "parentId": GROUP_ID})),
        sharing(world, "Project.projects", "project", json!({"namespaceId": GROUP_ID})),
    ];
    for (kind, parameters) in kinds {
        let project = if kind == "AccessToken" { json!("acme/app") } else { json!(PROJECT_ID) };
        for (group, owner) in [("groups", json!({"groupId": GROUP_ID})), ("projects", json!({"projectId": project}))] {
            let name = format!("{kind}-{group}").to_lowercase();
            all.push(sharing(world, &format!("{kind}.{group}"), &name, parameters.clone()).with_parameters(owner));
        }
    }
    all
}

async fn refused(object: Managed<'_>, why: &str) -> Result<()> {
    let object = object.apply().await?;
    object.condition("Synced", "False", why).await?;
    assert!(object.get().await?["status"]["atProvider"].is_null(), "{}", object.get().await?);
    object.delete().await
}

#[tokio::test]
async fn with_no_rules_a_namespace_uses_only_the_groups_and_projects_that_it_created() -> Result<()> {
    let world = world_with(json!([])).await?;
    // Neither an import through the namespace's own config nor a forged annotation makes `acme` its own.
    world.managed("Group.groups", "acme", json!({"path": "acme"})).importing(GROUP_ID).create().await?;
    let forged = json!({"metadata": {"annotations": {"longeron.dev/created": "1"}}});
    let claimed =
        sharing(&world, "Project.projects", "claimed", json!({"path": "app"})).importing(PROJECT_ID).with(forged);
    claimed.apply().await?.condition("Synced", "False", "allowImport").await?;
    try_join_all(intruders(&world).into_iter().map(|it| refused(it, "has no spec.access"))).await?;
    refused(sharing(&world, "Variable.instance", "instance", json!({"key": "KEY"})), "allowInstance").await?;
    let pipeline = json!({"initializeWithReadme": true, "ciConfigPath": "ci.yml@acme/app"});
    for (name, parameters) in [("copy", json!({"useCustomTemplate": true, "templateName": "app"})), ("run", pipeline)] {
        refused(sharing(&world, "Project.projects", name, parameters), "allowInstance").await?;
    }
    world.gitlab.call("POST", "/groups/1/variables", json!({"key": "THEIRS", "value": "theirs"}))?;
    let from_go =
        json!({"metadata": {"annotations": {"crossplane.io/external-create-succeeded": "2020-01-01T00:00:00Z"}}});
    let theirs =
        sharing(&world, "Variable.groups", "taken", json!({"groupId": GROUP_ID, "key": "THEIRS", "value": "x"}));
    refused(theirs.with(from_go), "has no spec.access").await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);

    let own =
        sharing(&world, "Group.groups", "own", json!({"path": "own", "sharedRunnersMinutesLimit": 0})).apply().await?;
    sharing(&world, "Project.projects", "api", json!({"namespaceIdRef": {"name": "own"}})).apply().await?;
    sharing(&world, "Variable.projects", "key", json!({"projectIdRef": {"name": "api"}, "key": "KEY"}))
        .create()
        .await?;
    own.patch(spec(json!({"sharedRunnersMinutesLimit": 9999}))).await?;
    own.condition("SettingsApplied", "False", "needs allowInstance").await
}

#[tokio::test]
async fn paths_bound_every_kind_and_a_rename() -> Result<()> {
    let world = world_with(json!([{"namespaces": ["test-*"], "paths": ["acme/team"]}])).await?;
    try_join_all(intruders(&world).into_iter().map(|it| refused(it, "paths"))).await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);

    let team = sharing(&world, "Group.groups", "team", json!({"path": "team", "parentId": GROUP_ID})).create().await?;
    sharing(&world, "Variable.groups", "key", json!({"groupId": team.id().await?, "key": "KEY"})).create().await?;
    team.patch(spec(json!({"path": "other"}))).await?;
    team.condition("Synced", "False", "paths").await?;
    assert_eq!(world.gitlab.groups(), ["acme", "acme/team"]);
    Ok(())
}
