//! A runner's token, and the agents that use it.

use reqwest::Method;
use serde_json::json;

use super::assumption::{Assumption, PASSED};
use crate::{Context, Verdict, runner::SYSTEM_ID};

pub(super) fn assumptions() -> Vec<Assumption> {
    vec![
        Assumption::new("reset-new-token", "a reset gives 201 with a new token that works", new_token),
        Assumption::new("reset-old-token", "after a reset, the old token gets 403", old_token),
        Assumption::new("managers", "an agent that has used the token is listed by its system ID", managers),
        Assumption::new(
            "unregister-manager",
            "deleting a manager gives 204, then 404, and keeps the runner",
            unregister,
        ),
    ]
}

async fn new_token(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({})).await?;
    let (token, reply) = cx.reset(&runner).await?;
    reply.time("/token_expires_at")?;
    if token == runner.token {
        return Err(reply.broken("has the old token"));
    }
    cx.await_verify(&token, 200).await?.has("", &json!({"id": runner.id}))?;
    PASSED
}

async fn old_token(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({})).await?;
    cx.await_verify(&runner.token, 200).await?;
    cx.reset(&runner).await?;
    cx.await_verify(&runner.token, 403).await?;
    PASSED
}

async fn managers(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({})).await?;
    cx.await_verify(&runner.token, 200).await?;
    let path = format!("{}/managers", runner.path());
    let judged = cx.session.read(&path, |reply| {
        reply.has("/0", &json!({"system_id": SYSTEM_ID}))?;
        if reply.at("/0/job_execution_status").is_none() {
            return Ok(Some("this version does not say whether it has a job".into()));
        }
        let is_idle = |status: &serde_json::Value| status.as_str()?.eq_ignore_ascii_case("idle").then_some(None);
        reply.field("/0/job_execution_status", "idle", is_idle)
    });
    judged.await
}

async fn unregister(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({})).await?;
    cx.await_verify(&runner.token, 200).await?;
    let delete =
        || cx.api().as_agent(&runner.token, Method::DELETE, "runners/managers", json!({"system_id": SYSTEM_ID}));
    cx.session.eventually(|| async { delete().await?.with_status(204) }).await?;
    let delete_again = || async {
        let reply = delete().await?.with_status(404)?;
        if reply.message().is_some_and(|text| text == "404 Not found" || text.contains("Runner manager")) {
            Ok(())
        } else {
            Err(reply.unexpected())
        }
    };
    cx.session.eventually(delete_again).await?;
    cx.await_details(&runner, &json!({"id": runner.id})).await?;
    PASSED
}
