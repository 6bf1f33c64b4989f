//! The development programs that the Makefile runs. Run them from the root of the repository.
//!
//! They share one binary so that the workspace links it once. `make help` lists the targets that call them.

mod bench;
mod compat;
mod demo;
mod e2e;
mod files;
mod generate;
mod narrate;
mod objects;
mod package;
mod programs;
mod reference;
mod soak;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Longeron's development programs. Run them from the root of the repository.
#[derive(Parser)]
enum Command {
    /// Apply the examples to a real API server and a simulated GitLab, and narrate and check what happens
    Demo(demo::Arguments),
    /// Leave the demo's cluster, controllers and simulator running until Ctrl-C
    Dev(demo::Arguments),
    /// Run provider-gitlab through random edits, faults and kills, then count leaks, dead tokens and stuck objects
    Soak(soak::Arguments),
    /// Measure provider-gitlab, and optionally another provider, against a simulated GitLab. Linux only
    Bench(bench::Arguments),
    /// Measure how long runner-controller takes to create a pod for a queued job
    BenchFleets(bench::fleets::Arguments),
    /// Test the pushed packages, images and chart on the throwaway cluster that KUBECONFIG names
    E2e(e2e::Arguments),
    /// Move objects from crossplane-contrib/provider-gitlab to our provider and back, then run both side by side
    Compat(compat::Arguments),
    /// Rewrite the CRDs and the field reference from the Rust types
    Generate(generate::Arguments),
    /// Write the Crossplane packages, the controllers' images and the chart into dist/
    Package(package::Arguments),
    /// Do the same as `package`, and push the results to the registry
    Push(package::Arguments),
    /// Push the image that end-to-end tests run in place of the CI servers' agents
    PushStandIns(package::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Command::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("\nFAILED: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<()> {
    let passed = |()| println!("\nPASSED");
    match command {
        Command::Demo(arguments) => demo::run(arguments).await,
        Command::Dev(arguments) => demo::serve(arguments).await,
        Command::Soak(arguments) => soak::run(&arguments).await,
        Command::Bench(arguments) => bench::run(&arguments).await,
        Command::BenchFleets(arguments) => bench::fleets::run(arguments).await,
        Command::E2e(arguments) => e2e::run(arguments).await.map(passed),
        Command::Compat(arguments) => compat::run(&arguments).await.map(passed),
        Command::Generate(arguments) => generate::run(&arguments),
        Command::Package(arguments) => package::build(&arguments).map(drop),
        Command::Push(arguments) => package::push(&arguments).await,
        Command::PushStandIns(arguments) => package::push_stand_ins(&arguments).await,
    }
}
