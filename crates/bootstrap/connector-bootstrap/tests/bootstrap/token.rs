//! A handle on one `BootstrapToken`, with the steps and checks that the tests share.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, Utc};
use longeron_testkit::{Cluster, eventually, that};
use serde_json::{Value, json};

use crate::env::{API, TestEnv, authenticate, client, output};

pub(crate) struct Token {
    pub(crate) env: &'static TestEnv,
    /// The cluster that nodes join with the token.
    pub(crate) target: &'static Cluster,
    pub(crate) name: &'static str,
}

impl Token {
    /// `config` is `default` for the provider's own cluster.
    pub(crate) async fn apply(name: &'static str, config: &str, parameters: Value) -> Result<Self> {
        let env = TestEnv::shared().await?;
        let spec = json!({
            "forProvider": parameters,
            "providerConfigRef": {"name": config},
            "writeConnectionSecretToRef": {"name": format!("join-{name}"), "namespace": "default"},
        });
        let object = json!({"apiVersion": API, "kind": "BootstrapToken", "metadata": {"name": name}, "spec": spec});
        env.local.apply(&object.to_string()).await?;
        Ok(Self { env, target: if config == "default" { env.local } else { &env.remote }, name })
    }

    pub(crate) async fn get(&self) -> Result<Value> {
        self.env.local.get(API, "BootstrapToken", None, self.name).await?.context("it does not exist")
    }

    pub(crate) async fn patch(&self, patch: Value) -> Result<()> {
        self.env.local.patch(API, "BootstrapToken", None, self.name, patch).await.map(drop)
    }

    /// Requests a reconcile, and waits until it has ended.
    pub(crate) async fn reconcile(&self) -> Result<()> {
        let request = fastrand::u64(..).to_string();
        self.patch(json!({"metadata": {"annotations": {"crossplane.io/reconcile-requested-at": request}}})).await?;
        let handled = async || that(self.get().await?["status"]["lastHandledReconcileAt"] == request);
        eventually("the request is handled", handled).await
    }

    /// Pauses or resumes reconciliation.
    pub(crate) async fn pause(&self, is_paused: bool) -> Result<()> {
        self.patch(json!({"metadata": {"annotations": {"crossplane.io/paused": is_paused.then_some("true")}}})).await?;
        if is_paused {
            self.wait_for_condition("Synced", "False", "ReconcilePaused").await
        } else {
            self.reconcile().await
        }
    }

    pub(crate) async fn wait_for_condition(&self, type_: &str, status: &str, text: &str) -> Result<()> {
        eventually(&format!("{type_} is {status}, saying {text:?}"), async || {
            check_condition(&self.get().await?, type_, status, text)
        })
        .await
    }

    pub(crate) async fn wait_for_consumed(&self, consumed: bool) -> Result<()> {
        let matches = async || that(self.get().await?["status"]["atProvider"]["consumed"] == consumed);
        eventually(&format!("consumed is {consumed}"), matches).await
    }

    /// One key of the connection Secret.
    pub(crate) async fn detail(&self, key: &str) -> Result<String> {
        let secret = self.env.local.get("v1", "Secret", Some("default"), &format!("join-{}", self.name)).await?;
        decode(&secret.context("there is no connection Secret")?, key)
    }

    /// The published token, once the API server accepts it.
    pub(crate) async fn wait_for_valid_token(&self) -> Result<String> {
        eventually("the published token works", async || {
            let token = self.detail("token").await?;
            authenticate(self.target, &token).await?.map(|_| token).context("it is refused")
        })
        .await
    }

    pub(crate) async fn wait_for_rejection(&self, token: &str) -> Result<()> {
        eventually("the token is refused", async || that(authenticate(self.target, token).await?.is_none())).await
    }

    /// The object's token Secrets in the target cluster.
    pub(crate) async fn secrets(&self) -> Result<Vec<Value>> {
        let uid = self.get().await?["metadata"]["uid"].take();
        let mut secrets = self.target.list("v1", "Secret", Some("kube-system")).await?;
        secrets.retain(|it| it["metadata"]["labels"]["longeron.dev/bootstrap-token-uid"] == uid);
        Ok(secrets)
    }

    pub(crate) async fn expiry(&self, token: &str) -> Result<DateTime<Utc>> {
        let secret = self.target.get("v1", "Secret", Some("kube-system"), &secret_name(token)).await?;
        Ok(decode(&secret.context("its Secret is gone")?, "expiration")?.parse()?)
    }

    /// Sets or removes a key of the token's Secret directly in the target cluster.
    pub(crate) async fn edit_secret(&self, token: &str, key: &str, value: Option<&str>) -> Result<()> {
        let patch = json!({"data": {key: value.map(|it| BASE64_STANDARD.encode(it))}});
        self.target.patch("v1", "Secret", Some("kube-system"), &secret_name(token), patch).await.map(drop)
    }

    pub(crate) async fn remove_secret(&self, token: &str) -> Result<()> {
        self.target.remove("v1", "Secret", Some("kube-system"), &secret_name(token)).await
    }

    /// Asks for a kubelet's certificate with the token, and has it approved and issued.
    pub(crate) async fn issue_certificate(&self, token: &str, node: &str) -> Result<()> {
        let (key, mut subject) = (rcgen::KeyPair::generate()?, rcgen::CertificateParams::default());
        subject.distinguished_name.push(rcgen::DnType::CommonName, format!("system:node:{node}"));
        let spec = json!({
            "request": BASE64_STANDARD.encode(subject.serialize_request(&key)?.pem()?),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["client auth"],
        });
        let body = json!({"metadata": {"name": node}, "spec": spec}).to_string();
        let request = kube::core::Request::new("/apis/certificates.k8s.io/v1/certificatesigningrequests");
        client(self.target, token).await?.request::<Value>(request.create(&Default::default(), body.into())?).await?;
        output(self.target.kubectl().args(["certificate", "approve", node]))?;
        let status = json!({"status": {"certificate": BASE64_STANDARD.encode(subject.self_signed(&key)?.pem())}});
        self.target
            .patch_status("certificates.k8s.io/v1", "CertificateSigningRequest", None, node, status)
            .await
            .map(drop)
    }

    /// Deletes a node's certificate request, as Kubernetes does an hour after approving it.
    pub(crate) async fn delete_csr(&self, node: &str) -> Result<()> {
        self.target.remove("certificates.k8s.io/v1", "CertificateSigningRequest", None, node).await
    }

    pub(crate) async fn add_node(&self, node: &str) -> Result<()> {
        let metadata = json!({"name": node, "labels": {"pool": self.name}});
        self.target.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}).to_string()).await
    }

    /// Deletes the object, and checks that these tokens are revoked and were never in status, logs or Events.
    pub(crate) async fn delete_and_check(self, tokens: &[&str]) -> Result<()> {
        let (local, object) = (self.env.local, self.get().await?);
        local.remove(API, "BootstrapToken", None, self.name).await?;
        eventually("it is gone", async || that(local.get(API, "BootstrapToken", None, self.name).await?.is_none()))
            .await?;
        let shown = format!("{object}{}{}", self.env.provider.output(), json!(local.list("v1", "Event", None).await?));
        for token in tokens {
            ensure!(self.expiry(token).await.is_err(), "a token's Secret is left");
            ensure!(!shown.contains(&token[7..]), "a token shows in status, the log or an Event");
            self.wait_for_rejection(token).await?;
        }
        Ok(())
    }
}

pub(crate) fn check_condition(object: &Value, type_: &str, status: &str, text: &str) -> Result<()> {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let matches = conditions.any(|it| it["type"] == type_ && it["status"] == status && it.to_string().contains(text));
    ensure!(matches, "the status is {}", object["status"]);
    Ok(())
}

pub(crate) fn decode(secret: &Value, key: &str) -> Result<String> {
    let encoded = secret["data"][key].as_str().with_context(|| format!("there is no {key}"))?;
    Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
}

pub(crate) fn secret_name(token: &str) -> String {
    format!("bootstrap-token-{}", &token[..6])
}
