//! Caches the expiry date of an access token.

use longeron_core::Time;
use tokio::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::{Error, Reason};

/// How long a result is cached, even if it is an error.
const TTL: Duration = Duration::from_hours(24);

/// The last result for one credential. It is locked during the request, so that concurrent callers share that request.
#[derive(Debug, Default)]
pub(crate) struct ExpiryCache(Mutex<Option<Entry>>);

#[derive(Debug)]
struct Entry {
    at: Instant,
    outcome: Result<Option<Time>, Error>,
}

impl Entry {
    fn is_fresh(&self) -> bool {
        self.at.elapsed() < TTL
    }
}

impl ExpiryCache {
    /// Returns the cached result, or awaits `fetch` if that is a day old. A request that was not sent is not cached.
    pub(crate) async fn get_or_fetch(
        &self,
        fetch: impl Future<Output = Result<Option<Time>, Error>>,
    ) -> Result<Option<Time>, Error> {
        let mut last = self.0.lock().await;
        if let Some(entry) = last.as_ref().filter(|entry| entry.is_fresh()) {
            return entry.outcome.clone();
        }
        let outcome = fetch.await;
        let outcome = match outcome.as_ref().err().map(Error::reason) {
            Some(Reason::NotSent | Reason::Throttled(_)) => return outcome,
            None | Some(Reason::Unknown | Reason::Foreign) => outcome,
            // An OAuth token gets a 400, and a fine-grained token without the permission gets a 403.
            Some(_) => Ok(None),
        };
        last.insert(Entry { at: Instant::now(), outcome }).outcome.clone()
    }

    /// Whether GitLab is being asked, or was asked less than a day ago.
    pub(crate) fn is_fresh(&self) -> bool {
        self.0.try_lock().map_or(true, |entry| entry.as_ref().is_some_and(Entry::is_fresh))
    }
}
