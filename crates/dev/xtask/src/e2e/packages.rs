//! Builds packages, and installs them through Crossplane.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use longeron_testkit::that;
use longeron_xpkg::{Build, Push};
use serde_json::{Value, json};

use crate::e2e::kubectl::{all, apply, condition, get, gone, kubectl, until};

pub(crate) const DOMAIN: &str = "crossplane.io";
pub(crate) const PROVIDER: &str = "provider-gitlab";
pub(crate) const PROJECT_RUNNERS: &str = "runners.projects.gitlab.m.crossplane.io";
pub(crate) const GROUP_RUNNERS: &str = "runners.groups.gitlab.m.crossplane.io";
pub(crate) const SYSTEM: &str = "crossplane-system";
/// The name of our activation policy, and of the runtime config that shortens the poll.
pub(crate) const E2E: &str = "longeron-e2e";

/// Builds a package from a directory and a binary, and pushes it as `image`.
pub(crate) async fn publish(package: &Path, binary: &Path, image: &str) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let (build, file) = (Build::new(package, [binary]), directory.path().join("package.xpkg"));
    let files = tokio::task::spawn_blocking(move || build.write(file)).await??;
    Push::new(files, image.parse()?).send(|_| {}).await.map(drop)
}

pub(crate) fn runtime_config() -> Value {
    let container =
        json!({"name": "package-runtime", "args": ["--poll=2s"], "securityContext": {"readOnlyRootFilesystem": true}});
    json!({
        "apiVersion": "pkg.crossplane.io/v1beta1",
        "kind": "DeploymentRuntimeConfig",
        "metadata": {"name": E2E},
        "spec": {"deploymentTemplate": {"spec": {"selector": {}, "template": {"spec": {"containers": [container]}}}}},
    })
}

/// Points the Provider at `image`, and waits until it is healthy and the one pod that it has runs that image.
pub(crate) async fn install(name: &str, image: &str, runtime_config: &str) -> Result<()> {
    apply(&[json!({
        "apiVersion": "pkg.crossplane.io/v1",
        "kind": "Provider",
        "metadata": {"name": name},
        "spec": {"package": image, "packagePullPolicy": "Always", "runtimeConfigRef": {"name": runtime_config}},
    })])
    .await?;
    let provider = format!("providers.pkg.crossplane.io {name}");
    let revision = until("the new revision is the current one", async || {
        let status = get(&provider).await?["status"].take();
        ensure!(status["currentIdentifier"] == image, "{status}");
        Ok(status["currentRevision"].as_str().context("there is no revision")?.to_owned())
    })
    .await?;
    condition(&format!("providerrevisions {revision}"), "RuntimeHealthy", "True").await?;
    condition(&provider, "Healthy", "True").await?;
    until("only the new revision's pod is left", async || {
        let pods = pods(name).await?;
        that(pods.len() == 1 && pods[0]["metadata"]["labels"]["pkg.crossplane.io/revision"] == revision)
    })
    .await
}

pub(crate) async fn pods(provider: &str) -> Result<Vec<Value>> {
    let mut pods = all(&format!("-n {SYSTEM} pods -l pkg.crossplane.io/revision")).await?;
    // A revision is named after its Provider, with a hash.
    let of = |pod: &Value| {
        Some(pod["metadata"]["labels"]["pkg.crossplane.io/revision"].as_str()?.rsplit_once('-')?.0 == provider)
    };
    pods.retain(|pod| of(pod) == Some(true));
    Ok(pods)
}

/// Activates the kinds whose CRD names match, and waits for their CRDs.
pub(crate) async fn activate(crds: &[String]) -> Result<()> {
    apply(&[json!({
        "apiVersion": "apiextensions.crossplane.io/v1alpha1",
        "kind": "ManagedResourceActivationPolicy",
        "metadata": {"name": E2E},
        "spec": {"activate": crds},
    })])
    .await?;
    until("the CRDs exist", async || kubectl(&format!("get crds -o name {}", crds.join(" "))).await).await?;
    condition(&format!("crds {}", crds.join(" ")), "Established", "True").await.map(drop)
}

/// Deletes the Provider, and waits until its CRDs have gone with it.
pub(crate) async fn uninstall(name: &str, domain: &str) -> Result<()> {
    kubectl(&format!("delete providers.pkg.crossplane.io {name} --timeout=3m")).await?;
    gone(&format!("crds runners.projects.gitlab.m.{domain} providerconfigs.gitlab.m.{domain}")).await?;
    until("its pod is gone", async || that(pods(name).await?.is_empty())).await
}
