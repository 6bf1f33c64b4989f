//! Ways to make requests so that a slow server does not hold up a fleet.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Error, Result, anyhow};
use futures::future::join_all;
use longeron_kube::internal::{cluster::is_stale, queue::Due};
use tokio::{
    sync::{
        Semaphore,
        oneshot::{self, error::TryRecvError},
    },
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use crate::Fleet;

/// How many replicas are acted on at once.
pub(super) const CONCURRENCY: usize = 10;
/// A request that takes this long to fail suggests that a server is down.
const SLOW_FAILURE: Duration = Duration::from_secs(5);

/// Makes a few requests at a time, and returns their results in order.
///
/// A refusal does not affect the other requests. After a slow failure no more are started, since each would wait out
/// its own timeout. Their results are `None`.
pub(super) async fn try_each<T>(requests: Vec<impl Future<Output = Result<T>>>) -> Vec<Option<Result<T>>> {
    let (permits, is_down) = (&Semaphore::new(CONCURRENCY), &AtomicBool::new(false));
    let mut attempts = Vec::new();
    for request in requests {
        attempts.push(async move {
            let _permit = permits.acquire().await;
            if is_down.load(Relaxed) {
                return None;
            }
            let began = Instant::now();
            let result = request.await;
            is_down.fetch_or(result.is_err() && began.elapsed() >= SLOW_FAILURE, Relaxed);
            Some(result)
        });
    }
    join_all(attempts).await
}

/// Acts on a few items at a time, and stops at an error. One such as an exceeded quota would hit the rest too.
pub(super) async fn until_error<'a, T, F: Future<Output = Result<()>>>(
    items: &'a [T],
    act: impl Fn(&'a T) -> F,
) -> Result<()> {
    for items in items.chunks(CONCURRENCY) {
        worst(join_all(items.iter().map(&act)).await).map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// The error most worth showing: any other before a conflict.
pub(super) fn worst<T>(results: Vec<Result<T>>) -> Option<Error> {
    results.into_iter().filter_map(Result::err).min_by_key(is_stale)
}

/// Work that runs between a fleet's reconciles, and queues the fleet when it ends. Dropping it cancels the work.
pub(super) struct Background<T> {
    result: oneshot::Receiver<Result<T>>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> Background<T> {
    pub(super) fn start(fleet: &Fleet<'_>, work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let ((sender, result), queue, key) = (oneshot::channel(), fleet.caches.queue.clone(), fleet.object.key());
        let task = tokio::spawn(async move {
            _ = sender.send(work.await);
            queue.push(&key, Due::now(true));
        });
        Self { result, _task: AbortOnDropHandle::new(task) }
    }

    /// If the work in `slot` has ended, empties the slot and returns the result.
    pub(super) fn take_result(slot: &mut Option<Self>) -> Option<Result<T>> {
        let result = match slot.as_mut()?.result.try_recv() {
            Ok(result) => result,
            Err(TryRecvError::Empty) => return None,
            Err(TryRecvError::Closed) => Err(anyhow!("a background task panicked")),
        };
        *slot = None;
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_slow_failure_keeps_further_requests_from_starting() {
        for (rule, seconds, succeeds, made) in [
            ("a server that refuses gets every request", 1, false, 50),
            ("a slow server gets every request", 20, true, 50),
            ("a server that hangs gets only the first few", 20, false, CONCURRENCY),
        ] {
            let request = async |_| {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                if succeeds { Ok(()) } else { Err(anyhow!("no")) }
            };
            let results = try_each((0..50).map(request).collect()).await;
            assert_eq!(results.iter().flatten().count(), made, "{rule}");
        }
    }
}
