//! The agent's files, environment variables and HTTP client.

use std::{env, io::ErrorKind, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use reqwest::{Certificate, Client};

pub(crate) fn root() -> Option<PathBuf> {
    env::var_os("STAND_IN_ROOT").map(Into::into)
}

pub(crate) fn read(path: &str) -> Result<String> {
    let file = root().map_or_else(|| path.into(), |root| root.join(path.trim_start_matches('/')));
    std::fs::read_to_string(file).with_context(|| format!("cannot read {path}"))
}

pub(crate) fn is_tmp_read_only() -> bool {
    root().is_none()
        && std::fs::create_dir_all("/tmp/trace").is_err_and(|it| it.kind() == ErrorKind::ReadOnlyFilesystem)
}

pub(crate) fn poll_interval(usual: Duration) -> Duration {
    env::var("STAND_IN_POLL_MS").ok().and_then(|it| it.parse().ok()).map_or(usual, Duration::from_millis)
}

/// Trusts only the certificates in `ca_file`, and follows the proxy variables.
pub(crate) fn client(ca_file: Option<&str>) -> Result<Client> {
    let roots = ca_file.map(|path| anyhow::Ok(Certificate::from_pem_bundle(read(path)?.as_bytes())?)).transpose()?;
    Ok(Client::builder().tls_certs_only(roots.unwrap_or_default()).timeout(Duration::from_secs(30)).build()?)
}
