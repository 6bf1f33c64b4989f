//! Runs jobs concurrently, each in an environment that no other job is using.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use futures::future::try_join_all;

/// Opening an environment installs CRDs or starts a cluster, which is only worth it for about this many jobs.
const JOBS_PER_ENVIRONMENT: usize = 8;

/// A pool of environments that grows, up to a limit, as the work calls for it.
pub(super) struct Environments<E, Open> {
    open: Open,
    limit: usize,
    /// Never empty.
    opened: Vec<Arc<E>>,
}

impl<E, Open: AsyncFn() -> Result<E>> Environments<E, Open> {
    /// Opens the first environment.
    pub(super) async fn new(limit: usize, open: Open) -> Result<Self> {
        Ok(Self { opened: vec![Arc::new(open().await?)], open, limit })
    }

    pub(super) fn first(&self) -> Arc<E> {
        self.opened[0].clone()
    }

    /// Calls `run` for every job, and returns the results in no particular order. Stops at the first error.
    pub(super) async fn run_all<Job, T>(
        &mut self,
        jobs: Vec<Job>,
        run: impl AsyncFn(Arc<E>, Job) -> Result<T>,
    ) -> Result<Vec<T>> {
        let wanted = self.limit.min(jobs.len().div_ceil(JOBS_PER_ENVIRONMENT));
        let added = try_join_all((self.opened.len()..wanted).map(|_| (self.open)())).await?;
        self.opened.extend(added.into_iter().map(Arc::new));
        let queue = Mutex::new(jobs.into_iter());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let workers = self.opened.iter().map(async |environment| {
            let mut results = Vec::new();
            while let Some(job) = next() {
                results.push(run(environment.clone(), job).await?);
            }
            anyhow::Ok(results)
        });
        Ok(try_join_all(workers).await?.into_iter().flatten().collect())
    }
}
