//! How one user reaches the API server: as a client, or as a kubeconfig.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{Client, Config};
use rcgen::Certificate;
use serde_json::{Value, json};

use crate::pki::Authority;

#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) url: String,
    authority: Certificate,
    /// The `user` section of a kubeconfig.
    user: Value,
    pub(crate) namespace: String,
}

impl Access {
    pub(crate) fn admin(port: u16, authority: &Authority) -> Result<Self> {
        let admin = authority.issue_admin()?;
        Ok(Self {
            url: format!("https://127.0.0.1:{port}"),
            authority: authority.certificate().clone(),
            user: json!({
                "client-certificate-data": BASE64_STANDARD.encode(admin.certificate),
                "client-key-data": BASE64_STANDARD.encode(admin.key),
            }),
            namespace: "default".into(),
        })
    }

    /// The same server, as another user.
    pub(crate) fn with_token(&self, token: &str, namespace: &str) -> Self {
        Self { user: json!({"token": token}), namespace: namespace.into(), ..self.clone() }
    }

    /// Built without the kubeconfig, since loading one would send loopback traffic to `HTTPS_PROXY`.
    pub(crate) fn client(&self) -> Result<Client> {
        tokio::runtime::Handle::try_current().context("a client can only be made inside a Tokio runtime")?;
        let mut config = Config::new(self.url.parse()?);
        config.root_cert = Some(vec![self.authority.der().to_vec()]);
        config.auth_info = serde_json::from_value(self.user.clone())?;
        config.default_namespace = self.namespace.clone();
        config.default_retry = false;
        Client::try_from(config).context("cannot build a Kubernetes client")
    }

    /// A kubeconfig that refers to no other file, so that it can be copied or put in a Secret.
    pub(crate) fn kubeconfig(&self) -> Result<String> {
        let authority = BASE64_STANDARD.encode(self.authority.pem());
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": "test", "user": self.user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": self.namespace}}],
        });
        Ok(serde_json::to_string_pretty(&kubeconfig)?)
    }
}
