use anyhow::Result;
use async_trait::async_trait;
use longeron_core::{Source, Time, Version};
use prometheus_client::registry::Registry;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Area, AreaFlag, Check, Inputs, Options};

/// Turns a provider config into a client.
///
/// The reconciler reads what the config names, keeps tenants to their own namespace, and keeps a finalizer on those
/// Secrets and ConfigMaps while they are in use. A client is shared by every object that uses the config, and is
/// replaced when the config or anything it names changes.
#[async_trait]
pub trait Connect: Send + Sync + 'static {
    /// `spec` of the provider-config kinds. Doc comments on its fields become the CRDs' descriptions.
    type Config: DeserializeOwned + JsonSchema + Send + Sync;
    /// What connectors are given.
    type Client: Send + Sync + 'static;

    /// The API version of the provider-config kinds.
    const VERSION: &str = "v1alpha1";
    /// More API versions of those kinds, which have the same fields.
    const OTHER_VERSIONS: &[Version] = &[];

    /// The flags with which `import` is told where to look. If there are any, at least one must be given.
    const AREA_FLAGS: &[AreaFlag] = &[];

    /// Learns the provider's settings, such as the [time that a call may take](Options::call_timeout). Called once, at
    /// start.
    fn configure(&mut self, _options: &Options) {}

    /// Everything outside the config that `connect` needs. Read nothing by any other route: tenancy is checked here.
    fn sources(&self, config: &Self::Config) -> Result<Vec<Source>>;

    /// Builds a client. It should not need the server to be up.
    async fn connect(&self, config: &Self::Config, inputs: &Inputs) -> Result<Self::Client>;

    /// Tests the credential. The result is the config's `Ready` condition, and stops nothing.
    ///
    /// It is called for each new client, and then once per poll interval. After it has succeeded, it is left out for
    /// as long as observations through the client succeed, because they prove the credential too.
    async fn check(&self, _client: &Self::Client) -> Result<()> {
        Ok(())
    }

    /// When the credential stops working, if the server says. Called up to once per poll interval while the
    /// credential works, so keep the answer for a while.
    ///
    /// It is shown in the config's status and in a metric, with a warning from 14 days before.
    async fn credential_expiry(&self, _client: &Self::Client) -> Result<Option<Time>> {
        Ok(None)
    }

    /// What the subcommand `check` is to say beyond the results of [`check`](Self::check) and
    /// [`credential_expiry`](Self::credential_expiry). Called only if the credential works. It must change nothing.
    async fn diagnose(&self, _config: &Self::Config, _client: &Self::Client) -> Result<Vec<Check>> {
        Ok(Vec::new())
    }

    /// Every area that `import` is to search, with each before those inside it. By default, the server is one area.
    ///
    /// `chosen` has the name and the value of each of the [`AREA_FLAGS`](Self::AREA_FLAGS) that was given.
    async fn areas(&self, _client: &Self::Client, _chosen: &[(&str, String)]) -> Result<Vec<Area>> {
        Ok(vec![Area::default()])
    }

    /// The server's address in one fixed spelling, with no final slash and no credential.
    ///
    /// It is recorded with each external name. If it changes, objects stop until their user confirms.
    fn server(&self, _client: &Self::Client) -> String {
        String::new()
    }

    /// The settings of this config through which its author could answer in the [server](Self::server)'s place, such as
    /// a proxy or a certificate authority. `None` if it has none.
    ///
    /// What an object learns through a namespaced config with such settings gives it no rights against other objects.
    fn route(&self, _config: &Self::Config, _inputs: &Inputs) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Adds the provider's own metrics. Called once, at start.
    fn register_metrics(&self, _registry: &mut Registry) {}
}
