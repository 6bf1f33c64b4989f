//! Limits how many objects of one provider config are reconciled at once.
//!
//! A kind has more workers than one config may use, so a config with a slow server or a long backlog delays no other.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use longeron_kube::internal::{
    cluster::Key,
    queue::{Due, Queue, routine_workers},
};
use parking_lot::Mutex;

use crate::config_key::ConfigKey;

/// How many times as many workers a kind has as one config may use.
pub(super) const BUSY_CONFIGS: usize = 2;

/// Objects whose reference to a config is invalid count as users of one config, `None`.
type Group = Option<ConfigKey>;

pub(super) struct Slots {
    queue: Arc<Queue<Key>>,
    state: Mutex<State>,
}

/// The right to reconcile one object. When it is dropped, it passes to the config's next waiting object.
pub(super) struct Slot<'a> {
    slots: &'a Slots,
    group: Group,
}

impl Slots {
    pub(super) fn new(queue: &Arc<Queue<Key>>, limit: usize) -> Self {
        Self { queue: queue.clone(), state: Mutex::new(State { limit: limit.max(1), ..State::default() }) }
    }

    /// The slot that was passed to `key`, if any. Call it in each reconcile, even if the object is gone.
    pub(super) fn take_granted(&self, key: &Key) -> Option<Slot<'_>> {
        let group = self.state.lock().granted.remove(key)?;
        Some(Slot { slots: self, group })
    }

    /// Takes a slot of `group`, unless `granted` is one. If none is free, `key` is queued once it has been passed one.
    pub(super) fn acquire<'a>(
        &'a self,
        granted: Option<Slot<'a>>,
        group: Group,
        key: &Key,
        urgent: bool,
    ) -> Option<Slot<'a>> {
        granted.filter(|slot| slot.group == group).or_else(|| {
            let is_free = self.state.lock().acquire(&group, key, urgent);
            is_free.then(|| Slot { slots: self, group })
        })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let next = self.slots.state.lock().release(&self.group);
        if let Some((key, urgent)) = next {
            self.slots.queue.push(&key, Due::now(urgent));
        }
    }
}

#[derive(Default)]
struct State {
    limit: usize,
    groups: HashMap<Group, Usage>,
    /// The keys that were passed a slot, and whose reconcile has not begun yet.
    granted: HashMap<Key, Group>,
}

#[derive(Default)]
struct Usage {
    taken: usize,
    /// The keys in line, indexed by urgency. Only those that are also in `waiting` still need a slot.
    lines: [VecDeque<Key>; 2],
    waiting: HashSet<Key>,
}

impl State {
    /// Routine reconciles leave a config's last slots to urgent ones.
    fn limit(&self, urgent: bool) -> usize {
        if urgent { self.limit } else { routine_workers(self.limit) }
    }

    fn acquire(&mut self, group: &Group, key: &Key, urgent: bool) -> bool {
        let limit = self.limit(urgent);
        let usage = self.groups.entry(group.clone()).or_default();
        let is_free = usage.taken < limit;
        if is_free {
            usage.taken += 1;
            usage.waiting.remove(key);
        } else if usage.waiting.insert(key.clone()) || urgent {
            usage.lines[usize::from(urgent)].push_back(key.clone());
        }
        is_free
    }

    /// Passes a slot on, and returns to whom and how urgently. If nobody may have it, it becomes free.
    fn release(&mut self, group: &Group) -> Option<(Key, bool)> {
        let limits = [true, false].map(|urgent| (urgent, self.limit(urgent)));
        let usage = self.groups.get_mut(group)?;
        for (urgent, limit) in limits {
            while usage.taken <= limit
                && let Some(key) = usage.lines[usize::from(urgent)].pop_front()
            {
                if usage.waiting.remove(&key) && !self.granted.contains_key(&key) {
                    self.granted.insert(key.clone(), group.clone());
                    return Some((key, urgent));
                }
            }
        }
        usage.taken -= 1;
        if usage.taken == 0 {
            self.groups.remove(group);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::family::ConfigKind;

    fn key(name: &str) -> Key {
        Key::new(None, name)
    }

    #[test]
    fn a_full_config_passes_its_slots_to_urgent_work_first_and_holds_up_no_other() {
        let (mut state, other) =
            (State { limit: 2, ..State::default() }, ConfigKey { kind: ConfigKind::Cluster, key: key("b") });
        let asked = [("a", false), ("b", false), ("c", true), ("d", true), ("e", false), ("e", true), ("b", false)];
        let admitted = asked.map(|(name, urgent)| state.acquire(&None, &key(name), urgent));
        assert_eq!(admitted, [true, false, true, false, false, false, false]);
        assert!(state.acquire(&Some(other.clone()), &key("f"), false));

        // The routine key waits until the slot for urgent work is free again.
        let passed = [Some((key("d"), true)), Some((key("e"), true)), None, Some((key("b"), false)), None];
        assert_eq!([(); 5].map(|()| state.release(&None)), passed);
        assert_eq!(state.release(&Some(other)), None);
        assert!(state.groups.is_empty());
    }
}
