//! What a provider's author tells the suite about the external service.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use crate::conformance::scenario::External;

/// A fresh instance of the external service, and the objects that use it. Each run gets its own.
#[async_trait]
pub trait Service: Sync {
    /// Where the service is, and which requests to it are writes. The provider must reach it at the [site's](Site::url) URL.
    fn external(&self) -> Result<External>;

    /// The provider config, and whatever else must exist before the resource.
    fn prerequisites(&self, site: &Site) -> Vec<Value>;

    /// The managed resource. Its connection Secret must be in the site's namespace.
    fn resource(&self, site: &Site) -> Value;

    /// A merge patch to the resource that calls for an update.
    fn edit(&self) -> Value;

    /// The settings of every external resource, without IDs, times or anything else that differs between runs.
    async fn things(&self) -> Result<Vec<Value>>;

    /// Deletes every external resource, without going through the provider.
    async fn delete_things(&self) -> Result<()>;

    /// Fails unless these connection details work.
    async fn verify(&self, details: &BTreeMap<String, Vec<u8>>) -> Result<()>;

    /// Text that must never be shown: the credential, and each token or the prefix that all tokens have.
    fn secrets(&self) -> Vec<String>;
}

/// Where one run's objects go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Site {
    /// The provider's `--api-domain`.
    pub domain: String,
    /// A namespace of the run's own.
    pub namespace: String,
    /// The address at which the provider must reach the service.
    pub url: String,
}
