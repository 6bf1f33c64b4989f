//! What a controller's `main` does: it prints the CRDs, or it connects to the cluster and runs.

use std::{io::Write, path::Path, process::ExitCode};

use anyhow::{Context, Result};
use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::{connection, crd::output, logging};

/// Writes the CRDs to `directory`, or else to standard output.
pub fn emit(crds: Result<Vec<CustomResourceDefinition>>, directory: Option<&Path>) -> ExitCode {
    let written = crds.and_then(|crds| match directory {
        Some(directory) => output::write(&crds, directory),
        None => Ok(std::io::stdout().write_all(output::to_yaml(&crds)?.as_bytes())?),
    });
    exit_code(written.inspect_err(|error| eprintln!("error: {error:#}")))
}

/// Sets up logs, finds the cluster, and calls `serve` with a client and a future that SIGTERM or Ctrl-C completes.
pub fn run(debug: bool, serve: impl AsyncFnOnce(kube::Client, BoxFuture<'static, ()>) -> Result<()>) -> ExitCode {
    logging::init(debug);
    raise_open_file_limit();
    // Controllers mostly wait on the network. More threads would cost memory, and CPU to wake each other.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        runtime.block_on(async {
            let shutdown = shutdown()?.boxed();
            serve(connect().await?, shutdown).await
        })
    });
    exit_code(result.inspect_err(|error| tracing::error!("{error:#}")))
}

/// Finds the cluster, and runs a subcommand for a person. An error goes to standard error, and exits with 2.
pub fn command(run: impl AsyncFnOnce(kube::Client) -> Result<ExitCode>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|it| it.block_on(async { run(connect().await?).await }));
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

/// Raises the soft limit to the hard one, as Go does. Tenants that each have a server of their own need a connection
/// each.
fn raise_open_file_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "Cannot raise the limit on open files");
    }
}

fn shutdown() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

async fn connect() -> Result<kube::Client> {
    let config = kube::Config::infer().await;
    let mut config = config.context("cannot find a cluster: set KUBECONFIG, or run in a pod")?;
    (config.default_retry, config.read_timeout) = (false, None);
    connection::client(config).context("cannot make a Kubernetes client")
}

fn exit_code(result: Result<()>) -> ExitCode {
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
