//! GraphQL: what it shows, what it refuses and what it costs.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_ID, Role, Scope};

use crate::support::{Answer, Api, GROUP, PROJECT, send};

const TWELVE_FIELDS: &str = "fragment F on CiRunner { id description paused locked runUntagged tagList accessLevel
    maximumTimeout maintenanceNote status tokenExpiresAt shortSha }";

fn endpoint(api: &Api) -> RequestBuilder {
    api.http.post(format!("{}/api/graphql", api.sim.url()))
}

async fn post(api: &Api, body: Value) -> Answer {
    send(endpoint(api).bearer_auth(&api.token).json(&body)).await
}

pub(crate) async fn ask(api: &Api, query: &str) -> Value {
    post(api, json!({"query": query})).await.body
}

pub(crate) async fn runner(api: &Api, id: u64, fields: &str) -> Value {
    ask(api, &format!(r#"{{ runner(id: "gid://gitlab/Ci::Runner/{id}") {{ {fields} }} }}"#)).await["data"]["runner"]
        .take()
}

fn ids(connection: &Value) -> Vec<u64> {
    let id = |node: &Value| node["id"].as_str().unwrap().rsplit('/').next().unwrap().parse().unwrap();
    connection["nodes"].as_array().unwrap().iter().map(id).collect()
}

fn by_alias(count: u64) -> String {
    let aliases: Vec<_> =
        (1..=count).map(|n| format!(r#"r{n}: runner(id: "gid://gitlab/Ci::Runner/{n}") {{ ...F }}"#)).collect();
    format!("{{ {} }} {TWELVE_FIELDS}", aliases.join(" "))
}

#[tokio::test]
async fn variables_aliases_fragments_and_directives_work() {
    let api = Api::start().await;
    api.create(json!({"tag_list": "a,b", "access_level": "ref_protected"})).await;
    let query = "query Read($id: CiRunnerID!, $brief: Boolean = true) {
        it: runner(id: $id) { ...Owner accessLevel paused @skip(if: $brief) ... on CiRunner { tagList } }
        currentUser { username __typename }
    }
    fragment Owner on CiRunner { ownerProject { id } projects { nodes { fullPath } } groups { nodes { id } } }";
    let runner = json!({
        "accessLevel": "REF_PROTECTED", "tagList": ["b", "a"], "ownerProject": {"id": "gid://gitlab/Project/1"},
        "projects": {"nodes": [{"fullPath": "acme/app"}]}, "groups": null,
    });
    let answer = post(&api, json!({"query": query, "variables": {"id": "gid://gitlab/Ci::Runner/1"}})).await;
    answer.is(200, json!({"data": {"it": runner, "currentUser": {"username": "root", "__typename": "CurrentUser"}}}));
}

#[tokio::test]
async fn missing_and_forbidden_are_the_same_plain_null() {
    let api = Api::start().await;
    api.sim.add_runner(Some(PROJECT));
    assert_eq!(ask(&api.stranger(), &by_alias(2)).await, json!({"data": {"r1": null, "r2": null}}));
    let query = r#"{ runners { count } project(fullPath: "acme/app") { runners { count } } }"#;
    let expected = json!({"data": {"runners": null, "project": {"runners": null}}});
    assert_eq!(ask(&api.member(PROJECT, Role::Developer), query).await, expected);
}

#[tokio::test]
async fn the_note_and_the_expiry_are_null_without_the_right() {
    let api = Api::on("newest").await;
    api.sim.set_token_lifetime(Some(Duration::from_secs(60)));
    let created = api.create(json!({"runner_type": "instance_type", "maintenance_note": "n"})).await.body;
    let whole_seconds = format!("{}Z", created["token_expires_at"].as_str().unwrap().split_once('.').unwrap().0);
    let fields = "maintenanceNote tokenExpiresAt";
    assert_eq!(runner(&api, 1, fields).await, json!({"maintenanceNote": "n", "tokenExpiresAt": whole_seconds}));
    assert_eq!(runner(&api.stranger(), 1, fields).await, json!({"maintenanceNote": null, "tokenExpiresAt": null}));
}

#[tokio::test]
async fn the_short_sha_follows_the_token() {
    let api = Api::start().await;
    api.sim.add_runner(None);
    for token in ["glrt-abcdefghij", "glrt-t2_abcdefghij", "acme-glrt-abcdefghij"] {
        api.sim.edit_runner(1, |runner| runner.token = token.into());
        assert_eq!(runner(&api, 1, "shortSha").await["shortSha"], "abcdefgh", "{token}");
    }
}

#[tokio::test]
async fn a_verify_does_not_change_the_status() {
    let api = Api::on("newest").await;
    api.post("/runners/verify", json!({"token": api.sim.add_runner(None).token})).await;
    let expected = json!({"status": "NEVER_CONTACTED", "managers": {"count": 1}});
    assert_eq!(runner(&api, 1, "status managers { count }").await, expected);
    api.sim.set_online(true);
    assert_eq!(runner(&api, 1, "status").await["status"], "ONLINE");
}

#[tokio::test]
async fn connections_filter_and_a_group_includes_its_descendants() {
    let api = Api::start().await;
    api.sim.add_runner(Some(GROUP));
    api.create(json!({"description": "Big Linux box", "tag_list": "a,b", "paused": true})).await;
    let cases: [(_, &[u64]); 8] = [
        ("first: 100", &[2, 1]),
        ("sort: CREATED_ASC", &[1, 2]),
        ("membership: DIRECT", &[1]),
        ("type: PROJECT_TYPE, paused: true", &[2]),
        (r#"tagList: ["a", "b"]"#, &[2]),
        (r#"search: "box of LIN""#, &[2]),
        (r#"search: "box windows""#, &[]),
        (r#"creatorId: "gid://gitlab/User/2""#, &[]),
    ];
    for (arguments, expected) in cases {
        let query = format!(r#"{{ group(fullPath: "acme") {{ runners({arguments}) {{ nodes {{ id }} }} }} }}"#);
        assert_eq!(ids(&ask(&api, &query).await["data"]["group"]["runners"]), expected, "{arguments}");
    }
}

#[tokio::test]
async fn a_page_holds_100_and_its_cursor_outlives_its_runner() {
    let api = Api::start().await;
    (0..102).for_each(|_| drop(api.sim.add_runner(None)));
    let query =
        "query($c: String) { runners(first: 500, after: $c) { nodes { id } pageInfo { hasNextPage endCursor } } }";
    let first = &ask(&api, query).await["data"]["runners"];
    assert_eq!((ids(first).len(), &first["pageInfo"]["hasNextPage"]), (100, &json!(true)));
    api.sim.delete_runner(3);
    let second = post(&api, json!({"query": query, "variables": {"c": first["pageInfo"]["endCursor"]}})).await;
    let second = &second.body["data"]["runners"];
    assert_eq!((ids(second), &second["pageInfo"]["hasNextPage"]), (vec![2, 1], &json!(false)));
}

#[tokio::test]
async fn an_invalid_query_gets_an_error_and_no_data() {
    let api = Api::start().await;
    let cases = [
        ("{ runners { nodes { token } } }", "doesn't exist on type 'CiRunner'"),
        ("{ runners(ids: [1]) { count } }", "doesn't accept argument"),
        (r#"{ runners(type: "GROUP_TYPE") { count } }"#, "invalid value"),
        (r#"{ runner(id: "1") { id } }"#, "invalid value"),
        ("{ runner { id } }", "missing required arguments"),
        ("{ currentUser }", "must have selections"),
        (r#"query($id: ID = "x") { runner(id: $id) { id } }"#, "Type mismatch"),
        ("query($id: CiRunnerID!) { runner(id: $id) { id } }", "provided invalid value"),
        ("query($n: Int) { currentUser { id } }", "not used"),
        ("{ currentUser { a: id a: name } }", "conflict"),
        ("{ ...A } fragment A on Query { ...A }", "loop"),
        ("{ currentUser {", "parse error"),
    ];
    for (query, complaint) in cases {
        let body = ask(&api, query).await;
        let message = body["errors"][0]["message"].as_str().unwrap_or_default();
        assert!(message.contains(complaint) && body.get("data").is_none(), "{query} gave {body}");
    }
}

#[tokio::test]
async fn complexity_allows_19_runners_by_alias_or_23_for_an_admin() {
    let admin = Api::start().await;
    for (api, most) in [(admin.stranger(), 19), (admin, 23)] {
        assert_eq!(ask(&api, &by_alias(most)).await.get("errors"), None);
        assert_eq!(ask(&api, &by_alias(most + 1)).await.get("data"), None);
    }
}

#[tokio::test]
async fn a_full_connection_costs_35() {
    let api = Api::start().await;
    let project = r#"project(fullPath: "acme/app") { runners { nodes { ...F } pageInfo { hasNextPage endCursor } } }"#;
    let body = ask(&api, &format!("{{ {project} queryComplexity {{ score limit }} }} {TWELVE_FIELDS}")).await;
    assert_eq!(body["data"]["queryComplexity"], json!({"score": 35 + 3, "limit": 300}));
}

#[tokio::test]
async fn a_multiplex_shares_its_limits() {
    let api = Api::start().await;
    let twice = |query: String| post(&api, json!([{"query": query}, {"query": query}]));
    assert!(twice(by_alias(11)).await.body[1]["data"].is_object());
    assert!(twice(by_alias(12)).await.body[0]["errors"].is_array());
    twice(by_alias(1) + &" ".repeat(5000)).await.is(422, json!({"errors": [{"message": "Query too large"}]}));
}

#[tokio::test]
async fn it_takes_a_bearer_token_that_can_read_the_api() {
    let api = Api::start().await;
    let query = json!({"query": "{ currentUser { id } }"});
    let with_scope = |scope| api.with_token(api.sim.add_token(ADMIN_ID, &[scope]));
    assert_eq!(post(&with_scope(Scope::ReadApi), query.clone()).await.status, 200);
    for refused in [with_scope(Scope::ManageRunner), api.with_token("wrong")] {
        post(&refused, query.clone()).await.is(401, json!({"errors": [{"message": "Invalid token"}]}));
    }
    send(endpoint(&api).json(&query)).await.is(200, json!({"data": {"currentUser": null}}));
    api.sim.set_graphql(false);
    assert_eq!(post(&api, query).await.status, 404);
}
