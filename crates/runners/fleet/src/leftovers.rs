//! Evidence that a back end needs before it deletes something in the CI server. Each rests on a live list of the
//! replicas, because the cache may lag.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::{Fleet, replica::Replica};

/// An agent that has no replica: the CI server listed it, and a later, live list of the replicas lacked it.
///
/// A replica's Secret exists before its agent is registered, so this cannot be an agent that is just starting.
#[derive(Debug)]
pub struct Leftover(String);

impl Leftover {
    /// The CI server's name for the agent.
    pub fn agent(&self) -> &str {
        &self.0
    }

    /// Finds the leftovers among `listed`. No request is needed if the `cached` replicas account for them all.
    pub(crate) async fn find(
        fleet: &Fleet<'_>,
        listed: &BTreeSet<String>,
        cached: &[Replica],
        agent: impl Fn(&str) -> String,
    ) -> Result<Vec<Self>> {
        let without = |replicas: &[Replica]| {
            let known = replicas.iter().flat_map(Replica::registrations).map(&agent).collect();
            listed.difference(&known).cloned().map(Self).collect::<Vec<_>>()
        };
        Ok(if without(cached).is_empty() { Vec::new() } else { without(&fleet.live_replicas().await?) })
    }
}

/// Evidence that a fleet is being deleted and has no replica.
#[derive(Debug)]
pub struct Drained(());

impl Drained {
    pub(crate) async fn check(fleet: &Fleet<'_>) -> Result<Option<Self>> {
        if !fleet.meta().is_deleting() || !fleet.live_replicas().await?.is_empty() {
            return Ok(None);
        }
        fleet.caches.store.confirm(&fleet.object).await?;
        Ok(Some(Self(())))
    }
}
