//! Keeps shares from overwriting each other's reports in the status of an object that they all use.

use std::{collections::HashMap, hash::Hash, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::internal::flags::CommonFlags;

/// What this process last reported about each object.
///
/// Shares may disagree, as when only one of them can reach a server. So a share writes status only when its own
/// finding changes, and once in each `--sync` interval in case the share that wrote last has been retired.
pub struct Reports<K> {
    /// `None` if the process serves the whole cluster, and so always corrects the status.
    repeat_after: Option<Duration>,
    last: Mutex<HashMap<K, (String, Instant)>>,
}

impl<K: Clone + Eq + Hash> Reports<K> {
    pub fn new(flags: &CommonFlags) -> Self {
        Self { repeat_after: (!flags.share.is_whole()).then_some(flags.sync), last: Mutex::default() }
    }

    /// Whether `finding` is to be written, even over another share's.
    pub fn is_due(&self, key: &K, finding: &str) -> bool {
        self.repeat_after.is_none_or(|period| {
            self.last.lock().get(key).is_none_or(|(reported, at)| reported != finding || at.elapsed() >= period)
        })
    }

    /// Notes that the status shows `finding`.
    pub fn record(&self, key: &K, finding: String) {
        if self.repeat_after.is_some() {
            self.last.lock().insert(key.clone(), (finding, Instant::now()));
        }
    }

    pub fn forget(&self, key: &K) {
        self.last.lock().remove(key);
    }
}
