//! Runs Longeron between a real Kubernetes API server and a simulated GitLab, for `make demo` and `make dev`.

mod claims;
mod controller;
mod dev;
mod examples;
mod runner;
mod stack;
mod steps;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use sim_gitlab::{Config, Profile, Sim};

use self::{examples::Examples, stack::Stack};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The directory that contains gitlab/, claims/ and team/
    #[arg(long, value_name = "DIR", default_value = "examples")]
    examples: PathBuf,
    /// The kind of GitLab: 17.1, 18.3 or newest, and any of `replicas[=LAG]`, fine-grained and sub-path, joined by commas
    #[arg(long, value_name = "PROFILE", default_value_t)]
    gitlab: Profile,
}

pub(crate) async fn run(Arguments { examples, gitlab }: Arguments) -> Result<()> {
    let examples = Examples::load(&examples)?;
    // The simulator takes any free port, so that the demo can run at the same time as `make dev`.
    let stack = Stack::start(Sim::start_with(Config { profile: gitlab, ..Config::default() }).await?).await?;
    stack.supervise(steps::run(&stack, &examples)).await
}

pub(crate) async fn serve(Arguments { examples, gitlab }: Arguments) -> Result<()> {
    let examples = Examples::load(&examples)?;
    let stack = Stack::start(dev::simulator(Config { profile: gitlab, ..Config::default() }).await?).await?;
    stack.supervise(dev::serve(&stack, &examples)).await
}
