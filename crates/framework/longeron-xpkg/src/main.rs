//! The `longeron-xpkg` command.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, Parser, ValueEnum};
use longeron_xpkg::{Build, Chart, Event, Push, admission_manifest};

/// Builds and pushes Crossplane provider packages, plain images and Helm charts, with no Docker or Helm.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Write a package for each binary, and print the files' names
    Build(BuildArgs),
    /// Print the admission rule that `build` adds to a package, for a provider that runs without Crossplane
    Admission(AdmissionArgs),
    /// Write a plain image for each binary, and print the files' names
    Image(ImageArgs),
    /// Write a Helm chart's archive, and print the file's name
    Chart(ChartArgs),
    /// Push packages, images or a chart to a registry, and print the digest
    Push(PushArgs),
}

#[derive(Args)]
struct BuildArgs {
    /// Holds crossplane.yaml and, anywhere below it, the YAML files to install
    #[arg(long, value_name = "DIR")]
    package: PathBuf,
    /// Example manifests to include
    #[arg(long, value_name = "DIR")]
    examples: Option<PathBuf>,
    #[command(flatten)]
    image: ImageArgs,
}

#[derive(Args)]
struct AdmissionArgs {
    /// Holds crossplane.yaml and, anywhere below it, the CRDs
    #[arg(long, value_name = "DIR")]
    package: PathBuf,
}

#[derive(Args)]
struct ImageArgs {
    /// A static Linux executable; repeat for each architecture
    #[arg(long, value_name = "FILE", required = true)]
    binary: Vec<PathBuf>,
    /// An environment variable to set in the image; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Certificates to trust in place of Mozilla's roots
    #[arg(long, value_name = "PEMFILE")]
    ca_roots: Option<PathBuf>,
    /// The signal that stops a container, such as SIGQUIT [default: SIGTERM]
    #[arg(long, value_name = "SIGNAL")]
    stop_signal: Option<String>,
    /// Where to write; with several binaries, -ARCH goes before .xpkg (for a plain image, .tar)
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

#[derive(Args)]
struct ChartArgs {
    /// Holds Chart.yaml
    #[arg(long, value_name = "DIR")]
    chart: PathBuf,
    /// Replaces the version in Chart.yaml
    #[arg(long, value_name = "SEMVER")]
    version: Option<String>,
    /// Replaces the appVersion in Chart.yaml
    #[arg(long, value_name = "TEXT")]
    app_version: Option<String>,
    /// Replaces a default in values.yaml with a string; may be repeated
    #[arg(long, value_name = "DOTTED.PATH=VALUE")]
    set: Vec<String>,
    /// Where to write
    #[arg(long, value_name = "FILE.tgz")]
    output: PathBuf,
}

#[derive(Args)]
struct PushArgs {
    /// Several packages or images become one multi-platform index
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// What the files are
    #[arg(long, value_enum, default_value_t = Kind::Package)]
    kind: Kind,
    /// Where to push; credentials come from Docker's config.json
    #[arg(long, value_name = "HOST/REPOSITORY:TAG")]
    to: String,
    /// Use HTTP without TLS, even to send credentials
    #[arg(long)]
    plain_http: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Package,
    Image,
    Chart,
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Build(args) => build(args),
        Command::Admission(args) => admission(args),
        Command::Image(args) => write(Build::image(&args.binary), args),
        Command::Chart(args) => chart(args),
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
    let mut build = Build::new(args.package, &args.image.binary);
    if let Some(directory) = args.examples {
        build = build.examples(directory);
    }
    write(build, args.image)
}

fn admission(args: AdmissionArgs) -> Result<()> {
    Ok(write!(stdout(), "{}", admission_manifest(args.package)?)?)
}

fn write(mut build: Build, args: ImageArgs) -> Result<()> {
    if let Some(file) = args.ca_roots {
        build = build.ca_roots(file);
    }
    if let Some(signal) = args.stop_signal {
        build = build.stop_signal(signal);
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

fn chart(args: ChartArgs) -> Result<()> {
    let mut chart = Chart::new(args.chart);
    if let Some(version) = args.version {
        chart = chart.version(version);
    }
    if let Some(version) = args.app_version {
        chart = chart.app_version(version);
    }
    for setting in &args.set {
        let (path, value) = setting.split_once('=').context("a --set has no `=`: write it as DOTTED.PATH=VALUE")?;
        chart = chart.value(path, value);
    }
    chart.write(&args.output)?;
    Ok(writeln!(stdout(), "{}", args.output.display())?)
}

fn push(args: PushArgs) -> Result<()> {
    let to = args.to.parse()?;
    let push = match (args.kind, args.files.as_slice()) {
        (Kind::Package, files) => Push::new(files, to),
        (Kind::Image, files) => Push::images(files, to),
        (Kind::Chart, [file]) => Push::chart(file, to),
        (Kind::Chart, _) => bail!("a tag names one chart: push them one at a time"),
    };
    let push = push.plain_http(args.plain_http);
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
