//! Deletes a group or a project, which GitLab may first only mark for deletion.

use anyhow::{Context, Result, anyhow};
use gitlab_client::{Client, Endpoint, GroupId, PathKind, Reason};
use longeron::{Deleted, Deletion, ErrorClass};
use serde_json::Value;

use super::{shown::Shown, spec::Spec};

/// How many of a group's projects and subgroups a message names.
const MAX_NAMED: usize = 10;

/// What a deleted object is to do. `was_marked` says whether an earlier observation showed the mark.
pub(super) async fn decide(client: &Client, spec: &Spec<'_>, shown: &Shown, was_marked: bool) -> Result<Deletion> {
    let deletion = by_mark(spec, shown, was_marked);
    if deletion != Deletion::Proceed {
        return Ok(deletion);
    }
    Ok(contents(client, spec, shown).await?.map_or(Deletion::Proceed, Deletion::Wait))
}

fn by_mark(spec: &Spec<'_>, shown: &Shown, was_marked: bool) -> Deletion {
    let (Spec { removal, .. }, noun, path) = (spec, spec.noun(), &shown.full_path);
    if let Some(why) = super::observation::moved(spec, shown) {
        return Deletion::Wait(format!("{why}. Until then it is not deleted"));
    }
    let Some(day) = shown.marked_for_deletion_on else { return Deletion::Proceed };
    let marked = format!("GitLab marked the {noun} {path} for deletion on {day}");
    let remedy = match removal.is_permanent {
        true if spec.kind == PathKind::Group && shown.parent().is_none() => {
            "permanentlyRemove does not apply to a top-level group"
        }
        true if removal.full_path.is_some_and(|path| !shown.was_at(path)) => "fullPathToRemove is not its path",
        // Status must have the mark first: it is what shows a later 404 to mean "gone".
        true if !was_marked => return Deletion::Wait(format!("{marked}, and it is about to be removed")),
        true => return Deletion::Proceed,
        false => "permanentlyRemove would remove it now",
    };
    match removal.leaves_when_marked {
        true => Deletion::Leave(format!("{marked}, and will remove it by itself ({remedy})")),
        false => Deletion::Wait(format!(
            "{marked}: waiting for it to be removed ({remedy}, and removeFinalizerOnPendingDeletion lets this object go)"
        )),
    }
}

/// Names what the next request would destroy along with a group, if the spec does not allow that.
async fn contents(client: &Client, spec: &Spec<'_>, group: &Shown) -> Result<Option<String>> {
    if spec.kind == PathKind::Project || spec.removal.takes_contents {
        return Ok(None);
    }
    let mut paths = Vec::new();
    for kind in [PathKind::Group, PathKind::Project] {
        for row in client.list::<Value>(&Endpoint::children(GroupId(group.id), kind)).await? {
            let child = Shown::new(row)?;
            if client.is_assumed_deleted(kind.with_id(child.id)) {
                continue;
            }
            // Whatever is marked can still be restored, until its group is removed for good.
            if child.marked_for_deletion_on.is_none() || group.marked_for_deletion_on.is_some() {
                paths.push(child.full_path);
            }
        }
    }
    paths.sort();
    paths.dedup();
    let more = paths.len().checked_sub(MAX_NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    paths.truncate(MAX_NAMED);
    Ok((!paths.is_empty()).then(|| {
        format!(
            "the group {} still holds {}{}: delete or move them, or set spec.forProvider.deleteContents to delete them too",
            group.full_path,
            paths.join(", "),
            more.unwrap_or_default()
        )
    }))
}

/// Sends the next request of a deletion. `is_surplus` says that `id` is a duplicate, which [`decide`] has not seen.
pub(super) async fn delete(client: &Client, spec: &Spec<'_>, id: u64, is_surplus: bool) -> Result<Deleted> {
    let (endpoint, owner) = (Endpoint::one(spec.kind, id), spec.kind.with_id(id));
    let shown = match client.get(&endpoint).await {
        Err(error) if error.reason() == Reason::OwnerNotFound => return Ok(Deleted::NotFound),
        reply => Shown::of(id, reply?)?,
    };
    if shown.marked_for_deletion_on.is_some() {
        if !is_surplus && by_mark(spec, &shown, true) == Deletion::Proceed {
            let removal =
                client.delete(&endpoint.with("permanently_remove", true).with("full_path", &shown.full_path)).await;
            removal.map_err(anyhow::Error::from).context("cannot do as spec.forProvider.permanentlyRemove says")?;
        }
        return Ok(Deleted::Requested);
    }
    if is_surplus && let Some(why) = contents(client, spec, &shown).await? {
        return Err(ErrorClass::Rejected.wrap(anyhow!(why)));
    }
    client.delete(&endpoint).await?;
    client.note_departure(owner, true);
    // The reply is the same whether GitLab has begun to delete it, or has only marked it.
    Ok(match client.get::<Value>(&endpoint).await {
        Ok(reply) if reply["marked_for_deletion_on"].is_null() => Deleted::Confirmed,
        Err(error) if error.reason() == Reason::OwnerNotFound => Deleted::Confirmed,
        _ => Deleted::Requested,
    })
}

#[cfg(test)]
mod tests {
    use gitlab_api_types::team::Group;
    use serde_json::{from_value, json};

    use super::*;
    use crate::Namespace;

    #[test]
    fn a_marked_group_is_removed_for_good_only_when_the_spec_says_so() {
        let marked = |parent: Option<u64>| {
            let path = "a-deletion_scheduled-5";
            let full_path = format!("acme/{path}");
            Shown::new(
                json!({"id": 5, "path": path, "full_path": full_path, "parent_id": parent, "marked_for_deletion_on": "2030-01-01"}),
            )
        };
        for (mut parameters, parent, was_marked, expected) in [
            (json!({}), Some(1), true, "Wait"),
            (json!({"removeFinalizerOnPendingDeletion": true}), Some(1), true, "Leave"),
            (json!({"permanentlyRemove": true}), Some(1), false, "Wait"),
            (json!({"permanentlyRemove": true, "removeFinalizerOnPendingDeletion": true}), Some(1), true, "Proceed"),
            (json!({"permanentlyRemove": true, "fullPathToRemove": "Acme/a"}), Some(1), true, "Proceed"),
            (json!({"permanentlyRemove": true, "fullPathToRemove": "acme/b"}), Some(1), true, "Wait"),
            (json!({"permanentlyRemove": true}), None, true, "Wait"),
            (json!({"permanentlyRemove": true, "parentId": 2}), Some(1), true, "Wait"),
        ] {
            parameters["path"] = "a".into();
            let deletion =
                by_mark(&Group::spec(&from_value(parameters.clone()).unwrap()), &marked(parent).unwrap(), was_marked);
            assert!(format!("{deletion:?}").starts_with(expected), "{parameters}: {deletion:?}");
        }
    }
}
