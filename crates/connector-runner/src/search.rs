//! Finds the runners that interrupted creates made.

use std::{
    collections::HashSet,
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result};
use chrono::TimeDelta;
use gitlab_client::{AccountId, Client, Error, Owner, Reason, Runner, Summary};
use longeron::{Findings, Marker, Search, Time};

use crate::{identity, note};

/// How much earlier than the attempt a runner may seem to have been made, since clocks differ.
///
/// The client already allows for the server's clock. On anything older, a marker can only be a copy.
const CLOCK_MARGIN: TimeDelta = TimeDelta::minutes(5);
/// Half the number of runners remembered as unmarked.
const GENERATION: usize = 10_000;

/// Whether a note is shown depends on the credential and the owner, so what one search saw holds only for the same.
type Seen = (AccountId, Owner, Summary);

/// Searches, and remembers which runners need no second look: only a create adds a marker.
#[derive(Debug, Default)]
pub(crate) struct Searcher {
    unmarked: Mutex<Memo>,
}

impl Searcher {
    pub(crate) async fn find(&self, client: &Client, uid: &str, search: &Search) -> Result<Findings> {
        let Some(owner) = identity::owner_at(&search.placement) else {
            return Ok(Findings::Impossible("the project or group that the create was meant for is not known".into()));
        };
        let since = search.since.checked_sub_signed(CLOCK_MARGIN).unwrap_or(Time::MIN_UTC);
        let candidates = match client.runners_since(owner, since).await {
            Ok(candidates) => candidates,
            Err(error) => return unlisted(owner, error),
        };
        if !search.marked && !candidates.is_empty() {
            return Ok(Findings::Impossible(unattributable(owner, &candidates)));
        }
        let mut found = Vec::new();
        for candidate in candidates {
            let marker = self.marker_of(client, uid, owner, candidate).await?;
            found.extend(marker.map(|marker| (candidate.id.to_string(), marker)));
        }
        Ok(Findings::Complete(found))
    }

    async fn marker_of(&self, client: &Client, uid: &str, owner: Owner, candidate: Summary) -> Result<Option<Marker>> {
        let seen = (client.account(), owner, candidate);
        if self.memo().contains(&seen) {
            return Ok(None);
        }
        let runner = match client.runner(candidate.id).await {
            Ok(Some(runner)) => runner,
            Ok(None) => return Ok(None),
            // Whoever may list an owner's runners may read them, so this one is another owner's.
            Err(error) if error.reason() == Reason::Denied => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let (_, marker) = note::split(runner.maintenance_note.as_deref().unwrap_or_default());
        let Some(marker) = marker else {
            self.memo().insert(seen);
            return Ok(None);
        };
        if identity::is_elsewhere(&runner, owner) {
            return Ok(None);
        }
        // Only the object's own marker has consequences, so no other is worth a request, or a failure.
        let is_copy = marker.uid() == uid && is_shared_in(client, &runner, owner).await?;
        Ok((!is_copy).then_some(marker))
    }

    fn memo(&self) -> MutexGuard<'_, Memo> {
        self.unmarked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether another project owns the runner and merely shares it with `owner`. That project can write any note.
async fn is_shared_in(client: &Client, runner: &Runner, owner: Owner) -> Result<bool> {
    if runner.projects.len() < 2 {
        return Ok(false);
    }
    let insight = client.insight(runner.id).await.with_context(|| {
        format!(
            "runner {} has this object's marker, but is shared, and GitLab does not show whether it belongs to \
             {owner}: if it does, stop sharing it; if not, remove the marker from its maintenance note",
            runner.id
        )
    })?;
    Ok(insight.owner != Some(owner))
}

/// Tells a list that waiting will not bring from one that merely failed.
fn unlisted(owner: Owner, error: Error) -> Result<Findings> {
    match error.reason() {
        Reason::InsufficientScope => Ok(Findings::Impossible(format!(
            "the credential may not list runners (with the scope read_api, the provider would settle this itself). \
             Among the runners of {owner}, look for one whose maintenance note ends in [longeron:...] with this \
             object's UID"
        ))),
        Reason::Denied => Ok(Findings::Impossible(format!(
            "the credential's user may not list the runners of {owner} (with that right and the scope read_api, the \
             provider would settle this itself). Look there for one whose maintenance note ends in [longeron:...] with \
             this object's UID"
        ))),
        Reason::OwnerNotFound => Ok(Findings::Impossible(format!(
            "the runners of {owner} cannot be listed, since it is gone or hidden from the credential"
        ))),
        _ => Err(anyhow::Error::from(error)).with_context(|| format!("cannot list the runners of {owner}")),
    }
}

fn unattributable(owner: Owner, candidates: &[Summary]) -> String {
    let ids: Vec<_> = candidates.iter().take(10).map(|candidate| candidate.id.to_string()).collect();
    let more = if candidates.len() > ids.len() { " and more" } else { "" };
    format!(
        "another provider sent the create, so it left no marker, and {owner} has runners that could be its result: \
         {}{more}",
        ids.join(", ")
    )
}

/// A bounded set that forgets its older half when it is full.
#[derive(Debug, Default)]
struct Memo {
    newer: HashSet<Seen>,
    older: HashSet<Seen>,
}

impl Memo {
    fn contains(&self, seen: &Seen) -> bool {
        self.newer.contains(seen) || self.older.contains(seen)
    }

    fn insert(&mut self, seen: Seen) {
        if self.newer.len() >= GENERATION {
            self.older = mem::take(&mut self.newer);
        }
        self.newer.insert(seen);
    }
}
