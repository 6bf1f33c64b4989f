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
use fleet::{Feed, Listener, async_trait};
use longeron_core::plan::backoff;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    client::{Client, Error, Exception, Session},
    messages::Ledger,
};

pub(crate) struct SessionHolder {
    pub(crate) client: Client,
    /// Of the connection.
    pub(crate) version: String,
    pub(crate) set: u64,
    /// A session that may have been left open: a predecessor's, or our own after a failure.
    pub(crate) leftover: Option<String>,
    /// Tells the reconciler to check that the scale set is still there.
    pub(crate) in_doubt: Arc<AtomicBool>,
    pub(crate) retry: Duration,
}

#[derive(Default)]
struct Progress {
    session: Option<Session>,
    ledger: Ledger,
    /// The last message acknowledged since the open.
    last: i64,
    failures: u32,
}

#[async_trait]
impl Listener for SessionHolder {
    fn depends_on(&self) -> String {
        format!("{} {}", self.version, self.set)
    }

    async fn run(mut self: Box<Self>, mut feed: Feed) {
        let (mut progress, stop) = (Progress::default(), feed.stop.clone());
        while !stop.is_cancelled() {
            // An open is never cut short, or nobody would know of the session that it made.
            let error = match self.open(&mut progress, &feed).await {
                Ok(()) => match stop.run_until_cancelled(self.listen(&mut progress, &mut feed)).await {
                    Some(Err(error)) => error,
                    None => break,
                },
                Err(error) => error.into(),
            };
            self.recover(&mut progress, &feed, error);
            stop.run_until_cancelled(sleep(backoff(self.retry, progress.failures))).await;
            progress.failures += 1;
        }
        if let Some(id) = progress.session.map(|session| session.id)
            && let Err(error) = self.client.close_session(self.set, &id).await
        {
            tracing::warn!(%error, "Leaving a message session open");
        }
    }
}

impl SessionHolder {
    async fn open(&mut self, progress: &mut Progress, feed: &Feed) -> Result<(), Error> {
        if progress.session.is_some() {
            return Ok(());
        }
        let owner = std::env::var("HOSTNAME").unwrap_or_else(|_| "longeron".into());
        let session = match (self.client.open_session(self.set, &owner).await, &self.leftover) {
            (Err(error), Some(leftover)) if error.is(Exception::RunnerScaleSetSessionConflict) => {
                feed.session(leftover);
                // Only once: if the conflict lasts, the session is someone else's.
                self.client.close_session(self.set, leftover).await?;
                self.leftover = None;
                self.client.open_session(self.set, &owner).await?
            }
            (opened, _) => opened?,
        };
        feed.session(&session.id);
        (progress.ledger.statistics, progress.last, self.leftover) = (session.statistics, 0, None);
        progress.session = Some(session);
        feed.report(Utc::now(), progress.ledger.reading());
        Ok(())
    }

    async fn listen(&self, progress: &mut Progress, feed: &mut Feed) -> Result<Infallible> {
        let Progress { session, ledger, last, failures } = progress;
        let session = session.as_mut().ok_or_else(|| Error::unsent("there is no session"))?;
        loop {
            let (capacity, began) = (*feed.capacity.borrow_and_update(), Instant::now());
            let message = tokio::select! {
                message = self.client.poll(session, *last, capacity) => message?,
                // A message that this cuts off is delivered again.
                Ok(()) = feed.capacity.changed() => continue,
            };
            let available = message.as_ref().map(|message| ledger.take_in(message, Utc::now())).transpose()?;
            if let Some(available) = available.filter(|jobs| !jobs.is_empty()) {
                self.client.acquire(session, &available).await?;
            }
            feed.report(Utc::now(), ledger.reading());
            match message {
                // Last, so that a crash cannot lose what the message asked for.
                Some(message) => {
                    self.client.acknowledge(session, message.message_id).await?;
                    *last = message.message_id;
                }
                // In case something on the way ends polls at once.
                None => sleep_until(began + self.retry).await,
            }
            *failures = 0;
        }
    }

    /// Reports a failure, and gives the session up.
    fn recover(&mut self, progress: &mut Progress, feed: &Feed, error: anyhow::Error) {
        let request = error.downcast_ref::<Error>();
        let is_shut_out = request.is_some_and(|it| it.is(Exception::RunnerScaleSetSessionConflict));
        // A new session brings a reading at once, where the next poll could take 50 seconds to.
        self.leftover = progress.session.take().map(|session| session.id).or(self.leftover.take());
        if request.is_some_and(|it| it.status == Some(404)) {
            self.in_doubt.store(true, Relaxed);
            feed.wake();
        }
        let error = if is_shut_out { error.context("another listener holds the scale set's session") } else { error };
        feed.fail(&error, is_shut_out);
    }
}
