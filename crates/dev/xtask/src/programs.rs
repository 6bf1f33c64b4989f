//! The shipped programs: their names, where they are built, and how to run them once.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};

pub(crate) const GITLAB: &str = "provider-gitlab";
/// Each provider has a Crossplane package in `package/NAME`.
pub(crate) const PROVIDERS: [&str; 2] = [GITLAB, "provider-bootstrap"];
/// The Helm chart installs these.
pub(crate) const CONTROLLERS: [&str; 2] = ["claim-controller", "runner-controller"];
/// A second package of provider-gitlab. It has its own API domain, so it can be installed beside upstream's provider.
pub(crate) const RUNNERS_PACKAGE: &str = "provider-gitlab-runners";
pub(crate) const RUNNERS_DOMAIN: &str = "longeron.dev";
pub(crate) const RUNNERS_KIND: &str = "Runner";

/// The path of a binary that Cargo built into the same directory as this one.
pub(crate) fn built(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// Runs a command to completion, and returns its standard output.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed ({}): {}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
