//! The groups and projects that `import` searches.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use gitlab_client::{Client, Endpoint, GroupId, PathKind};
use longeron::{Area, AreaFlag};
use serde::Deserialize;

pub(crate) const FLAGS: &[AreaFlag] = &[
    AreaFlag { name: "instance", value_name: None, help: "Import the instance's runners and variables" },
    AreaFlag { name: "group", value_name: Some("PATH"), help: "Import this group, and everything in it at any depth" },
    AreaFlag { name: "project", value_name: Some("PATH"), help: "Import this project, and everything in it" },
];

#[derive(Deserialize)]
struct Namespace {
    id: u64,
    #[serde(alias = "path_with_namespace")]
    full_path: String,
    marked_for_deletion_on: Option<String>,
}

/// The chosen areas and all that they hold, except what is marked for deletion.
pub(crate) async fn walk(client: &Client, chosen: &[(&str, String)]) -> Result<Vec<Area>> {
    let (mut areas, mut stack, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for (flag, text) in chosen.iter().rev() {
        let kind = match *flag {
            "group" => PathKind::Group,
            "project" => PathKind::Project,
            _ => {
                areas = vec![Area::new("instance", "instance")];
                continue;
            }
        };
        let path = path_in(text, client.server().as_str());
        ensure!(!path.is_empty(), "--{flag} is empty: give a path, such as acme/app, or an ID");
        let read = client.get::<Namespace>(&Endpoint::one(kind, path)).await.map_err(anyhow::Error::from);
        let found = read.with_context(|| format!("cannot read --{flag} {path}"))?;
        ensure!(found.marked_for_deletion_on.is_none(), "--{flag} {path} is marked for deletion: restore it first");
        stack.push((kind, found));
    }
    while let Some((kind, Namespace { id, full_path, .. })) = stack.pop() {
        if !seen.insert(kind.with_id(id)) {
            continue;
        }
        for inner in [PathKind::Group, PathKind::Project].into_iter().filter(|_| kind == PathKind::Group) {
            let listed = client.list::<Namespace>(&Endpoint::children(GroupId(id), inner)).await;
            let mut children =
                listed.map_err(anyhow::Error::from).with_context(|| format!("cannot list what {full_path} holds"))?;
            children.retain(|child| child.marked_for_deletion_on.is_none());
            children.sort_by(|a, b| b.full_path.cmp(&a.full_path));
            stack.extend(children.into_iter().map(|child| (inner, child)));
        }
        areas.push(Area::new(format!("{}/{id}", kind.as_str()), full_path));
    }
    Ok(areas)
}

/// The path or ID in `text`, which may have been copied from a browser or from a clone's address.
fn path_in<'a>(text: &'a str, server: &str) -> &'a str {
    let text = text.trim();
    let path = text.strip_prefix(server).map_or(text, |path| path.strip_prefix("/groups/").unwrap_or(path));
    path.split("/-/").next().unwrap_or(path).trim_matches('/').trim_end_matches(".git")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_be_pasted_as_an_address() {
        for text in [" acme/app/ ", "https://a.test/acme/app.git", "https://a.test/groups/acme/app/-/edit"] {
            assert_eq!(path_in(text, "https://a.test"), "acme/app", "{text}");
        }
    }
}
