//! What a provider's author tells the suite about the external service.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use serde_json::Value;

use crate::conformance::scenario::External;

/// A fresh instance of the external service, and the objects that use it. Each run gets its own.
///
/// A method that has a default is needed only for the stories that use it.
#[async_trait]
pub trait Service: Sync {
    /// Where the service is, and which requests to it are writes. The provider must reach it at the [site's](Site::url) URL.
    fn external(&self) -> Result<External>;

    /// The provider config, and whatever else must exist before the resource.
    fn prerequisites(&self, site: &Site) -> Vec<Value>;

    /// The managed resource. Any connection Secret must be in the site's namespace.
    fn resource(&self, site: &Site) -> Value;

    /// A merge patch to the resource that calls for an update.
    fn edit(&self) -> Value {
        Value::Null
    }

    /// The settings of every external resource, without IDs, times or anything else that differs between runs.
    async fn things(&self) -> Result<Vec<Value>>;

    /// Deletes every external resource, without going through the provider.
    async fn delete_things(&self) -> Result<()> {
        bail!("this story needs Service::delete_things")
    }

    /// Fails unless these connection details work.
    async fn verify(&self, details: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        ensure!(details.is_empty(), "the resource has connection details, so implement Service::verify");
        Ok(())
    }

    /// Makes an external resource, without going through the provider, that has the name which the resource asks for.
    async fn take_name(&self, _site: &Site) -> Result<()> {
        bail!("this story needs Service::take_name")
    }

    /// The Secret that the resource's spec names, if any, before or after it [is changed](crate::conformance::Story::ChangeSource).
    ///
    /// The change must show in [`things`](Self::things) or in the connection details.
    fn source(&self, _site: &Site, _is_changed: bool) -> Option<Value> {
        None
    }

    /// From now on, answers each create, update and delete with an operation that takes this long.
    async fn slow_down(&self, _duration: Duration) -> Result<()> {
        bail!("this story needs Service::slow_down")
    }

    /// Whether a token is replaced by a successor. A create whose reply is lost then rightly ends with a former resource.
    fn has_successors(&self) -> bool {
        false
    }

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

impl Site {
    /// The port in [`url`](Self::url), whose host is always 127.0.0.1.
    pub fn port(&self) -> Option<u16> {
        self.url.rsplit_once(':')?.1.parse().ok()
    }
}
