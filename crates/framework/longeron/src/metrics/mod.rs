//! Crossplane's metrics and our own.

mod failures;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::Utc;
use longeron_core::{Time, plan::RotationReason};
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};

use self::failures::Failures;
use crate::{
    config_key::ConfigKey,
    index::{Health, Kind, ResourceIndex},
};

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram>;

const SLOW: [f64; 11] = [1., 5., 10., 15., 30., 60., 120., 300., 600., 1800., 3600.];
const FAST: [f64; 10] = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1., 10.];

/// A gauge that counts objects: its name, its help, and which objects.
type Count = (&'static str, &'static str, fn(&Health) -> bool);

const COUNTS: [Count; 5] = [
    ("crossplane_managed_resource_exists", "Managed resources", |_| true),
    ("crossplane_managed_resource_ready", "Managed resources that are Ready", |it| it.ready),
    ("crossplane_managed_resource_synced", "Managed resources that are Synced", |it| it.synced),
    ("longeron_unhealthy_resources", "Managed resources that are not paused, and not both Ready and Synced", |it| {
        !(it.paused || it.ready && it.synced)
    }),
    ("longeron_tokens_overdue", "Tokens that are past their renewal time", is_overdue),
];

fn is_overdue(health: &Health) -> bool {
    health.token_renew_at.is_some_and(|at| at < Utc::now())
}

/// Which period of an object's life was measured.
#[derive(Clone, Copy)]
pub(crate) enum Period {
    FirstReconcile,
    FirstReadiness,
    Deletion,
    Drift,
}

pub(crate) struct Metrics {
    counts: [Family<Labels, Gauge>; COUNTS.len()],
    /// The time until the first token expires, and until the first overdue token does.
    token_expiry: [Family<Labels, Gauge>; 2],
    /// Indexed by [`Period`].
    periods: [Histograms; 4],
    rotations: Family<Labels, Counter>,
    credential_expiry: Family<Labels, Gauge>,
    pub(crate) failures: Failures,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let (slow, fast): (fn() -> _, fn() -> _) = (|| Histogram::new(SLOW), || Histogram::new(FAST));
        let periods = [
            ("first_time_to_reconcile", "Time from an object's creation to its first reconcile", fast),
            ("first_time_to_readiness", "Time from an object's creation until it is first Ready", slow),
            ("deletion", "Time from the request to delete an object until it is released", slow),
            ("drift", "Time from the last good reconcile to the correction of drift", fast),
        ];
        let expiries = [
            ("longeron_token_expiry_seconds", "Time until the first token of the kind expires"),
            (
                "longeron_overdue_token_expiry_seconds",
                "Time until the first token that is past its renewal time expires",
            ),
        ];
        Self {
            counts: COUNTS.map(|(name, help, _)| add(registry, name, help, Family::default())),
            token_expiry: expiries.map(|(name, help)| add(registry, name, help, Family::default())),
            periods: periods.map(|(name, help, buckets)| {
                let name = format!("crossplane_managed_resource_{name}_seconds");
                add(registry, &name, help, Family::new_with_constructor(buckets))
            }),
            failures: Failures::new(registry),
            rotations: add(registry, "longeron_token_rotations", "Tokens replaced", Family::default()),
            credential_expiry: add(
                registry,
                "longeron_credential_expiry_timestamp_seconds",
                "When a provider config's credential expires, in Unix time",
                Family::default(),
            ),
        }
    }

    /// Starts the kind's series at zero. Prometheus sees no increase in one that first appears at one.
    fn declare(&self, kind: &Kind) {
        use RotationReason::{Due, Lost, NeverPublished, Requested, Revoked, UnconfirmedReset};
        for period in &self.periods {
            drop(period.get_or_create(&labels(&kind.gvk, None)));
        }
        for why in [NeverPublished, Lost, Revoked, Due, UnconfirmedReset, Requested] {
            drop(self.rotations.get_or_create(&labels(&kind.gvk, Some(("reason", why.describe().0)))));
        }
    }

    pub(crate) fn measure(&self, kind: &Kind, period: Period, took: Duration) {
        self.periods[period as usize].get_or_create(&labels(&kind.gvk, None)).observe(took.as_secs_f64());
    }

    pub(crate) fn count_rotation(&self, kind: &Kind, reason: &str) {
        self.rotations.get_or_create(&labels(&kind.gvk, Some(("reason", reason)))).inc();
    }

    pub(crate) fn set_credential_expiry(&self, config: &ConfigKey, expires_at: Option<Time>) {
        let labels = config_labels(Some(config));
        match expires_at {
            Some(at) => _ = self.credential_expiry.get_or_create(&labels).set(at.timestamp()),
            None => _ = self.credential_expiry.remove(&labels),
        }
    }

    /// Returns the function that updates the counts of objects before a scrape, at most once per `interval`.
    pub(crate) fn counter(
        self: &Arc<Self>,
        kinds: Vec<Arc<Kind>>,
        index: Arc<ResourceIndex>,
        interval: Duration,
    ) -> impl Fn() + use<> {
        kinds.iter().for_each(|kind| self.declare(kind));
        let (metrics, counted_at) = (self.clone(), Mutex::new(None::<Instant>));
        move || {
            let mut counted_at = counted_at.lock();
            if counted_at.is_none_or(|at| at.elapsed() >= interval) {
                metrics.recount(&kinds, &index);
                metrics.failures.recount(&index);
                *counted_at = Some(Instant::now());
            }
        }
    }

    fn recount(&self, kinds: &[Arc<Kind>], index: &ResourceIndex) {
        let mut tallies: HashMap<_, _> =
            kinds.iter().map(|kind| (&*kind.gvk, ([0; COUNTS.len()], [None; 2]))).collect();
        index.for_each(|entry| {
            let Some((counts, expiry)) = tallies.get_mut(&*entry.kind.gvk) else { return };
            for (count, (_, _, includes)) in counts.iter_mut().zip(COUNTS) {
                *count += i64::from(includes(&entry.health));
            }
            let at = entry.health.token_expires_at;
            for (soonest, at) in expiry.iter_mut().zip([at, at.filter(|_| is_overdue(&entry.health))]) {
                *soonest = [*soonest, at].into_iter().flatten().min();
            }
        });
        for (gvk, (counts, expiry)) in tallies {
            let labels = labels(gvk, None);
            for (gauge, count) in self.counts.iter().zip(counts) {
                gauge.get_or_create(&labels).set(count);
            }
            for (gauge, soonest) in self.token_expiry.iter().zip(expiry) {
                match soonest {
                    Some(at) => _ = gauge.get_or_create(&labels).set((at - Utc::now()).num_seconds()),
                    None => _ = gauge.remove(&labels),
                }
            }
        }
    }
}

fn labels(gvk: &str, extra: Option<(&'static str, &str)>) -> Labels {
    [("gvk", gvk)].into_iter().chain(extra).map(|(label, value)| (label, value.into())).collect()
}

/// The labels are empty for an object whose reference to a config is invalid.
fn config_labels(config: Option<&ConfigKey>) -> Labels {
    let values = config.map(|it| [it.kind.kind(), it.key.namespace.as_deref().unwrap_or_default(), &it.key.name]);
    // Not `namespace`, which Prometheus gives to the provider's own pod.
    ["kind", "config_namespace", "config"].into_iter().zip(values.unwrap_or_default().map(Into::into)).collect()
}
