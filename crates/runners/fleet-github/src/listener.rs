//! Holds a scale set's message session.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use chrono::Utc;
use fleet::{Listener, Reporter, async_trait};
use longeron_core::plan::backoff;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    client::{Client, Error, Exception, Session},
    messages::JobTracker,
};

pub(crate) struct SessionListener {
    pub(crate) client: Client,
    /// Changes when the connection does.
    pub(crate) version: String,
    pub(crate) set: u64,
    /// A session that may have been left open: a predecessor's, or our own after a failure.
    pub(crate) leftover: Option<String>,
    /// Tells the reconciler to check that the scale set is still there.
    pub(crate) needs_check: Arc<AtomicBool>,
    pub(crate) retry: Duration,
}

#[derive(Default)]
struct Progress {
    session: Option<Session>,
    tracker: JobTracker,
    /// The last message acknowledged since the open.
    last: i64,
    failures: u32,
}

#[async_trait]
impl Listener for SessionListener {
    fn depends_on(&self) -> String {
        format!("{} {}", self.version, self.set)
    }

    async fn run(mut self: Box<Self>, mut reporter: Reporter) {
        let (mut progress, stop) = (Progress::default(), reporter.stop.clone());
        while !stop.is_cancelled() {
            // Opening is never cancelled, or nobody would know of the session that it made.
            let error = match self.open(&mut progress, &reporter).await {
                Ok(()) => match stop.run_until_cancelled(self.listen(&mut progress, &mut reporter)).await {
                    Some(Err(error)) => error,
                    None => break,
                },
                Err(error) => error.into(),
            };
            self.recover(&mut progress, &reporter, error);
            stop.run_until_cancelled(sleep(backoff(self.retry, progress.failures))).await;
            progress.failures += 1;
        }
        if let Some(id) = progress.session.map(|session| session.id)
            && let Err(error) = Session::close(&self.client, self.set, &id).await
        {
            tracing::warn!(%error, "Leaving a message session open");
        }
    }
}

impl SessionListener {
    async fn open(&mut self, progress: &mut Progress, reporter: &Reporter) -> Result<(), Error> {
        if progress.session.is_some() {
            return Ok(());
        }
        let owner = std::env::var("HOSTNAME").unwrap_or_else(|_| "longeron".into());
        let session = match (Session::open(&self.client, self.set, &owner).await, &self.leftover) {
            (Err(error), Some(leftover)) if error.is(Exception::RunnerScaleSetSessionConflict) => {
                reporter.session(leftover);
                // Only once: if the conflict lasts, the session is someone else's.
                Session::close(&self.client, self.set, leftover).await?;
                self.leftover = None;
                Session::open(&self.client, self.set, &owner).await?
            }
            (opened, _) => opened?,
        };
        reporter.session(&session.id);
        (progress.tracker.statistics, progress.last, self.leftover) = (session.statistics, 0, None);
        progress.session = Some(session);
        reporter.report(Utc::now(), progress.tracker.demand());
        Ok(())
    }

    async fn listen(&self, progress: &mut Progress, reporter: &mut Reporter) -> Result<Infallible> {
        let Progress { session, tracker, last, failures } = progress;
        let session = session.as_mut().ok_or_else(|| Error::unsent("there is no session"))?;
        loop {
            let (capacity, began) = (*reporter.capacity.borrow_and_update(), Instant::now());
            let message = tokio::select! {
                message = session.poll(*last, capacity) => message?,
                // A message that this cuts off is delivered again.
                Ok(()) = reporter.capacity.changed() => continue,
            };
            let available = message.as_ref().map(|message| tracker.record(message, Utc::now())).transpose()?;
            if let Some(available) = available.filter(|jobs| !jobs.is_empty()) {
                session.acquire(&available).await?;
            }
            reporter.report(Utc::now(), tracker.demand());
            match message {
                // The message is acknowledged last, so that a crash cannot lose what it asked for.
                Some(message) => {
                    session.acknowledge(message.message_id).await?;
                    *last = message.message_id;
                }
                // This limits the rate if a proxy ends each poll at once.
                None => sleep_until(began + self.retry).await,
            }
            *failures = 0;
        }
    }

    /// Reports a failure, and gives the session up.
    fn recover(&mut self, progress: &mut Progress, reporter: &Reporter, error: anyhow::Error) {
        let request = error.downcast_ref::<Error>();
        let session_held_elsewhere = request.is_some_and(|it| it.is(Exception::RunnerScaleSetSessionConflict));
        // A new session reports demand at once, where the next poll could take 50 seconds.
        self.leftover = progress.session.take().map(|session| session.id).or(self.leftover.take());
        if request.is_some_and(|it| it.status == Some(404)) {
            self.needs_check.store(true, Relaxed);
            reporter.wake();
        }
        let error = if session_held_elsewhere {
            error.context("another listener holds the scale set's session")
        } else {
            error
        };
        reporter.fail(&error, session_held_elsewhere);
    }
}
