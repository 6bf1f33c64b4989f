//! Runners, indexed by ID, token and owner.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Manager, Owner, Runner, now};

#[derive(Default)]
pub(crate) struct Store {
    by_id: BTreeMap<u64, Runner>,
    by_token: HashMap<String, u64>,
    by_assignment: HashMap<Option<Owner>, BTreeSet<u64>>,
    runners_created: u64,
    managers_created: u64,
}

impl Store {
    pub(crate) fn get(&self, id: u64) -> Option<&Runner> {
        self.by_id.get(&id)
    }

    /// In order of ID.
    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = &Runner> {
        self.by_id.values()
    }

    /// The runners of any of these owners, where `None` is the instance, in order of ID.
    pub(crate) fn assigned_to(&self, owners: impl IntoIterator<Item = Option<Owner>>) -> Vec<&Runner> {
        let ids: BTreeSet<_> =
            owners.into_iter().filter_map(|owner| self.by_assignment.get(&owner)).flatten().collect();
        ids.into_iter().filter_map(|id| self.get(*id)).collect()
    }

    /// The runner whose current, unexpired token this is.
    pub(crate) fn authenticate(&self, token: &str) -> Option<&Runner> {
        self.get(*self.by_token.get(token)?).filter(|runner| runner.token_expires_at.is_none_or(|end| now() < end))
    }

    pub(crate) fn add(&mut self, runner: Runner) -> &Runner {
        self.runners_created += 1;
        self.put(Runner { id: self.runners_created, ..runner })
    }

    /// Edits a copy, so that a panic in `edit` leaves the indexes whole.
    pub(crate) fn edit(&mut self, id: u64, edit: impl FnOnce(&mut Runner)) -> Option<&Runner> {
        let mut runner = self.get(id)?.clone();
        edit(&mut runner);
        Some(self.put(Runner { id, ..runner }))
    }

    /// Stores a runner in place of the one with its ID.
    pub(crate) fn put(&mut self, runner: Runner) -> &Runner {
        self.remove(runner.id);
        self.by_token.insert(runner.token.clone(), runner.id);
        for owner in runner.assignments() {
            self.by_assignment.entry(owner).or_default().insert(runner.id);
        }
        self.by_id.entry(runner.id).or_insert(runner)
    }

    pub(crate) fn remove(&mut self, id: u64) -> Option<Runner> {
        let runner = self.by_id.remove(&id)?;
        self.by_token.remove(&runner.token);
        for owner in runner.assignments() {
            self.by_assignment.entry(owner).or_default().remove(&id);
        }
        Some(runner)
    }

    /// Notes that an agent used the runner's token.
    pub(crate) fn record_contact(&mut self, id: u64, system_id: &str) -> Option<&Runner> {
        let (runner, now) = (self.by_id.get_mut(&id)?, now());
        runner.contacted_at = Some(now);
        match runner.managers.iter_mut().find(|manager| manager.system_id == system_id) {
            Some(manager) => manager.contacted_at = now,
            None => {
                self.managers_created += 1;
                let id = self.managers_created;
                runner.managers.push(Manager { id, system_id: system_id.into(), created_at: now, contacted_at: now });
            }
        }
        Some(runner)
    }
}
