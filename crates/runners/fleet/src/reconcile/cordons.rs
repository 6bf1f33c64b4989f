//! Finds the cordoned nodes of busy long-lived agents.
//!
//! Such an agent takes job after job, so its budget could block the node's drain for ever. It is therefore replaced.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use longeron_core::Time;
use longeron_kube::internal::cluster::{Api, Key};
use serde::Deserialize;

use crate::{Fleet, caches::span, keys, replica::Replica};

/// Nodes are not watched, so a node is read again after this many times `--retry`.
const READ_EVERY: i32 = 30;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<String>,
}

#[derive(Deserialize)]
struct NodeSpec {
    #[serde(default)]
    unschedulable: bool,
}

/// Whether each node was cordoned, and when that is read again.
#[derive(Default)]
pub(super) struct Cordons(BTreeMap<String, (bool, Time)>);

impl Cordons {
    pub(super) async fn update(&mut self, fleet: &Fleet<'_>, replicas: &[Replica]) -> Result<()> {
        let (nodes, now) = (Api::core(&fleet.caches.context.client, "Node"), fleet.now());
        let names: Vec<_> = replicas.iter().filter_map(|it| blocked_node(fleet, it)).collect();
        self.0.retain(|name, (_, expires_at)| names.contains(name) && now < *expires_at);
        for name in names {
            if self.0.contains_key(&name) {
                continue;
            }
            let is_cordoned = match nodes.get(&Key::new(None, &name)).await {
                // A share that lists its namespaces has no rights on nodes.
                Err(error) if error.is_forbidden() && fleet.is_in_share() => false,
                node => match node.with_context(|| format!("cannot read the node {name}"))? {
                    Some(node) => node.spec::<NodeSpec>()?.unschedulable,
                    None => false,
                },
            };
            self.0.insert(name, (is_cordoned, now + span(fleet.retry()) * READ_EVERY));
        }
        Ok(())
    }

    /// Whether `replica` keeps a cordoned node from being drained.
    pub(super) fn blocks_drain(&self, fleet: &Fleet<'_>, replica: &Replica) -> bool {
        blocked_node(fleet, replica).and_then(|name| self.0.get(&name)).is_some_and(|(is_cordoned, _)| *is_cordoned)
    }

    pub(super) fn next_read(&self) -> Option<Time> {
        self.0.values().map(|(_, at)| *at).min()
    }
}

/// The node of a long-lived agent that is in the fleet's budget.
fn blocked_node(fleet: &Fleet<'_>, replica: &Replica) -> Option<String> {
    let pod = replica.pod.as_deref().filter(|_| !fleet.has_one_job_pods() && !replica.is_terminating())?;
    pod.meta.labels.get(keys::BUSY)?;
    pod.spec::<PodSpec>().ok()?.node_name
}
