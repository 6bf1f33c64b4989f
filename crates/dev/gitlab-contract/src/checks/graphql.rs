//! What GraphQL says about a runner.

use std::cell::Cell;

use serde_json::{Value, json};

use super::assumption::{Assumption, PASSED};
use crate::{Context, Problem, Verdict, reply::Reply, runner::Runner};

/// A shorter `shortSha` could be found by chance in another token.
const MIN_EXCERPT: usize = 4;

pub(super) fn assumptions() -> Vec<Assumption> {
    vec![
        Assumption::new("graphql-settings", "GraphQL shows the settings and the note as REST does", settings),
        Assumption::new("graphql-created-at", "createdAt agrees with the Date header", created_at),
        Assumption::new("graphql-token-expiry", "tokenExpiresAt is the expiry that the create gave", token_expiry),
        Assumption::new("graphql-owner", "ownerProject and projects name the runner's project", owner),
        Assumption::new("graphql-permission", "updateRunner is true for the runner's creator", permission),
        Assumption::new("graphql-list", "a project's runners are listed by its path", list),
        Assumption::new("short-sha", "shortSha is a part of the current token, and not of the last", short_sha),
        Assumption::new("graphql-missing-runner", "a deleted runner is null, with no error", missing_runner),
    ]
}

/// Sends a query once. The provider does without GraphQL where it is closed to the token, so that breaks nothing.
pub(super) async fn send(cx: &Context<'_>, query: &str, variables: &Value) -> Result<Reply, Problem> {
    let reply = cx.api().graphql(query, variables).await?;
    if matches!(reply.status, 401 | 403 | 404) {
        return Err(Problem::NotChecked(format!("GraphQL is closed to this token: {}", reply.unexpected())));
    }
    reply.with_status(200)
}

/// Repeats a query until it has no errors, the object at `pointer` is there, and `check` accepts the reply.
async fn await_answer<T>(
    cx: &Context<'_>,
    (query, variables): (&str, Value),
    pointer: &str,
    check: impl Fn(&Reply) -> Result<T, Problem>,
) -> Result<T, Problem> {
    let is_withheld = Cell::new(false);
    let attempt = || async {
        let reply = send(cx, query, &variables).await?;
        let has_errors = reply.error_text().is_some();
        let was_run = reply.at("/data").is_some_and(Value::is_object);
        is_withheld.set(was_run && (has_errors || reply.at(pointer).is_some_and(Value::is_null)));
        if has_errors {
            return Err(reply.unexpected());
        }
        reply.field(pointer, "an object", Value::as_object)?;
        check(&reply)
    };
    match cx.session.eventually(attempt).await {
        // GraphQL withholds from a fine-grained token each type that its permissions do not cover.
        Err(Problem::Broken(seen)) if is_withheld.get() && !cx.has_classic_token().await? => {
            Err(Problem::NotChecked(format!("the token is fine-grained, and {seen}")))
        }
        outcome => outcome,
    }
}

fn runner_query(fields: &str) -> String {
    format!("query($id: CiRunnerID!) {{ runner(id: $id) {{ {fields} }} }}")
}

async fn await_runner<T>(
    cx: &Context<'_>,
    runner: &Runner,
    fields: &str,
    check: impl Fn(&Reply) -> Result<T, Problem>,
) -> Result<T, Problem> {
    await_answer(cx, (&runner_query(fields), json!({"id": runner.global_id()})), "/data/runner", check).await
}

async fn settings(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({
        "paused": true, "locked": true, "run_untagged": false, "tag_list": ["contract"],
        "access_level": "ref_protected", "maximum_timeout": 600, "maintenance_note": "two\nlines",
    }));
    let runner = runner.await?;
    let expected = json!({
        "id": runner.global_id(), "description": cx.session.name, "paused": true, "locked": true, "runUntagged": false,
        "tagList": ["contract"], "accessLevel": "REF_PROTECTED", "maximumTimeout": 600,
        "maintenanceNote": "two\nlines", "status": "NEVER_CONTACTED", "contactedAt": null,
    });
    let fields = "id description paused locked runUntagged tagList accessLevel maximumTimeout maintenanceNote status \
                  contactedAt";
    await_runner(cx, &runner, fields, |reply| reply.has("/data/runner", &expected)).await?;
    PASSED
}

async fn created_at(cx: &Context<'_>) -> Verdict {
    let runner = cx.shared_runner().await?;
    await_runner(cx, runner, "createdAt", |reply| runner.check_creation_time(reply, "/data/runner/createdAt")).await?;
    PASSED
}

async fn token_expiry(cx: &Context<'_>) -> Verdict {
    let runner = cx.shared_runner().await?;
    let issued = runner.created.time("/token_expires_at")?;
    let check = |reply: &Reply| match (reply.time("/data/runner/tokenExpiresAt")?, issued) {
        (None, None) => Ok(Some("both are null, since runner tokens do not expire here".into())),
        // GraphQL's times have whole seconds.
        (Some(shown), Some(issued)) if (shown - issued).num_seconds() == 0 => PASSED,
        (shown, _) => Err(reply.broken(format!("has the expiry {shown:?}, where the create gave {issued:?}"))),
    };
    await_runner(cx, runner, "tokenExpiresAt", check).await
}

async fn owner(cx: &Context<'_>) -> Verdict {
    let id = format!("gid://gitlab/Project/{}", cx.project.id);
    let check = |reply: &Reply| {
        reply.has("/data/runner/ownerProject", &json!({"id": id}))?;
        reply.has("/data/runner/projects/nodes/0", &json!({"id": id, "fullPath": cx.project.path}))?;
        PASSED
    };
    let fields = "ownerProject { id } projects(first: 10) { nodes { id fullPath } }";
    await_runner(cx, cx.shared_runner().await?, fields, check).await
}

async fn permission(cx: &Context<'_>) -> Verdict {
    let check = |reply: &Reply| reply.has("/data/runner/userPermissions", &json!({"updateRunner": true}));
    await_runner(cx, cx.shared_runner().await?, "userPermissions { updateRunner }", check).await?;
    PASSED
}

async fn list(cx: &Context<'_>) -> Verdict {
    const QUERY: &str = "query($path: ID!) { project(fullPath: $path) { \
        runners(type: PROJECT_TYPE) { nodes { id } pageInfo { hasNextPage } } } }";
    let id = cx.shared_runner().await?.global_id();
    let check = |reply: &Reply| {
        reply.has("/data/project/runners/pageInfo", &json!({"hasNextPage": false}))?;
        let is_listed = reply.list("/data/project/runners/nodes")?.iter().any(|node| node["id"] == id);
        if is_listed { PASSED } else { Err(reply.broken(format!("lacks {id}"))) }
    };
    await_answer(cx, (QUERY, json!({"path": cx.project.path})), "/data/project", check).await
}

/// No problem quotes `shortSha`, which is a part of a secret.
async fn short_sha(cx: &Context<'_>) -> Verdict {
    let check = |reply: &Reply, current: &str, last: Option<&str>| match reply.text("/data/runner/shortSha")? {
        excerpt if excerpt.len() < MIN_EXCERPT => Err(reply.broken("has a shortSha too short to tell tokens apart")),
        excerpt if last.is_some_and(|last| last.contains(excerpt)) => {
            Err(reply.broken("has a shortSha that is a part of the token from before the reset"))
        }
        excerpt if !current.contains(excerpt) => Err(reply.broken("has a shortSha that is no part of the token")),
        _ => PASSED,
    };
    let runner = cx.create_runner(json!({})).await?;
    await_runner(cx, &runner, "shortSha", |reply| check(reply, &runner.token, None)).await?;
    let (token, _) = cx.reset(&runner).await?;
    await_runner(cx, &runner, "shortSha", |reply| check(reply, &token, Some(&runner.token))).await
}

async fn missing_runner(cx: &Context<'_>) -> Verdict {
    // Seeing it first shows that the null comes from the deletion.
    let runner = cx.create_runner(json!({})).await?;
    await_runner(cx, &runner, "id", |_| Ok(())).await?;
    cx.delete_runner(&runner).await?;
    let is_null = |reply: &Reply| reply.has("/data", &json!({"runner": null}));
    await_answer(cx, (&runner_query("id"), json!({"id": runner.global_id()})), "/data", is_null).await?;
    PASSED
}
