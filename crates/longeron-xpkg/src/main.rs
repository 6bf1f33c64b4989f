//! The `longeron-xpkg` command.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser};
use longeron_xpkg::{Build, Event, Push};

/// Builds and pushes Crossplane provider packages, with no Docker.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Write a package for each binary, and print the files' names
    Build(BuildArgs),
    /// Push packages to a registry, and print the digest
    Push(PushArgs),
}

#[derive(Args)]
struct BuildArgs {
    /// Holds crossplane.yaml and, anywhere below it, the YAML files to install
    #[arg(long, value_name = "DIR")]
    package: PathBuf,
    /// The provider, as a static Linux executable; repeat for each architecture
    #[arg(long, value_name = "FILE", required = true)]
    binary: Vec<PathBuf>,
    /// Example manifests to include
    #[arg(long, value_name = "DIR")]
    examples: Option<PathBuf>,
    /// An environment variable to set in the image; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Certificates to trust in place of Mozilla's roots
    #[arg(long, value_name = "PEMFILE")]
    ca_roots: Option<PathBuf>,
    /// Where to write; with several binaries, -ARCH goes before .xpkg
    #[arg(long, value_name = "FILE.xpkg")]
    output: PathBuf,
}

#[derive(Args)]
struct PushArgs {
    /// The packages; several become one multi-platform index
    #[arg(value_name = "FILE.xpkg", required = true)]
    files: Vec<PathBuf>,
    /// Where to push; credentials come from Docker's config.json
    #[arg(long, value_name = "HOST/REPOSITORY:TAG")]
    to: String,
    /// Use HTTP without TLS, even to send credentials
    #[arg(long)]
    plain_http: bool,
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Build(args) => build(args),
        Command::Push(args) => push(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn build(args: BuildArgs) -> Result<()> {
    let mut build = Build::new(args.package, args.binary);
    if let Some(directory) = args.examples {
        build = build.examples(directory);
    }
    if let Some(file) = args.ca_roots {
        build = build.ca_roots(file);
    }
    for variable in &args.env {
        let (name, value) = variable.split_once('=').context("an --env has no `=`: write it as NAME=VALUE")?;
        build = build.env(name, value);
    }
    for file in build.write(args.output)? {
        writeln!(stdout(), "{}", file.display())?;
    }
    Ok(())
}

fn push(args: PushArgs) -> Result<()> {
    let push = Push::new(args.files, args.to.parse()?).plain_http(args.plain_http);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let digest = runtime.block_on(push.send(report))?;
    Ok(writeln!(stdout(), "{digest}")?)
}

fn report(event: Event<'_>) {
    match event {
        Event::Warning(warning) => eprintln!("warning: {warning}"),
        _ if !stderr().is_terminal() => {}
        Event::Uploading { digest, size } => eprintln!("{digest:.19}  uploading {} kB", size.div_ceil(1000)),
        Event::Skipped { digest } => eprintln!("{digest:.19}  already there"),
        _ => {}
    }
}
