//! Runs the program against a real API server.

use std::process::Command;

use anyhow::{Context, Result};
use longeron_testkit::{Cluster, Process, eventually, that};
use serde_json::json;

#[tokio::test]
async fn it_does_its_own_work_and_the_reconcilers_under_one_log_and_one_shutdown() -> Result<()> {
    let cluster = Cluster::start().await?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_embedded"));
    command.env("KUBECONFIG", cluster.kubeconfig()).env("NO_PROXY", "127.0.0.1");
    let program = Process::spawn(command)?;

    eventually("its CRDs are served", async || cluster.apply(include_str!("../../bootstrap/workers.yaml")).await)
        .await?;
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker"}}).to_string()).await?;
    let published = async || cluster.get("v1", "Secret", Some("default"), "join").await?.context("there is no Secret");
    assert!(eventually("the token is published", published).await?["data"]["token"].is_string());
    eventually("the node is greeted", async || that(program.output().contains("INFO embedded: Hello, worker"))).await?;

    assert!(program.terminate().await?.success());
    let log = program.output();
    assert!(
        log.contains("INFO longeron_kube::leadership: Reconciling") && log.trim_end().ends_with("Stopped"),
        "{log}"
    );
    Ok(())
}
