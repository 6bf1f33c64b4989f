//! The parts of `config.toml` that the stand-in uses. Like the real agent, it ignores keys that it does not know.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::host;

#[derive(Deserialize)]
pub(crate) struct Config {
    /// `run` exits if this is 0.
    #[serde(default)]
    pub(crate) concurrent: usize,
    pub(crate) check_interval: Option<u64>,
    pub(crate) listen_address: Option<String>,
    pub(crate) runners: [Runner; 1],
}

#[derive(Deserialize)]
pub(crate) struct Runner {
    pub(crate) name: String,
    pub(crate) url: String,
    pub(crate) token: String,
    token_expires_at: Option<toml::Value>,
    #[serde(rename = "tls-ca-file")]
    pub(crate) ca_file: Option<String>,
    executor: String,
}

impl Config {
    /// Errors leave out the text, which holds the token.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let config: Self = toml::from_str(text).map_err(|error| anyhow::anyhow!("{}", error.message()))?;
        let [runner] = &config.runners;
        ensure!(runner.token_expires_at.is_none(), "with token_expires_at, the real agent would reset the token");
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
