//! The command that runs the contract suite.

use std::{
    fmt::Display,
    fs,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Parser;
use egress::Roots;
use futures::future::select_all;
use gitlab_contract::{Config, Suite, Token, assumptions};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::Notify,
    time::Instant,
};

/// One Ctrl-C or `kill` can arrive twice, when a parent such as `make` passes on a signal that its whole group got.
const SAME_INTERRUPT: Duration = Duration::from_secs(1);

/// Checks each thing that the provider assumes of GitLab, in a scratch project that it makes and then removes.
///
/// Exits with 1 if an assumption is broken, and with 2 if the run is incomplete or left something behind.
#[derive(Parser)]
#[command(name = "gitlab-contract", version)]
struct Arguments {
    /// GitLab's address, with its sub-path if it has one. There is no default.
    #[arg(long)]
    url: String,
    /// A file that holds an access token with the scope api.
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// The group in which to make the scratch project. The token's user should be its Owner.
    #[arg(long, value_name = "PATH_OR_ID")]
    group: String,
    /// A PEM file of certificate authorities to trust as well as the system's.
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    /// How long a write may take to show in reads. The provider assumes 60.
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    max_lag: u16,
}

impl Arguments {
    fn into_config(self) -> Result<Config> {
        let address = self.url.parse().context("cannot use --url")?;
        // The error leaves out the file's name, in case the token itself was given there.
        let token = fs::read(&self.token_file).map_err(Into::into).and_then(|bytes| Token::from_file_content(&bytes));
        let token = token.context("cannot use --token-file")?;
        let roots = match &self.ca_bundle {
            Some(file) => fs::read(file).map_err(Into::into).and_then(Roots::from_pem),
            None => Ok(Roots::default()),
        };
        let roots = roots.context("cannot use --ca-bundle")?;
        Ok(Config { address, token, group: self.group, roots, max_lag: Duration::from_secs(self.max_lag.into()) })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(Arguments::parse()).await.unwrap_or_else(|error| {
        say(io::stderr(), format_args!("gitlab-contract: {error:#}\n"));
        ExitCode::from(2)
    })
}

async fn run(arguments: Arguments) -> Result<ExitCode> {
    let config = arguments.into_config()?;
    let suite = Suite::new(&config)?;
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>().context("cannot catch signals")?;

    let (address, project) = (&config.address, suite.project_name());
    say(io::stdout(), format_args!("Checking {address} in the scratch project {project}\n"));
    let (assumptions, stop, abandon) = (assumptions(), Notify::new(), Notify::new());
    let show = |outcome: &_| say(io::stdout(), format_args!("{outcome}\n"));
    let report = tokio::select! {
        report = suite.run(&assumptions, show, stop.notified(), abandon.notified()) => report,
        never = relay(&mut signals, &stop, &abandon) => match never {},
    };
    // Ctrl-C also ends a `tee` that reads the output, and what is left must still be said.
    if write!(io::stdout(), "{report}").is_err() {
        say(io::stderr(), &report);
    }
    Ok(report.exit_code().into())
}

/// The first interrupt stops the checks, and a later one stops the cleanup.
async fn relay(signals: &mut [Signal], stop: &Notify, abandon: &Notify) -> std::convert::Infallible {
    next(signals).await;
    let first = Instant::now();
    say(io::stderr(), "Cleaning up. Interrupt again to stop at once and list what is left.\n");
    stop.notify_one();
    loop {
        next(signals).await;
        if first.elapsed() >= SAME_INTERRUPT {
            abandon.notify_one();
        }
    }
}

async fn next(signals: &mut [Signal]) {
    select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
}

/// Unlike `print!`, it does not panic when the reader has gone. The run must go on to its cleanup.
fn say(mut stream: impl Write, text: impl Display) {
    _ = write!(stream, "{text}");
}
