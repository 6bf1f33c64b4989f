//! Runs checks, prints their results and counts the failures.

use std::cell::Cell;

use anyhow::{Result, ensure};

/// A failed check does not end the run, so that one difference does not hide the rest.
#[derive(Default)]
pub(crate) struct Checks {
    failed: Cell<usize>,
}

impl Checks {
    pub(crate) async fn that(&self, expected: &str, check: impl AsyncFnOnce() -> Result<()>) {
        match check().await {
            Ok(()) => println!("  ok    {expected}"),
            Err(error) => {
                self.failed.set(self.failed.get() + 1);
                println!("  FAIL  {expected}\n        {error:#}");
            }
        }
    }

    pub(crate) fn ensure_passed(&self) -> Result<()> {
        ensure!(self.failed.get() == 0, "{} of the checks failed", self.failed.get());
        Ok(())
    }
}
