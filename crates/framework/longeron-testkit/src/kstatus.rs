//! Judges an object by the rules of kstatus.

use serde_json::Value;

/// The state that kstatus computes for a custom resource, and so what Flux and Helm take it to be: `Current`,
/// `InProgress`, `Failed` or `Terminating`.
pub fn kstatus(object: &Value) -> &'static str {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let conditions = || status["conditions"].as_array().into_iter().flatten();
    let abnormal =
        conditions().find(|it| it["status"] == "True" && (it["type"] == "Stalled" || it["type"] == "Reconciling"));
    match abnormal {
        _ if !metadata["deletionTimestamp"].is_null() => "Terminating",
        _ if status.get("observedGeneration").is_some_and(|it| *it != metadata["generation"]) => "InProgress",
        Some(condition) if condition["type"] == "Stalled" => "Failed",
        Some(_) => "InProgress",
        None if conditions().any(|it| it["type"] == "Ready" && it["status"] != "True") => "InProgress",
        None => "Current",
    }
}
