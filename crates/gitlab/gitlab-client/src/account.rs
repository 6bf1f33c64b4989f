//! What is known about one credential on one server, whichever provider configs use it.

use std::{
    num::NonZeroU32,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use chrono::{TimeDelta, Utc};
use longeron_core::Time;
use tokio::time::{Duration, Instant};

use crate::{
    Error,
    batch::COMPLEXITY,
    budget::Budget,
    cap::{Cap, Lane},
    clock::Skew,
    expiry::Expiry,
};

/// The longest that a request waits for the cap. Beyond it, the caller's worker is better used on something else.
const SHORT_WAIT: TimeDelta = TimeDelta::seconds(2);

/// Makes 300 a minute: half of GitLab's default limit on a user's requests for job lists.
const PER_JOB_LIST: Duration = Duration::from_millis(200);

/// Stands for one credential on one server, within this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(u64);

#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) id: AccountId,
    budget: Mutex<Budget>,
    cap: Mutex<Cap>,
    /// The caps of the clients that still exist.
    limits: Mutex<Vec<Weak<NonZeroU32>>>,
    graphql_off_until: Mutex<Option<Time>>,
    /// A complexity below the usual, and until when batches keep to it.
    batch_limit: Mutex<Option<(u32, Time)>>,
    /// When the next list of jobs may be asked for.
    next_job_list: Mutex<Instant>,
    /// As the last dated reply showed it.
    skew: Mutex<Option<Skew>>,
    pub(crate) expiry: Expiry,
}

/// A request in flight. Dropping it ends the request, so that a cancelled call cannot leak budget.
pub(crate) struct Permit<'a>(&'a Account);

impl Account {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = AccountId(NEXT.fetch_add(1, Ordering::Relaxed));
        Self {
            id,
            budget: Mutex::default(),
            cap: Mutex::default(),
            limits: Mutex::default(),
            graphql_off_until: Mutex::default(),
            batch_limit: Mutex::default(),
            next_job_list: Mutex::new(Instant::now()),
            skew: Mutex::default(),
            expiry: Expiry::default(),
        }
    }

    pub(crate) fn budget(&self) -> MutexGuard<'_, Budget> {
        lock(&self.budget)
    }

    /// Caps the requests per minute for as long as the result is kept.
    pub(crate) fn limit(&self, per_minute: NonZeroU32) -> Arc<NonZeroU32> {
        let (limit, mut limits) = (Arc::new(per_minute), lock(&self.limits));
        limits.retain(|limit| limit.strong_count() > 0);
        limits.push(Arc::downgrade(&limit));
        limit
    }

    /// Whether forgetting it would let requests go early.
    pub(crate) fn is_restrained(&self, now: Time) -> bool {
        let is_blocked = self.budget().blocked_until(Lane::Optional, now).is_some();
        is_blocked || lock(&self.cap).is_in_use(now) || self.expiry.is_fresh()
    }

    pub(crate) fn skew(&self) -> Option<Skew> {
        *lock(&self.skew)
    }

    pub(crate) fn note_skew(&self, skew: Skew) {
        *lock(&self.skew) = Some(skew);
    }

    /// Lets one request about `subject` go, perhaps after a short wait, or says until when it may not.
    pub(crate) async fn admit(&self, lane: Lane, subject: &str) -> Result<Permit<'_>, Error> {
        let deadline = Utc::now() + SHORT_WAIT;
        loop {
            let now = Utc::now();
            self.budget().admit(lane, now).map_err(Error::throttled)?;
            let permit = Permit(self);
            let limit = lock(&self.limits).iter().filter_map(|limit| Some(*limit.upgrade()?)).min();
            let Some(turn) = limit.and_then(|limit| lock(&self.cap).admit(limit, lane, subject, now).err()) else {
                return Ok(permit);
            };
            drop(permit);
            if turn > deadline {
                return Err(Error::capped(turn));
            }
            tokio::time::sleep((turn - now).to_std().unwrap_or_default()).await;
        }
    }

    /// Waits for a turn to list a project's jobs.
    pub(crate) async fn pace_job_list(&self) {
        let turn = {
            let mut next = lock(&self.next_job_list);
            let turn = Instant::now().max(*next);
            *next = turn + PER_JOB_LIST;
            turn
        };
        tokio::time::sleep_until(turn).await;
    }

    pub(crate) fn may_try_graphql(&self, now: Time) -> bool {
        lock(&self.graphql_off_until).is_none_or(|until| until <= now)
    }

    /// How complex a batch may be, if any may be sent.
    pub(crate) fn batch_complexity(&self, now: Time) -> Option<u32> {
        let limit = lock(&self.batch_limit).filter(|(_, until)| now < *until).map_or(COMPLEXITY, |(limit, _)| limit);
        (limit > 0 && self.may_try_graphql(now)).then_some(limit)
    }

    pub(crate) fn limit_batches(&self, complexity: u32, until: Time) {
        *lock(&self.batch_limit) = Some((complexity, until));
    }

    pub(crate) fn avoid_graphql(&self, until: Time) {
        *lock(&self.graphql_off_until) = Some(until);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.budget().release();
    }
}

/// Every value behind these locks is whole after each assignment, so a panic elsewhere is no reason to stop.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
