//! What is known about one credential on one server, whichever provider configs use it.

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicU64, Ordering},
};

use longeron_core::Time;

use crate::budget::Budget;

/// Stands for one credential on one server, within this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(u64);

#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) id: AccountId,
    budget: Mutex<Budget>,
    graphql_off_until: Mutex<Option<Time>>,
}

/// A request in flight. Dropping it ends the request, so that a cancelled call cannot leak budget.
pub(crate) struct Permit<'a>(&'a Account);

impl Account {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = AccountId(NEXT.fetch_add(1, Ordering::Relaxed));
        Self { id, budget: Mutex::default(), graphql_off_until: Mutex::default() }
    }

    pub(crate) fn budget(&self) -> MutexGuard<'_, Budget> {
        lock(&self.budget)
    }

    /// Lets one request go, or says until when none may.
    pub(crate) fn admit(&self, now: Time) -> Result<Permit<'_>, Time> {
        self.budget().admit(now)?;
        Ok(Permit(self))
    }

    pub(crate) fn may_try_graphql(&self, now: Time) -> bool {
        lock(&self.graphql_off_until).is_none_or(|until| until <= now)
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
