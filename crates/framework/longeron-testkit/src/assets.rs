//! Finds the Kubernetes programs.

use std::env;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};

const PROGRAMS: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];

/// Where `hack/kube-assets` installs, within the user's cache directory.
const CACHE: &str = "longeron/kubernetes-1.34/bin";

/// Returns the directory that holds all of [`PROGRAMS`].
pub(crate) fn find() -> Result<PathBuf> {
    let dir = variable("KUBEBUILDER_ASSETS").or_else(cache).context("neither KUBEBUILDER_ASSETS nor HOME is set")?;
    let missing: Vec<_> = PROGRAMS.into_iter().filter(|program| !dir.join(program).is_file()).collect();
    ensure!(
        missing.is_empty(),
        "{} lacks {}. Set KUBEBUILDER_ASSETS to a directory that holds {} (`setup-envtest use -p path` prints one), \
         or leave it unset and run Longeron's `hack/kube-assets`",
        dir.display(),
        missing.join(", "),
        PROGRAMS.join(", "),
    );
    Ok(path::absolute(dir)?)
}

fn cache() -> Option<PathBuf> {
    let root = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?;
    Some(root.join(CACHE))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
