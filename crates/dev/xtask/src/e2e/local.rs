//! The provider as a process on this machine, under Crossplane's role.

use std::process::Command;

use anyhow::Result;
use longeron_testkit::{Process, provider_account};
use longeron_tests::ONLY_RUNNERS;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::e2e::kubectl::{apply, delete, kubectl, with_input};
use crate::programs::{GITLAB, built, output_of};

/// The tests have their own API domain, so that they touch no real provider's CRDs or objects.
pub(crate) const DOMAIN: &str = "e2e.longeron.test";
/// The name of the service account and its namespace.
pub(crate) const NAME: &str = "longeron-e2e";

/// The CRDs, their admission rule and the service account.
pub(crate) struct LocalProvider {
    domain: &'static str,
    objects: Vec<Value>,
    kubeconfig: NamedTempFile,
}

impl LocalProvider {
    /// `name` is that of the service account and its namespace.
    pub(crate) async fn install(domain: &'static str, name: &str) -> Result<Self> {
        let yaml = &output_of(Command::new(built(GITLAB)?).args(["crds", "--api-domain", domain, ONLY_RUNNERS]))?;
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
        objects.extend(provider_account(name, name, &serde_saphyr::from_multiple(yaml)?));
        objects.push(admission_rule(name, yaml)?);
        apply(&objects).await?;
        with_input("wait --for=condition=Established -f -", yaml).await?;

        let mut config: Value = serde_json::from_str(&kubectl("config view --minify --flatten -o json").await?)?;
        let token = kubectl(&format!("create token {name} -n {name} --duration=2h")).await?;
        config["users"][0]["user"] = json!({"token": token.trim()});
        let kubeconfig = NamedTempFile::new()?;
        std::fs::write(&kubeconfig, config.to_string())?;
        Ok(Self { domain, objects, kubeconfig })
    }

    pub(crate) fn start(&self) -> Result<Process> {
        let mut command = Command::new(built(GITLAB)?);
        command.args(["--api-domain", self.domain, ONLY_RUNNERS, "--metrics-bind-address=0", "--search-window=10s"]);
        command.env("KUBECONFIG", self.kubeconfig.path());
        Process::spawn(command)
    }

    pub(crate) async fn uninstall(self) -> Result<()> {
        delete(&self.objects).await
    }
}

/// The admission rule that a package of these CRDs would install.
fn admission_rule(name: &str, crds: &str) -> Result<Value> {
    let package = tempfile::tempdir()?;
    let meta = json!({"apiVersion": "meta.pkg.crossplane.io/v1", "kind": "Provider", "metadata": {"name": name}});
    std::fs::write(package.path().join("crossplane.yaml"), meta.to_string())?;
    std::fs::write(package.path().join("crds.yaml"), crds)?;
    Ok(serde_saphyr::from_str(&longeron_xpkg::admission_manifest(package.path())?)?)
}
