use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;

use super::Key;

/// Which objects refer to which. A store's change handler keeps it current.
#[derive(Default)]
pub struct Index(Mutex<HashMap<Key, BTreeSet<Key>>>);

impl Index {
    /// Records that `referrer` now refers to `new` in place of `old`.
    pub fn update<'a>(
        &self,
        referrer: &Key,
        old: impl IntoIterator<Item = &'a Key>,
        new: impl IntoIterator<Item = &'a Key>,
    ) {
        let mut index = self.0.lock();
        for target in old {
            if index.get_mut(target).is_some_and(|referrers| referrers.remove(referrer) && referrers.is_empty()) {
                index.remove(target);
            }
        }
        for target in new {
            index.entry(target.clone()).or_default().insert(referrer.clone());
        }
    }

    pub fn referrers(&self, target: &Key) -> Vec<Key> {
        self.0.lock().get(target).into_iter().flatten().cloned().collect()
    }
}
