//! Reads a registry's credentials from Docker's config, or from the helper that it names.
//!
//! A helper's output may contain a secret, so errors never quote it.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential};

/// Returns `None` if the user has not logged in to `registry`.
pub(crate) fn look_up(registry: &str) -> Result<Option<DockerCredential>> {
    let chosen = env::var_os("DOCKER_CONFIG").filter(|directory| !directory.is_empty()).map(PathBuf::from);
    let Some(directory) = chosen.or_else(|| Some(env::home_dir()?.join(".docker"))) else { return Ok(None) };
    let file = directory.join("config.json");
    let config = match fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        config => config.with_context(|| format!("cannot read {}", file.display()))?,
    };
    match docker_credential::get_credential_from_reader(config.as_slice(), registry) {
        Ok(credential) => Ok(Some(credential)),
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
        Err(CredentialRetrievalError::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(None)
        }
        Err(CredentialRetrievalError::HelperFailure { helper, .. }) => {
            bail!("{helper} failed: run `echo {registry} | {helper} get` to see why")
        }
        Err(CredentialRetrievalError::HelperCommunicationError) => {
            bail!("cannot run the docker-credential program that {} names: put it on PATH", file.display())
        }
        Err(error) => bail!("cannot get the credentials for {registry} from {}: {error}", file.display()),
    }
}
