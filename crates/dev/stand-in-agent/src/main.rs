//! Stands in for `gitlab-runner` and for GitHub's runner, in tests. Its jobs only sleep.
//!
//! With arguments it is `gitlab-runner`: see [`gitlab`]. With none it is GitHub's `run.sh`.
//!
//! Two variables are its own. `STAND_IN_POLL_MS` shortens the time between polls. `STAND_IN_ROOT` is for running
//! outside a container: files are looked for below that directory, and no port is opened.

mod config;
mod github;
mod gitlab;
mod host;

use std::{env, process::ExitCode};

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = if env::args().len() > 1 { gitlab::run(gitlab::Command::parse()).await } else { github::run().await };
    outcome.map_or_else(
        |error| {
            eprintln!("FATAL: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
