//! The rate limits and backoffs of one credential on one server, shared by every provider config that uses it.

use std::{
    num::NonZeroU32,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use chrono::{TimeDelta, Utc};
use longeron_core::Time;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Duration, Instant};

use crate::{
    Error,
    clock::Skew,
    expiry::ExpiryCache,
    limiter::{Priority, RateLimiter},
    quota::Quota,
};

/// The longest that a request waits for the rate limiter. A longer wait is an error, which frees the worker.
const MAX_WAIT: TimeDelta = TimeDelta::seconds(2);

/// Makes 300 a minute: half of GitLab's default limit on a user's requests for job lists.
const JOB_LIST_INTERVAL: Duration = Duration::from_millis(200);

/// Identifies one credential on one server, within this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(u64);

impl Default for AccountId {
    /// Returns an ID that no other account has.
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Account {
    pub(crate) id: AccountId,
    quota: Mutex<Quota>,
    limiter: Mutex<RateLimiter>,
    /// The `maxRequestsPerMinute` of each client that still exists. The lowest applies.
    limits: Mutex<Vec<Weak<NonZeroU32>>>,
    graphql_off_until: Mutex<Option<Time>>,
    /// A lowered limit on the complexity of a batch query, and when it ends.
    batch_limit: Mutex<Option<(u32, Time)>>,
    /// When the next list of jobs may be asked for.
    next_job_list: Mutex<Option<Instant>>,
    /// The clock skew, measured from the last reply that had a `Date` header.
    skew: Mutex<Option<Skew>>,
    pub(crate) expiry: ExpiryCache,
}

/// Counts as a request in flight until it is dropped, so that a cancelled call cannot leak quota.
pub(crate) struct Permit<'a>(&'a Account);

impl Account {
    pub(crate) fn quota(&self) -> MutexGuard<'_, Quota> {
        self.quota.lock()
    }

    /// Caps the requests per minute for as long as the result is kept.
    pub(crate) fn limit(&self, per_minute: NonZeroU32) -> Arc<NonZeroU32> {
        let (limit, mut limits) = (Arc::new(per_minute), self.limits.lock());
        limits.retain(|limit| limit.strong_count() > 0);
        limits.push(Arc::downgrade(&limit));
        limit
    }

    /// Whether the account has a pause, counted requests or a cached expiry, so that dropping it would allow extra
    /// requests.
    pub(crate) fn has_live_state(&self, now: Time) -> bool {
        let is_blocked = self.quota().blocked_until(Priority::Optional, now).is_some();
        is_blocked || self.limiter.lock().is_in_use(now) || self.expiry.is_fresh()
    }

    pub(crate) fn skew(&self) -> Option<Skew> {
        *self.skew.lock()
    }

    pub(crate) fn set_skew(&self, skew: Skew) {
        *self.skew.lock() = Some(skew);
    }

    /// Admits one request, perhaps after a short wait, or fails with the time at which to retry.
    pub(crate) async fn admit(&self, priority: Priority, key: &str) -> Result<Permit<'_>, Error> {
        let deadline = Utc::now() + MAX_WAIT;
        loop {
            let now = Utc::now();
            self.quota().admit(priority, now).map_err(Error::throttled)?;
            let permit = Permit(self);
            let limit = self.limits.lock().iter().filter_map(|limit| Some(*limit.upgrade()?)).min();
            let Some(ready_at) = limit.and_then(|limit| self.limiter.lock().admit(limit, priority, key, now).err())
            else {
                return Ok(permit);
            };
            drop(permit);
            if ready_at > deadline {
                return Err(Error::over_configured_limit(ready_at));
            }
            tokio::time::sleep((ready_at - now).to_std().unwrap_or_default()).await;
        }
    }

    /// Waits until the next request for a project's jobs may be sent.
    pub(crate) async fn wait_for_job_list(&self) {
        let ready_at = {
            let mut next = self.next_job_list.lock();
            let ready_at = next.map_or_else(Instant::now, |next| next.max(Instant::now()));
            *next = Some(ready_at + JOB_LIST_INTERVAL);
            ready_at
        };
        tokio::time::sleep_until(ready_at).await;
    }

    pub(crate) fn may_try_graphql(&self, now: Time) -> bool {
        self.graphql_off_until.lock().is_none_or(|until| until <= now)
    }

    /// The highest complexity that this server is thought to accept. `None` while batches are suspended.
    pub(crate) fn batch_complexity(&self, now: Time) -> Option<u32> {
        let limit = self.batch_limit.lock().filter(|(_, until)| now < *until).map_or(u32::MAX, |(limit, _)| limit);
        (limit > 0 && self.may_try_graphql(now)).then_some(limit)
    }

    pub(crate) fn limit_batches(&self, complexity: u32, until: Time) {
        *self.batch_limit.lock() = Some((complexity, until));
    }

    pub(crate) fn suspend_graphql(&self, until: Time) {
        *self.graphql_off_until.lock() = Some(until);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.quota().release();
    }
}
