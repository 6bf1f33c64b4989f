//! One run: set up, check, clean up.

use std::panic::AssertUnwindSafe;

use anyhow::{Result, bail};
use futures::FutureExt;

use crate::{Assumption, Cleanup, Config, Context, Outcome, Problem, Report, cleanup, session::Session};

/// After this many checks in a row could not finish, GitLab is taken to be out of reach.
const MAX_ERRORS_IN_A_ROW: usize = 3;

/// One run against one GitLab.
pub struct Suite {
    session: Session,
    group: String,
}

impl Suite {
    /// Prepares a run, and sends nothing yet.
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self { session: Session::new(config)?, group: config.group.clone() })
    }

    /// The name that the scratch project will have.
    pub fn project_name(&self) -> &str {
        &self.session.name
    }

    /// Checks the assumptions in order, and then removes what it made, however the checks ended.
    ///
    /// `show` gets each outcome as soon as it is known. When `stop` completes, the checks end and the cleanup begins.
    /// When `abandon` completes, the cleanup ends too, and the report lists what is left. Dropping the future skips
    /// the cleanup.
    pub async fn run(
        self,
        assumptions: &[Assumption],
        mut show: impl FnMut(&Outcome),
        stop: impl Future<Output = ()>,
        abandon: impl Future<Output = ()>,
    ) -> Report {
        let mut outcomes = Vec::new();
        let checks = self.check_all(assumptions, |outcome| {
            show(&outcome);
            outcomes.push(outcome);
        });
        let stopped = tokio::select! {
            biased;
            () = stop => Some("it was interrupted".into()),
            ended = AssertUnwindSafe(checks).catch_unwind() => match ended {
                Ok(ended) => ended.err().map(|error| self.session.api.printable(&format!("{error:#}"))),
                Err(_) => Some("it panicked".into()),
            },
        };
        Report { outcomes, stopped, cleanup: self.clean_up(abandon).await }
    }

    async fn check_all(&self, assumptions: &[Assumption], mut record: impl FnMut(Outcome)) -> Result<()> {
        let context = Context::set_up(&self.session, &self.group).await?;
        let printable = |text: String| self.session.api.printable(&text);
        let mut errors_in_a_row = 0;
        for assumption in assumptions {
            if errors_in_a_row == MAX_ERRORS_IN_A_ROW {
                bail!("{MAX_ERRORS_IN_A_ROW} checks in a row could not finish");
            }
            let verdict = AssertUnwindSafe(async { assumption.check(&context).await }).catch_unwind().await;
            let verdict = verdict.unwrap_or_else(|_| Err(Problem::Error("the check panicked".into())));
            errors_in_a_row = if matches!(verdict, Err(Problem::Error(_))) { errors_in_a_row + 1 } else { 0 };
            let verdict = verdict.map(|seen| seen.map(printable)).map_err(|problem| problem.map_text(printable));
            record(Outcome { name: assumption.name.clone(), claim: assumption.claim.clone(), verdict });
        }
        Ok(())
    }

    async fn clean_up(&self, abandon: impl Future<Output = ()>) -> Cleanup {
        let failure = tokio::select! {
            removed = cleanup::remove_all(&self.session) => removed.err().map(|problem| problem.to_string()),
            () = abandon => Some("it was interrupted".into()),
        };
        let Cleanup { left, scheduled, .. } = self.session.inventory.lock().leftovers(&self.session.name);
        let printable = |text: String| self.session.api.printable(&text);
        Cleanup {
            left: left.into_iter().map(printable).collect(),
            scheduled: scheduled.map(printable),
            failure: failure.map(printable),
        }
    }
}
