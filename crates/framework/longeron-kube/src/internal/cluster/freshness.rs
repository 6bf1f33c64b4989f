//! Keeps track of when each watch of this process last showed that it works, for `/metrics` and `/readyz`.
//!
//! Watches start and stop in many places, so each adds itself to one list for the whole process.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
};
use tokio::time::Instant;

/// A quiet watch that meets one silent connection is confirmed again after about 75 s.
const TOO_STALE: Duration = Duration::from_secs(120);

static WATCHES: Mutex<Vec<Weak<Freshness>>> = Mutex::new(Vec::new());

/// The record of one watch. It counts until it is dropped.
pub(super) struct Freshness {
    resource: String,
    state: Mutex<State>,
}

#[derive(Clone, Copy)]
struct State {
    confirmed: Instant,
    /// Whether the process relies on this watch. It does not before the first list, or while the kind is not served.
    is_relied_on: bool,
}

impl Freshness {
    pub(super) fn register(resource: String) -> Arc<Self> {
        let this =
            Arc::new(Self { resource, state: Mutex::new(State { confirmed: Instant::now(), is_relied_on: false }) });
        let mut watches = WATCHES.lock();
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&this));
        this
    }

    /// A list has ended, an event or a bookmark has arrived, or a watch has run its full length.
    pub(super) fn confirm(&self) {
        *self.state.lock() = State { confirmed: Instant::now(), is_relied_on: true };
    }

    /// The process goes on without this kind, which therefore does not make it unready.
    pub(super) fn excuse(&self) {
        self.state.lock().is_relied_on = false;
    }
}

/// The longest time since a confirmation for each resource, among the watches that `counts` accepts.
fn staleness(counts: impl Fn(State) -> bool) -> BTreeMap<String, Duration> {
    let mut longest = BTreeMap::<_, Duration>::new();
    for watch in WATCHES.lock().iter().filter_map(Weak::upgrade) {
        let state = *watch.state.lock();
        if counts(state) {
            let entry = longest.entry(watch.resource.clone()).or_default();
            *entry = state.confirmed.elapsed().max(*entry);
        }
    }
    longest
}

/// The resources whose caches have been stale for so long that the process is not ready.
pub fn stale_resources() -> Vec<String> {
    staleness(|state| state.is_relied_on && state.confirmed.elapsed() > TOO_STALE).into_keys().collect()
}

/// The gauge `longeron_cache_staleness_seconds`.
#[derive(Debug)]
pub struct Staleness;

impl Collector for Staleness {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let help = "Seconds since the API server last showed that the resource's watch works.";
        let mut family =
            encoder.encode_descriptor("longeron_cache_staleness_seconds", help, None, MetricType::Gauge)?;
        for (resource, age) in staleness(|_| true) {
            ConstGauge::new(age.as_secs_f64()).encode(family.encode_family(&[("resource", resource)])?)?;
        }
        Ok(())
    }
}
