//! The narration, and the count of what failed.

use std::cell::Cell;

use anyhow::{Result, ensure};

const LOG_LINES: usize = 15;

/// A failed check does not end the run, so that one difference does not hide the rest.
#[derive(Default)]
pub(crate) struct Checks {
    failed: Cell<usize>,
}

impl Checks {
    pub(crate) async fn that(&self, claim: &str, check: impl AsyncFnOnce() -> Result<()>) {
        match check().await {
            Ok(()) => println!("  ok    {claim}"),
            Err(error) => {
                self.failed.set(self.failed.get() + 1);
                println!("  FAIL  {claim}\n        {error:#}");
            }
        }
    }

    pub(crate) fn verdict(&self) -> Result<()> {
        ensure!(self.failed.get() == 0, "{} of the checks failed", self.failed.get());
        Ok(())
    }
}

pub(crate) fn step(title: &str) {
    println!("\n== {title}");
}

pub(crate) fn show_log(whose: &str, log: &str) {
    let lines: Vec<_> = log.lines().collect();
    eprintln!("\n--- the last output of {whose} ---\n{}", lines[lines.len().saturating_sub(LOG_LINES)..].join("\n"));
}
