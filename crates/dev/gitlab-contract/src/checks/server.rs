//! The server as a whole, and the user's token.

use chrono::{NaiveDate, Utc};
use reqwest::Method;
use serde_json::{Value, json};

use super::assumption::{Assumption, PASSED};
use crate::{
    Context, Problem, Verdict,
    api::{Caller, Scheme},
};

const OLDEST_SUPPORTED: (u32, u32) = (17, 1);

pub(super) fn assumptions() -> Vec<Assumption> {
    vec![
        Assumption::new("version", "GitLab is 17.1 or later", version),
        Assumption::new("date-header", "a reply has a Date header", date_header),
        Assumption::new("no-token", "a request with no token gets 401 and a JSON error", no_token),
        Assumption::new("wrong-token", "an unknown token gets 401 and a JSON error", wrong_token),
        Assumption::new("current-user", "GET /user gives an ID, or names a missing scope", current_user),
        Assumption::new("token-expiry", "/personal_access_tokens/self gives the token's expiry", token_expiry),
        Assumption::new("unknown-route", "an unknown route gets 404 under `error`, not `message`", unknown_route),
    ]
}

async fn version(cx: &Context<'_>) -> Verdict {
    let version @ (major, minor) = cx.version().await?;
    let seen = format!("it is {major}.{minor}");
    if version >= OLDEST_SUPPORTED { Ok(Some(seen)) } else { Err(Problem::Broken(seen)) }
}

async fn date_header(cx: &Context<'_>) -> Verdict {
    let date = cx.api().get(&format!("projects/{}", cx.project.id)).await?.date()?;
    Ok(Some(format!("{:+} s from this machine's clock", (date - Utc::now()).num_seconds())))
}

async fn no_token(cx: &Context<'_>) -> Verdict {
    is_refused(cx, Caller::Anonymous).await
}

async fn wrong_token(cx: &Context<'_>) -> Verdict {
    is_refused(cx, Caller::Stranger("longeron-contract-not-a-token")).await
}

async fn is_refused(cx: &Context<'_>, caller: Caller<'_>) -> Verdict {
    let reply = cx.api().rest(caller, Method::GET, "user", None).await?.with_status(401)?;
    if reply.error_text().is_some() { PASSED } else { Err(reply.unexpected()) }
}

async fn current_user(cx: &Context<'_>) -> Verdict {
    let reply = cx.api().get("user").await?;
    if reply.lacks_scope() {
        return Ok(reply.error_text());
    }
    reply.with_status(200)?.number("/id")?;
    PASSED
}

async fn token_expiry(cx: &Context<'_>) -> Verdict {
    if cx.api().scheme() == Scheme::Bearer {
        return Err(Problem::NotChecked("GitLab does not describe an OAuth token there".into()));
    }
    let expiry = |value: &Value| match value {
        Value::Null => Some("it never expires".into()),
        value => value.as_str()?.parse::<NaiveDate>().ok().map(|day| format!("it expires on {day}")),
    };
    let path = "personal_access_tokens/self";
    cx.session.read(path, |reply| reply.field("/expires_at", "a date or null", expiry)).await.map(Some)
}

async fn unknown_route(cx: &Context<'_>) -> Verdict {
    let reply = cx.api().get(&format!("projects/{}/longeron-no-such-route", cx.project.id)).await?.with_status(404)?;
    if reply.at("/message").is_some() {
        return Err(reply.unexpected());
    }
    reply.has("", &json!({"error": "404 Not Found"}))?;
    PASSED
}
