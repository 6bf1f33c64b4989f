//! A namespace that holds runners, their config, its credential and its CA.

use std::time::Duration;

use anyhow::{Result, ensure};
use longeron_testkit::that;
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, JobState};

use crate::e2e::{
    gitlab::GitLab,
    kubectl::{all, apply, gone, kubectl, secret_value, until},
};

pub(crate) struct Team {
    pub(crate) namespace: String,
    pub(crate) gitlab: GitLab,
    domain: String,
}

impl Team {
    /// Makes the namespace, with a provider config, a credential and a CA. The config is called `gitlab`.
    pub(crate) async fn new(domain: &str, gitlab: GitLab) -> Result<Self> {
        Self::make(domain, gitlab, true).await
    }

    /// Like `new`, but the config skips TLS verification, since the Go provider takes no CA.
    pub(crate) async fn unverified(domain: &str, gitlab: GitLab) -> Result<Self> {
        Self::make(domain, gitlab, false).await
    }

    async fn make(domain: &str, gitlab: GitLab, verify: bool) -> Result<Self> {
        let trust = if verify { "caBundle" } else { "insecureSkipVerify" };
        let namespace = format!("longeron-e2e-{:08x}", fastrand::u32(..));
        let metadata = |name| json!({"name": name, "namespace": namespace});
        let selector = |name, key| json!({"name": name, "namespace": namespace, "key": key});
        apply(&[
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("credential"), "stringData": {"token": ADMIN_TOKEN}}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("ca"), "data": {"ca.crt": gitlab.authority}}),
            json!({
                "apiVersion": format!("gitlab.m.{domain}/v1beta1"),
                "kind": "ProviderConfig",
                "metadata": metadata("gitlab"),
                "spec": {
                    "baseURL": gitlab.url,
                    trust: if verify { json!({"configMapKeyRef": selector("ca", "ca.crt")}) } else { json!(true) },
                    "credentials": {"source": "Secret", "secretRef": selector("credential", "token")},
                },
            }),
        ])
        .await?;
        Ok(Self { namespace, gitlab, domain: domain.into() })
    }

    /// The manifest of a runner in `projects`, `groups` or `instance`, whose Secret has its name.
    pub(crate) fn runner(&self, scope: &str, name: &str, parameters: Value) -> Value {
        json!({
            "apiVersion": format!("{scope}.gitlab.m.{}/v1alpha1", self.domain),
            "kind": "Runner",
            "metadata": {"name": name, "namespace": self.namespace},
            "spec": {
                "forProvider": parameters,
                "providerConfigRef": {"kind": "ProviderConfig", "name": "gitlab"},
                "writeConnectionSecretToRef": {"name": name},
            },
        })
    }

    /// Arguments for kubectl that name `what` in this namespace. `DOMAIN` is replaced by our API groups' suffix.
    pub(crate) fn args(&self, what: &str) -> String {
        format!("-n {} {}", self.namespace, what.replace("DOMAIN", &format!("gitlab.m.{}", self.domain)))
    }

    /// Waits until the Secret's token is one that GitLab accepts, and returns it.
    pub(crate) async fn working_token(&self, secret: &str) -> Result<String> {
        until(&format!("the token in {secret} works"), async || {
            let token = secret_value(&self.args(&format!("secret {secret}")), "token").await?;
            ensure!(self.gitlab.sim.accepts(&token).is_some(), "GitLab refuses it");
            Ok(token)
        })
        .await
    }

    /// Queues a job, and waits until it has passed.
    pub(crate) async fn run_a_job(&self, project: u64) -> Result<()> {
        let (sim, id) = (&self.gitlab.sim, self.gitlab.sim.add_job(project, &[], Duration::from_secs(1)));
        until("a job passes", async || that(sim.jobs().iter().any(|it| it.id == id && it.state == JobState::Success)))
            .await
    }

    /// The name and `resourceVersion` of everything that these arguments to `kubectl get` name.
    pub(crate) async fn versions(&self, whats: &[&str]) -> Result<Vec<String>> {
        let mut versions = Vec::new();
        for what in whats {
            let objects = all(&self.args(what)).await?;
            ensure!(!objects.is_empty(), "there is no {what}");
            versions.extend(
                objects.iter().map(|it| format!("{} {}", it["metadata"]["name"], it["metadata"]["resourceVersion"])),
            );
        }
        Ok(versions)
    }

    pub(crate) async fn start_deletion(&self) -> Result<()> {
        kubectl(&format!("delete namespace {} --wait=false --ignore-not-found", self.namespace)).await.map(drop)
    }

    /// Deletes the namespace, waits until it is gone, and checks that GitLab has only `orphans` runners left.
    pub(crate) async fn delete_namespace(&self, orphans: usize) -> Result<()> {
        self.start_deletion().await?;
        gone(&format!("namespace {}", self.namespace)).await?;
        let left = self.gitlab.sim.runner_count();
        ensure!(left == orphans, "GitLab has {left} runners left, not {orphans}");
        Ok(())
    }
}
