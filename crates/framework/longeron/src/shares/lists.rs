//! Shares the result of a live list among all the reconciles that it is new enough for.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use longeron_kube::internal::cluster::ApiError;
use parking_lot::Mutex;
use tokio::time::Instant;

/// A result counts as recent for this many times as long as its list took, so that repeats use little of the time.
const PAUSE_FACTOR: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The last result for each key. At most one list for a key runs at a time.
pub(crate) struct Lists<K, T> {
    slots: Mutex<HashMap<K, Arc<Slot<T>>>>,
    /// The shortest time for which a result counts as recent. A failure is reused for this long.
    shortest_pause: Duration,
}

struct Slot<T> {
    running: tokio::sync::Mutex<()>,
    last: Mutex<Option<Listed<T>>>,
}

struct Listed<T> {
    began: Instant,
    recent_until: Instant,
    result: Result<Arc<T>, ApiError>,
}

/// How old a result is.
#[derive(Clone, Copy)]
pub(crate) struct Age {
    /// When its list began. It shows every write that had ended by then.
    pub(crate) began: Instant,
    pub(crate) is_recent: bool,
}

impl<K: Eq + Hash, T> Lists<K, T> {
    pub(crate) fn new(shortest_pause: Duration) -> Self {
        Self { slots: Mutex::default(), shortest_pause }
    }

    /// The last result if it `is_enough`, or else the result of a list that begins after this call.
    pub(crate) async fn get(
        &self,
        key: K,
        is_enough: impl Fn(&T, Age) -> bool,
        list: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<Arc<T>, ApiError> {
        let new_slot = || Arc::new(Slot { running: Default::default(), last: Mutex::default() });
        let (asked, slot) = (Instant::now(), self.slots.lock().entry(key).or_insert_with(new_slot).clone());
        let reusable = || {
            let last = slot.last.lock();
            let Listed { began, recent_until, result } = last.as_ref()?;
            let age = Age { began: *began, is_recent: Instant::now() < *recent_until };
            (*began > asked || result.as_ref().map_or(age.is_recent, |it| is_enough(it, age))).then(|| result.clone())
        };
        if let Some(result) = reusable() {
            return result;
        }
        let _running = slot.running.lock().await;
        if let Some(result) = reusable() {
            return result;
        }
        let (began, result) = (Instant::now(), Box::pin(list).await.map(Arc::new));
        let pause = if result.is_ok() { (began.elapsed() * PAUSE_FACTOR).min(LONGEST_PAUSE) } else { Duration::ZERO };
        let recent_until = Instant::now() + pause.max(self.shortest_pause);
        *slot.last.lock() = Some(Listed { began, recent_until, result: result.clone() });
        result
    }

    /// How long the last result stays recent, if it still is. A list that can wait should wait for that long.
    pub(crate) fn pause(&self, key: &K) -> Option<Duration> {
        let recent_until = self.slots.lock().get(key)?.last.lock().as_ref()?.recent_until;
        recent_until.checked_duration_since(Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use futures::future::try_join_all;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn callers_share_a_list_but_never_one_that_began_before_they_asked() {
        let (lists, count) = (&Lists::new(Duration::from_secs(1)), &Mutex::new(0));
        let ask = |after| async move {
            sleep(Duration::from_millis(after)).await;
            let list = async {
                *count.lock() += 1;
                sleep(Duration::from_secs(2)).await;
                Ok(*count.lock())
            };
            lists.get((), |_, _| false, list).await.map(|it| *it)
        };
        let answers = try_join_all((0..1000).map(ask)).await.unwrap();
        assert!(answers[0] == 1 && answers[1..].iter().all(|it| *it == 2));
        assert_eq!(lists.pause(&()), Some(Duration::from_secs(40)));
    }
}
