//! Evictions, as `kubectl drain` asks for them, against the real disruption controller.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::e2e::kubectl::{all, until, with_input};

/// Asks by a dry run whether the pod could be evicted. Returns false if a budget refuses that.
async fn is_evictable(pod: &Value) -> Result<bool> {
    let [name, namespace] = ["name", "namespace"].map(|field| pod["metadata"][field].as_str().unwrap_or_default());
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    let arguments = format!("create --raw /api/v1/namespaces/{namespace}/pods/{name}/eviction?dryRun=All -f -");
    match with_input(&arguments, &eviction.to_string()).await {
        Err(error) if error.to_string().contains("disruption budget") => Ok(false),
        evicted => evicted.map(|_| true),
    }
}

/// Waits until the running pods of `namespace` are so many that are kept from eviction, and so many that are not.
pub(crate) async fn await_protected(namespace: &str, busy: usize, idle: usize) -> Result<()> {
    until(&format!("{busy} pods are kept from eviction, and {idle} are not"), async || {
        let mut counts = (0, 0);
        let pods = all(&format!("-n {namespace} pods --field-selector=status.phase=Running")).await?;
        for pod in pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()) {
            let (is_evictable, annotations) = (is_evictable(pod).await?, &pod["metadata"]["annotations"]);
            let is_for_autoscalers = annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"]
                == if is_evictable { "true" } else { "false" }
                && annotations["karpenter.sh/do-not-disrupt"].is_null() == is_evictable;
            ensure!(is_for_autoscalers, "{} has the annotations {annotations}", pod["metadata"]["name"]);
            *if is_evictable { &mut counts.1 } else { &mut counts.0 } += 1;
        }
        ensure!(counts == (busy, idle), "the counts are {counts:?}");
        Ok(())
    })
    .await
}
