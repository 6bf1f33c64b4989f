//! Finds the Kubernetes programs.

use std::env;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};

const PROGRAMS: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];

/// The release of Kubernetes unless `KUBE_VERSION` names another. `hack/kube-assets` has the same default.
const DEFAULT_VERSION: &str = "1.34";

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

/// Whether `KUBE_VERSION` names the release in which ValidatingAdmissionPolicy is a beta that is off by default.
pub(crate) fn has_beta_admission_policies() -> bool {
    env::var("KUBE_VERSION").is_ok_and(|version| version == "1.29")
}

/// The `apiVersion` under which a test's cluster serves ValidatingAdmissionPolicies and their bindings.
pub fn admission_policy_version() -> &'static str {
    if has_beta_admission_policies() {
        "admissionregistration.k8s.io/v1beta1"
    } else {
        "admissionregistration.k8s.io/v1"
    }
}

/// Where `hack/kube-assets` installs.
fn cache() -> Option<PathBuf> {
    let root = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?;
    let version = variable("KUBE_VERSION").unwrap_or_else(|| DEFAULT_VERSION.into());
    Some(root.join(format!("longeron/kubernetes-{}/bin", version.display())))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
