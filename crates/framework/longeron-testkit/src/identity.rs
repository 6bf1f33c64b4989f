//! Service accounts with chosen rights, such as those that Crossplane gives a provider.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::Cluster;
use crate::access::Access;
use crate::audit::{self, ApiRequest};
use crate::poll::Wait;

const NAMESPACE: &str = "crossplane-system";
const RBAC: &str = "rbac.authorization.k8s.io";

/// Longer than any cluster is left running.
const TOKEN_SECONDS: u32 = 365 * 24 * 60 * 60;

/// A service account for a controller to run as, valid while the cluster lives.
///
/// Made by [`Cluster::identity`], [`Cluster::provider_identity`] or [`Cluster::identity_of`].
#[derive(Clone)]
pub struct Identity {
    username: String,
    kubeconfig: PathBuf,
    access: Access,
}

impl Identity {
    /// The path of a self-contained kubeconfig. As in a Pod, its namespace is the [account's](Self::namespace).
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Makes a client that never retries. It works only as long as the calling runtime does.
    pub fn client(&self) -> Result<kube::Client> {
        self.access.client()
    }

    /// The name that the API server knows it by: `system:serviceaccount:NAMESPACE:NAME`.
    pub fn username(&self) -> &str {
        &self.username
    }

    /// The namespace that its service account is in.
    pub fn namespace(&self) -> &str {
        &self.access.namespace
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("username", &self.username).finish_non_exhaustive()
    }
}

impl Cluster {
    /// Makes the service account `name` in a namespace of the same name, and waits until it has `cluster_rules`
    /// everywhere and `own_namespace_rules` there.
    ///
    /// Calling it again with that name replaces the rules, for the identities that were returned before too.
    pub async fn identity(
        &self,
        name: &str,
        cluster_rules: &[PolicyRule],
        own_namespace_rules: &[PolicyRule],
    ) -> Result<Identity> {
        let role = format!("longeron-testkit:{name}");
        let everywhere = grant("ClusterRole", json!({"name": role}), cluster_rules, name, name);
        let in_namespace = grant("Role", json!({"name": role, "namespace": name}), own_namespace_rules, name, name);
        for object in [account(name, name), everywhere, in_namespace].concat() {
            self.apply_object(&object).await?;
        }
        let identity = self.identity_of(name, name).await?;
        self.await_granted(&identity, None, cluster_rules).await?;
        self.await_granted(&identity, Some(name), own_namespace_rules).await?;
        Ok(identity)
    }

    /// Makes the service account `name` in `crossplane-system`, and waits until it has exactly the rights that
    /// Crossplane grants a `safe-start` provider whose package holds `crds`.
    ///
    /// It may read and write those kinds but not delete them; do anything to Secrets, ConfigMaps, core Events and
    /// Leases; and read CRDs. Use a different name in each test that looks at [`requests`](Self::requests).
    pub async fn provider_identity(&self, name: &str, crds: &[CustomResourceDefinition]) -> Result<Identity> {
        for object in provider_account(NAMESPACE, name, crds) {
            self.apply_object(&object).await?;
        }
        let identity = self.identity_of(NAMESPACE, name).await?;
        self.await_granted(&identity, None, &provider_rules(crds)).await?;
        Ok(identity)
    }

    /// Every request that `identity` has made, in the order they were answered.
    ///
    /// A request may be logged a moment after its reply, so look for one with [`eventually`](crate::eventually).
    pub fn requests(&self, identity: &Identity) -> Result<Vec<ApiRequest>> {
        audit::read_requests(self.dir.path(), identity.username())
    }

    /// The identity of a service account that exists, with whatever roles are bound to it.
    pub async fn identity_of(&self, namespace: &str, name: &str) -> Result<Identity> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let reply = self.admin.post(&path, &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}})).await?;
        let token = reply["status"]["token"].as_str().context("the API server issued no token")?;
        let access = self.access.with_token(token, namespace);
        // A new file each time, so that a running controller never sees its kubeconfig half rewritten.
        let file = tempfile::Builder::new().prefix(name).suffix(".kubeconfig").tempfile_in(self.dir.path())?;
        let kubeconfig = file.into_temp_path().keep()?;
        std::fs::write(&kubeconfig, access.kubeconfig()?)?;
        Ok(Identity { username: format!("system:serviceaccount:{namespace}:{name}"), kubeconfig, access })
    }

    async fn await_granted(&self, identity: &Identity, namespace: Option<&str>, rules: &[PolicyRule]) -> Result<()> {
        let mut wait = Wait::until("the role takes effect");
        while wait.attempt(self.check_granted(identity, namespace, rules)).await?.is_none() {}
        Ok(())
    }

    /// Sends a SubjectAccessReview as the administrator, so that the audit log holds only the controller's requests.
    async fn check_granted(&self, identity: &Identity, namespace: Option<&str>, rules: &[PolicyRule]) -> Result<()> {
        for rule in rules.iter().filter(|rule| rule.resources.is_some()).map(|rule| json!(rule)) {
            let sample = json!({
                "namespace": namespace,
                "group": rule["apiGroups"][0],
                "resource": rule["resources"][0],
                "name": rule["resourceNames"][0],
                "verb": rule["verbs"][0],
            });
            let review = json!({"spec": {"user": identity.username, "resourceAttributes": sample}});
            let reply = self.admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await?;
            ensure!(reply["status"]["allowed"] == true, "not allowed yet: {sample}");
        }
        Ok(())
    }
}

fn provider_rules(crds: &[CustomResourceDefinition]) -> Vec<PolicyRule> {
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

fn rule(groups: &[&str], resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
    let (api_groups, resources) = (Some(owned(groups)), Some(owned(resources)));
    PolicyRule { api_groups, resources, verbs: owned(verbs), ..PolicyRule::default() }
}

/// The objects behind [`Cluster::provider_identity`], for use on another cluster: a namespace, a service account, a
/// ClusterRole and its binding.
pub fn provider_account(namespace: &str, name: &str, crds: &[CustomResourceDefinition]) -> Vec<Value> {
    let role = json!({"name": format!("crossplane:provider:{name}:system")});
    [account(namespace, name), grant("ClusterRole", role, &provider_rules(crds), namespace, name)].concat()
}

fn account(namespace: &str, name: &str) -> [Value; 2] {
    [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}),
    ]
}

/// A role of this `kind`, and its binding to the service account `name` in `namespace`.
fn grant(kind: &str, metadata: Value, rules: &[PolicyRule], namespace: &str, name: &str) -> [Value; 2] {
    let rbac_v1 = format!("{RBAC}/v1");
    [
        json!({"apiVersion": rbac_v1, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": rbac_v1,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": metadata["name"]},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }),
    ]
}
