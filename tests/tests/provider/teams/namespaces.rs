//! Groups and projects hold people's work, so nothing is adopted, given up or deleted on a guess.

use anyhow::Result;
use longeron_testkit::{eventually, that};
use longeron_tests::{Managed, World};
use serde_json::{Value, json};
use sim_gitlab::{Fault, GROUP_ID};

use super::{await_quiet, spec};

fn group<'a>(world: &'a World, path: &str) -> Managed<'a> {
    world.managed("Group.groups", path, json!({"path": path, "parentId": GROUP_ID}))
}

fn project<'a>(world: &'a World, path: &str) -> Managed<'a> {
    world.managed("Project.projects", path, json!({"path": path, "namespaceId": GROUP_ID}))
}

fn deletes(world: &World) -> Vec<String> {
    world.gitlab_writes().into_iter().filter(|write| write.starts_with("DELETE")).collect()
}

#[tokio::test]
async fn a_taken_path_is_not_adopted_even_after_a_lost_reply_and_a_former_path_is_free() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    world.gitlab.inject(Fault::on("POST", "/api/v4/projects").times(1).commit_then_reply(502, "lost"));
    let clash = project(&world, "app").apply().await?;
    clash
        .condition("Synced", "False", "the project 1 has the path acme/app, and this object did not create it")
        .await?;
    let posts = || world.requests_to("/api/v4/projects").len();
    clash.reconcile().await?;
    let before = posts();
    for _ in 0..3 {
        clash.reconcile().await?;
    }
    assert_eq!(posts(), before, "the create is repeated while its path is taken");

    world.gitlab.move_project(1, "acme/moved");
    clash.ready().await?;
    assert_eq!((clash.id().await?, world.gitlab.projects()), (2, vec!["acme/moved".into(), "acme/app".into()]));
    assert_eq!(world.gitlab.call("GET", "/projects/2", Value::Null)?["description"], "");
    Ok(())
}

#[tokio::test]
async fn a_lost_create_is_found_with_no_parent_group_too() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    for (kind, route) in [("Group.groups", "/api/v4/groups"), ("Project.projects", "/api/v4/projects")] {
        world.gitlab.inject(Fault::on("POST", route).times(1).commit_then_reply(502, "lost"));
        world.managed(kind, &route[8..], json!({"path": "own"})).create().await?;
    }
    assert_eq!([world.gitlab.groups(), world.gitlab.projects()].concat(), ["acme", "own", "acme/app", "platform/own"]);
    Ok(())
}

#[tokio::test]
async fn a_project_that_is_renamed_moved_or_hidden_is_not_taken_for_gone() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let api = project(&world, "api").create().await?;
    let (gitlab, id) = (&world.gitlab, api.id().await?);
    gitlab.move_project(id, "acme/renamed");
    eventually("its path is put back", async || that(gitlab.projects()[1] == "acme/api")).await?;

    gitlab.move_project(id, "acme/other/api");
    api.condition("Synced", "False", "is at acme/other/api").await?;
    api.remove().await?;
    api.condition("Ready", "False", "Until then it is not deleted").await?;
    gitlab.move_project(id, "hidden/api");
    api.condition("Synced", "False", "cannot tell whether").await?;
    assert_eq!((gitlab.projects().len(), deletes(&world)), (2, vec![]));
    Ok(())
}

#[tokio::test]
async fn a_project_that_got_our_id_in_a_restore_is_left_alone() -> Result<()> {
    let (world, _) = World::for_teams("17.1").await?;
    let api = project(&world, "api").create().await?;
    world.gitlab.reuse_project_id(api.id().await?, "acme/theirs");
    eventually("ours is made again", async || that(world.gitlab.projects().len() == 3)).await?;
    api.ready().await?;
    api.delete().await?;
    assert_eq!(world.gitlab.projects(), ["acme/app", "acme/theirs"]);
    Ok(())
}

#[tokio::test]
async fn a_group_waits_for_what_it_holds_unless_that_may_go() -> Result<()> {
    let (world, _) = World::for_teams("17.1").await?;
    let team = group(&world, "team").create().await?;
    world.gitlab.add_project("acme/team/notes");
    world.gitlab.add_project("acme/team/sub/deep");
    team.remove().await?;
    team.condition("Ready", "False", "still holds acme/team/notes, acme/team/sub:").await?;
    assert_eq!(deletes(&world), [""; 0]);
    team.patch(spec(json!({"deleteContents": true}))).await?;
    team.gone().await?;
    assert_eq!(world.gitlab.projects(), ["acme/app"]);
    Ok(())
}

#[tokio::test]
async fn a_delayed_deletion_is_followed_to_its_end() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let patient = project(&world, "patient").create().await?;
    let hasty = project(&world, "hasty").with_parameters(json!({"removeFinalizerOnPendingDeletion": true}));
    let thorough = project(&world, "thorough").with_parameters(json!({"permanentlyRemove": true}));
    hasty.create().await?.delete().await?;
    thorough.create().await?.delete().await?;
    patient.remove().await?;
    patient.condition("Ready", "False", "waiting for it to be removed").await?;
    assert_eq!(world.gitlab.projects()[1..], ["acme/patient-deletion_scheduled-2", "acme/hasty-deletion_scheduled-3"]);
    world.gitlab.remove_marked();
    patient.gone().await
}

#[tokio::test]
async fn a_new_group_says_which_deleted_one_still_has_its_path() -> Result<()> {
    let (world, _) = World::for_teams("17.1").await?;
    world.gitlab.set_licensed(true);
    let old = group(&world, "team").with_parameters(json!({"removeFinalizerOnPendingDeletion": true}));
    old.create().await?.delete().await?;
    let new = group(&world, "team").apply().await?;
    new.condition("Synced", "False", "waiting for GitLab to remove the group 2").await?;
    world.gitlab.remove_marked();
    new.ready().await?;
    assert_eq!(new.id().await?, 3);
    Ok(())
}

#[tokio::test]
async fn a_project_that_someone_marked_for_deletion_is_reported_and_not_renamed_back() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let api = project(&world, "api").create().await?;
    world.gitlab.call("DELETE", "/projects/2", Value::Null)?;
    api.condition("Ready", "False", "restore it in GitLab").await?;
    await_quiet(&world, &[&api]).await?;
    assert_eq!(world.gitlab.projects()[1], "acme/api-deletion_scheduled-2");
    Ok(())
}

#[tokio::test]
async fn ignored_settings_are_reported_once_and_applied_when_the_licence_comes() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let paid =
        json!({"mergeTrainsEnabled": true, "pushRules": {"maxFileSize": 5}, "topics": ["b", "a"], "buildTimeout": 900});
    let api = project(&world, "api").with_parameters(paid).create().await?;
    let mirrored =
        project(&world, "copy").with_parameters(json!({"onlyMirrorProtectedBranches": true})).create().await?;
    api.condition("SettingsApplied", "False", "pushRules.maxFileSize was sent, and GitLab did not apply it").await?;
    mirrored.condition("SettingsApplied", "False", "onlyMirrorProtectedBranches was sent").await?;
    await_quiet(&world, &[&api, &mirrored]).await?;
    let warnings: Vec<_> = api.events().await?.into_iter().filter(|it| it["reason"] == "SettingsIgnored").collect();
    assert!(warnings.len() == 1 && warnings[0]["message"].to_string().contains("mergeTrainsEnabled"), "{warnings:?}");

    world.gitlab.set_licensed(true);
    eventually("the condition goes", async || {
        that(!api.get().await?["status"]["conditions"].to_string().contains("SettingsApplied"))
    })
    .await?;
    api.ready().await?;
    eventually("GitLab has the settings", async || {
        let [project, rule] =
            ["", "/push_rule"].map(|end| world.gitlab.call("GET", &format!("/projects/2{end}"), Value::Null));
        that(project?["merge_trains_enabled"] == true && rule?["max_file_size"] == 5)
    })
    .await
}

#[tokio::test]
async fn a_group_s_shares_are_exactly_those_in_its_spec() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let (auditors, stray) = (group(&world, "auditors").create().await?, world.gitlab.add_group("acme/stray"));
    let share = |level| json!({"sharedWithGroups": [{"groupIdRef": {"name": "auditors"}, "groupAccessLevel": level}]});
    let team = group(&world, "team").with_parameters(share(20)).create().await?;
    let (path, auditors) = (format!("/groups/{}", team.id().await?), auditors.id().await?);
    world.gitlab.call("POST", &format!("{path}/share"), json!({"group_id": stray, "group_access": 50}))?;
    team.patch(spec(share(30))).await?;
    eventually("one share is left, with the new role", async || {
        let shares = world.gitlab.call("GET", &path, Value::Null)?["shared_with_groups"].take();
        that(shares[0]["group_id"] == auditors && shares[0]["group_access_level"] == 30 && shares[1].is_null())
    })
    .await?;
    await_quiet(&world, &[&team]).await
}

#[tokio::test]
async fn a_mirror_gets_a_new_password_from_its_secret_and_never_shows_it() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    world.gitlab.set_licensed(true);
    let url = |password| json!({"stringData": {"url": format!("https://me:{password}@git.example/a.git\n")}});
    let metadata = json!({"name": "source", "namespace": world.namespace});
    world.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": url("hunter2")["stringData"]})).await?;
    let source = json!({"mirror": true, "importUrlSecretRef": {"name": "source", "key": "url"}});
    let copy = project(&world, "copy").with_parameters(source).create().await?;
    await_quiet(&world, &[&copy]).await?;
    world.gitlab.clear_requests();
    world.patch_secret("source", url("hunter3")).await?;
    copy.event("UpdatedExternalResource", "importUrl: changed").await?;
    await_quiet(&world, &[&copy]).await?;
    assert_eq!(world.gitlab_writes(), ["PUT /api/v4/projects/2"]);
    assert!(!json!([copy.get().await?, copy.events().await?]).to_string().contains("hunter"));
    Ok(())
}
