//! Polls GitLab for an autoscaled fleet's demand, and sooner after a hint.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use fleet::{Demand, Listener, Reporter, async_trait};
use gitlab_client::{Client, JobQueue};
use longeron_core::wire::digest;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{
    agents::SystemIds,
    hints::{Hints, TokenDigest},
};

/// The least time between the starts of two reads, however many hints come.
const HINT_SPACING: Duration = Duration::from_secs(1);

const TOO_OLD: &str =
    "this GitLab does not say which agents are busy: upgrade it to 18.3 or later, or use a RunnerDeployment";

pub(crate) struct Poller {
    pub(crate) client: Client,
    /// Changes when the provider config, or anything that it names, does.
    pub(crate) version: String,
    pub(crate) runner: u64,
    pub(crate) system_ids: SystemIds,
    pub(crate) poll: Duration,
    pub(crate) hints: Arc<Hints>,
    pub(crate) webhook_token: Option<TokenDigest>,
}

impl Poller {
    /// Fails unless this GitLab says which agents are busy. With no agent yet, the runner's own details show that.
    async fn check_version(&self) -> Result<()> {
        let runner = self.client.poll_runner(self.runner).await.map_err(anyhow::Error::from);
        let runner = runner.context("cannot read the runner")?.context("GitLab does not show the runner")?;
        ensure!(runner.job_execution_status.is_some(), TOO_OLD);
        Ok(())
    }

    async fn read(&self, queue: &mut JobQueue, is_checked: &mut bool) -> Result<Demand> {
        if !*is_checked {
            self.check_version().await?;
            *is_checked = true;
        }
        // In this order, a job that starts between the two is missed for one poll. In the other it would count twice.
        let managers = self.client.managers(self.runner).await.map_err(anyhow::Error::from);
        let managers = managers.context("cannot list the runner's managers")?;
        ensure!(managers.iter().all(|manager| manager.is_busy().is_some()), TOO_OLD);
        let pending = queue.read().await.map_err(anyhow::Error::from).context("cannot count pending jobs")?;
        let agents = self.system_ids.agents(&managers);
        let jobs = pending.count.saturating_add(agents.busy.len());
        Ok(Demand { jobs, queued: pending.count, queued_at: pending.queued_at, agents })
    }
}

#[async_trait]
impl Listener for Poller {
    fn depends_on(&self) -> String {
        format!("{} {} {:?}", self.version, self.runner, self.webhook_token.map(|token| digest(&token.0)))
    }

    async fn run(self: Box<Self>, reporter: Reporter) {
        let (mut queue, mut is_checked) = (JobQueue::new(self.client.clone(), self.runner), false);
        let mut hints = self.webhook_token.map(|token| self.hints.subscribe(token));
        let polling = async {
            loop {
                hints.iter_mut().for_each(|hints| hints.mark_unchanged());
                let (began, taken_at) = (Instant::now(), Utc::now());
                match self.read(&mut queue, &mut is_checked).await {
                    Ok(demand) => reporter.report(taken_at, demand),
                    Err(error) => reporter.fail(&error, false),
                }
                let is_hinted = match &mut hints {
                    Some(hints) => matches!(timeout_at(began + self.poll, hints.changed()).await, Ok(Ok(()))),
                    None => false,
                };
                sleep_until(began + if is_hinted { HINT_SPACING.min(self.poll) } else { self.poll }).await;
            }
        };
        reporter.stop.run_until_cancelled(polling).await;
    }
}
