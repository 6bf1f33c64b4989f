//! Removes the CI server's records of agents that have no member, and proves that a deleted fleet has none left.
//!
//! Both rest on a live list, since a cache that lacks a member proves nothing.

use std::collections::BTreeSet;

use anyhow::Result;

use super::muster;
use crate::{Fleet, Pool, member::Member, memory::Memory};

/// How often a deletion tries to clear what a restore left behind, before it goes on without.
const TRIES_TO_CLEAR: u32 = 5;

/// Evidence that an agent has no member: the CI server listed it, and a later, live list of the members lacked it.
///
/// A member's Secret exists before its agent is registered, so it cannot be one that is just starting.
#[derive(Debug)]
pub struct Leftover(String);

impl Leftover {
    /// What the CI server calls it.
    pub fn agent(&self) -> &str {
        &self.0
    }
}

/// Evidence that a fleet is being deleted and has no member, both by live reads.
#[derive(Debug)]
pub struct Vacated(());

impl Vacated {
    pub(super) async fn check(fleet: &Fleet<'_>) -> Result<Option<Self>> {
        if !fleet.meta().is_deleting() || !muster::live_members(fleet).await?.is_empty() {
            return Ok(None);
        }
        fleet.fleets.store.confirm(&fleet.object).await?;
        Ok(Some(Self(())))
    }
}

/// Removes those of the `listed` agents that have no member. `cached` members save the live list, if they cover all.
pub(super) async fn remove(
    fleet: &Fleet<'_>,
    pool: &dyn Pool,
    listed: &BTreeSet<String>,
    cached: &[Member],
) -> Result<()> {
    let without = |members: &[Member]| {
        let known: BTreeSet<_> = members.iter().flat_map(Member::seats).map(|seat| pool.agent(seat)).collect();
        listed.difference(&known).cloned().collect::<Vec<_>>()
    };
    if without(cached).is_empty() {
        return Ok(());
    }
    for agent in without(&muster::live_members(fleet).await?) {
        pool.remove(fleet, &Leftover(agent)).await?;
    }
    Ok(())
}

/// Removes the agents of the members that a backup lacked, unless that has been done.
pub(super) async fn clear_after_restore(fleet: &Fleet<'_>, memory: &mut Memory, cached: &[Member]) -> Result<()> {
    if !memory.is_cleared {
        remove(fleet, &*memory.pool, &memory.pool.agents_after_restore(fleet).await?, cached).await?;
        memory.is_cleared = true;
    }
    Ok(())
}

/// The same for the last time. The CI server may be out of reach for good, which must not keep the fleet.
pub(super) async fn clear_at_the_end(fleet: &Fleet<'_>, memory: &mut Memory) -> Result<()> {
    memory.is_cleared = false;
    let Err(error) = clear_after_restore(fleet, memory, &[]).await else { return Ok(()) };
    memory.failures_to_clear += 1;
    if memory.failures_to_clear < TRIES_TO_CLEAR {
        return Err(error);
    }
    tracing::warn!(object = %fleet.object.key(), error = format!("{error:#}"), "Cannot look for leftover agents");
    Ok(())
}
