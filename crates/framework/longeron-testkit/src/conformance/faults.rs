//! Records each story, and shares its reruns out among lanes.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;

use super::{
    Scenario, Story,
    cast::Upstreams,
    run::{self, Recording, Setting},
    trial::Trial,
};

/// Races between controllers can add or spare a write, so a run may miss its point.
const TRIES: usize = 5;

/// Runs a [`Scenario`] with a fault at each of its writes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Faults {
    beat: Duration,
    patience: Duration,
    writes_vary: bool,
}

impl Faults {
    /// After a story's end the controllers must write nothing for three times `beat`.
    ///
    /// Make it their polling period, or several times their first backoff if they do not poll. A stalled or late write
    /// is held for a second.
    pub fn new(beat: Duration) -> Self {
        Self { beat, patience: Duration::from_secs(60), writes_vary: false }
    }

    /// How long a run may take to end well. The default is a minute.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// For controllers whose number of writes depends on timing, as when they report on each other's progress.
    ///
    /// A repeat of an earlier write that does not come in a rerun is then [reported](Report::missed), and is no
    /// failure. The first write of each sort must still come.
    pub fn writes_vary(self) -> Self {
        Self { writes_vary: true, ..self }
    }

    /// Runs `stories`, with a fresh scenario from `start` for each run.
    ///
    /// A lane is whatever runs need in order not to see each other, such as an API group or a whole
    /// [`Cluster`](crate::Cluster). Each has one run at a time. The first lane that `open` makes records the stories,
    /// and the others are opened once that has gone well.
    ///
    /// # Errors
    ///
    /// At the first run that fails, with its fault, what was wrong, its writes and the end of the controllers' logs.
    pub async fn run<Lane, T: Copy + fmt::Debug, S: Scenario>(
        &self,
        stories: &[T],
        lanes: usize,
        open: impl AsyncFn() -> Result<Lane>,
        start: impl AsyncFn(Arc<Lane>, T) -> Result<S>,
    ) -> Result<Report<T>> {
        let setting = self.setting();
        let first = Arc::new(open().await?);
        let mut recordings = Vec::new();
        for &story in stories {
            let recording = self.record(async || start(first.clone(), story).await, &setting).await;
            recordings.push((story, recording.with_context(|| format!("{story:?} fails with no fault"))?));
        }
        let others = try_join_all((1..lanes).map(|_| open())).await?;
        let trials = recordings
            .iter()
            .flat_map(|(story, clean)| Trial::all(&clean.writes).map(move |trial| (*story, clean, trial)));
        let waiting = Mutex::new(trials);
        let finished = try_join_all(others.into_iter().map(Arc::new).chain([first]).map(async |lane| {
            let mut finished = Vec::new();
            while let Some((story, clean, trial)) = waiting.lock().ok().and_then(|mut waiting| waiting.next()) {
                let came = self.rerun(async || start(lane.clone(), story).await, &setting, clean, &trial).await;
                let came = came.with_context(|| format!("{story:?} fails when {trial}"))?;
                finished.push((story, trial, came));
            }
            anyhow::Ok(finished)
        }))
        .await?;
        let writes = recordings.iter().map(|(story, it)| (*story, it.writes.iter().map(ToString::to_string).collect()));
        let mut report =
            Report { writes: writes.collect(), fault_points: 0, other_runs: 0, restores: 0, missed: Vec::new() };
        for (story, trial, came) in finished.into_iter().flatten() {
            report.count(story, &trial, came);
        }
        Ok(report)
    }

    pub(super) fn setting(&self) -> Setting {
        Setting { upstreams: Upstreams::default(), beat: self.beat, patience: self.patience }
    }

    /// A race can add a write to one clean run, which no rerun would then have. So a second run has to agree, or
    /// else a third decides.
    async fn record<S: Scenario>(&self, start: impl AsyncFn() -> Result<S>, setting: &Setting) -> Result<Recording> {
        let first = run::record(start().await?, setting).await?;
        if self.writes_vary || run::record(start().await?, setting).await?.writes.len() == first.writes.len() {
            return Ok(first);
        }
        run::record(start().await?, setting).await
    }

    /// False if the trial's write did not come, and did not have to.
    async fn rerun<S: Scenario>(
        &self,
        start: impl AsyncFn() -> Result<S>,
        setting: &Setting,
        clean: &Recording,
        trial: &Trial,
    ) -> Result<bool> {
        for _ in 0..TRIES {
            if run::rerun(start().await?, setting, clean, trial).await? {
                return Ok(true);
            }
            if self.writes_vary && matches!(trial, Trial::Fault(point, _) if point.index > 0) {
                return Ok(false);
            }
        }
        bail!("that write never came in {TRIES} runs: the writes must be the same each time")
    }
}

/// What a passing suite checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report<T = Story> {
    /// Each story, and the writes of its clean run.
    pub writes: Vec<(T, Vec<String>)>,
    /// Runs with a fault at one write.
    pub fault_points: usize,
    /// Runs with troubled watches or two of each controller.
    pub other_runs: usize,
    /// Runs of [`Story::Restore`].
    pub restores: usize,
    /// Faults that could not be tried, since [writes vary](Faults::writes_vary). They are not in `fault_points`.
    pub missed: Vec<(T, String)>,
}

impl<T> Report<T> {
    fn count(&mut self, story: T, trial: &Trial, came: bool) {
        match trial {
            _ if !came => self.missed.push((story, trial.to_string())),
            Trial::Fault(..) => self.fault_points += 1,
            Trial::Watches(_) | Trial::Twins => self.other_runs += 1,
        }
    }
}

impl<T: fmt::Debug> fmt::Display for Report<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (story, writes) in &self.writes {
            writeln!(f, "{story:?}: {}", writes.join(", "))?;
        }
        for (story, fault) in &self.missed {
            writeln!(f, "{story:?}: not tried, since the write did not come: {fault}")?;
        }
        if self.restores > 0 {
            writeln!(f, "Restore: {} ways passed", self.restores)?;
        }
        write!(f, "{} fault points and {} other runs passed", self.fault_points, self.other_runs)
    }
}
