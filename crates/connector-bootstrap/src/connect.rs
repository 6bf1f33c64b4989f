//! From a provider config to a client of its cluster.

use anyhow::{Context, Result, anyhow, ensure};
use bootstrap_api_types::ProviderConfigSpec;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use longeron::{Connect, Inputs, Source, async_trait};

use crate::{Target, discovery::Discovery};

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
            source => load(inputs.text(&source)?).await.with_context(|| format!("cannot use {source}"))?,
        };
        // The reconciler decides what is safe to repeat.
        config.default_retry = false;
        let url = config.cluster_url.to_string();
        ensure!(!url.contains('@'), "the server's address must not hold a user name or password");
        let own = Discovery::new(&url, config.root_cert.as_deref().unwrap_or_default());
        let client =
            config.try_into().map_err(|_| anyhow!("the kubeconfig's certificates, key or proxy are not valid"))?;
        Ok(Target { client, server: url.trim_end_matches('/').into(), endpoint: spec.endpoint.clone(), own })
    }

    async fn check(&self, target: &Target) -> Result<()> {
        target.tokens_of("nobody").await.map(drop)
    }

    fn server(&self, target: &Target) -> String {
        target.server.clone()
    }
}

/// Errors never quote the text, which holds a credential.
async fn load(text: &str) -> Result<Config> {
    let kubeconfig = Kubeconfig::from_yaml(text).map_err(|_| anyhow!("it is not a kubeconfig in YAML or JSON"))?;
    // Whoever can write the Secret would otherwise run commands in the provider's pod, or be sent its files.
    let users = kubeconfig.auth_infos.iter().filter_map(|it| it.auth_info.as_ref()).flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]
    });
    let clusters = kubeconfig.clusters.iter().filter_map(|it| it.cluster.as_ref());
    for (field, is_set) in users.chain(clusters.map(|it| ("certificate-authority", it.certificate_authority.is_some())))
    {
        ensure!(!is_set, "it has {field}, which names a command or a file: use token, or the fields that end in -data");
    }
    let only_context = kubeconfig.contexts.first().filter(|_| kubeconfig.contexts.len() == 1).map(|it| it.name.clone());
    let options = KubeConfigOptions { context: only_context, ..KubeConfigOptions::default() };
    let loaded = Config::from_custom_kubeconfig(kubeconfig, &options).await;
    loaded.map_err(|_| {
        anyhow!("its current-context must name a cluster with a valid server and certificate-authority-data")
    })
}
