//! Polls GitLab for an autoscaled fleet's demand.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use fleet::{Feed, Listener, Reading, async_trait};
use gitlab_client::{Client, JobQueue};
use tokio::time::{Instant, sleep_until};

use crate::agents::Family;

pub(crate) struct Poller {
    pub(crate) client: Client,
    /// Of the provider config and what it names.
    pub(crate) version: String,
    pub(crate) runner: u64,
    pub(crate) family: Family,
    pub(crate) poll: Duration,
}

impl Poller {
    async fn read(&self, queue: &mut JobQueue) -> Result<Reading> {
        // In this order, a job that starts between the two is missed for one poll. In the other it would count twice.
        let managers = self
            .client
            .managers(self.runner)
            .await
            .map_err(anyhow::Error::from)
            .context("cannot list the runner's managers")?;
        let says_who_is_busy = managers.iter().all(|manager| manager.is_busy().is_some());
        ensure!(
            says_who_is_busy,
            "this GitLab does not say which agents are busy: upgrade it, or use a RunnerDeployment"
        );
        let pending = queue.read().await.map_err(anyhow::Error::from).context("cannot count pending jobs")?;
        let census = self.family.census(&managers);
        let jobs = pending.count.saturating_add(census.busy.len());
        Ok(Reading { jobs, queued: pending.count, queued_at: pending.queued_at, census })
    }
}

#[async_trait]
impl Listener for Poller {
    fn depends_on(&self) -> String {
        format!("{} {}", self.version, self.runner)
    }

    async fn run(self: Box<Self>, feed: Feed) {
        let mut queue = JobQueue::new(self.client.clone(), self.runner);
        let polling = async {
            loop {
                let (began, taken_at) = (Instant::now(), Utc::now());
                match self.read(&mut queue).await {
                    Ok(reading) => feed.report(taken_at, reading),
                    Err(error) => feed.fail(&error, false),
                }
                sleep_until(began + self.poll).await;
            }
        };
        feed.stop.run_until_cancelled(polling).await;
    }
}
