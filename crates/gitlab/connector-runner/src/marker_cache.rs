//! Caches the marker of each runner, so that concurrent searches read a runner only once.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Weak},
};

use chrono::Utc;
use gitlab_client::{AccountId, Owner, Summary};
use longeron::{Marker, Time};
use parking_lot::Mutex;

/// The number of entries in each of the cache's two generations.
const GENERATION: usize = 10_000;

/// Entries are kept per credential and owner, since those decide whether GitLab shows a runner's note.
pub(crate) type View = (AccountId, Owner);
/// When each runner was read, and its marker.
type Markers = HashMap<(View, Summary), (Time, Option<Marker>)>;
type ViewLock = tokio::sync::Mutex<()>;

/// The marker that each runner had, if any. Only a create adds one, so a runner never gains another object's.
#[derive(Debug, Default)]
pub(crate) struct MarkerCache {
    /// The newer and the older half. The older is forgotten when the newer is full.
    markers: Mutex<(Markers, Markers)>,
    locks: Mutex<HashMap<View, Weak<ViewLock>>>,
}

impl MarkerCache {
    /// Waits until no other search is reading in this view.
    pub(crate) async fn lock(&self, view: View) -> tokio::sync::OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.locks.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&view).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(view, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// The cached marker, or `None` on a cache miss. `since` is when the create that is being searched for was sent.
    pub(crate) fn get(&self, view: View, runner: Summary, since: Time) -> Option<Option<Marker>> {
        let (newer, older) = &*self.markers.lock();
        let (read_at, marker) = newer.get(&(view, runner)).or_else(|| older.get(&(view, runner)))?;
        // With no creation time, an earlier read may be of another runner: a restored GitLab hands IDs out again.
        (runner.created_at.is_some() || *read_at >= since).then(|| marker.clone())
    }

    pub(crate) fn insert(&self, view: View, runner: Summary, marker: Option<Marker>) {
        let (newer, older) = &mut *self.markers.lock();
        if newer.len() >= GENERATION {
            *older = mem::take(newer);
        }
        newer.insert((view, runner), (Utc::now(), marker));
    }
}
