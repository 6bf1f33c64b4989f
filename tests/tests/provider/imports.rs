//! A runner is touched only if it is provably ours, or was rightly imported.

use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use longeron_testkit::{eventually, that};
use longeron_tests::{Kind, World};
use serde_json::json;
use sim_gitlab::{Fault, GROUP_ID, Owner, PROJECT_ID, Sim};

const EXTERNAL_NAME: &str = "crossplane.io/external-name";
const OURS: Option<Owner> = Some(Owner::Project(PROJECT_ID));

#[tokio::test]
async fn an_import_keeps_its_token_until_a_new_one_is_asked_for() -> Result<()> {
    let world = &World::new().await?;
    let owners = [OURS, Some(Owner::Group(GROUP_ID)), None];
    try_join_all(Kind::all().filter(|kind| kind.namespaced).zip(owners).map(async |(kind, owner)| {
        let id = world.gitlab.add_runner(owner).id;
        world.gitlab.edit_runner(id, |it| it.token_expires_at = Some(Utc::now() + Duration::from_secs(3600)));
        let (before, name) = (world.gitlab.runner(id), format!("r{id}"));
        let runner = world.runner_of(kind, &name).importing(id).with_parameters(json!({"tokenRenewBeforeDays": 1}));
        let runner = runner.create().await?;
        world.remove_secret(&name).await?;
        runner.patch_status(json!({"status": null})).await?;
        runner.replace().await?;
        runner.reconcile().await?;
        runner.condition("TokenPublished", "False", "no token is published").await?;
        assert!(!runner.details().await?.contains_key("token"));
        assert_eq!(world.gitlab.runner(id), before);

        runner.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
        assert_eq!(runner.resets().await?, 1);
        runner.condition("TokenPublished", "True", "").await
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn a_search_passes_over_runners_that_only_look_like_ours() -> Result<()> {
    let world = World::new().await?;
    let elsewhere = Some(Owner::Project(world.gitlab.add_project("acme/other")));
    world.gitlab.inject(Fault::on("POST", "/api/v4/user/runners").times(1).reply(502, ""));
    let blind = world.gitlab.inject(Fault::on("GET", "/api/v4/projects/*/runners").reply(500, ""));
    let runner = world.runner("build").with_parameters(json!({"description": "build"})).apply().await?;
    runner.condition("Synced", "False", "cannot list the runners").await?;

    let metadata = &runner.get().await?["metadata"];
    let pending = metadata["annotations"]["crossplane.io/external-create-pending"].as_str().context("no attempt")?;
    let (uid, attempt) = (metadata["uid"].as_str().context("no UID")?, DateTime::parse_from_rfc3339(pending)?.to_utc());
    let marker = |uid: &str| format!("[longeron:{uid}:{}]", attempt.timestamp());
    let plant = |owner, note: String, edit: &dyn Fn(&mut sim_gitlab::Runner)| {
        world.gitlab.edit_runner(world.gitlab.add_runner(owner).id, |it| {
            (it.description, it.maintenance_note) = (Some("build".into()), Some(note));
            edit(it);
        })
    };
    plant(OURS, marker(uid), &|it| it.created_at = attempt - Duration::from_secs(600));
    plant(OURS, String::new(), &|_| {});
    plant(OURS, marker("0f0e0d0c-0b0a-0908-0706-050403020100"), &|_| {});
    plant(OURS, format!("{} was on the other one", marker(uid)), &|_| {});
    for owner in [elsewhere, Some(Owner::Group(GROUP_ID)), None] {
        plant(owner, marker(uid), &|_| {});
    }
    plant(elsewhere, marker(uid), &|it| it.shared_with.push(PROJECT_ID));
    let theirs = world.gitlab.runners();

    world.gitlab.clear_fault(blind);
    assert_eq!(runner.resets().await?, 0);
    assert_eq!(world.gitlab.runner_count(), theirs.len() + 1);
    runner.delete().await?;
    assert_eq!(world.gitlab.runners(), theirs);
    Ok(())
}

#[tokio::test]
async fn a_runner_of_another_type_or_owner_is_not_imported_whatever_the_annotations_claim() -> Result<()> {
    let world = &World::new().await?;
    let elsewhere = Some(Owner::Project(world.gitlab.add_project("acme/other")));
    let cases = [
        (None, false, "is of instance_type"),
        (Some(Owner::Group(GROUP_ID)), false, "is of group_type"),
        (elsewhere, false, "belongs to project"),
        (elsewhere, true, "belongs to project"),
    ];
    try_join_all(cases.map(async |(owner, shared, why)| {
        let id = world.gitlab.add_runner(owner).id;
        world.gitlab.edit_runner(id, |it| it.shared_with.extend(shared.then_some(PROJECT_ID)));
        let claims = json!({
            "longeron.dev/created": id.to_string(),
            "longeron.dev/token-published": format!("2020-01-01T00:00:00Z {id}"),
            "longeron.dev/rotate-requested-at": "now",
            "crossplane.io/external-create-succeeded": chrono::Utc::now(),
        });
        let metadata = json!({"annotations": claims, "finalizers": ["finalizer.managedresource.crossplane.io"]});
        let runner = world.runner(&format!("r{id}")).importing(id).with(json!({"metadata": metadata}));
        let runner = runner.with_parameters(json!({"description": "mine"})).apply().await?;
        runner.condition("Synced", "False", why).await?;
        assert!(runner.get().await?["status"]["atProvider"].is_null());
        runner.delete().await
    }))
    .await?;
    assert_eq!((world.gitlab.runner_count(), world.gitlab_writes()), (4, vec![]));
    Ok(())
}

#[tokio::test]
async fn only_one_object_manages_a_runner() -> Result<()> {
    let world = World::new().await?;
    let owner = world.runner("owner").create().await?;
    let id = owner.id().await?;
    let cluster_scoped = Kind { namespaced: false, ..Kind::PROJECT };
    for kind in [Kind::PROJECT, cluster_scoped] {
        let second = world.runner_of(kind, "second").importing(id).apply().await?;
        second.condition("Synced", "False", "already managed by").await?;
        second.delete().await?;
    }

    let forger = world.runner("forger").create().await?;
    forger.annotate(EXTERNAL_NAME, Some(&id.to_string())).await?;
    forger.condition("Synced", "False", "This object still manages").await?;
    forger.delete().await?;
    assert_eq!((world.runner_ids(), owner.resets().await?), (vec![id], 0));

    let free = world.gitlab.add_runner(OURS).id;
    let contenders = try_join_all(["a", "b"].map(|name| world.runner(name).importing(free).apply())).await?;
    let statuses = eventually("both were looked at", async || {
        let objects = try_join_all(contenders.iter().map(|it| it.get())).await?;
        that(objects.iter().all(|object| object["status"]["conditions"].is_array()))?;
        Ok(objects.iter().map(|object| object["status"].to_string()).collect::<Vec<_>>())
    })
    .await?;
    assert_eq!(statuses.iter().filter(|it| it.contains("already managed by")).count(), 1, "{statuses:?}");
    Ok(())
}

#[tokio::test]
async fn a_config_that_points_at_another_server_is_refused_until_the_user_confirms() -> Result<()> {
    let (world, other) = (World::new().await?, Sim::start().await?);
    let (deleted, moved) = (world.runner("deleted").create().await?, world.runner("moved").create().await?);
    let namesakes = [other.add_runner(OURS), other.add_runner(OURS)];
    assert_eq!(world.runner_ids(), namesakes.each_ref().map(|it| it.id));
    let mut config = world.config(true);
    config["spec"]["baseURL"] = json!(other.url());
    world.apply(&config).await?;
    for runner in [&deleted, &moved] {
        runner.condition("Synced", "False", "the provider config now points at").await?;
    }
    moved.replace().await?;
    moved.reconcile().await?;
    deleted.remove().await?;
    deleted.condition("Synced", "False", "the provider config now points at").await?;
    // The other server gets no request but the config's health check.
    let is_check = |path: &str| ["/api/v4/user", "/api/v4/personal_access_tokens/self"].contains(&path);
    assert!(other.requests().iter().all(|request| is_check(&request.path)), "{:?}", other.requests());
    assert_eq!(other.runners(), namesakes);

    moved.annotate("longeron.dev/confirm-server", Some(&other.url())).await?;
    eventually("it follows", async || that(moved.details().await?["url"] == other.url())).await?;
    world.apply(&world.config(true)).await?;
    deleted.gone().await?;
    assert_eq!((world.runner_ids(), other.runner_count()), (vec![namesakes[1].id], 2));
    Ok(())
}

#[tokio::test]
async fn an_unproven_claim_to_the_same_id_elsewhere_blocks_nothing() -> Result<()> {
    let (elsewhere, world) = (World::new().await?, World::new().await?);
    let id = world.gitlab.add_runner(Some(sim_gitlab::Owner::Project(sim_gitlab::PROJECT_ID))).id;
    let with_finalizer = json!({"metadata": {"finalizers": ["finalizer.managedresource.crossplane.io"]}});
    let claim = elsewhere.runner("old").importing(id).with(with_finalizer).allowing(&[]).apply().await?;
    claim.condition("Synced", "False", "ReconcilePaused").await?;
    world.runner("new").importing(id).create().await.map(drop)
}
