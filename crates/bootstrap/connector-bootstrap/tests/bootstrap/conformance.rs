//! The conformance suite, with a second cluster as the external service.

use std::{collections::BTreeMap, process::Command};

use anyhow::{Context, Result, ensure};
use longeron::async_trait;
use longeron_testkit::{
    Cluster, Identity,
    conformance::{External, Service, Site, Story, Suite},
};
use parking_lot::Mutex;
use serde_json::{Value, from_value, json};

use crate::{
    env::{BINARY, TestEnv, authenticate, credential},
    token::decode,
};

/// One run's part of the target cluster: the tokens that have its description.
struct Tokens<'a> {
    cluster: &'a Cluster,
    identity: &'a Identity,
    mode: &'static str,
    description: String,
    seen: Mutex<Vec<String>>,
}

impl Tokens<'_> {
    async fn list(&self) -> Result<Vec<Value>> {
        let mut secrets = self.cluster.list("v1", "Secret", Some("kube-system")).await?;
        secrets.retain(|it| decode(it, "description").is_ok_and(|it| it == self.description));
        self.seen.lock().extend(secrets.iter().filter_map(|it| decode(it, "token-secret").ok()));
        Ok(secrets)
    }
}

#[async_trait]
impl Service for Tokens<'_> {
    fn external(&self) -> Result<External> {
        External::kubernetes(self.identity)
    }

    fn prerequisites(&self, site: &Site) -> Vec<Value> {
        let kubeconfig = json!({
            "clusters": [{"name": "target", "cluster": {"server": site.url}}],
            "contexts": [{"name": "target", "context": {"cluster": "target"}}],
        });
        let (secret, spec) = credential("kubeconfig", &site.namespace, &kubeconfig.to_string());
        let api_version = format!("bootstrap.{}/v1alpha1", site.domain);
        vec![
            secret,
            json!({"apiVersion": api_version, "kind": "ProviderConfig", "metadata": {"name": "default"}, "spec": spec}),
        ]
    }

    fn resource(&self, site: &Site) -> Value {
        let spec = json!({
            "forProvider": {"mode": self.mode, "description": self.description},
            "writeConnectionSecretToRef": {"name": "join", "namespace": site.namespace},
        });
        let api_version = format!("bootstrap.{}/v1alpha1", site.domain);
        // All runs share the target cluster, where a restored object searches every token that has its name.
        let metadata = json!({"name": site.namespace});
        json!({"apiVersion": api_version, "kind": "BootstrapToken", "metadata": metadata, "spec": spec})
    }

    fn edit(&self) -> Value {
        json!({"spec": {"forProvider": {"extraGroups": ["system:bootstrappers:edited"]}}})
    }

    async fn things(&self) -> Result<Vec<Value>> {
        Ok(self.list().await?.iter().map(|it| it["data"]["auth-extra-groups"].clone()).collect())
    }

    async fn delete_things(&self) -> Result<()> {
        for secret in self.list().await? {
            self.cluster
                .delete(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": secret["metadata"]}).to_string())
                .await?;
        }
        Ok(())
    }

    async fn verify(&self, details: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        let token = str::from_utf8(details.get("token").context("there is no token")?)?;
        // The API server remembers for a while that a token worked.
        let is_stored =
            self.list().await?.iter().any(|it| decode(it, "token-secret").is_ok_and(|it| token.ends_with(&it)));
        ensure!(is_stored && authenticate(self.cluster, token).await?.is_some(), "the token is refused");
        Ok(())
    }

    fn secrets(&self) -> Vec<String> {
        self.seen.lock().clone()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_single_token_survives_every_fault() -> Result<()> {
    conforms("Single", &[Story::Create, Story::Update, Story::Recreate, Story::Delete], 100).await
}

/// A pool whose Secret is deleted rotates, so that story has every write of a rotation.
#[tokio::test(flavor = "multi_thread")]
async fn a_pool_survives_every_fault_in_a_rotation() -> Result<()> {
    conforms("Pool", &[Story::Recreate], 20).await
}

async fn conforms(mode: &'static str, stories: &[Story], documented: usize) -> Result<()> {
    let cluster = &TestEnv::shared().await?.remote;
    let resources = ["secrets", "nodes", "certificatesigningrequests"];
    let rules: Vec<_> =
        from_value(json!([{"apiGroups": ["", "certificates.k8s.io"], "resources": resources, "verbs": ["*"]}]))?;
    let identity = &cluster.identity(&format!("conformance-{}", mode.to_lowercase()), &rules, &[]).await?;
    let start = async || {
        let description = format!("run {}", fastrand::u64(..));
        Ok(Tokens { cluster, identity, mode, description, seen: Mutex::default() })
    };
    let report = Suite::new(|| Command::new(BINARY)).stories(stories).run(start).await?;
    println!("{mode}\n{report}");
    report.expect_fault_points(documented)
}
