//! What searches share, so that each runner is read once however many objects are looking.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use chrono::Utc;

use gitlab_client::{AccountId, Owner, Summary};
use longeron::{Marker, Time};

/// Half the number of runners remembered.
const GENERATION: usize = 10_000;

/// Whether a note is shown depends on the credential and the owner, so what one search saw holds only for the same.
pub(crate) type View = (AccountId, Owner);
/// When each runner was read, and its marker.
type Markers = HashMap<(View, Summary), (Time, Option<Marker>)>;
type Turn = tokio::sync::Mutex<()>;

/// The marker that each runner had, if any. Only a create adds one, so a runner never gains another object's.
#[derive(Debug, Default)]
pub(crate) struct Memo {
    /// The newer and the older half. The older is forgotten when the newer is full.
    markers: Mutex<(Markers, Markers)>,
    turns: Mutex<HashMap<View, Weak<Turn>>>,
}

impl Memo {
    /// Waits until no other search is reading in this view.
    pub(crate) async fn turn(&self, view: View) -> tokio::sync::OwnedMutexGuard<()> {
        let turn = {
            let mut turns = lock(&self.turns);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(&view).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(view, Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    /// `None` if the runner has not been read, for a search for what was made `since` that time.
    pub(crate) fn recall(&self, view: View, runner: Summary, since: Time) -> Option<Option<Marker>> {
        let (newer, older) = &*lock(&self.markers);
        let (read_at, marker) = newer.get(&(view, runner)).or_else(|| older.get(&(view, runner)))?;
        // With no creation time, an earlier read may be of another runner: a restored GitLab hands IDs out again.
        (runner.created_at.is_some() || *read_at >= since).then(|| marker.clone())
    }

    pub(crate) fn note(&self, view: View, runner: Summary, marker: Option<Marker>) {
        let (newer, older) = &mut *lock(&self.markers);
        if newer.len() >= GENERATION {
            *older = mem::take(newer);
        }
        newer.insert((view, runner), (Utc::now(), marker));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
