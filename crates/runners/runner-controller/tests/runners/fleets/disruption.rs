//! Busy pods, and only those, are kept from eviction. The end-to-end tests ask a real disruption controller.

use anyhow::{Result, ensure};
use longeron_testkit::{eventually, that};
use serde_json::{Value, json};

use super::support::{AUTOSCALED, DEPLOYMENT, Fleet, GitHub, GitLab, LONG};
use crate::{objects::name, stack::Stack};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Waits until so many pods are marked busy and required by the budget, and so many are marked idle.
async fn await_marks(fleet: &Fleet<'_>, busy: usize, idle: usize) -> Result<()> {
    eventually(&format!("{busy} pods are busy and {idle} idle"), async || {
        let budget = json!(fleet.children_of("PodDisruptionBudget").await?.pop());
        let selected = &budget["spec"]["selector"]["matchLabels"]["longeron.dev/busy"];
        let pods = fleet.stack.cluster.list("v1", "Pod", Some(fleet.namespace())).await?;
        let count = |label: &Value, safe: &str, karpenter: Value| {
            let metadata = pods.iter().map(|pod| (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]));
            metadata
                .filter(|(labels, it)| {
                    labels["longeron.dev/busy"] == *label
                        && it[SAFE_TO_EVICT] == safe
                        && it["karpenter.sh/do-not-disrupt"] == karpenter
                })
                .count()
        };
        let found = (count(selected, "false", json!("true")), count(&Value::Null, "true", Value::Null), pods.len());
        let required = budget["spec"]["minAvailable"].as_u64().unwrap_or_default();
        ensure!(
            found == (busy, idle, busy + idle) && required == busy as u64,
            "there are {found:?}, and {required} are required"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_long_lived_agent_is_protected_for_as_long_as_it_has_a_job_s_pod() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 2})).await?;
    fleet.running(2).await?;
    await_marks(&fleet, 0, 2).await?;
    let job = fleet.add_job_pod(name(&fleet.first("Pod").await?), "job").await?;
    await_marks(&fleet, 2, 1).await?;
    fleet.check_quiet().await?;
    site.stack.delete(&job).await?;
    await_marks(&fleet, 0, 2).await?;

    let annotations = json!({SAFE_TO_EVICT: "false"});
    fleet.edit(json!({"template": {"metadata": {"annotations": annotations}}})).await?;
    let is_given =
        async || that(fleet.pods().await?.iter().all(|pod| pod["metadata"]["annotations"][SAFE_TO_EVICT] == "false"));
    eventually("the user's annotation replaces ours", is_given).await?;
    fleet.check_quiet().await?;
    fleet.delete().await
}

#[tokio::test]
async fn a_busy_long_lived_agent_on_a_cordoned_node_is_replaced() -> Result<()> {
    let site = GitLab::start().await?;
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "cordoned"}, "spec": {}});
    site.stack.apply(&node).await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"template": {"spec": {"nodeName": "cordoned"}}})).await?;
    fleet.running(1).await?;
    let agent = fleet.first("Pod").await?;
    fleet.add_job_pod(name(&agent), "job").await?;
    await_marks(&fleet, 2, 0).await?;
    site.stack.patch(&node, json!({"spec": {"unschedulable": true}})).await?;
    let is_new = |pod: &Value| pod["metadata"]["uid"] != agent["metadata"]["uid"];
    eventually("the agent is replaced", async || that(fleet.pods().await?.iter().any(is_new))).await?;
    fleet.delete().await
}

#[tokio::test]
async fn an_agent_whose_jobs_cannot_be_seen_is_never_called_safe_to_evict() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet =
        site.fleet(DEPLOYMENT, json!({"gitlab": {"config": "[[runners]]\nkubernetes.namespace = 'jobs'"}})).await?;
    fleet.running(1).await?;
    fleet.says("Synced", "True", "").await?;
    assert_eq!(fleet.first("Pod").await?["metadata"]["annotations"][SAFE_TO_EVICT], Value::Null);
    fleet.delete().await
}

#[tokio::test]
async fn a_busy_github_pod_stays_protected_across_a_restart_unless_the_fleet_opts_out() -> Result<()> {
    let stack = Stack::without_controllers().await?;
    let (first, site) = (stack.composites.spawn()?, GitHub::within(&stack).await?);
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 1})).await?;
    fleet.running(1).await?;
    let job = site.start_job(LONG).await?;
    await_marks(&fleet, 1, 1).await?;

    first.terminate().await?;
    let _second = stack.composites.spawn()?;
    fleet.says("Listening", "True", "").await?;
    fleet.settled().await?;
    await_marks(&fleet, 1, 1).await?;

    fleet.edit(json!({"evictBusyPods": true})).await?;
    await_marks(&fleet, 0, 2).await?;
    assert!(fleet.children_of("PodDisruptionBudget").await?.is_empty());
    site.sim.end_job(job, sim_github::JobState::Succeeded);
    fleet.delete().await
}
