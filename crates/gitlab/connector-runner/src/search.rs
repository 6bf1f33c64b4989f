//! Finds the runners that interrupted creates made.

use std::fmt::Display;

use anyhow::{Context, Result};
use chrono::{TimeDelta, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use gitlab_client::{Client, Error, Note, Owner, Reason, Runner, Since, Summary};
use longeron::{Findings, Marker, Search, Time};

use crate::{Target, identity, marker_cache::MarkerCache, target::MAX_LOOKUP_AGE};

/// How much earlier than the attempt a runner may seem to have been made. Both times are by GitLab's clock, but one
/// comes from a web server and the other from the application, which may be on another machine.
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::minutes(5);
const CONCURRENT_READS: usize = 8;

/// What a listed runner turned out to be.
enum Candidate {
    Marked(Marker),
    /// It is not the result of an interrupted create.
    RuledOut,
    /// GitLab does not show the note, so the marker cannot be checked.
    NoteNotShown,
}

/// Searches an owner's runners for the marker of an interrupted create.
#[derive(Debug, Default)]
pub(crate) struct Searcher {
    markers: MarkerCache,
}

impl Searcher {
    pub(crate) async fn find(&self, client: &Client, uid: &str, search: &Search) -> Result<Findings> {
        let owner = match Target::from_placement(&search.placement) {
            Some(Target::Known(owner)) => owner,
            Some(Target::At(path)) => {
                // The answer that the create used is the best one, in case the path has changed hands since.
                let max_age = (Utc::now() - search.since).to_std().unwrap_or_default().saturating_add(MAX_LOOKUP_AGE);
                match client.owner_at(&path, max_age).await {
                    Ok(owner) => owner,
                    Err(error) => return list_failure(path, error),
                }
            }
            None => {
                return Ok(Findings::Impossible(
                    "the project or group that the create was meant for is not known".into(),
                ));
            }
        };
        let earlier = |time: Time| time.checked_sub_signed(CLOCK_TOLERANCE).unwrap_or(Time::MIN_UTC);
        let since =
            search.server_since.map_or(Since::LocalTime(earlier(search.since)), |at| Since::ServerTime(earlier(at)));
        let candidates = match client.runners_since(owner, since).await {
            Ok(candidates) => candidates,
            Err(error) => return list_failure(owner, error),
        };
        if !search.marked && !candidates.is_empty() {
            return Ok(Findings::Impossible(unmarked_create_message(owner, &candidates)));
        }
        let _guard = self.markers.lock((client.account(), owner)).await;
        let reads = stream::iter(candidates).map(|candidate| async move {
            anyhow::Ok((candidate.id, self.read(client, uid, (owner, candidate), search.since).await?))
        });
        let (reads, mut marked): (Vec<_>, _) = (reads.buffered(CONCURRENT_READS).try_collect().await?, Vec::new());
        for (id, candidate) in reads {
            match candidate {
                Candidate::Marked(marker) => marked.push((id.to_string(), marker)),
                Candidate::RuledOut => {}
                Candidate::NoteNotShown => {
                    return Ok(Findings::Impossible(format!(
                        "GitLab does not show this credential the maintenance note of runner {id}, so the marker of \
                         the create cannot be looked for. Among the runners of {owner}, look for one whose note ends in \
                         [longeron:...] with this object's UID"
                    )));
                }
            }
        }
        Ok(Findings::Complete(marked))
    }

    async fn read(
        &self,
        client: &Client,
        uid: &str,
        (owner, listed): (Owner, Summary),
        since: Time,
    ) -> Result<Candidate> {
        let view = (client.account(), owner);
        // A runner with this object's marker is never taken from the cache, since it is about to be adopted or deleted.
        if let Some(known) = self.markers.get(view, listed, since)
            && known.as_ref().is_none_or(|marker| marker.uid() != uid)
        {
            return Ok(known.map_or(Candidate::RuledOut, Candidate::Marked));
        }
        let runner = match client.runner(listed.id).await {
            Ok(Some(runner)) => runner,
            // It was deleted since, or this read lags. The search is repeated for longer than a read can lag.
            Ok(None) => return Ok(Candidate::RuledOut),
            // Whoever may list an owner's runners may read them, so this one is another owner's.
            Err(error)
                if matches!(error.reason(), Reason::Denied | Reason::RunnerNotShown | Reason::InsufficientScope) =>
            {
                return Ok(Candidate::RuledOut);
            }
            Err(error) => return Err(error.into()),
        };
        if is_note_withheld(client, &runner, owner).await {
            return Ok(Candidate::NoteNotShown);
        }
        let (_, marker) = Marker::strip_from(runner.maintenance_note.text().unwrap_or_default());
        if marker.is_some() && identity::is_elsewhere(&runner, owner) {
            return Ok(Candidate::RuledOut);
        }
        self.markers.insert(view, listed, marker.clone());
        let Some(marker) = marker else { return Ok(Candidate::RuledOut) };
        // Only a runner with this object's marker is acted on, so only its owner is checked.
        let is_copy = marker.uid() == uid && is_shared_in(client, &runner, owner).await?;
        Ok(if is_copy { Candidate::RuledOut } else { Candidate::Marked(marker) })
    }
}

/// Whether `runner` may be one of `owner`'s, and may have a note that GitLab did not show.
async fn is_note_withheld(client: &Client, runner: &Runner, owner: Owner) -> bool {
    match runner.maintenance_note {
        Note::Text(_) => false,
        _ if identity::is_elsewhere(runner, owner) => false,
        Note::Omitted => true,
        // A null is also what GitLab shows to a user who may not edit the runner.
        Note::Null => client.runner_metadata(runner.id).await.is_some_and(|metadata| {
            let is_owned = match owner {
                Owner::Project(_) => metadata.owner == Some(owner),
                Owner::Group(_) => runner.assignments().any(|assigned| assigned == owner),
                Owner::Instance => true,
            };
            is_owned && metadata.can_update == Some(false)
        }),
    }
}

/// Whether another project owns the runner and merely shares it with `owner`. That project can write any note.
async fn is_shared_in(client: &Client, runner: &Runner, owner: Owner) -> Result<bool> {
    if runner.projects.len() < 2 {
        return Ok(false);
    }
    let metadata = client.runner_metadata(runner.id).await.with_context(|| {
        format!(
            "runner {} has this object's marker, but is shared, and GitLab does not show whether it belongs to \
             {owner}: if it does, stop sharing it; if not, remove the marker from its maintenance note",
            runner.id
        )
    })?;
    Ok(metadata.owner != Some(owner))
}

/// Reports a permanent failure to list as `Findings::Impossible`, and returns a transient one as an error.
fn list_failure(owner: impl Display, error: Error) -> Result<Findings> {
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

fn unmarked_create_message(owner: Owner, candidates: &[Summary]) -> String {
    let ids: Vec<_> = candidates.iter().take(10).map(|candidate| candidate.id.to_string()).collect();
    let more = if candidates.len() > ids.len() { " and more" } else { "" };
    format!(
        "another provider sent the create, so it left no marker, and {owner} has runners that could be its result: \
         {}{more}",
        ids.join(", ")
    )
}
