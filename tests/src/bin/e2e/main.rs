//! `make e2e`: what needs a whole cluster, with its namespace controller and garbage collector.

mod gitlab;
mod kubectl;
mod local;
mod team;
mod teardown;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

/// Tests provider-gitlab on the cluster that KUBECONFIG names, against a simulated GitLab.
#[derive(Parser)]
struct Arguments {}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Arguments::parse()).await {
        Ok(()) => {
            println!("\nPASSED");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("\nFAILED: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(_: Arguments) -> Result<()> {
    // The default context may well be a production cluster.
    ensure!(std::env::var_os("KUBECONFIG").is_some(), "set KUBECONFIG to a throwaway cluster, such as kind's");
    teardown::run().await
}
