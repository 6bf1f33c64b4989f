//! Erases the type of a provider's config and client.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use longeron_core::{Source, Time, access::AccessRule, wire::digest};
use serde_json::Value;

use super::{AnyClient, client, contained, decode};
use crate::{Area, Check, Connect, Inputs, crd};

/// [`Connect`], given the text of a config's spec.
#[async_trait]
pub(crate) trait AnyConnect: Send + Sync {
    fn sources(&self, spec: &str) -> Result<Vec<Source>>;
    async fn connect(&self, spec: &str, inputs: &Inputs) -> Result<Connection>;
    async fn check(&self, client: &AnyClient) -> Result<()>;
    async fn credential_expiry(&self, client: &AnyClient) -> Result<Option<Time>>;
    async fn diagnose(&self, spec: &str, client: &AnyClient) -> Result<Vec<Check>>;
    async fn areas(&self, client: &AnyClient, chosen: &[(&str, String)]) -> Result<Vec<Area>>;
}

/// A client, its [server](Connect::server), and the digest of its [route](Connect::route).
pub(crate) struct Connection {
    pub(crate) client: AnyClient,
    pub(crate) server: String,
    pub(crate) route: Option<Arc<str>>,
    /// The config's `spec.access`.
    pub(crate) rules: Arc<[AccessRule]>,
}

/// Decodes a config's spec into the provider's part and the access rules.
fn config<C: Connect>(spec: &str) -> Result<(C::Config, Vec<AccessRule>)> {
    let mut spec: serde_json::Map<_, _> = decode("spec", &mut serde_json::Deserializer::from_str(spec))?;
    let is_ours = spec.contains_key(crd::ACCESS) && !crd::has_own_access::<C>();
    let rules = is_ours.then(|| spec.remove(crd::ACCESS)).flatten().map(|rules| decode("spec.access", rules));
    Ok((decode("spec", Value::Object(spec))?, rules.transpose()?.unwrap_or_default()))
}

#[async_trait]
impl<C: Connect> AnyConnect for C {
    fn sources(&self, spec: &str) -> Result<Vec<Source>> {
        contained(|| Connect::sources(self, &config::<C>(spec)?.0))
    }

    async fn connect(&self, spec: &str, inputs: &Inputs) -> Result<Connection> {
        let (config, rules) = config::<C>(spec)?;
        let client = Connect::connect(self, &config, inputs).await?;
        let route = self.route(&config, inputs)?.map(|settings| digest(&settings).into());
        Ok(Connection { server: self.server(&client), client: Arc::new(client), route, rules: rules.into() })
    }

    async fn check(&self, any: &AnyClient) -> Result<()> {
        Connect::check(self, client(any)?).await
    }

    async fn credential_expiry(&self, any: &AnyClient) -> Result<Option<Time>> {
        Connect::credential_expiry(self, client(any)?).await
    }

    async fn diagnose(&self, spec: &str, any: &AnyClient) -> Result<Vec<Check>> {
        Connect::diagnose(self, &config::<C>(spec)?.0, client(any)?).await
    }

    async fn areas(&self, any: &AnyClient, chosen: &[(&str, String)]) -> Result<Vec<Area>> {
        Connect::areas(self, client(any)?, chosen).await
    }
}
