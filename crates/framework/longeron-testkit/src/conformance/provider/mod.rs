//! The stories of one managed resource, for any provider that is built on Longeron.

mod lane;
mod outcome;
mod restore;
mod scenario;

use std::{
    collections::BTreeMap,
    process::Command,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use self::{
    lane::{Lane, POLL},
    scenario::Telling,
};
use super::{External, Faults, Report};

/// Runs spend most of their time waiting, so several share even a small machine.
const LANES: usize = 4;

/// A fresh instance of the external service, and the objects that use it. Each run gets its own.
#[async_trait]
pub trait Service: Sync {
    /// Where it is, and which requests to it are writes. The provider must reach it at the [site's](Site::url) URL.
    fn external(&self) -> Result<External>;

    /// The provider config, and whatever else must exist before the resource.
    fn prerequisites(&self, site: &Site) -> Vec<Value>;

    /// The managed resource. Its connection Secret must be in the site's namespace.
    fn resource(&self, site: &Site) -> Value;

    /// A merge patch to the resource that calls for an update.
    fn edit(&self) -> Value;

    /// The settings of every external thing, without IDs, times or anything else that differs between runs.
    async fn things(&self) -> Result<Vec<Value>>;

    /// Deletes every external thing, behind the provider's back.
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

/// Something that happens to a managed resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Story {
    /// It is applied.
    Create,
    /// Its spec is [edited](Service::edit).
    Update,
    /// A new token is asked for. Leave this out for a kind that has none.
    Rotate,
    /// The external thing is deleted from outside.
    Recreate,
    /// It is deleted.
    Delete,
    /// It is backed up with its Secret and its [prerequisites](Service::prerequisites), lost, restored and deleted.
    ///
    /// The restore is done as by Velero and as by `kubectl apply`, in several orders, with the provider running and
    /// stopped. The object must carry on with the same external thing and the same connection details.
    Restore,
}

/// The suite for one provider binary.
#[must_use]
pub struct Suite {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    stories: Vec<Story>,
    faults: Faults,
}

impl Suite {
    /// `command` runs a binary built on `longeron::Provider::main`. The suite adds flags that shorten its waits.
    pub fn new(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        let stories = vec![Story::Create, Story::Update, Story::Rotate, Story::Recreate, Story::Delete];
        Self { command: Box::new(command), stories, faults: Faults::new(POLL) }
    }

    /// Runs only these stories. [`Story::Delete`] brings [`Story::Restore`] with it, which ends in a deletion.
    pub fn stories(self, stories: &[Story]) -> Self {
        Self { stories: stories.into(), ..self }
    }

    /// How long a run may take to end well. The default is a minute.
    pub fn patience(self, patience: Duration) -> Self {
        Self { faults: self.faults.patience(patience), ..self }
    }

    /// Runs the suite on the [shared cluster](crate::Cluster::shared).
    ///
    /// # Errors
    ///
    /// At the first run that fails, with its fault, what was wrong, its writes and the end of the provider's log.
    pub async fn run<S: Service>(&self, start: impl AsyncFn() -> Result<S>) -> Result<Report> {
        let lanes = Mutex::new(Vec::new());
        let open = async || {
            let lane = Arc::new(Lane::open(self).await?);
            lanes.lock().unwrap_or_else(PoisonError::into_inner).push(lane.clone());
            Ok(lane)
        };
        let tell = async |lane: Arc<Arc<_>>, story| Telling::new(Arc::clone(&lane), start().await?, story).await;
        let faulted: Vec<_> = self.stories.iter().copied().filter(|story| *story != Story::Restore).collect();
        let mut report = self.faults.run(&faulted, LANES, open, tell).await?;
        if self.stories.iter().any(|story| matches!(story, Story::Delete | Story::Restore)) {
            let lanes = lanes.into_inner().unwrap_or_else(PoisonError::into_inner);
            report.restores = restore::run(lanes, &start, &self.faults.setting()).await?;
        }
        Ok(report)
    }
}
