//! Finds the newest objects of a kind without listing it.
//!
//! A watch that starts a little in the past reports the objects that were created just before the process started, and
//! all later ones. A field selector would find older objects too, but a CRD can declare one only from Kubernetes 1.31.

use std::collections::BTreeSet;

use longeron_core::wire::Meta;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    ApiError,
    object::version,
    partition::Partition,
    stream::{End, Event, Watch},
};

/// How many writes to the whole cluster the watch looks back over. Their events delay the newest object.
const LOOKBACK: u64 = 1000;

/// Reads each recent object that `is_new` into `cache`, until a watch fails or is ended early.
pub(super) async fn run(cache: &Partition, is_new: impl Fn(&Meta) -> bool + Sync) -> Result<(), ApiError> {
    let (api, namespace, selector) =
        (cache.api.clone().metadata_only(), cache.filter.namespace(), cache.filter.selector());
    let current = version(&api.page(namespace, &selector, 1, None).await?.version);
    let (unread, found) = (Mutex::new(BTreeSet::new()), Notify::new());
    // An event from the past may be out of date, so it only says which object to read.
    let on_event = |event| match event {
        Event::Change(object, true) if is_new(&object.meta) => {
            unread.lock().insert(object.key());
            found.notify_one();
        }
        Event::Change(object, _) => drop(unread.lock().remove(&object.key())),
        Event::Bookmark => {}
    };
    let watch = async {
        // Version 0 would ask for every object.
        let (mut position, mut refusals) = (current.saturating_sub(LOOKBACK).max(1).to_string(), 0);
        loop {
            let end = Watch::new(&api, namespace, &selector).follow(&mut position, &on_event).await;
            match end.unwrap_or_else(End::Failed) {
                End::OnTime => {}
                End::Untimely => return Ok(()),
                // The server does not remember that far back. On a busy kind, its oldest version may expire too.
                End::Failed(error) if error.code == Some(410) && refusals < 2 => {
                    position = oldest_version(&error.message).filter(|_| refusals == 0).unwrap_or(current).to_string();
                    refusals += 1;
                }
                End::Cut(error) | End::Failed(error) => return Err(error),
            }
        }
    };
    let read = async {
        loop {
            let next = unread.lock().pop_first();
            match next {
                Some(key) if cache.get(&key).is_some() => {}
                Some(key) => drop(cache.lookup(&key).await?),
                None => found.notified().await,
            }
        }
    };
    tokio::select! {
        biased;
        result = watch => result,
        result = read => result,
    }
}

/// The oldest version that can be watched from, which the API server names only in the text of its refusal.
fn oldest_version(message: &str) -> Option<u64> {
    let (_, versions) = message.split_once("too old resource version")?;
    versions.split_once('(')?.1.split_once(')')?.0.parse().ok()
}
