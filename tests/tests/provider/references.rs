//! `projectIdRef`, `groupIdRef` and their selectors, against stand-ins for upstream's `Project` and `Group`.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use longeron_tests::{Installation, Kind, Owner, Runner, World};
use serde_json::{Value, json};
use sim_gitlab::{Config, PROJECT_ID};

const GROUP: Kind = Kind { owner: Owner::Group, namespaced: true };

/// The kind, plural and API group of what `kind` refers to. They are upstream's under every domain.
fn upstream(kind: Kind) -> (&'static str, &'static str, String) {
    let (name, plural) = if kind.owner == Owner::Group { ("Group", "groups") } else { ("Project", "projects") };
    (name, plural, format!("{plural}.gitlab{}.crossplane.io", if kind.namespaced { ".m" } else { "" }))
}

async fn install(world: &World, kind: Kind) -> Result<()> {
    let (name, plural, group) = upstream(kind);
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({
        "group": group,
        "names": {"kind": name, "plural": plural},
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
        "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
    });
    let (api_version, metadata) = ("apiextensions.k8s.io/v1", json!({"name": format!("{plural}.{group}")}));
    let crd =
        json!({"apiVersion": api_version, "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec});
    world.apply(&crd).await
}

/// Gives the provider the least that a reference needs. Without `watch`, a change of the target does not wake it.
async fn grant(world: &World, kind: Kind) -> Result<()> {
    let ((_, plural, group), rbac) = (upstream(kind), "rbac.authorization.k8s.io");
    let name = format!("{}-{group}", world.namespace);
    let object = |kind| json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"name": name}});
    let (mut role, mut binding) = (object("ClusterRole"), object("ClusterRoleBinding"));
    role["rules"] = json!([{"apiGroups": [group], "resources": [plural], "verbs": ["get", "list"]}]);
    binding["roleRef"] = json!({"apiGroup": rbac, "kind": "ClusterRole", "name": name});
    binding["subjects"] = json!([{"kind": "User", "name": world.provider.username()}]);
    world.apply(&role).await?;
    world.apply(&binding).await
}

/// A `Project` or `Group`, with a label that marks it as this world's.
fn target(world: &World, kind: Kind, name: &str, id: Option<u64>) -> Value {
    let (target_kind, _, group) = upstream(kind);
    let mut metadata = json!({"name": format!("{}-{name}", world.namespace), "labels": {"world": world.namespace}});
    if kind.namespaced {
        metadata["namespace"] = json!(world.namespace);
    }
    if let Some(id) = id {
        metadata["annotations"] = json!({"crossplane.io/external-name": id.to_string()});
    }
    json!({"apiVersion": format!("{group}/v1alpha1"), "kind": target_kind, "metadata": metadata})
}

fn named(target: &Value) -> Value {
    json!({"name": target["metadata"]["name"]})
}

async fn parameters(runner: &Runner<'_>) -> Result<Value> {
    Ok(runner.ready().await?["spec"]["forProvider"].take())
}

async fn world_with_projects() -> Result<World> {
    let world = World::new().await?;
    install(&world, Kind::PROJECT).await?;
    grant(&world, Kind::PROJECT).await?;
    Ok(world)
}

/// A ref waits for its target, and a selector matches only targets with the same controller owner.
async fn resolves(world: &World, kind: Kind) -> Result<()> {
    let name = format!("{}-{}", upstream(kind).1, kind.namespaced);
    let (field, id) = match kind.owner {
        Owner::Group => ("groupId", world.gitlab.add_group(&name)),
        _ => ("projectId", world.gitlab.add_project(format!("refs/{name}"))),
    };
    let (by_name, by_labels) = (format!("{field}Ref"), format!("{field}Selector"));
    let mut wanted = target(world, kind, "wanted", Some(id));
    let runner = world.runner_of(kind, &name).with_parameters(json!({field: null, &by_name: named(&wanted)}));
    let runner = runner.apply().await?;
    runner.condition("Synced", "False", "-wanted does not exist").await?;
    world.apply(&target(world, kind, "wanted", None)).await?;
    runner.reconcile().await?;
    runner.condition("Synced", "False", "has no external name yet").await?;

    let owners =
        |uid| json!([{"apiVersion": "example.org/v1", "kind": "X", "name": uid, "uid": uid, "controller": true}]);
    let mut decoy = target(world, kind, "decoy", Some(404));
    (wanted["metadata"]["ownerReferences"], decoy["metadata"]["ownerReferences"]) = (owners("ours"), owners("theirs"));
    world.apply(&wanted).await?;
    world.apply(&decoy).await?;
    runner.reconcile().await?;
    assert_eq!(parameters(&runner).await?[field], id, "{kind:?}");

    let selector = json!({"matchLabels": {"world": world.namespace}, "matchControllerRef": true});
    let selecting = world.runner_of(kind, &format!("{name}-selecting"));
    let selecting = selecting.with_parameters(json!({field: null, by_labels: selector})).apply().await?;
    selecting.condition("Synced", "False", "matches").await?;
    selecting.patch(json!({"metadata": {"ownerReferences": owners("ours")}})).await?;
    let resolved = parameters(&selecting).await?;
    assert_eq!((&resolved[field], &resolved[&by_name]["name"]), (&json!(id), &wanted["metadata"]["name"]));
    Ok(())
}

/// One test, because nothing may install the `Group` stand-in before its absence has been seen.
#[tokio::test]
async fn references_say_what_they_lack_and_then_resolve_in_every_scope_and_domain() -> Result<()> {
    let provider = Installation::private().await?;
    let group_runners = format!("groups.gitlab.m.{}", provider.domain);
    let crd = provider.crds.iter().find(|crd| crd.spec.group == group_runners).context("no group runner")?;
    provider.cluster.install_crds(std::slice::from_ref(crd)).await?;
    provider.start(&[])?;
    let beside = World::with(provider, Config::default()).await?;

    let group = target(&beside, GROUP, "team", Some(beside.gitlab.add_group("beside")));
    let runner =
        beside.runner_of(GROUP, "build").with_parameters(json!({"groupId": null, "groupIdRef": named(&group)}));
    let runner = runner.apply().await?;
    runner.condition("Synced", "False", "may not read groups.groups.gitlab.m.crossplane.io").await?;
    runner.event("CannotResolveResourceReferences", "bind a ClusterRole with get, list and watch").await?;
    grant(&beside, GROUP).await?;
    runner.condition("Synced", "False", "the CRD groups.groups.gitlab.m.crossplane.io is not installed").await?;
    runner.condition("Synced", "False", "or set spec.forProvider.groupId instead").await?;
    install(&beside, GROUP).await?;
    beside.apply(&group).await?;
    runner.ready().await?;

    let world = &World::new().await?;
    world.gitlab.add_group("refs");
    try_join_all(Kind::all().filter(|kind| kind.owner != Owner::Instance).map(async |kind| {
        grant(world, kind).await?;
        install(world, kind).await?;
        resolves(world, kind).await
    }))
    .await?;
    assert_eq!(world.gitlab.runner_count(), 8);
    Ok(())
}

#[tokio::test]
async fn a_value_stands_unless_the_policy_says_always() -> Result<()> {
    let world = world_with_projects().await?;
    let other = world.gitlab.add_project("elsewhere/app");
    let mut project = target(&world, Kind::PROJECT, "app", Some(other));
    project["metadata"]["namespace"] = json!(world.cluster.namespace("projects").await?);
    world.apply(&project).await?;
    let (name, namespace) = (&project["metadata"]["name"], &project["metadata"]["namespace"]);
    let (always, labels) = (json!({"resolve": "Always"}), &project["metadata"]["labels"]);
    let optional = json!({"resolve": "Always", "resolution": "Optional"});
    let selector = json!({"matchLabels": labels, "namespace": namespace, "policy": always});
    let cases = [
        (json!({"projectIdRef": {"name": name, "namespace": namespace}}), PROJECT_ID),
        (json!({"projectIdRef": {"name": name, "namespace": namespace, "policy": always}}), other),
        (json!({"projectIdRef": {"name": "stale"}, "projectIdSelector": selector}), other),
        // These two look in their own namespace, which has no Project.
        (json!({"projectIdRef": {"name": name, "policy": optional}}), PROJECT_ID),
        (json!({"projectIdSelector": {"matchLabels": labels, "policy": optional}}), PROJECT_ID),
    ];
    try_join_all(cases.into_iter().enumerate().map(async |(index, (pointers, expected))| {
        let runner = world.runner(&format!("r{index}")).with_parameters(pointers.clone()).apply().await?;
        assert_eq!(parameters(&runner).await?["projectId"], expected, "{pointers}");
        anyhow::Ok(())
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn a_live_runner_is_not_moved_and_keeps_its_token_whatever_its_owner_field_says() -> Result<()> {
    let world = world_with_projects().await?;
    let other = world.gitlab.add_project("elsewhere/app");
    let edited = world.runner("edited").create().await?.with_parameters(json!({"projectId": other})).apply().await?;
    edited.condition("Synced", "False", "a runner cannot move").await?;
    edited.with_parameters(json!({"projectId": PROJECT_ID})).create().await?.delete().await?;

    let project = target(&world, Kind::PROJECT, "app", Some(PROJECT_ID));
    world.apply(&project).await?;
    let reference = json!({"name": project["metadata"]["name"], "policy": {"resolve": "Always"}});
    let runner = world.runner("build").with_parameters(json!({"projectId": null, "projectIdRef": reference}));
    let runner = runner.create().await?;
    let id = runner.id().await?;
    world.apply(&target(&world, Kind::PROJECT, "app", Some(other))).await?;
    runner.condition("Synced", "False", "a runner cannot move").await?;
    world.cluster.delete(&project.to_string()).await?;
    runner.condition("Synced", "False", "-app does not exist").await?;

    world.remove_secret("build").await?;
    runner.working_token().await?;
    assert_eq!(world.runner_ids(), [id]);
    runner.delete().await?;
    assert_eq!(world.gitlab.runner_count(), 0);
    Ok(())
}

#[tokio::test]
async fn a_project_that_was_made_again_is_followed_or_named() -> Result<()> {
    let world = world_with_projects().await?;
    let project = target(&world, Kind::PROJECT, "app", Some(PROJECT_ID));
    world.apply(&project).await?;
    let follower =
        world.runner("follower").with_parameters(json!({"projectId": null, "projectIdRef": named(&project)}));
    let follower = follower.create().await?;
    let pinned = world.runner("pinned").with_parameters(json!({"projectIdRef": named(&project)})).create().await?;

    world.cluster.delete(&project.to_string()).await?;
    // GitLab removes a deleted project's runners later.
    let runners = world.runner_ids();
    world.gitlab.delete_project(PROJECT_ID);
    runners.into_iter().for_each(|id| _ = world.gitlab.delete_runner(id));
    let again = world.gitlab.add_project("elsewhere/app");
    world.apply(&target(&world, Kind::PROJECT, "app", Some(again))).await?;
    try_join_all([follower.reconcile(), pinned.reconcile()]).await?;

    let note = format!("projectIdRef now gives {again}, and projectId is still {PROJECT_ID}");
    pinned.condition("Synced", "False", &note).await?;
    follower.working_token().await?;
    assert_eq!(parameters(&follower).await?["projectId"], again);
    assert_eq!(world.runner_ids(), [follower.id().await?]);
    Ok(())
}
