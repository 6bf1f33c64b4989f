//! An operator that has work of its own, and also reconciles `BootstrapToken`s.
//!
//! This program owns the async runtime, the Kubernetes client, the logging and the shutdown.

use anyhow::Result;
use connector_bootstrap::{BootstrapTokens, Clusters};
use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::Node, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use longeron::{Options, Provider};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

#[tokio::main]
async fn main() -> Result<()> {
    // Kube's own log can quote whole replies, Secrets among them.
    tracing_subscriber::fmt().with_ansi(false).with_env_filter("info,kube=off").init();
    let mut config = Config::infer().await?;
    // The client must not retry by itself, because only the reconciler knows which requests are safe to repeat.
    config.default_retry = false;
    let client = Client::try_from(config)?;

    let provider = Provider::new("bootstrap", "longeron.dev", Clusters).cluster_scoped_only().serve(BootstrapTokens);
    let mut options = Options::default();
    options.metrics_bind_address = None;
    install(&client, provider.crds(&options)?).await?;

    let (shutdown, mut terminate) = (CancellationToken::new(), signal(SignalKind::terminate())?);
    let mut reconciler = tokio::spawn(provider.run(client.clone(), options, shutdown.clone().cancelled_owned()));
    tokio::select! {
        () = greet_nodes(client) => {}
        _ = terminate.recv() => {}
        ended = &mut reconciler => return ended?,
    }
    shutdown.cancel();
    // The reconciler finishes its writes in flight before it returns.
    reconciler.await??;
    info!("Stopped");
    Ok(())
}

async fn install(client: &Client, crds: Vec<CustomResourceDefinition>) -> Result<()> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    for crd in crds {
        api.patch(&crd.name_any(), &PatchParams::apply("embedded").force(), &Patch::Apply(&crd)).await?;
    }
    Ok(())
}

/// The program's own work.
async fn greet_nodes(client: Client) {
    let nodes = watcher(Api::<Node>::all(client), watcher::Config::default()).default_backoff().applied_objects();
    nodes.filter_map(async |node| node.ok()).for_each(async |node| info!("Hello, {}", node.name_any())).await;
}
