//! `config.toml`. Every key here is in gitlab-runner's source. Unlike the real agent, this refuses any other.

#![expect(dead_code, reason = "most settings are read only to check their names and types")]

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::host;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    /// The real agent exits if this is 0, as it is when left out.
    pub(crate) concurrent: usize,
    pub(crate) check_interval: Option<u64>,
    pub(crate) listen_address: Option<String>,
    log_level: Option<String>,
    pub(crate) runners: [Runner; 1],
}

/// It has no `token_expires_at`, with which the real agent would reset the token.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Runner {
    pub(crate) name: String,
    pub(crate) url: String,
    pub(crate) token: String,
    id: Option<i64>,
    #[serde(rename = "tls-ca-file")]
    pub(crate) ca_file: Option<String>,
    executor: String,
    builds_dir: Option<String>,
    cache_dir: Option<String>,
    environment: Option<Vec<String>>,
    kubernetes: Option<Kubernetes>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Kubernetes {
    namespace: Option<String>,
    image: Option<String>,
    privileged: Option<bool>,
    services: Option<Vec<Service>>,
    volumes: Option<Volumes>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Service {
    name: String,
    alias: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Volumes {
    empty_dir: Vec<EmptyDir>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EmptyDir {
    name: String,
    mount_path: String,
    medium: Option<String>,
}

impl Config {
    /// Errors leave out the text, which holds the token.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let config: Self = toml::from_str(text).map_err(|error| anyhow::anyhow!("{}", error.message()))?;
        let [runner] = &config.runners;
        ensure!(config.concurrent > 0, "concurrent is less than 1");
        ensure!(["kubernetes", "shell"].contains(&runner.executor.as_str()), "unknown executor");
        Ok(config)
    }
}

/// From the file beside the config. The real agent would make one up, which no fleet could then recognise.
pub(crate) fn system_id(config_path: &str) -> Result<String> {
    let (directory, _) = config_path.rsplit_once('/').context("the config's path has no directory")?;
    let id = host::read(&format!("{directory}/.runner_system_id"))?.trim().to_owned();
    let rest = id.strip_prefix("r_").or(id.strip_prefix("s_")).unwrap_or_default();
    ensure!(rest.len() == 12 && rest.bytes().all(|byte| byte.is_ascii_alphanumeric()), "the system ID is malformed");
    Ok(id)
}
