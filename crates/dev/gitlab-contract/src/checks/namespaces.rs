//! The settings of the scratch project, and the life of a scratch subgroup.

use reqwest::Method;
use serde_json::json;

use super::assumption::{Assumption, PASSED};
use crate::{Context, Problem, Verdict, api::escaped, cleanup, inventory::ScratchState, reply::Reply};

const MARKED: &str = "ours\n[longeron:contract:0]";

pub(super) fn assumptions() -> Vec<Assumption> {
    vec![
        Assumption::new(
            "project-settings",
            "a project's settings read back as they were sent, in its group's list too",
            settings,
        ),
        Assumption::new(
            "paid-settings",
            "a setting that the licence lacks is dropped, and push rules are then a 404",
            paid_settings,
        ),
        Assumption::new("taken-path", "a create at a project's path is refused as taken", taken_path),
        Assumption::new(
            "subgroup",
            "a subgroup is listed with its marker, drops a scope only if unlicensed, and can be removed",
            subgroup,
        ),
    ]
}

/// The row with this ID, which may be missing if the list has more pages.
fn row(reply: &Reply, id: u64) -> Result<String, Problem> {
    let index = reply.ids()?.iter().position(|known| *known == id);
    index.map(|index| format!("/{index}")).ok_or_else(|| reply.broken(format!("lacks {id}")))
}

async fn settings(cx: &Context<'_>) -> Verdict {
    let path = format!("projects/{}", cx.project.id);
    let body = json!({"description": MARKED, "emails_enabled": false, "public_jobs": false, "ci_default_git_depth": 5, "wiki_access_level": "private"});
    cx.send(Method::PUT, &path, body.clone()).await?.with_status(200)?;
    cx.session.read(&path, |reply| reply.has("", &body).and(reply.time("/created_at"))).await?;
    let list = format!("groups/{}/projects?with_shared=false&search={}", cx.group.id, cx.session.name);
    cx.session.read(&list, |reply| reply.has(&row(reply, cx.project.id)?, &body)).await?;
    let refused = cx.send(Method::PUT, &path, json!({"only_mirror_protected_branches": false})).await?;
    let is_known = refused.status == 200 || refused.error_text().is_some_and(|text| text.contains("_access_level, "));
    if is_known { PASSED } else { Err(refused.unexpected()) }
}

async fn paid_settings(cx: &Context<'_>) -> Verdict {
    let (path, template) = (format!("projects/{}", cx.project.id), json!({"issues_template": "a"}));
    let changed = cx
        .send(Method::PUT, &path, json!({"issues_template": "a", "name": cx.session.name}))
        .await?
        .with_status(200)?;
    changed.at("/issues_template").map(|_| changed.has("", &template)).transpose()?;
    let (rule, body) = (format!("{path}/push_rule"), json!({"max_file_size": 5}));
    if cx.api().get(&rule).await?.status == 404 {
        cx.send(Method::POST, &rule, body).await?.with_status(404)?;
        return Ok(Some("it has no push rules".into()));
    }
    if cx.send(Method::PUT, &rule, body.clone()).await?.status == 404 {
        cx.send(Method::POST, &rule, body.clone()).await?.with_status(201)?;
    }
    cx.session.read(&rule, |reply| reply.has("", &body)).await?;
    PASSED
}

async fn taken_path(cx: &Context<'_>) -> Verdict {
    let body = json!({"name": cx.session.name, "path": cx.session.name, "namespace_id": cx.group.id});
    let refused = cx.send(Method::POST, "projects", body).await?.with_status(400)?;
    if refused.error_text().is_some_and(|text| text.contains("already been taken")) {
        PASSED
    } else {
        Err(refused.unexpected())
    }
}

async fn subgroup(cx: &Context<'_>) -> Verdict {
    let name = format!("{}-group", cx.session.name);
    let path = format!("{}/{name}", cx.group.path);
    cx.session.inventory.lock().group = ScratchState::InDoubt { path: path.clone() };
    let body =
        json!({"name": name, "path": name, "parent_id": cx.group.id, "description": MARKED, "visibility": "private"});
    let created = cx.send(Method::POST, "groups", body.clone()).await?.with_status(201)?;
    // The group with this ID will be deleted, so the reply must be about the one that was asked for.
    created.has("", &body)?;
    let id = created.number("/id")?;
    cx.session.inventory.lock().group = ScratchState::Exists { id, path: path.clone() };
    let list = format!("groups/{}/subgroups?all_available=true&search={name}", cx.group.id);
    let expected = json!({"description": MARKED, "created_at": created.text("/created_at")?});
    cx.session.read(&list, |reply| reply.has(&row(reply, id)?, &expected)).await?;

    let details = cx.api().get(&format!("groups/{}?with_projects=false", escaped(&path))).await?.with_status(200)?;
    details.list("/shared_with_groups")?;
    if details.at("/membership_lock").is_some() && details.at("/ip_restriction_ranges").is_none() {
        let variable = json!({"key": "SCOPED", "value": "a", "environment_scope": "production"});
        let created = cx.send(Method::POST, &format!("groups/{id}/variables"), variable).await?.with_status(201)?;
        created.has("", &json!({"environment_scope": "*"}))?;
    }
    cleanup::remove_group(cx.session).await?;
    PASSED
}
