//! Our provider, under a chosen API domain.

use std::{process::Command, sync::Arc};

use anyhow::{Context, Result, ensure};
use longeron_testkit::{Identity, Process};
use longeron_tests::{Installation, provider_binary};
use serde_json::json;

pub(crate) struct Ours {
    pub(crate) installation: Arc<Installation>,
    identity: Identity,
}

impl Ours {
    /// Installs no CRD and starts nothing.
    pub(crate) async fn under(domain: &str) -> Result<Self> {
        let output = Command::new(provider_binary()?).args(["crds", "--api-domain", domain]).output()?;
        ensure!(output.status.success(), "cannot print the CRDs: {}", String::from_utf8_lossy(&output.stderr));
        let mut installation = Arc::into_inner(Installation::without_crds().await?).context("it is shared")?;
        installation.domain = domain.into();
        installation.crds = serde_saphyr::from_multiple(str::from_utf8(&output.stdout)?)?;
        let identity = installation.cluster.provider_identity(&domain.replace('.', "-"), &installation.crds).await?;
        Ok(Self { installation: Arc::new(installation), identity })
    }

    pub(crate) async fn install_crds(&self) -> Result<()> {
        self.installation.cluster.install_crds(&self.installation.crds).await
    }

    pub(crate) fn start(&self) -> Result<Arc<Process>> {
        let mut command = self.installation.command(&["--poll=2s"])?;
        command.env("KUBECONFIG", self.identity.kubeconfig());
        self.installation.spawn(command)
    }

    /// The role of docs/migrating.md: Crossplane gives a provider no rights on another provider's kinds.
    pub(crate) async fn allow_references(&self) -> Result<()> {
        let (rbac, name) = ("rbac.authorization.k8s.io", "read-gitlab-owners");
        let groups = ["projects.gitlab", "projects.gitlab.m", "groups.gitlab", "groups.gitlab.m"];
        let role = json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "ClusterRole",
            "metadata": {"name": name},
            "rules": [{
                "apiGroups": groups.map(|group| format!("{group}.crossplane.io")),
                "resources": ["projects", "groups"],
                "verbs": ["get", "list"],
            }],
        });
        let binding = json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name},
            "subjects": [{"apiGroup": rbac, "kind": "User", "name": self.identity.username()}],
        });
        self.installation.cluster.apply(&format!("{role}\n---\n{binding}")).await
    }
}
