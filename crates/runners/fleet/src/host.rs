//! What a reconcile needs from the process that runs it.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use chrono::Utc;
use kube::core::ApiResource;
use longeron_core::{Time, plan::Event, wire::Meta};
use longeron_kube::internal::{
    cluster::{DependencyWatch, Key, Object, Store},
    controller::Context,
    queue::Queue,
    tracking::TrackingKeys,
};
use serde_json::Value;

/// The manager's [`Context`] and the clock. The model test has its own, with a cluster in memory.
#[async_trait]
pub(crate) trait Host: Send + Sync {
    fn now(&self) -> Time;

    fn client(&self) -> &kube::Client;

    /// The watch on Secrets, which all controllers of the process share.
    fn secrets(&self) -> &Arc<DependencyWatch>;

    fn queue(&self) -> Arc<Queue<Key>>;

    fn tracking_keys(&self) -> &TrackingKeys;

    /// The first delay after a failure.
    fn retry(&self) -> Duration;

    /// How long a restore from a backup may take.
    fn restore_window(&self) -> Duration;

    /// Records an Event.
    async fn record(&self, kind: &ApiResource, about: &Meta, event: &Event);

    /// Writes a fleet's status if it is new, and an Event if `Synced` has new trouble to tell.
    async fn report(&self, store: &Store, fleet: &Object, status: &Value) -> Result<()>;
}

#[async_trait]
impl Host for Context {
    fn now(&self) -> Time {
        Utc::now()
    }

    fn client(&self) -> &kube::Client {
        &self.client
    }

    fn secrets(&self) -> &Arc<DependencyWatch> {
        &self.secrets
    }

    fn queue(&self) -> Arc<Queue<Key>> {
        Context::queue(self)
    }

    fn tracking_keys(&self) -> &TrackingKeys {
        Context::tracking_keys(self)
    }

    fn retry(&self) -> Duration {
        Context::retry(self)
    }

    fn restore_window(&self) -> Duration {
        Context::restore_window(self)
    }

    async fn record(&self, kind: &ApiResource, about: &Meta, event: &Event) {
        self.recorder.record(kind, about, event).await;
    }

    async fn report(&self, store: &Store, fleet: &Object, status: &Value) -> Result<()> {
        Context::report(self, store, fleet, status, "Synced").await
    }
}
