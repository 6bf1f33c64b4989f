//! Explains a runner whose project or group was deleted.
//!
//! GitLab can keep such a runner, with no owner. It takes no jobs. An administrator sees it with no project or group,
//! and everyone else is refused, just as if they had lost their role.

use std::time::Duration;

use anyhow::anyhow;
use gitlab_client::{Client, Error, Owner, Reason};
use longeron::ErrorClass;

use crate::Target;

/// How old an answer about the owner may be. All of its runners ask at every retry.
const MAX_AGE: Duration = Duration::from_secs(30);

/// Adds what became of the runner's owner to an error from reading the runner.
pub(crate) async fn explain(client: &Client, target: Option<Target>, error: Error) -> anyhow::Error {
    let is_refusal = matches!(error.reason(), Reason::Denied | Reason::RunnerNotShown);
    let Some(target) = target.filter(|_| is_refusal) else { return error.into() };
    let what = match look_up(client, &target).await.map_err(|error| error.reason()) {
        Err(Reason::OwnerNotFound) => {
            format!(
                "{target} was deleted, or the credential's user is no longer a member: GitLab shows neither it nor the runner"
            )
        }
        Err(Reason::InsufficientScope) => format!("either {target} was deleted, or {error}"),
        _ => return error.into(),
    };
    ErrorClass::Hidden.wrap(anyhow!(
        "{what}. A runner whose only project or group was deleted takes no jobs and counts as gone, though only an \
         administrator can remove its record. One that other projects share passes to them"
    ))
}

/// Why a runner whose details show no project or group is of no use, if its owner was deleted.
pub(crate) async fn deleted_owner(client: &Client, target: &Target) -> Option<String> {
    let is_deleted = look_up(client, target).await.is_err_and(|error| error.reason() == Reason::OwnerNotFound);
    is_deleted.then(|| {
        format!("{target} was deleted, so the runner takes no jobs: delete this object, which deletes the runner too")
    })
}

async fn look_up(client: &Client, target: &Target) -> Result<Owner, Error> {
    match target {
        Target::Known(owner) => client.check_owner(*owner, MAX_AGE).await.map(|()| *owner),
        Target::At(path) => client.owner_at(path, MAX_AGE).await,
    }
}
