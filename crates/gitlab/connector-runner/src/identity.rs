//! Which runner an external name means, and whether it is the one that the spec describes.

use anyhow::{Context, Result};
use gitlab_client::{Client, Owner, Runner, Since};
use longeron::Time;

use crate::{Scope, Target, parse_id};

/// Reads an external name as a runner's ID.
pub(crate) fn runner_id(external_name: &str) -> Result<u64> {
    parse_id(external_name).with_context(|| {
        let shown: String = external_name.chars().take(40).collect();
        format!("{shown:?} is not a runner's ID: give the number alone, or remove the annotation to create a runner")
    })
}

/// The owner that the spec names, as far as that could be told.
pub(crate) enum DesiredOwner {
    Owner(Owner),
    /// Why the spec names none.
    Unnamed(String),
    /// Why its path, which the runner's details do not show, could not be looked up.
    Unresolved(String),
}

/// Whether the runner's details rule out `owner`. They may show no assignment at all, which rules out nothing.
pub(crate) fn is_elsewhere(runner: &Runner, owner: Owner) -> bool {
    runner.assignments().next().is_some() && runner.assignments().all(|assigned| assigned != owner)
}

/// Whether the runner `id`, which the credential may no longer read, is surely not the one that `wanted` owned.
///
/// A runner cannot leave an owner that exists. So if the owner's whole list lacks the ID, ours is gone, and a GitLab
/// that was restored from a backup has given the ID to someone else. `last_owner` is where it was last seen, which
/// keeps an edit of the spec from making it look gone.
pub(crate) async fn id_was_reassigned(client: &Client, id: u64, wanted: &Target, last_owner: Option<Owner>) -> bool {
    let Some(owner) = last_owner else { return false };
    if !wanted.resolve(client).await.is_ok_and(|wanted| wanted == owner) {
        return false;
    }
    let listed = client.runners_since(owner, Since::ServerTime(Time::MIN_UTC)).await;
    listed.is_ok_and(|runners| runners.iter().all(|runner| runner.id != id))
}

/// Why `runner` is not what the spec describes.
///
/// `stated_owner` is the owner that GraphQL reports. A `trusted` runner is known to belong to this object, so it is
/// accepted when its owner cannot be determined.
pub(crate) fn misplaced<S: Scope>(
    wanted: &DesiredOwner,
    runner: &Runner,
    stated_owner: Option<Owner>,
    trusted: bool,
) -> Option<String> {
    const FIX: &str = "a runner cannot move, so name its owner in the spec, or create a new object for the other one";
    let id = runner.id;
    if runner.runner_type != S::RUNNER_TYPE {
        let (found, wanted) = (&runner.runner_type, S::RUNNER_TYPE);
        return Some(format!(
            "runner {id} is of {found:.20}, not {wanted}: check the ID, or use the Runner kind for that type"
        ));
    }
    let wanted = match wanted {
        DesiredOwner::Owner(owner) => *owner,
        DesiredOwner::Unnamed(_) if trusted => return None,
        DesiredOwner::Unresolved(_) if trusted && runner.assignments().next().is_none() => return None,
        DesiredOwner::Unnamed(why) | DesiredOwner::Unresolved(why) => {
            return Some(format!("the owner of runner {id} cannot be checked: {why}"));
        }
    };
    match stated_owner.or_else(|| S::owner_from_details(runner)) {
        Some(owner) if owner == wanted => None,
        Some(owner) => Some(format!("runner {id} belongs to {owner}, not {wanted}: {FIX}")),
        None if is_elsewhere(runner, wanted) => Some(format!("runner {id} does not belong to {wanted}: {FIX}")),
        None if trusted => None,
        None => Some(format!(
            "GitLab does not show whether runner {id} belongs to {wanted}: use a credential that is a member there and \
             has the scope read_api or api"
        )),
    }
}

#[cfg(test)]
mod tests {
    use gitlab_client::{OwnerPath, PathKind};

    use super::*;

    #[test]
    fn an_id_has_one_spelling() {
        assert_eq!(runner_id("7").unwrap(), 7);
        for name in ["", "0", "007", "+7", "-7", " 7", "7/jobs", "all", "9223372036854775808"] {
            assert!(runner_id(name).is_err(), "{name}");
        }
    }

    #[test]
    fn only_a_placement_that_was_written_is_read() {
        let known = [Owner::Instance, PathKind::Group.with_id(2), PathKind::Project.with_id(3)].map(Target::Known);
        let paths = [PathKind::Group, PathKind::Project].map(|kind| OwnerPath::parse(kind, "1/b+c").unwrap());
        for target in known.into_iter().chain(paths.map(Target::At)) {
            assert_eq!(Target::from_placement(&target.placement()), Some(target));
        }
        for text in ["", "project/", "project/../user", "project-path/../user", "instance/1"] {
            assert_eq!(Target::from_placement(text), None, "{text}");
        }
    }
}
