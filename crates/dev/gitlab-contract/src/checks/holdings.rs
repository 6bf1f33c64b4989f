//! The members, variables and tokens of the scratch project.

use chrono::{TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};

use super::assumption::{Assumption, PASSED};
use crate::{Context, Problem, Verdict, api::Caller, reply::Reply};

pub(super) fn assumptions() -> Vec<Assumption> {
    vec![
        Assumption::new(
            "direct-member",
            "only a direct member is shown, with who added it, and it can be removed alone",
            member,
        ),
        Assumption::new(
            "variable-scope",
            "the filter picks one of two variables of a key, to read, change or delete",
            variable_scope,
        ),
        Assumption::new(
            "variable-masking",
            "a masked value may not end in a line break, and a hidden one is null",
            masking,
        ),
        Assumption::new(
            "access-token",
            "an access token keeps its marker, is listed without its secret, and can be revoked",
            access_token,
        ),
        Assumption::new(
            "deploy-token",
            "a deploy token keeps its marker, may share a username, and can be deleted",
            deploy_token,
        ),
    ]
}

impl Context<'_> {
    pub(super) async fn send(&self, method: Method, path: &str, body: Value) -> Result<Reply, Problem> {
        self.api().rest(Caller::User, method, path, Some(&body)).await
    }

    fn list(&self, name: &str) -> String {
        format!("projects/{}/{name}", self.project.id)
    }

    /// Waits until `path` gets a 404 whose message has one of the words by which the provider knows a missing item.
    async fn await_missing(&self, path: &str) -> Verdict {
        let look = || async {
            let reply = self.api().get(path).await?.with_status(404)?;
            let is_known = |text: &&str| {
                *text == "404 Not found"
                    || ["variable not found", "access token", "member not found"]
                        .iter()
                        .any(|it| text.to_lowercase().contains(it))
            };
            reply
                .message()
                .filter(is_known)
                .map(|text| Some(format!("message: {text:?}")))
                .ok_or_else(|| reply.unexpected())
        };
        self.session.eventually(look).await
    }
}

/// The token's user inherits a role from the group, and is added directly with the highest one.
async fn member(cx: &Context<'_>) -> Verdict {
    let user = cx.api().get("user").await?.with_status(200)?;
    let (id, name) = (user.number("/id")?, user.text("/username")?);
    cx.session
        .read(&format!("users?username={}", name.to_uppercase()), |reply| reply.has("/0", &json!({"id": id})))
        .await?;
    let (list, body) = (cx.list("members"), json!({"user_id": id, "access_level": 50}));
    let path = format!("{list}/{id}");
    if cx.api().get(&path).await?.status == 200 {
        return Err(Problem::NotChecked("GitLab made the project's creator a direct member".into()));
    }
    cx.await_missing(&path).await?;
    let added = cx.send(Method::POST, &list, body.clone()).await?.with_status(201)?;
    added.has("/created_by", &json!({"id": id}))?;
    cx.send(Method::POST, &list, body).await?.with_status(409)?;
    let expected = json!({"id": id, "access_level": 50, "created_at": added.text("/created_at")?});
    cx.session.read(&format!("{list}?user_ids[]={id}"), |reply| reply.has("/0", &expected)).await?;
    cx.api().delete(&format!("{path}?skip_subresources=true")).await?.with_status(204)?;
    cx.await_missing(&path).await
}

async fn variable_scope(cx: &Context<'_>) -> Verdict {
    let list = cx.list("variables");
    for scope in ["*", "review/*"] {
        let body = json!({"key": "SCOPED", "value": scope, "environment_scope": scope, "description": "a\n[b]"});
        cx.send(Method::POST, &list, body.clone()).await?.with_status(201)?.has("", &body)?;
    }
    let [all, review] = ["*", "review%2F*"].map(|scope| format!("{list}/SCOPED?filter%5Benvironment_scope%5D={scope}"));
    let edit = || async { cx.send(Method::PUT, &review, json!({"description": ""})).await?.with_status(200) };
    cx.session.eventually(edit).await?.has("", &json!({"value": "review/*", "description": ""}))?;
    cx.session.eventually(|| async { cx.api().delete(&review).await?.with_status(204) }).await?;
    let missing = cx.await_missing(&review).await?;
    cx.session.read(&all, |reply| reply.has("", &json!({"value": "*", "description": "a\n[b]"}))).await?;
    Ok(missing)
}

async fn masking(cx: &Context<'_>) -> Verdict {
    let body = |value| json!({"key": "MASKED", "value": value, "masked": true, "masked_and_hidden": true, "raw": true});
    cx.send(Method::POST, &cx.list("variables"), body("not-a-$ecret\n")).await?.with_status(400)?;
    let created = cx.send(Method::POST, &cx.list("variables"), body("not-a-$ecret")).await?.with_status(201)?;
    if created.at("/hidden") != Some(&json!(true)) {
        return Ok(Some("this version hides no variables".into()));
    }
    cx.session
        .read(&cx.list("variables/MASKED"), |reply| reply.has("", &json!({"hidden": true, "value": null})))
        .await?;
    PASSED
}

async fn access_token(cx: &Context<'_>) -> Verdict {
    let (list, text) = (cx.list("access_tokens"), format!("contract [longeron:{}:0]", cx.project.id));
    let expires_at = (Utc::now() + TimeDelta::days(2)).date_naive();
    let body = json!({"name": text, "description": text, "scopes": ["read_repository"], "access_level": 10, "expires_at": expires_at});
    let created = cx.send(Method::POST, &list, body).await?;
    if created.status == 400 && created.message().is_some_and(|text| text.contains("permission")) {
        return Err(Problem::NotChecked(format!(
            "this plan or token makes no access tokens: {}",
            created.unexpected()
        )));
    }
    let created = created.with_status(201)?;
    let (id, _) = (created.number("/id")?, created.text("/token")?);
    let mut expected = json!({"id": id, "name": text, "active": true, "expires_at": expires_at, "created_at": created.text("/created_at")?});
    if cx.version().await? >= (17, 7) {
        expected["description"] = text.into();
    }
    let has_no_secret = |reply: &Reply| reply.at("/0/token").map_or(Ok(()), |_| Err(reply.broken("has the token")));
    cx.session
        .read(&format!("{list}?state=active"), |reply| reply.has("/0", &expected).and(has_no_secret(reply)))
        .await?;
    cx.api().delete(&format!("{list}/{id}")).await?.with_status(204)?;
    let revoked = || async {
        let reply = cx.api().get(&format!("{list}/{id}")).await?;
        if reply.status == 404 { Ok(()) } else { reply.with_status(200)?.has("", &json!({"active": false})) }
    };
    cx.session.eventually(revoked).await?;
    cx.await_missing(&format!("{list}/{}", i32::MAX)).await
}

async fn deploy_token(cx: &Context<'_>) -> Verdict {
    let (list, name) = (cx.list("deploy_tokens"), format!("contract [longeron:{}:0]", cx.project.id));
    let shown = json!({"name": name, "username": "longeron+a-b+0", "scopes": ["read_repository"]});
    let (mut body, mut paths) = (shown.clone(), Vec::new());
    body["expires_at"] = json!(Utc::now() + TimeDelta::days(2));
    for _ in 0..2 {
        let created = cx.send(Method::POST, &list, body.clone()).await?.with_status(201)?;
        created.text("/token")?;
        paths.push(format!("{list}/{}", created.number("/id")?));
    }
    cx.session
        .read(&format!("{list}?active=true"), |reply| reply.has("/0", &shown).and(reply.has("/1", &shown)))
        .await?;
    for path in &paths {
        cx.api().delete(path).await?.with_status(204)?;
    }
    cx.await_missing(&paths[0]).await
}
