//! Listings, paging and lookups.

use chrono::{TimeDelta, Utc};
use serde_json::json;
use sim_gitlab::{Owner, Role};

use crate::support::{Api, GROUP, PROJECT};

#[tokio::test]
async fn a_listing_looks_up_the_tree_and_never_down() {
    let api = Api::start().await;
    let subgroup = Owner::Group(api.sim.add_group("acme/team"));
    for owner in [None, Some(GROUP), Some(subgroup), Some(PROJECT)] {
        api.sim.add_runner(owner);
    }
    assert_eq!(api.get("/projects/1/runners").await.ids(), [1, 2, 4]);
    assert_eq!(api.get("/groups/1/runners").await.ids(), [1, 2]);
    assert_eq!(api.get("/groups/acme%2Fteam/runners").await.ids(), [1, 2, 3]);
    assert_eq!(api.get("/runners/all").await.ids(), [1, 2, 3, 4]);
    assert_eq!(api.member(GROUP, Role::Maintainer).get("/runners").await.ids(), [4]);
}

#[tokio::test]
async fn a_hidden_owner_is_missing_and_a_visible_one_forbidden() {
    let api = Api::start().await;
    api.stranger().get("/projects/1/runners").await.says(404, "404 Project Not Found");
    api.stranger().get("/groups/acme").await.says(404, "404 Group Not Found");
    for path in ["/projects/1/runners", "/groups/1/runners", "/runners/all"] {
        api.member(PROJECT, Role::Developer).get(path).await.says(403, "403 Forbidden");
    }
}

#[tokio::test]
async fn filters_narrow_a_listing() {
    let api = Api::start().await;
    api.create(json!({"tag_list": "a,b", "paused": true})).await;
    api.create(json!({"tag_list": "a", "runner_type": "instance_type"})).await;
    api.sim.edit_runner(2, |runner| runner.contacted_at = Some(Utc::now() - TimeDelta::hours(3)));
    let cases: [(_, &[u64]); 8] = [
        ("tag_list=a,b", &[1]),
        ("tag_list=A", &[]),
        ("type=instance_type", &[2]),
        ("paused=false", &[2]),
        ("status=never_contacted", &[1]),
        ("status=offline", &[2]),
        ("scope=specific", &[1]),
        ("search=ignored", &[1, 2]),
    ];
    for (query, ids) in cases {
        assert_eq!(api.get(&format!("/runners/all?{query}")).await.ids(), ids, "{query}");
    }
    api.get("/runners/all?status=busy").await.is(400, json!({"error": "status does not have a valid value"}));
}

#[tokio::test]
async fn pages_hold_20_by_default_and_100_at_most() {
    let api = Api::start().await;
    (0..101).for_each(|_| drop(api.sim.add_runner(None)));
    assert_eq!(api.get("/runners/all").await.ids().len(), 20);
    let first = api.get("/runners/all?per_page=500&paused=false").await;
    let headers = ["x-per-page", "x-prev-page", "x-next-page", "x-total", "x-total-pages"];
    assert_eq!(headers.map(|name| first.header(name).unwrap()), ["100", "", "2", "101", "2"]);
    let next = format!("<{}/api/v4/runners/all?paused=false&page=2&per_page=100>; rel=\"next\"", api.sim.url());
    assert!(first.header("link").unwrap().contains(&next));
    let last = api.get("/runners/all?per_page=100&page=2").await;
    assert_eq!((last.ids(), last.header("x-next-page")), (vec![101], Some("")));
}

#[tokio::test]
async fn totals_are_left_out_above_10000_rows() {
    let api = Api::start().await;
    (0..10_001).for_each(|_| drop(api.sim.add_runner(None)));
    let page = api.get("/runners/all").await;
    assert_eq!((page.header("x-total"), page.header("x-next-page")), (None, Some("2")));
    assert!(!page.header("link").unwrap().contains("last"));
}

#[tokio::test]
async fn a_path_must_be_encoded_and_an_old_one_redirects() {
    let api = Api::start().await;
    assert_eq!(api.get("/projects/Acme%2Fapp").await.body["id"], 1);
    api.get("/projects/acme/app").await.is(404, json!({"error": "404 Not Found"}));
    api.sim.move_project(1, "other/app");
    let moved = api.get("/projects/acme%2Fapp/runners?page=2").await;
    let location = format!("{}/api/v4/projects/1/runners?page=2", api.sim.url());
    assert_eq!((moved.status, moved.header("location")), (301, Some(location.as_str())));
    assert_eq!(api.delete("/projects/acme%2Fapp").await.status, 405);
}

#[tokio::test]
async fn a_group_embeds_its_projects_unless_asked_not_to() {
    let api = Api::start().await;
    assert_eq!(api.get("/groups/acme").await.body["projects"][0]["id"], 1);
    assert_eq!(api.get("/groups/1?with_projects=false").await.body.get("projects"), None);
}

#[tokio::test]
async fn online_runners_keep_making_contact() {
    let api = Api::start().await;
    api.sim.add_runner(None);
    api.sim.set_online(true);
    let first = api.get("/runners/1").await.body;
    assert_eq!(first["status"], "online");
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    assert_ne!(api.get("/runners/1").await.body["contacted_at"], first["contacted_at"]);
}
