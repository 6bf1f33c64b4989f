//! What searches share, so that each runner is read once however many objects are looking.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use gitlab_client::{AccountId, Owner, Summary};
use longeron::Marker;

/// Half the number of runners remembered.
const GENERATION: usize = 10_000;

/// Whether a note is shown depends on the credential and the owner, so what one search saw holds only for the same.
pub(crate) type View = (AccountId, Owner);
type Markers = HashMap<(View, Summary), Option<Marker>>;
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

    /// `None` if the runner has not been read.
    pub(crate) fn recall(&self, view: View, runner: Summary) -> Option<Option<Marker>> {
        let (newer, older) = &*lock(&self.markers);
        newer.get(&(view, runner)).or_else(|| older.get(&(view, runner))).cloned()
    }

    pub(crate) fn note(&self, view: View, runner: Summary, marker: Option<Marker>) {
        let (newer, older) = &mut *lock(&self.markers);
        if newer.len() >= GENERATION {
            *older = mem::take(newer);
        }
        newer.insert((view, runner), marker);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
