//! Runs Longeron between a real Kubernetes API server and a simulated GitLab, for `make demo` and `make dev`.

mod acts;
mod claims;
mod controller;
mod dev;
mod examples;
mod narrate;
mod runner;
mod stack;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use sim_gitlab::{Config, Profile, Sim};

use crate::examples::Examples;
use crate::stack::Stack;

/// Runs provider-gitlab and the claim controllers between a real Kubernetes API server and a simulated GitLab.
#[derive(Parser)]
struct Arguments {
    /// The provider-gitlab binary. claim-controller and runner-controller must be beside it
    #[arg(long, value_name = "PATH")]
    provider: PathBuf,
    /// The directory that holds gitlab/ and claims/
    #[arg(long, value_name = "DIR", default_value = "examples")]
    examples: PathBuf,
    /// The kind of GitLab: 17.1, 18.3 or newest, and any of replicas[=LAG], fine-grained and sub-path, joined by commas
    #[arg(long, value_name = "PROFILE", default_value_t)]
    gitlab: Profile,
    #[command(subcommand)]
    mode: Mode,
}

#[derive(Subcommand)]
enum Mode {
    /// Apply the examples, and narrate and check what happens
    Run,
    /// Leave everything running until Ctrl-C
    Dev,
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("\nFAILED: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(Arguments { provider, examples, gitlab, mode }: Arguments) -> Result<()> {
    let examples = Examples::load(&examples)?;
    let config = Config { profile: gitlab, ..Config::default() };
    match mode {
        Mode::Run => {
            // Any free port, so that the demo can run beside `make dev`.
            let stack = Stack::start(&provider, Sim::start_with(config).await?).await?;
            stack.supervise(acts::play(&stack, &examples)).await
        }
        Mode::Dev => {
            let stack = Stack::start(&provider, dev::simulator(config).await?).await?;
            stack.supervise(dev::serve(&stack, &examples)).await
        }
    }
}
