//! A service account with the rights that Crossplane gives a provider.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::Cluster;
use crate::access::Access;
use crate::poll::Wait;

const NAMESPACE: &str = "crossplane-system";
const RBAC: &str = "rbac.authorization.k8s.io";

/// Longer than any cluster is left running.
const TOKEN_SECONDS: u32 = 365 * 24 * 60 * 60;

/// Someone for a provider to run as. Made by [`Cluster::provider_identity`], and valid while that cluster lives.
#[derive(Clone)]
pub struct Identity {
    username: String,
    kubeconfig: PathBuf,
    access: Access,
}

impl Identity {
    /// The path of a self-contained kubeconfig. As in a provider's Pod, its namespace is `crossplane-system`.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Makes a client that never retries. It works only as long as the calling runtime does.
    pub fn client(&self) -> Result<kube::Client> {
        self.access.client()
    }

    /// The name that the API server knows it by: `system:serviceaccount:crossplane-system:NAME`.
    pub fn username(&self) -> &str {
        &self.username
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("username", &self.username).finish_non_exhaustive()
    }
}

impl Cluster {
    /// Makes the service account `name` in `crossplane-system`, and waits until it has exactly the rights that
    /// Crossplane grants a `safe-start` provider whose package holds `crds`.
    ///
    /// It may read and write those kinds but not delete them; do anything to Secrets, ConfigMaps, core Events and
    /// Leases; and read CRDs. Use a different name in each test that looks at [`requests`](Self::requests).
    pub async fn provider_identity(&self, name: &str, crds: &[CustomResourceDefinition]) -> Result<Identity> {
        let (username, rules) = (format!("system:serviceaccount:{NAMESPACE}:{name}"), provider_rules(crds));
        for object in provider_account(NAMESPACE, name, crds) {
            self.apply_object(&object).await?;
        }
        let mut wait = Wait::until("the provider's role takes effect");
        while wait.attempt(self.check_granted(&username, &rules)).await?.is_none() {}
        let access = self.access.with_token(&self.token(name).await?, NAMESPACE);
        // A new file each time, so that a running provider never sees its kubeconfig half rewritten.
        let file = tempfile::Builder::new().prefix(name).suffix(".kubeconfig").tempfile_in(self.dir.path())?;
        let kubeconfig = file.into_temp_path().keep()?;
        std::fs::write(&kubeconfig, access.kubeconfig()?)?;
        Ok(Identity { username, kubeconfig, access })
    }

    async fn token(&self, account: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token");
        let reply = self.admin.post(&path, &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}})).await?;
        Ok(reply["status"]["token"].as_str().context("the API server issued no token")?.to_owned())
    }

    /// Asks on the user's behalf, so that the audit log holds only what the provider itself does.
    async fn check_granted(&self, username: &str, rules: &[Value]) -> Result<()> {
        for rule in rules {
            let (group, resource, verb) = (&rule["apiGroups"][0], &rule["resources"][0], &rule["verbs"][0]);
            let sample = json!({"group": group, "resource": resource, "verb": verb});
            let review = json!({"spec": {"user": username, "resourceAttributes": sample}});
            let reply = self.admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await?;
            ensure!(reply["status"]["allowed"] == true, "not allowed yet: {sample}");
        }
        Ok(())
    }
}

fn provider_rules(crds: &[CustomResourceDefinition]) -> Vec<Value> {
    let mut rules = vec![
        rule(&["", "coordination.k8s.io"], &["secrets", "configmaps", "events", "leases"], &["*"]),
        rule(&["apiextensions.k8s.io"], &["customresourcedefinitions"], &["get", "list", "watch"]),
    ];
    for crd in crds {
        let (group, plural) = (&crd.spec.group, &crd.spec.names.plural);
        let all_but_delete = ["get", "list", "watch", "create", "update", "patch"];
        rules.push(rule(&[group], &[plural, &format!("{plural}/status")], &all_but_delete));
        // Needed to set `blockOwnerDeletion` on a connection Secret.
        rules.push(rule(&[group], &["*/finalizers"], &["update"]));
    }
    rules
}

fn rule(groups: &[&str], resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": groups, "resources": resources, "verbs": verbs})
}

/// The objects behind [`Cluster::provider_identity`], for use on another cluster: a namespace, a service account, a
/// ClusterRole and its binding.
pub fn provider_account(namespace: &str, name: &str, crds: &[CustomResourceDefinition]) -> Vec<Value> {
    let rules = provider_rules(crds);
    let (rbac_v1, role) = (format!("{RBAC}/v1"), format!("crossplane:provider:{name}:system"));
    vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}),
        json!({"apiVersion": rbac_v1, "kind": "ClusterRole", "metadata": {"name": role}, "rules": rules}),
        json!({
            "apiVersion": rbac_v1,
            "kind": "ClusterRoleBinding",
            "metadata": {"name": role},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }),
    ]
}
