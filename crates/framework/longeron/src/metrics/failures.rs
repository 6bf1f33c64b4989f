//! Says which namespaces and which provider configs are failing, in a bounded number of series.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use parking_lot::Mutex;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{Labels, config_labels};
use crate::{config_key::ConfigKey, index::ResourceIndex};

/// The most series of each metric, apart from the one that sums up the rest.
const MAX_SERIES: usize = 100;
/// The value of every label in that series. No object can have this name.
const OTHER: &str = "(other)";

#[derive(Default)]
pub(crate) struct Failures {
    failing_configs: Mutex<BTreeSet<ConfigKey>>,
    resources: Family<Labels, Gauge>,
    configs: Family<Labels, Gauge>,
}

impl Failures {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let this = Self::default();
        let help = "Managed resources that are not paused and whose Synced condition is false, by namespace and config";
        registry.register("longeron_failing_resources", help, this.resources.clone());
        registry.register("longeron_failing_configs", "Provider configs that do not work", this.configs.clone());
        this
    }

    pub(crate) fn set_config(&self, config: &ConfigKey, is_failing: bool) {
        let mut failing = self.failing_configs.lock();
        if is_failing {
            failing.insert(config.clone())
        } else {
            failing.remove(config)
        };
    }

    pub(super) fn recount(&self, index: &ResourceIndex) {
        let mut counts = BTreeMap::new();
        index.for_each(|entry| {
            if entry.is_failing() {
                *counts.entry((entry.key.namespace.clone(), entry.config.clone())).or_insert(0) += 1;
            }
        });
        let series = counts.into_iter().map(|((namespace, config), count)| {
            let namespace = ("resource_namespace", namespace.as_deref().unwrap_or_default().into());
            ([namespace].into_iter().chain(config_labels(config.as_ref())).collect(), count)
        });
        replace(&self.resources, series.collect());
        replace(&self.configs, self.failing_configs.lock().iter().map(|it| (config_labels(Some(it)), 1)).collect());
    }
}

fn replace(gauges: &Family<Labels, Gauge>, series: Vec<(Labels, i64)>) {
    gauges.clear();
    for (labels, count) in bounded(series) {
        gauges.get_or_create(&labels).set(count);
    }
}

/// The largest series, and one for the sum of the others.
fn bounded(mut series: Vec<(Labels, i64)>) -> Vec<(Labels, i64)> {
    series.sort_by_key(|(_, count)| Reverse(*count));
    let rest = series.split_off(MAX_SERIES.min(series.len()));
    if let Some((labels, _)) = rest.first() {
        let labels = labels.iter().map(|(name, _)| (*name, OTHER.into())).collect();
        series.push((labels, rest.iter().map(|(_, count)| count).sum()));
    }
    series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_series_are_summed_up_past_the_limit() {
        let series = |count: i64| bounded((1..=count).map(|n| (vec![("config", n.to_string())], n)).collect());
        assert_eq!(series(100).len(), 100);
        let many = series(103);
        assert_eq!((many.len(), many[0].1), (101, 103));
        assert_eq!(many[100], (vec![("config", OTHER.into())], 6));
    }
}
