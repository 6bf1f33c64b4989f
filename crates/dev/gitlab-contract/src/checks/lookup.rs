//! Finding a project or a group by its path.

use reqwest::Method;
use serde_json::json;

use super::assumption::{Assumption, PASSED};
use crate::{
    Context, Verdict,
    api::{Caller, escaped},
    inventory::ScratchState,
};

pub(super) fn assumptions() -> Vec<Assumption> {
    vec![
        Assumption::new("project-by-path", "a project is found by its escaped path, in any case", project_by_path),
        Assumption::new("group-by-path", "a group is found by its escaped path, in any case", group_by_path),
        Assumption::new("missing-project", "a missing project is `404 Project Not Found`", missing_project),
        Assumption::new("missing-group", "a missing group is `404 Group Not Found`", missing_group),
    ]
}

/// Its check renames the scratch project.
pub(super) fn moved_project() -> Assumption {
    Assumption::new("moved-project", "a project's former path redirects to its ID", redirect)
}

async fn project_by_path(cx: &Context<'_>) -> Verdict {
    is_found(cx, "projects", &cx.project.path, "", cx.project.id).await
}

async fn group_by_path(cx: &Context<'_>) -> Verdict {
    is_found(cx, "groups", &cx.group.path, "?with_projects=false", cx.group.id).await
}

async fn is_found(cx: &Context<'_>, kind: &str, path: &str, query: &str, id: u64) -> Verdict {
    for spelling in [path, &path.to_ascii_uppercase()] {
        let url = format!("{kind}/{}{query}", escaped(spelling));
        cx.session.read(&url, |reply| reply.has("", &json!({"id": id}))).await?;
    }
    PASSED
}

async fn missing_project(cx: &Context<'_>) -> Verdict {
    is_missing(cx, "projects", "404 Project Not Found").await
}

async fn missing_group(cx: &Context<'_>) -> Verdict {
    is_missing(cx, "groups", "404 Group Not Found").await
}

async fn is_missing(cx: &Context<'_>, kind: &str, message: &str) -> Verdict {
    let path = escaped(&format!("{}-missing", cx.project.path));
    let reply = cx.api().get(&format!("{kind}/{path}")).await?.with_status(404)?;
    match reply.message() {
        Some(said) if said == message => PASSED,
        Some("404 Not Found") if !cx.has_classic_token().await? => {
            Ok(Some("a fine-grained token gets `404 Not Found`".into()))
        }
        _ => Err(reply.unexpected()),
    }
}

async fn redirect(cx: &Context<'_>) -> Verdict {
    let (id, name) = (cx.project.id, format!("{}-moved", cx.session.name));
    let (url, body) = (format!("projects/{id}"), json!({"path": name}));
    let rename = || async { cx.api().rest(Caller::User, Method::PUT, &url, Some(&body)).await?.with_status(200) };
    cx.session.eventually(rename).await?;
    cx.session.inventory.lock().project = ScratchState::Exists { id, path: format!("{}/{name}", cx.group.path) };

    let look_up = || async {
        let reply = cx.api().get(&format!("projects/{}", escaped(&cx.project.path))).await?.with_status(301)?;
        let location = reply.header("location").and_then(|location| url::Url::parse(location).ok());
        match location.as_ref().map(url::Url::path) {
            Some(path) if path.ends_with(&format!("/api/v4/projects/{id}")) => PASSED,
            Some(path) => Err(reply.broken(format!("redirects to {path}"))),
            None => Err(reply.broken("has no URL in its Location header")),
        }
    };
    cx.session.eventually(look_up).await
}
