//! Deleting a runner, and deleting its project.

use std::cell::Cell;

use reqwest::Method;
use serde_json::json;

use super::assumption::{Assumption, PASSED};
use crate::{Context, Problem, Verdict, api::Caller, cleanup, inventory::ScratchState};

pub(super) fn assumptions() -> Vec<Assumption> {
    vec![
        Assumption::new("delete", "a delete gives 204, after which the token and the runner are gone", delete),
        Assumption::new("missing-runner", "a missing runner gets 404 with a `message` that we know", missing_runner),
        Assumption::new(
            "ids-not-reused",
            "a new runner's ID is above every earlier one, even a deleted one",
            fresh_ids,
        ),
    ]
}

/// Its check deletes the scratch project.
pub(super) fn ownerless_runner() -> Assumption {
    Assumption::new("deleted-project", "a deleted project's runner is gone, forbidden or ownerless", deleted_project)
}

async fn delete(cx: &Context<'_>) -> Verdict {
    let runner = cx.deleted_runner().await?;
    let is_gone = async {
        cx.await_verify(&runner.token, 403).await?;
        cx.session.eventually(|| async { cx.api().get(&runner.path()).await?.with_status(404) }).await
    };
    // In case the 204 was false, the cleanup tries again and names the runner if it is still there.
    is_gone.await.inspect_err(|_| cx.session.inventory.lock().track(runner.id, Some(runner.token.clone())))?;
    PASSED
}

async fn missing_runner(cx: &Context<'_>) -> Verdict {
    let (runner, is_classic) = (cx.deleted_runner().await?, cx.has_classic_token().await?);
    let (path, change) = (runner.path(), json!({"paused": true}));
    let requests = [
        (Method::GET, path.clone(), None),
        (Method::PUT, path.clone(), Some(&change)),
        (Method::POST, format!("{path}/reset_authentication_token"), None),
        (Method::DELETE, path, None),
    ];
    let mut seen = Vec::new();
    for (method, path, body) in requests {
        let attempt = || async {
            let reply = cx.api().rest(Caller::User, method.clone(), &path, body).await?;
            // `404 Not Found` does not prove that the runner is gone, so only a fine-grained token may get it.
            let is_known = reply.says_no_runner() && !(is_classic && reply.message() == Some("404 Not Found"));
            reply.error_text().filter(|_| is_known).ok_or_else(|| reply.unexpected())
        };
        seen.push(cx.session.eventually(attempt).await?);
    }
    seen.dedup();
    Ok(Some(seen.join(", ")))
}

async fn fresh_ids(cx: &Context<'_>) -> Verdict {
    cx.deleted_runner().await?;
    cx.create_runner(json!({})).await?;
    let ids = cx.session.inventory.lock().runner_ids.clone();
    if ids.is_sorted_by(|a, b| a < b) { PASSED } else { Err(Problem::Broken(format!("the IDs were {ids:?}"))) }
}

async fn deleted_project(cx: &Context<'_>) -> Verdict {
    prove_deletion_by_token(cx).await?;
    cleanup::remove_runners(cx.session).await.map_err(Problem::into_error)?;
    let runner = cx.create_runner(json!({})).await?;
    cx.await_details(&runner, &json!({"id": runner.id})).await?;
    cleanup::remove_project(cx.session).await.map_err(Problem::into_error)?;
    if matches!(cx.session.inventory.lock().project, ScratchState::Scheduled { .. }) {
        return Err(Problem::NotChecked("this GitLab deletes a project only after a retention period".into()));
    }

    let last_status = Cell::new(None);
    let attempt = || async {
        let reply = cx.api().get(&runner.path()).await?;
        last_status.set(Some(reply.status));
        match reply.status {
            403 if reply.message().is_some_and(|text| text.starts_with("403 Forbidden")) => Ok(reply.error_text()),
            404 if reply.says_no_runner() => Ok(reply.error_text()),
            200 if reply.list("/projects")?.is_empty() => Ok(Some("it is shown with no project".into())),
            200 => Err(reply.broken("still names the project")),
            _ => Err(reply.unexpected()),
        }
    };
    match cx.session.eventually(attempt).await {
        Err(Problem::Broken(seen)) if last_status.get() == Some(200) => Err(Problem::NotChecked(format!(
            "GitLab deletes a project in the background, and has not finished: {seen}"
        ))),
        verdict => verdict,
    }
}

/// A user may not delete a runner that has no owner. The check is safe only where the runner's own token can.
async fn prove_deletion_by_token(cx: &Context<'_>) -> Result<(), Problem> {
    let runner = cx.create_runner(json!({})).await?;
    let unregister =
        || async { cx.api().as_agent(&runner.token, Method::DELETE, "runners", json!({})).await?.with_status(204) };
    match cx.session.eventually(unregister).await {
        Ok(_) => {
            cx.session.inventory.lock().runners.remove(&runner.id);
            Ok(())
        }
        Err(Problem::Broken(why)) => {
            Err(Problem::NotChecked(format!("an ownerless runner could not be removed: {why}")))
        }
        Err(problem) => Err(problem),
    }
}
