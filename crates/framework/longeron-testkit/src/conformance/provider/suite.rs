//! Runs the stories against one provider binary.

use std::{process::Command, time::Duration};

use anyhow::Result;

use super::{
    installation::{Installation, POLL},
    restore,
    scenario::ResourceScenario,
    service::Service,
};
use crate::conformance::{environments::Environments, faults::Faults, report::Report, story::Story};

/// Runs spend most of their time waiting, so several can share even a small machine.
const CONCURRENCY: usize = 4;

/// The suite for one provider binary.
#[must_use]
pub struct Suite {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    stories: Vec<Story>,
    faults: Faults,
}

impl Suite {
    /// `command` runs a binary built on `longeron::Provider::main`. The suite adds flags that shorten its waits.
    pub fn new(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        let stories = vec![Story::Create, Story::Update, Story::Rotate, Story::Recreate, Story::Delete];
        Self { command: Box::new(command), stories, faults: Faults::new(POLL) }
    }

    /// Runs only these stories. [`Story::Delete`] brings [`Story::Restore`] with it, which ends in a deletion.
    pub fn stories(self, stories: &[Story]) -> Self {
        Self { stories: stories.into(), ..self }
    }

    /// How long a run may take to reach its expected end. The default is a minute.
    pub fn patience(self, timeout: Duration) -> Self {
        Self { faults: self.faults.patience(timeout), ..self }
    }

    /// Runs exactly the disruptions whose description contains `text`. See [`Faults::only`].
    pub fn only(self, text: &str) -> Self {
        Self { faults: self.faults.only(text), ..self }
    }

    /// Runs the suite, or a [sample](crate::conformance#running-a-sample) of it, on the
    /// [shared cluster](crate::Cluster::shared).
    ///
    /// # Errors
    ///
    /// At the first run that fails, with its fault, what was wrong, its writes and the end of the provider's log.
    pub async fn run<S: Service>(&self, start: impl AsyncFn() -> Result<S>) -> Result<Report> {
        let config = self.faults.config()?;
        let service = if config.sample.is_some() { Some(start().await?) } else { None };
        let install = async || Installation::new(&*self.command, service.as_ref()).await;
        let mut installations = Environments::new(CONCURRENCY, install).await?;
        let scenario = async |installation, story| ResourceScenario::new(installation, start().await?, story).await;
        let faulted: Vec<_> = self.stories.iter().copied().filter(|story| *story != Story::Restore).collect();
        let mut report = self.faults.run_in(&mut installations, &config, &faulted, &scenario).await?;
        if self.stories.iter().any(|story| matches!(story, Story::Delete | Story::Restore)) {
            let restores = installations.run_all(restore::Case::select(config.sample), async |installation, case| {
                restore::run(scenario(installation, Story::Create).await?, &config, case).await
            });
            (report.restores, report.total_restores) = (restores.await?.len(), restore::Case::all().count());
        }
        Ok(report)
    }
}
