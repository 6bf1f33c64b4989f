//! The key that the provider seals claims with. It is kept in a Secret in the provider's own namespace.

use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use longeron_core::wire::SealKey;
use longeron_kube::internal::cluster::{Api, Key, Object, Write, own_namespace};
use tokio::sync::OnceCell;

use crate::family::{Family, Scope};

const FIELD: &str = "key";

/// Reads the key once, and makes it if there is none.
pub(crate) struct SealKeySecret {
    api: Api,
    secret: Key,
    loaded: OnceCell<Arc<SealKey>>,
}

impl SealKeySecret {
    pub(crate) fn new(client: &kube::Client, family: &Family) -> Self {
        let name = format!("longeron-seal-{}", family.group(Scope::Cluster));
        let secret = Key::new(Some(&own_namespace(client)), &name);
        Self { api: Api::of::<Secret>(client), secret, loaded: OnceCell::new() }
    }

    pub(crate) async fn key(&self) -> Result<Arc<SealKey>> {
        let loaded = self.loaded.get_or_try_init(|| self.load()).await;
        loaded.cloned().with_context(|| format!("cannot use the provider's own Secret {}", self.secret))
    }

    /// Reads the key of a provider that runs in `namespace`, so that [`key`](Self::key) makes none. If that fails, a
    /// [stand-in](SealKey::stand_in) is used, and the error says why.
    pub(crate) async fn borrow_from(&self, namespace: &str) -> Result<()> {
        let secret = Key::new(Some(namespace), &self.secret.name);
        let read = async { key_in(&self.api.get(&secret).await?.context("it does not exist")?) }.await;
        self.loaded.get_or_init(async || read.as_ref().map_or_else(|_| SealKey::stand_in().into(), Arc::clone)).await;
        read.map(drop).with_context(|| format!("cannot read the provider's Secret {secret}"))
    }

    async fn load(&self) -> Result<Arc<SealKey>> {
        match self.api.get(&self.secret).await? {
            Some(secret) => key_in(&secret),
            None => key_in(&self.create().await?),
        }
    }

    async fn create(&self) -> Result<Object> {
        let mut bytes = [0; SealKey::LENGTH];
        getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot get random bytes: {error}"))?;
        let data = Some([(FIELD.into(), ByteString(bytes.into()))].into());
        let body = Secret { immutable: Some(true), data, ..Secret::default() };
        match self.api.create(&self.secret, body, Write::Plain).await {
            Err(error) if error.is_conflict() => self.api.get(&self.secret).await?.context("it has just been deleted"),
            created => Ok(created?),
        }
    }
}

fn key_in(secret: &Object) -> Result<Arc<SealKey>> {
    let bytes = secret.secret_data().remove(FIELD).and_then(|bytes| bytes.try_into().ok());
    let bytes = bytes.context("it holds no valid key: delete it, and another is made")?;
    Ok(Arc::new(SealKey::new(bytes, secret.meta.creation_timestamp)))
}
