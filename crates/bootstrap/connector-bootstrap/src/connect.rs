//! Builds a client for the cluster that a provider config names.

use anyhow::{Context, Result, ensure};
use bootstrap_api_types::ProviderConfigSpec;
use kube::Config;
use longeron::{Connect, Inputs, Source, async_trait};

use crate::{
    discovery::Discovery,
    kubeconfig,
    target::{MAX_REPLY_MIB, Target},
    token::UID_LABEL,
};

/// Connects to Kubernetes clusters.
#[derive(Debug)]
pub struct Clusters;

#[async_trait]
impl Connect for Clusters {
    type Config = ProviderConfigSpec;
    type Client = Target;

    fn sources(&self, config: &ProviderConfigSpec) -> Result<Vec<Source>> {
        Ok(vec![config.credentials.required()?])
    }

    async fn connect(&self, spec: &ProviderConfigSpec, inputs: &Inputs) -> Result<Target> {
        let mut config = match spec.credentials.required()? {
            Source::Identity => Config::infer().await.context("cannot find the provider's own cluster")?,
            source => kubeconfig::load(inputs.bytes(&source)?).with_context(|| format!("cannot use {source}"))?,
        };
        // The client must not retry, because only the reconciler knows which requests are safe to repeat.
        config.default_retry = false;
        let url = config.cluster_url.to_string();
        ensure!(!url.contains('@'), "the server's address must not hold a user name or password");
        let fallback = Discovery::new(&url, config.root_cert.as_deref().unwrap_or_default());
        let client = longeron_kube::internal::connection::client(config).context("cannot use the kubeconfig")?;
        let client = longeron_kube::internal::reply_limit::limited(client, MAX_REPLY_MIB << 20);
        Ok(Target { client, server: url.trim_end_matches('/').into(), endpoint: spec.endpoint.clone(), fallback })
    }

    async fn check(&self, target: &Target) -> Result<()> {
        target.list_tokens(UID_LABEL, "nobody").await.map(drop)
    }

    fn server(&self, target: &Target) -> String {
        target.server.clone()
    }
}
