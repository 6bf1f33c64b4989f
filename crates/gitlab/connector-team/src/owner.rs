//! The group, project or instance that holds a member, a variable or a token.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, anyhow};
use connector_runner::{MAX_LOOKUP_AGE, Target, parse_id};
use futures::{StreamExt, stream};
use gitlab_api_types::team::{Group, OwnerRef, Project};
use gitlab_client::{Client, Endpoint, Error, Owner, OwnerPath, PathKind, Reason};
use longeron::{Area, Deleted, ErrorClass, Prerequisite};
use serde_json::{Value, json};

use crate::report::invalid;

/// How many lists one batch of polls reads at a time.
const LISTS_AT_ONCE: usize = 8;

/// The owner that a spec names. An error says which field to change.
pub(crate) fn target(owner: OwnerRef<'_>) -> Result<Target> {
    match owner {
        OwnerRef::ProjectOrPath(Some(text)) => match parse_id(text.trim()) {
            Some(id) => Ok(Target::Known(PathKind::Project.with_id(id))),
            None => OwnerPath::parse(PathKind::Project, text.trim())
                .map(Target::At)
                .map_err(|why| invalid(anyhow!("spec.forProvider.projectId is neither an ID nor a path: {why}"))),
        },
        _ => known(owner).map(Target::Known),
    }
}

/// As [`target`], for a level that takes only IDs.
pub(crate) fn known(owner: OwnerRef<'_>) -> Result<Owner> {
    let (kind, id) = match owner {
        OwnerRef::Instance => return Ok(Owner::Instance),
        OwnerRef::Group(id) => (PathKind::Group, id),
        OwnerRef::Project(id) => (PathKind::Project, id),
        OwnerRef::ProjectOrPath(text) => (PathKind::Project, text.and_then(|text| text.trim().parse().ok())),
    };
    let (id, noun) = (id.and_then(|id| u64::try_from(id).ok()).filter(|id| *id > 0), kind.as_str());
    let missing =
        || format!("set spec.forProvider.{noun}Id to the {noun}'s ID, or set {noun}IdRef or {noun}IdSelector");
    id.map(|id| kind.with_id(id)).with_context(missing).map_err(invalid)
}

/// `group/7`, `project/7` or `instance`.
pub(crate) fn placement(owner: Owner) -> String {
    Target::Known(owner).placement()
}

/// The placement of the owner that a spec names, or nothing if it names none.
pub(crate) fn placement_of(owner: OwnerRef<'_>) -> String {
    target(owner).map(|target| target.placement()).unwrap_or_default()
}

/// Splits a name that begins with a [`placement`] into the owner and the rest.
pub(crate) fn split(name: &str) -> Option<(Owner, &str)> {
    name.match_indices('/').take(2).find_map(|(at, _)| match Target::from_placement(&name[..at])? {
        Target::Known(owner) => Some((owner, &name[at + 1..])),
        Target::At(_) => None,
    })
}

pub(crate) fn prerequisites(owner: OwnerRef<'_>) -> Vec<Prerequisite> {
    match target(owner) {
        Ok(Target::Known(Owner::Group(id))) => vec![Prerequisite::of::<Group>("groupId", id.to_string())],
        Ok(Target::Known(Owner::Project(id))) => vec![Prerequisite::of::<Project>("projectId", id.to_string())],
        // No external name is a path, so this is never met.
        Ok(Target::At(path)) => vec![Prerequisite::of::<Project>("projectId", path.as_str())],
        Ok(Target::Known(Owner::Instance)) | Err(_) => Vec::new(),
    }
}

/// The owner that `area` is, and the parameter that names it, if a kind of the API group `level` can be in it.
pub(crate) fn of_area(area: &Area, level: Option<&str>) -> Option<(Owner, Value)> {
    match (Target::from_placement(&area.placement)?, level?) {
        (Target::Known(owner @ Owner::Group(id)), "groups") => Some((owner, json!({"groupId": id.0}))),
        (Target::Known(owner @ Owner::Project(id)), "projects") => Some((owner, json!({"projectId": id.0}))),
        (Target::Known(Owner::Instance), "instance") => Some((Owner::Instance, json!({}))),
        _ => None,
    }
}

/// How old a cached lookup of a path may be.
pub(crate) fn lookup_age(is_routine: bool) -> Duration {
    if is_routine { Duration::MAX } else { MAX_LOOKUP_AGE }
}

/// Succeeds if `error` says that `owner` is not found, and `owner` is known to be gone and not just hidden.
pub(crate) async fn require_gone(client: &Client, owner: Owner, error: Error) -> Result<()> {
    if error.reason() != Reason::OwnerNotFound {
        return Err(error.into());
    }
    // This reply is for a fine-grained token, which may be kept from things that its administrator can see.
    let is_fine_grained = error.mentions("(404 Not Found)");
    if client.has_departed(owner) || (!is_fine_grained && client.acts_as_administrator().await?) {
        return Ok(());
    }
    Err(ErrorClass::Hidden.wrap(anyhow!("GitLab does not show {owner}, which is deleted, moved or hidden: {error}")))
}

/// Reads something that `owner` holds. `None` only if it is known to be gone.
pub(crate) async fn read(client: &Client, owner: Owner, item: &Endpoint) -> Result<Option<Value>> {
    match client.get(item).await {
        Ok(reply) => Ok(Some(reply)),
        Err(error) if error.reason() == Reason::ItemGone => Ok(None),
        Err(error) => require_gone(client, owner, error).await.map(|()| None),
    }
}

/// Deletes something that an owner holds.
pub(crate) async fn remove(client: &Client, item: &Endpoint) -> Result<Deleted> {
    match client.delete(item).await {
        Ok(()) => Ok(Deleted::Confirmed),
        Err(error) if matches!(error.reason(), Reason::ItemGone | Reason::OwnerNotFound) => Ok(Deleted::NotFound),
        Err(error) => Err(error.into()),
    }
}

/// For each of `wanted`, the row that `is_match` picks from its owner's `list`.
///
/// Each list is read once, and gets no more requests than its rows would need one by one. A row that is not found, as
/// after any failure, is `None`: its own read then says why.
pub(crate) async fn find_rows(
    client: &Client,
    wanted: &[Option<Owner>],
    list: &(dyn Fn(Owner) -> Option<Endpoint> + Sync),
    is_match: &(dyn Fn(usize, &Value) -> bool + Sync),
) -> Vec<Option<Value>> {
    let mut by_owner = HashMap::<Owner, Vec<usize>>::new();
    for (index, owner) in wanted.iter().enumerate() {
        owner.iter().for_each(|owner| by_owner.entry(*owner).or_default().push(index));
    }
    let lists: Vec<_> = by_owner.into_iter().filter_map(|(owner, indices)| Some((list(owner)?, indices))).collect();
    let reads = stream::iter(lists).map(|(list, indices)| async move {
        (client.list_some::<Value>(&list.polled(true), indices.len()).await, indices)
    });
    let (mut reads, mut found) = (reads.buffer_unordered(LISTS_AT_ONCE), vec![None; wanted.len()]);
    while let Some((rows, indices)) = reads.next().await {
        for index in indices {
            found[index] = rows.iter().flatten().find(|row| is_match(index, row)).cloned();
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_split_after_its_owner() {
        assert_eq!(split("group/7/KEY/review/*"), Some((PathKind::Group.with_id(7), "KEY/review/*")));
        assert_eq!(split("instance/KEY"), Some((Owner::Instance, "KEY")));
        for name in ["", "group/7", "group/07/KEY", "project-path/a/b", "KEY"] {
            assert_eq!(split(name), None, "{name}");
        }
    }
}
