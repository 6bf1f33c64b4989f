//! Records each story, and reruns it with each disruption.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};

use super::{
    disruption::{Disruption, Write},
    environments::Environments,
    processes::ClientCache,
    report::Report,
    run::{self, Recording, RunConfig},
    sample::Sample,
    scenario::Scenario,
};

/// A race between controllers can add or remove a write, so a run may end without the write that it was to fault.
const ATTEMPTS: usize = 5;

/// Runs a [`Scenario`] with a fault at each of its writes, or at a [sample](super#running-a-sample) of them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Faults {
    poll_interval: Duration,
    timeout: Duration,
    writes_vary: bool,
    only: Option<String>,
}

impl Faults {
    /// After a story ends, the controllers must write nothing for three times `poll_interval`.
    ///
    /// If they do not poll, pass several times their first backoff. A stalled or late write is delayed by a second.
    pub fn new(poll_interval: Duration) -> Self {
        Self { poll_interval, timeout: Duration::from_secs(60), writes_vary: false, only: None }
    }

    /// How long a run may take to reach its expected end. The default is a minute.
    pub fn patience(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// For controllers whose number of writes depends on timing, as when they report on each other's progress.
    ///
    /// If the clean run repeats a write and a rerun does not, the fault point is then [reported](Report::missed) and
    /// the suite still passes. The first write of each sort must still happen.
    pub fn writes_vary(self) -> Self {
        Self { writes_vary: true, ..self }
    }

    /// Runs exactly the disruptions whose description contains `text`, such as `POST /jars lands late`.
    ///
    /// A failure's message has that description. This overrides a sample. It is an error if nothing matches.
    pub fn only(self, text: &str) -> Self {
        Self { only: Some(text.into()), ..self }
    }

    /// Runs `stories`, with a fresh scenario from `start` for each run.
    ///
    /// An environment is whatever keeps concurrent runs apart, such as an API group or a whole
    /// [`Cluster`](crate::Cluster). Each has one run at a time. The first one that `open` makes records the stories.
    /// More are opened after that if there are enough runs to share, up to `concurrency` in all.
    ///
    /// # Errors
    ///
    /// At the first run that fails, with its fault, what was wrong, its writes and the end of the controllers' logs.
    pub async fn run<E, T: Copy + fmt::Debug, S: Scenario>(
        &self,
        stories: &[T],
        concurrency: usize,
        open: impl AsyncFn() -> Result<E>,
        start: impl AsyncFn(Arc<E>, T) -> Result<S>,
    ) -> Result<Report<T>> {
        let config = self.config()?;
        self.run_in(&mut Environments::new(concurrency, open).await?, &config, stories, start).await
    }

    pub(super) fn config(&self) -> Result<RunConfig> {
        let Self { poll_interval, timeout, .. } = *self;
        Ok(RunConfig { clients: ClientCache::default(), poll_interval, timeout, sample: Sample::from_env()? })
    }

    pub(super) async fn run_in<E, T: Copy + fmt::Debug, S: Scenario>(
        &self,
        environments: &mut Environments<E, impl AsyncFn() -> Result<E>>,
        config: &RunConfig,
        stories: &[T],
        start: impl AsyncFn(Arc<E>, T) -> Result<S>,
    ) -> Result<Report<T>> {
        let mut recordings = Vec::new();
        for &story in stories {
            let recording = self.record(async || start(environments.first(), story).await, config).await;
            recordings.push((story, recording.with_context(|| format!("{story:?} fails with no fault"))?));
        }
        let mut jobs = Vec::new();
        for (story, clean) in &recordings {
            let selected = self.select(config.sample, &format!("{story:?}"), &clean.writes);
            jobs.extend(selected.into_iter().map(|candidates| (*story, clean, candidates)));
        }
        if let Some(text) = &self.only {
            ensure!(!jobs.is_empty(), "no fault matches {text:?}");
        }
        let results = environments.run_all(jobs, async |environment, (story, clean, candidates)| {
            let mut results = Vec::new();
            for disruption in candidates {
                let ran =
                    self.rerun(async || start(environment.clone(), story).await, config, clean, &disruption).await;
                let ran = ran.with_context(|| format!("{story:?} fails when {disruption}"))?;
                results.push((story, disruption, ran));
                if ran {
                    break;
                }
            }
            Ok(results)
        });
        let (ran, missed): (Vec<_>, Vec<_>) = results.await?.into_iter().flatten().partition(|(.., ran)| *ran);
        let fault_points = ran.iter().filter(|(_, disruption, _)| matches!(disruption, Disruption::Write(..))).count();
        let describe = |writes: &[Write]| writes.iter().map(ToString::to_string).collect();
        Ok(Report {
            writes: recordings.iter().map(|(story, clean)| (*story, describe(&clean.writes))).collect(),
            fault_points,
            total_fault_points: recordings.iter().map(|(_, clean)| Disruption::fault_points(&clean.writes).len()).sum(),
            other_runs: ran.len() - fault_points,
            restores: 0,
            total_restores: 0,
            missed: missed.into_iter().map(|(story, disruption, _)| (story, disruption.to_string())).collect(),
            seed: config.sample.map(|sample| sample.seed),
        })
    }

    /// Returns one list of candidates for each rerun of a story. The rerun uses the first candidate that can be run.
    fn select(&self, sample: Option<Sample>, story: &str, writes: &[Write]) -> Vec<Vec<Disruption>> {
        let (points, others) = (Disruption::fault_points(writes), Disruption::others());
        if let (Some(sample), None) = (sample, &self.only) {
            return [sample.choose(story, points, sample.size), sample.choose(story, others, 1)].concat();
        }
        let is_wanted = |it: &Disruption| self.only.as_ref().is_none_or(|text| it.to_string().contains(text));
        points.into_iter().chain(others).filter(is_wanted).map(|disruption| vec![disruption]).collect()
    }

    /// Whether a rerun may lack a write that the clean run repeated.
    ///
    /// A sampled run allows that, so that it needs to record each story only once.
    fn allows_missing_repeats(&self, config: &RunConfig, clean: &Recording) -> bool {
        self.writes_vary || clean.writes_vary || config.sample.is_some()
    }

    /// Records a clean run.
    ///
    /// A race can add a write that no rerun would repeat. Where that would fail the suite, a second run must make the
    /// same number of writes, or else a third run is used.
    async fn record<S: Scenario>(&self, start: impl AsyncFn() -> Result<S>, config: &RunConfig) -> Result<Recording> {
        let record = async || run::record(start().await?, config).await;
        let first = record().await?;
        if self.allows_missing_repeats(config, &first) || record().await?.writes.len() == first.writes.len() {
            return Ok(first);
        }
        record().await
    }

    /// Returns false if the write to be faulted did not happen, and was allowed not to.
    async fn rerun<S: Scenario>(
        &self,
        start: impl AsyncFn() -> Result<S>,
        config: &RunConfig,
        clean: &Recording,
        disruption: &Disruption,
    ) -> Result<bool> {
        let is_repeat = matches!(disruption, Disruption::Write(write, _) if write.index > 0);
        for _ in 0..ATTEMPTS {
            if run::rerun(start().await?, config, clean, disruption).await? {
                return Ok(true);
            }
            if is_repeat && self.allows_missing_repeats(config, clean) {
                return Ok(false);
            }
        }
        bail!("that write never came in {ATTEMPTS} runs: the writes must be the same each time")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::disruption::{Server, Writer};

    fn selected(faults: &Faults, sample: Option<Sample>) -> Vec<String> {
        let writer = Writer { index: 0, name: "provider", is_only_controller: true };
        let writes = [(Server::Kubernetes, "PATCH jars"), (Server::External, "POST /jars")]
            .map(|(server, label)| Write { writer, server, label: label.into(), index: 0 });
        faults.select(sample, "Create", &writes).iter().map(|candidates| candidates[0].to_string()).collect()
    }

    #[test]
    fn a_sample_cuts_the_reruns_down_unless_some_are_asked_for_by_name() {
        let (faults, sample) = (Faults::new(Duration::ZERO), Some(Sample { size: 3, seed: 1 }));
        assert_eq!(selected(&faults, None).len(), 6 + 7 + 4);
        assert_eq!(
            selected(&faults, sample).iter().map(|it| it.contains("jars")).collect::<Vec<_>>(),
            [true, true, true, false]
        );
        assert_eq!(selected(&faults.clone().only("POST /jars"), sample).len(), 7);
        assert_eq!(selected(&faults.only("lands late"), None), ["POST /jars lands late"]);
    }
}
