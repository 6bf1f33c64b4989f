//! Runners, indexed by ID, token and owner.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::replica::{Replicated, Table};
use super::{Manager, Owner, Runner};

/// Reads may come from a replica unless they say otherwise. Writes go to the primary.
pub(crate) struct Store {
    pub(super) rows: Replicated<Rows>,
    runners_created: u64,
    managers_created: u64,
}

/// The runners at one moment, for [`Sim::restore`](crate::Sim::restore).
#[derive(Clone, Debug)]
pub struct Backup {
    runners: Vec<Runner>,
    runners_created: u64,
}

#[derive(Default)]
pub(super) struct Rows {
    by_id: BTreeMap<u64, Runner>,
    by_token: HashMap<String, u64>,
    by_assignment: HashMap<Option<Owner>, BTreeSet<u64>>,
}

impl Table for Rows {
    /// An ID, and the runner that it has from now on.
    type Change = (u64, Option<Runner>);

    fn apply(&mut self, (id, new): Self::Change) {
        if let Some(old) = self.by_id.remove(&id) {
            self.by_token.remove(&old.token);
            for owner in old.assignments() {
                self.by_assignment.entry(owner).or_default().remove(&id);
            }
        }
        if let Some(new) = new {
            self.by_token.insert(new.token.clone(), id);
            for owner in new.assignments() {
                self.by_assignment.entry(owner).or_default().insert(id);
            }
            self.by_id.insert(id, new);
        }
    }
}

impl Store {
    pub(super) fn new(replica_lag: Option<Duration>) -> Self {
        Self { rows: Replicated::new(replica_lag), runners_created: 0, managers_created: 0 }
    }

    pub(crate) fn get(&self, id: u64) -> Option<&Runner> {
        self.rows.read().by_id.get(&id)
    }

    pub(crate) fn on_primary(&self, id: u64) -> Option<&Runner> {
        self.rows.primary().by_id.get(&id)
    }

    /// In order of ID.
    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = &Runner> {
        self.rows.read().by_id.values()
    }

    /// The runners of any of these owners, where `None` is the instance, in order of ID.
    pub(crate) fn assigned_to(&self, owners: impl IntoIterator<Item = Option<Owner>>) -> Vec<&Runner> {
        let index = &self.rows.read().by_assignment;
        let ids: BTreeSet<_> = owners.into_iter().filter_map(|owner| index.get(&owner)).flatten().collect();
        ids.into_iter().filter_map(|id| self.get(*id)).collect()
    }

    /// The runner whose current, unexpired token this is.
    pub(crate) fn authenticate(&self, token: &str, now: DateTime<Utc>) -> Option<&Runner> {
        let runner = self.on_primary(*self.rows.primary().by_token.get(token)?)?;
        runner.token_expires_at.is_none_or(|end| now < end).then_some(runner)
    }

    pub(crate) fn add(&mut self, runner: Runner) -> &Runner {
        self.runners_created += 1;
        self.put(Runner { id: self.runners_created, ..runner })
    }

    /// Edits a copy, so that a panic in `edit` leaves the indexes whole.
    pub(crate) fn edit(&mut self, id: u64, edit: impl FnOnce(&mut Runner)) -> Option<&Runner> {
        let mut runner = self.on_primary(id)?.clone();
        edit(&mut runner);
        Some(self.put(Runner { id, ..runner }))
    }

    fn put(&mut self, runner: Runner) -> &Runner {
        let id = runner.id;
        self.rows.write((id, Some(runner)));
        &self.rows.primary().by_id[&id]
    }

    /// Says whether the runner existed.
    pub(crate) fn remove(&mut self, id: u64) -> bool {
        let existed = self.on_primary(id).is_some();
        if existed {
            self.rows.write((id, None));
        }
        existed
    }

    pub(crate) fn back_up(&self) -> Backup {
        Backup { runners: self.rows.primary().by_id.values().cloned().collect(), runners_created: self.runners_created }
    }

    /// Puts back the rows and the sequence of IDs, as restoring a PostgreSQL dump does.
    pub(crate) fn restore(&mut self, backup: &Backup) {
        for id in self.rows.primary().by_id.keys().copied().collect::<Vec<_>>() {
            self.remove(id);
        }
        backup.runners.iter().for_each(|runner| _ = self.put(runner.clone()));
        self.runners_created = backup.runners_created;
    }

    /// Makes a record of the agent, if the runner has none.
    pub(crate) fn ensure_manager(&mut self, id: u64, system_id: &str, now: DateTime<Utc>) {
        if self.on_primary(id).is_some_and(|runner| runner.managers.iter().all(|it| it.system_id != system_id)) {
            self.managers_created += 1;
            let manager =
                Manager { id: self.managers_created, system_id: system_id.into(), created_at: now, contacted_at: None };
            self.edit(id, |runner| runner.managers.push(manager));
        }
    }

    /// Notes that an agent used the runner's token. GitLab caches this, so it does not pass through the replica.
    pub(crate) fn record_contact(&mut self, id: u64, system_id: &str, is_poll: bool, now: DateTime<Utc>) {
        let Some(runner) = self.rows.primary_mut().by_id.get_mut(&id) else { return };
        runner.contacted_at = Some(now);
        runner.polled |= is_poll;
        if let Some(manager) = runner.managers.iter_mut().find(|manager| manager.system_id == system_id) {
            manager.contacted_at = Some(now);
        }
    }
}
