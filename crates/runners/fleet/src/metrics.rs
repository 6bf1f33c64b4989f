//! What fleets export.

use chrono::TimeDelta;
use longeron_kube::internal::cluster::Key;
use prometheus_client::{
    metrics::{
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::status::Counts;

type Labels = Vec<(&'static str, String)>;

const STATES: [&str; 4] = ["starting", "idle", "busy", "draining"];

pub(crate) struct Metrics {
    queued: Family<Labels, Gauge>,
    pods: Family<Labels, Gauge>,
    latency: Family<Labels, Histogram, fn() -> Histogram>,
}

impl Metrics {
    pub(crate) fn register(registry: &mut Registry) -> Self {
        let latency =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.125, 2., 12))) as fn() -> _);
        let metrics = Self { queued: Family::default(), pods: Family::default(), latency };
        registry.register("longeron_fleet_queued_jobs", "Jobs that wait for a pod", metrics.queued.clone());
        registry.register("longeron_fleet_pods", "Runner pods, by state", metrics.pods.clone());
        let help = "Time from a job's being queued to the creation of a pod for it";
        registry.register("longeron_fleet_pod_latency_seconds", help, metrics.latency.clone());
        metrics
    }

    /// While demand is unknown its series is absent, and not zero.
    pub(crate) fn set(&self, kind: &str, fleet: &Key, counts: &Counts, queued: Option<usize>) {
        let labels = labels(kind, fleet);
        match queued {
            Some(queued) => _ = self.queued.get_or_create(&labels).set(queued as i64),
            None => _ = self.queued.remove(&labels),
        }
        for (state, count) in STATES.into_iter().zip([counts.starting, counts.idle, counts.busy, counts.draining]) {
            self.pods.get_or_create(&in_state(&labels, state)).set(count as i64);
        }
    }

    pub(crate) fn observe(&self, kind: &str, fleet: &Key, time: TimeDelta) {
        self.latency.get_or_create(&labels(kind, fleet)).observe(time.as_seconds_f64().max(0.));
    }

    pub(crate) fn forget(&self, kind: &str, fleet: &Key) {
        let labels = labels(kind, fleet);
        self.queued.remove(&labels);
        self.latency.remove(&labels);
        STATES.into_iter().for_each(|state| _ = self.pods.remove(&in_state(&labels, state)));
    }
}

fn labels(kind: &str, fleet: &Key) -> Labels {
    // Prometheus sets `namespace` to the controller's own.
    let namespace = fleet.namespace.as_deref().unwrap_or_default().into();
    vec![("kind", kind.into()), ("fleet_namespace", namespace), ("fleet", fleet.name.to_string())]
}

fn in_state(labels: &Labels, state: &str) -> Labels {
    labels.iter().cloned().chain([("state", state.into())]).collect()
}
