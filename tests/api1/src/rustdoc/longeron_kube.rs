use std::process::ExitCode;

use clap::Parser;
use longeron_kube::{Flags, Manager};

/// Runs our controllers.
#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    flags: Flags,
}

fn main() -> ExitCode {
    let manager = Manager::new("platform-controller", Cli::parse().flags);
    // Add controllers with `.with(..)`.
    manager.main()
}
