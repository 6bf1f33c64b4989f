//! Stands in for `gitlab-runner` and for GitHub's runner, in tests. Its jobs only sleep.
//!
//! With arguments it is `gitlab-runner`, and as strict: see [`gitlab`]. With none it is GitHub's `run.sh`.
//!
//! Two variables are its own. `STAND_IN_POLL_MS` shortens the time between polls. `STAND_IN_ROOT` is for running
//! outside a container: files are looked for below that directory, and no port is opened.

mod config;
mod github;
mod gitlab;

use std::{env, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::Parser;
use reqwest::{Certificate, Client};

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

fn root() -> Option<PathBuf> {
    env::var_os("STAND_IN_ROOT").map(Into::into)
}

fn read(path: &str) -> Result<String> {
    let file = root().map_or_else(|| path.into(), |root| root.join(path.trim_start_matches('/')));
    std::fs::read_to_string(file).with_context(|| format!("cannot read {path}"))
}

fn poll_interval(usual: Duration) -> Duration {
    env::var("STAND_IN_POLL_MS").ok().and_then(|it| it.parse().ok()).map_or(usual, Duration::from_millis)
}

/// Trusts only the certificates in `ca_file`, and follows the proxy variables.
fn client(ca_file: Option<&str>) -> Result<Client> {
    let roots = ca_file.map(|path| anyhow::Ok(Certificate::from_pem_bundle(read(path)?.as_bytes())?)).transpose()?;
    Ok(Client::builder().tls_certs_only(roots.unwrap_or_default()).timeout(Duration::from_secs(30)).build()?)
}
