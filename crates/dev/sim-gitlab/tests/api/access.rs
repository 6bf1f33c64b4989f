//! Tokens, scopes and roles.

use serde_json::{Value, json};
use sim_gitlab::{ADMIN_ID, ADMIN_TOKEN, Owner, Role, Scope};

use crate::support::{Api, GROUP, PROJECT, send};

#[tokio::test]
async fn each_kind_of_token_has_its_header() {
    let api = Api::start().await;
    let oauth = api.sim.add_oauth_token(ADMIN_ID, &[Scope::Api]);
    let user = || api.anonymous("GET", "/user");
    assert_eq!(send(user().bearer_auth(ADMIN_TOKEN)).await.body["username"], "root");
    assert_eq!(send(user().bearer_auth(&oauth)).await.status, 200);
    for refused in [user(), user().header("private-token", &oauth), user().header("job-token", ADMIN_TOKEN)] {
        send(refused).await.says(401, "401 Unauthorized");
    }
}

#[tokio::test]
async fn a_revoked_token_is_told_so() {
    let api = Api::start().await;
    api.sim.revoke_token(ADMIN_TOKEN);
    let answer = api.get("/user").await;
    assert_eq!((answer.status, &answer.body["error"]), (401, &json!("invalid_token")));
}

#[tokio::test]
async fn a_scope_opens_only_its_endpoints() {
    use Scope::{CreateRunner, ManageRunner, ReadApi, ReadUser};
    let api = Api::start().await;
    let endpoints: [(_, _, &[Scope]); 8] = [
        ("POST", "/user/runners", &[CreateRunner]),
        ("GET", "/runners/1", &[ReadApi, ManageRunner]),
        ("PUT", "/runners/1", &[ManageRunner]),
        ("POST", "/runners/1/reset_authentication_token", &[ManageRunner]),
        ("GET", "/runners/all", &[ReadApi]),
        ("GET", "/groups/1/runners", &[ReadApi]),
        ("GET", "/projects/1", &[ReadApi]),
        ("GET", "/version", &[ReadApi, ReadUser]),
    ];
    for scope in [ReadApi, CreateRunner, ManageRunner, ReadUser] {
        let narrow = api.with_token(api.sim.add_token(ADMIN_ID, &[scope]));
        for (method, path, openers) in endpoints {
            let answer = send(narrow.request(method, path)).await;
            let refused = answer.status == 403 && answer.body["error"] == "insufficient_scope";
            assert_eq!(refused, !openers.contains(&scope), "{scope:?} on {method} {path}");
        }
    }
}

#[tokio::test]
async fn roles_decide_who_reads_and_who_writes() {
    let api = Api::start().await;
    let subgroup = Owner::Group(api.sim.add_group("acme/team"));
    let cases = [
        (PROJECT, Role::Developer, Some(PROJECT), [403, 403, 403, 403]),
        (PROJECT, Role::Maintainer, Some(PROJECT), [200, 200, 201, 204]),
        (GROUP, Role::Maintainer, Some(PROJECT), [200, 200, 201, 204]),
        (GROUP, Role::Maintainer, Some(GROUP), [200, 403, 403, 403]),
        (GROUP, Role::Owner, Some(subgroup), [200, 200, 201, 204]),
        (subgroup, Role::Owner, Some(GROUP), [403, 403, 403, 403]),
        (GROUP, Role::Owner, None, [200, 403, 403, 403]),
    ];
    for (held_on, role, owner, expected) in cases {
        let (member, id) = (api.member(held_on, role), api.sim.add_runner(owner).id);
        let path = format!("/runners/{id}");
        let (read, updated) = (member.get(&path).await, member.put(&path, json!({"paused": true})).await);
        let statuses = [read, updated, member.reset(id).await, member.delete(&path).await].map(|answer| answer.status);
        assert_eq!(statuses, expected, "{role:?} of {held_on:?} on a runner of {owner:?}");
    }
}

#[tokio::test]
async fn creating_takes_a_project_maintainer_a_group_owner_or_an_admin() {
    let api = Api::start().await;
    let (maintainer, owner) = (api.member(GROUP, Role::Maintainer), api.member(GROUP, Role::Owner));
    let in_group = json!({"runner_type": "group_type", "group_id": 1});
    assert_eq!(maintainer.create(json!({})).await.status, 201);
    maintainer.create(in_group.clone()).await.says(403, "403 Forbidden - Insufficient permissions");
    assert_eq!(owner.create(in_group).await.status, 201);
    assert_eq!(owner.create(json!({"runner_type": "instance_type"})).await.status, 403);
}

#[tokio::test]
async fn checks_run_as_token_types_existence_permission_validation() {
    let api = Api::start().await;
    api.sim.add_runner(Some(PROJECT));
    let (ill_typed, invalid) = (json!({"maximum_timeout": "soon"}), json!({"maximum_timeout": 1}));
    let stranger = api.stranger();
    assert_eq!(api.with_token("wrong").put("/runners/9", ill_typed.clone()).await.status, 401);
    assert_eq!(stranger.put("/runners/9", ill_typed).await.status, 400);
    assert_eq!(stranger.put("/runners/9", invalid.clone()).await.status, 404);
    stranger.put("/runners/1", invalid).await.says(403, "403 Forbidden - No access granted");
}

#[tokio::test]
async fn the_note_is_null_for_those_who_cannot_update() {
    let api = Api::on("newest").await;
    api.create(json!({"runner_type": "group_type", "group_id": 1, "maintenance_note": "private"})).await;
    assert_eq!(api.member(GROUP, Role::Owner).get("/runners/1").await.body["maintenance_note"], "private");
    let details = api.member(GROUP, Role::Maintainer).get("/runners/1").await.body;
    assert_eq!(details.get("maintenance_note"), Some(&Value::Null));
}

#[tokio::test]
async fn a_fine_grained_token_cannot_tell_hidden_from_missing() {
    let api = Api::on("newest").await;
    api.sim.add_runner(Some(PROJECT));
    let user = api.sim.add_user("fine");
    let fine = api.with_token(api.sim.add_fine_grained_token(user, &[Scope::Api]));
    fine.get("/runners/1").await.says(404, "404 Not Found");
    fine.get("/runners/2").await.says(404, "404 Not Found");
    api.sim.grant(user, PROJECT, Role::Maintainer);
    assert_eq!(fine.get("/runners/1").await.status, 200);
}

#[tokio::test]
async fn a_shared_runner_outlives_its_maintainers_wish_and_its_first_project() {
    let api = Api::start().await;
    let other = api.sim.add_project("acme/other");
    let (shared, _alone) = (api.sim.add_runner(Some(PROJECT)), api.sim.add_runner(Some(PROJECT)));
    api.sim.edit_runner(shared.id, |runner| runner.shared_with.push(other));
    let refused = api.member(PROJECT, Role::Maintainer).delete("/runners/1").await;
    refused.says(403, "403 Forbidden - Runner associated with more than one project");
    api.sim.delete_project(1);
    let owners: Vec<_> = api.sim.runners().iter().map(|runner| runner.owner).collect();
    assert_eq!(owners, [Some(Owner::Project(other)), Some(PROJECT)]);
}
