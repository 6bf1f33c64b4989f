//! Our provider, under a chosen API domain.

use std::sync::Arc;

use anyhow::Result;
use longeron_testkit::Process;
use longeron_tests::Installation;
use serde_json::json;

pub(crate) struct Ours {
    pub(crate) installation: Arc<Installation>,
}

impl Ours {
    /// Installs no CRD and starts nothing.
    pub(crate) async fn under(domain: &str) -> Result<Self> {
        Ok(Self { installation: Installation::uninstalled(domain.into()).await? })
    }

    pub(crate) async fn install_crds(&self) -> Result<()> {
        self.installation.cluster.install_crds(&self.installation.crds).await
    }

    pub(crate) fn start(&self) -> Result<Arc<Process>> {
        self.installation.start(&["--poll=2s"])
    }

    /// As in package/rbac: Crossplane gives a provider no permissions on another provider's kinds.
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
            "subjects": [{"apiGroup": rbac, "kind": "User", "name": self.installation.username()}],
        });
        self.installation.cluster.apply(&format!("{role}\n---\n{binding}")).await
    }
}
