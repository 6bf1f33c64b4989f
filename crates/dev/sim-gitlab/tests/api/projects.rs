//! Creating and deleting projects, and what becomes of their runners.

use std::time::Duration;

use serde_json::{Value, json};
use sim_gitlab::{GROUP_ID, Owner, PROJECT_ID, Role};

use crate::graphql::runner;
use crate::support::{Api, GROUP, PROJECT, on_each_version, send};

#[tokio::test]
async fn a_project_is_created_in_a_group_and_listed_there() {
    let api = Api::start().await;
    let created = api.post("/projects", json!({"name": "My Scratch", "namespace_id": GROUP_ID})).await;
    assert_eq!((created.status, &created.body["name"]), (201, &json!("My Scratch")));
    assert_eq!(created.body["path_with_namespace"], "acme/my-scratch");
    assert_eq!(api.get("/groups/acme/projects").await.ids(), [1, 2]);
}

#[tokio::test]
async fn a_project_needs_a_free_name_a_valid_path_and_a_role() {
    let api = Api::start().await;
    for (caller, body, field) in [
        (&api, json!({"path": "APP", "namespace_id": 1}), "path"),
        (&api, json!({"path": "a/b", "namespace_id": 1}), "path"),
        (&api, json!({"name": "app", "path": "other", "namespace_id": 1}), "name"),
        (&api, json!({"path": "new", "namespace_id": 9}), "namespace"),
        (&api.member(GROUP, Role::Reporter), json!({"path": "new", "namespace_id": 1}), "namespace"),
    ] {
        let refused = caller.post("/projects", body.clone()).await;
        assert!(refused.status == 400 && refused.body["message"][field].is_array(), "{body}: {}", refused.body);
    }
    assert!(api.post("/projects", json!({"namespace_id": 1})).await.body["error"].is_string());
}

#[tokio::test]
async fn a_maintainer_may_give_a_project_a_free_path() {
    let api = Api::start().await;
    api.sim.add_project("acme/taken");
    let rename = async |role, path: &str| api.member(GROUP, role).put("/projects/1", json!({"path": path})).await;
    assert_eq!(rename(Role::Reporter, "new").await.status, 403);
    assert_eq!(rename(Role::Maintainer, "taken").await.status, 400);
    assert_eq!(rename(Role::Maintainer, "new").await.body["name"], "app");
    assert_eq!(api.sim.projects(), ["acme/new", "acme/taken"]);
}

#[tokio::test]
async fn an_ownerless_runner_is_deleted_by_its_own_token() {
    let api = Api::start().await;
    let body = json!({"token": api.sim.add_runner(Some(PROJECT)).token});
    api.sim.delete_project(PROJECT_ID);
    for status in [204, 403] {
        assert_eq!(send(api.anonymous("DELETE", "/runners").json(&body)).await.status, status);
    }
    assert_eq!(api.sim.runner_count(), 0);
}

#[tokio::test]
async fn deletion_takes_an_owner_and_is_delayed_from_18() {
    for (api, status_afterwards) in on_each_version([404, 200, 200]).await {
        api.member(GROUP, Role::Maintainer).delete("/projects/1").await.says(403, "403 Forbidden");
        api.member(GROUP, Role::Owner).delete("/projects/1").await.says(202, "202 Accepted");
        assert_eq!(api.get("/projects/1").await.status, status_afterwards);
    }
}

#[tokio::test]
async fn permanent_removal_needs_the_mark_and_the_new_path() {
    let api = Api::start().await;
    api.sim.add_runner(Some(PROJECT));
    let remove = async |path: &str| api.delete(&format!("/projects/1?permanently_remove=true&full_path={path}")).await;
    remove("acme/app").await.says(400, "Project must be marked for deletion first.");
    api.delete("/projects/1").await;
    assert_eq!((api.delete("/projects/1").await.status, remove("acme/app").await.status), (400, 400));
    assert_eq!(api.member(GROUP, Role::Owner).reset(1).await.status, 201);

    let marked = &api.get("/groups/1/projects").await.body[0];
    assert_eq!(marked["path_with_namespace"], "acme/app-deletion_scheduled-1");
    assert!(marked["marked_for_deletion_on"].is_string());
    remove("acme/app-deletion_scheduled-1").await.says(202, "202 Accepted");
    api.get("/groups/1/projects").await.is(200, json!([]));
}

#[tokio::test]
async fn an_ownerless_runner_is_forbidden_to_all_but_administrators() {
    for (admin, failed_reset) in on_each_version([500, 500, 422]).await {
        let owner = admin.member(GROUP, Role::Owner);
        admin.sim.add_runner(Some(PROJECT));
        admin.sim.delete_project(PROJECT_ID);
        for refused in [owner.get("/runners/1").await, owner.reset(1).await, owner.delete("/runners/1").await] {
            refused.says(403, "403 Forbidden - No access granted");
        }
        owner.get("/projects/1").await.says(404, "404 Project Not Found");
        assert_eq!(runner(&owner, 1, "id").await, Value::Null);

        assert_eq!(admin.get("/runners/1").await.body["projects"], json!([]));
        let shown = runner(&admin, 1, "ownerProject { id } projects { nodes { id } }").await;
        assert_eq!(shown, json!({"ownerProject": null, "projects": {"nodes": []}}));
        let invalid = json!({"message": {"runner": ["needs to be assigned to at least one project"]}});
        admin.put("/runners/1", json!({"paused": true})).await.is(400, invalid);
        assert_eq!((admin.reset(1).await.status, admin.delete("/runners/1").await.status), (failed_reset, 204));
    }
}

#[tokio::test]
async fn no_fine_grained_token_reaches_an_ownerless_runner() {
    let admin = Api::on("fine-grained").await;
    admin.sim.add_runner(Some(PROJECT));
    admin.sim.delete_project(PROJECT_ID);
    admin.delete("/runners/1").await.says(404, "404 Not Found");
    assert_eq!((runner(&admin, 1, "id").await, admin.sim.runner_count()), (Value::Null, 1));
}

#[tokio::test]
async fn a_deleted_group_leaves_every_runner_below_it_alive_and_without_jobs() {
    let api = Api::start().await;
    let (owner, subgroup) = (api.member(GROUP, Role::Owner), Owner::Group(api.sim.add_group("acme/team")));
    let runners = [GROUP, subgroup, PROJECT].map(|owner| api.sim.add_runner(Some(owner)));
    api.sim.delete_group(GROUP_ID);
    // The same paths are another group and another project.
    api.sim.add_job(api.sim.add_project("acme/app"), &[], Duration::ZERO);
    assert_eq!(api.get("/groups/acme").await.body["id"], 3);
    for runner in runners {
        assert_eq!(owner.get(&format!("/runners/{}", runner.id)).await.status, 403);
        assert_eq!(api.post("/jobs/request", json!({"token": runner.token})).await.status, 204);
    }
}
