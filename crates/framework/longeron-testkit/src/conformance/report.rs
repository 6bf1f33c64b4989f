//! What a passing suite checked.

use std::fmt;

use anyhow::{Result, ensure};

use super::story::Story;

/// What a passing suite checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report<T = Story> {
    /// Each story, and the writes of its clean run.
    pub writes: Vec<(T, Vec<String>)>,
    /// How many fault points ran.
    pub fault_points: usize,
    /// How many fault points the stories have, whether or not they ran.
    pub total_fault_points: usize,
    /// How many runs had a watch fault, or two replicas of each controller.
    pub other_runs: usize,
    /// How many cases of [`Story::Restore`] ran.
    pub restores: usize,
    /// How many cases [`Story::Restore`] has, or 0 if the suite left that story out.
    pub total_restores: usize,
    /// Fault points that could not run because [writes vary](super::Faults::writes_vary).
    pub missed: Vec<(T, String)>,
    /// The seed of the [sample](super#running-a-sample), or `None` after a full run.
    pub seed: Option<u64>,
}

impl<T> Report<T> {
    /// Fails unless at least `expected` fault points ran or, after a sampled run, at least that many exist.
    pub fn expect_fault_points(&self, expected: usize) -> Result<()> {
        let (count, verb) =
            if self.seed.is_some() { (self.total_fault_points, "exist") } else { (self.fault_points, "ran") };
        ensure!(count >= expected, "only {count} fault points {verb}, and {expected} were expected");
        Ok(())
    }
}

impl<T: fmt::Debug> fmt::Display for Report<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fault_points, total_fault_points, other_runs, restores, total_restores, .. } = self;
        for (story, writes) in &self.writes {
            writeln!(f, "{story:?}: {}", writes.join(", "))?;
        }
        for (story, fault) in &self.missed {
            writeln!(f, "{story:?}: not tried, since the write did not come: {fault}")?;
        }
        if *total_restores > 0 {
            writeln!(f, "Restore: {restores} of {total_restores} cases ran and passed")?;
        }
        write!(f, "{fault_points} of {total_fault_points} fault points and {other_runs} other runs ran and passed")?;
        self.seed.map_or(Ok(()), |seed| write!(f, ", sampled with LONGERON_SEED={seed}"))
    }
}
