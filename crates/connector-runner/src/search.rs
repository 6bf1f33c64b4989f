//! Finds the runners that interrupted creates made.

use std::fmt::Display;

use anyhow::{Context, Result};
use chrono::{TimeDelta, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use gitlab_client::{Client, Error, Owner, Reason, Runner, Summary};
use longeron::{Findings, Marker, Search, Time};

use crate::{Target, identity, memo::Memo, note, target::FRESH};

/// How much earlier than the attempt a runner may seem to have been made, since clocks differ.
///
/// The client already allows for the server's clock. On anything older, a marker can only be a copy.
const CLOCK_MARGIN: TimeDelta = TimeDelta::minutes(5);
const READS_AT_ONCE: usize = 8;

/// Searches, and remembers which runners need no second look.
#[derive(Debug, Default)]
pub(crate) struct Searcher {
    memo: Memo,
}

impl Searcher {
    pub(crate) async fn find(&self, client: &Client, uid: &str, search: &Search) -> Result<Findings> {
        let owner = match identity::target_at(&search.placement) {
            Some(Target::Known(owner)) => owner,
            Some(Target::At(path)) => {
                // The answer that the create used is the best one, in case the path has changed hands since.
                let max_age = (Utc::now() - search.since).to_std().unwrap_or_default().saturating_add(FRESH);
                match client.owner_at(&path, max_age).await {
                    Ok(owner) => owner,
                    Err(error) => return unlisted(path, error),
                }
            }
            None => {
                return Ok(Findings::Impossible(
                    "the project or group that the create was meant for is not known".into(),
                ));
            }
        };
        let since = search.since.checked_sub_signed(CLOCK_MARGIN).unwrap_or(Time::MIN_UTC);
        let candidates = match client.runners_since(owner, since).await {
            Ok(candidates) => candidates,
            Err(error) => return unlisted(owner, error),
        };
        if !search.marked && !candidates.is_empty() {
            return Ok(Findings::Impossible(unattributable(owner, &candidates)));
        }
        let _turn = self.memo.turn((client.account(), owner)).await;
        let reads = stream::iter(candidates).map(|candidate| async move {
            let marker = self.marker_of(client, uid, owner, candidate).await?;
            anyhow::Ok(marker.map(|marker| (candidate.id.to_string(), marker)))
        });
        let found: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        Ok(Findings::Complete(found.into_iter().flatten().collect()))
    }

    async fn marker_of(&self, client: &Client, uid: &str, owner: Owner, candidate: Summary) -> Result<Option<Marker>> {
        let view = (client.account(), owner);
        // The object's own marker is always read afresh, since a runner is adopted or deleted on its word.
        if let Some(known) = self.memo.recall(view, candidate)
            && known.as_ref().is_none_or(|marker| marker.uid() != uid)
        {
            return Ok(known);
        }
        let runner = match client.runner(candidate.id).await {
            Ok(Some(runner)) => runner,
            Ok(None) => return Ok(None),
            // Whoever may list an owner's runners may read them, so this one is another owner's.
            Err(error) if error.reason() == Reason::Denied => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let (_, marker) = note::split(runner.maintenance_note.as_deref().unwrap_or_default());
        if marker.is_some() && identity::is_elsewhere(&runner, owner) {
            return Ok(None);
        }
        self.memo.note(view, candidate, marker.clone());
        let Some(marker) = marker else { return Ok(None) };
        // Only the object's own marker has consequences, so no other is worth a request, or a failure.
        let is_copy = marker.uid() == uid && is_shared_in(client, &runner, owner).await?;
        Ok((!is_copy).then_some(marker))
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
fn unlisted(owner: impl Display, error: Error) -> Result<Findings> {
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
