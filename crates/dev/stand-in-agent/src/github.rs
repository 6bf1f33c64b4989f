//! GitHub's `run.sh` with a JIT config, speaking `sim-github`'s own protocol.
//!
//! Like the real script it exits 0 after its one job, and also when its registration has gone. SIGTERM cancels the job.

use std::{env, time::Duration};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use crate::host;

pub(crate) async fn run() -> Result<()> {
    let config = env::var("ACTIONS_RUNNER_INPUT_JITCONFIG").context("not configured")?;
    let config: Value = serde_json::from_slice(&BASE64_STANDARD.decode(config)?)?;
    let (url, token) = config["url"].as_str().zip(config["token"].as_str()).context("the JIT config is malformed")?;
    let (client, mut terminate) =
        (host::client(env::var("SSL_CERT_FILE").ok().as_deref())?, signal(SignalKind::terminate())?);
    let call = async |action: &str, body: Value| {
        client.post(format!("{url}/-/agent/{action}")).bearer_auth(token).json(&body).send().await
    };
    let interval = host::poll_interval(Duration::from_millis(500));
    println!("Starting");
    let job: Value = loop {
        match call("take", Value::Null).await {
            Ok(reply) if reply.status() == StatusCode::OK => break reply.json().await?,
            Ok(reply) if reply.status().is_client_error() => return Ok(()),
            _ => {}
        }
        if tokio::time::timeout(interval, terminate.recv()).await.is_ok() {
            return Ok(());
        }
    };
    let ended = async {
        while !call("check", Value::Null).await.is_ok_and(|reply| reply.status() == StatusCode::UNAUTHORIZED) {
            sleep(interval).await;
        }
    };
    let succeeded = tokio::select! {
        () = sleep(Duration::from_secs_f64(job["seconds"].as_f64().unwrap_or_default())) => true,
        () = ended => return Ok(()),
        _ = terminate.recv() => false,
    };
    call("finish", json!({"succeeded": succeeded})).await?;
    Ok(())
}
