//! The state in which a run ended, and how to compare it with another run's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::conformance::story::Story;

/// The value of the annotation with which [`Story::Rotate`] requests a rotation.
pub(super) const ROTATION: &str = "conformance";
/// Left out of comparisons: Crossplane never clears this annotation, so it stays after a faulted create.
const CREATE_FAILED: &str = "crossplane.io/external-create-failed";

pub(super) struct Outcome {
    pub(super) resource: Option<Value>,
    pub(super) secret: Option<Value>,
    pub(super) prerequisites: Vec<Option<Value>>,
    pub(super) things: Vec<Value>,
}

/// Fails until the managed resource shows that the story has reached its end.
pub(super) fn check_resource(resource: Option<&Value>, story: Story) -> Result<()> {
    if story == Story::Delete {
        ensure!(resource.is_none(), "the object still exists: {}", json!(resource));
        return Ok(());
    }
    let resource = resource.context("the object does not exist")?;
    let status = &resource["status"];
    let is_true = |type_| conditions(resource).any(|it| it["type"] == type_ && it["status"] == "True");
    let current = status["observedGeneration"] == resource["metadata"]["generation"];
    if story == Story::NameTaken {
        let is_refused = conditions(resource).any(|it| it["type"] == "Synced" && it["status"] == "False");
        ensure!(is_refused && !is_true("Ready"), "it is not refused: its status is {status}");
        return Ok(());
    }
    let rotated = !matches!(story, Story::Rotate | Story::Successor) || status["lastHandledRotateAt"] == ROTATION;
    let settled = status["external"]["unsettled"].is_null()
        && status["external"]["replaced"].is_null()
        && resource["metadata"]["annotations"]["longeron.dev/operation"].is_null();
    ensure!(is_true("Ready") && is_true("Synced") && current && rotated && settled, "its status is {status}");
    Ok(())
}

impl Outcome {
    /// Fails unless there are as many external resources as the story should leave, and no Secret after a deletion.
    pub(super) fn check_external_state(&self, story: Story) -> Result<()> {
        let (expected, found) = (usize::from(story != Story::Delete), self.things.len());
        ensure!(found == expected, "there are {found} external resources, not {expected}");
        ensure!(story != Story::Delete || self.secret.is_none(), "the connection Secret still exists");
        Ok(())
    }

    /// Fails unless the story had its effect, on the external resource that it should have.
    pub(super) fn check_effect(&self, story: Story, before: &Self) -> Result<()> {
        match story {
            Story::Update => ensure!(self.things != before.things, "the edit changed nothing outside"),
            Story::Rotate => ensure!(self.details()? != before.details()?, "the connection details are the old ones"),
            Story::ChangeSource => ensure!(
                self.things != before.things || self.details()? != before.details()?,
                "the new value changed nothing outside"
            ),
            Story::Successor => {
                ensure!(self.external_name() != before.external_name(), "the token has no successor");
                return Ok(());
            }
            Story::NameTaken => {
                ensure!(self.things == before.things, "the stranger's resource was changed");
                return Ok(());
            }
            _ => return Ok(()),
        }
        ensure!(self.external_name() == before.external_name(), "the external resource was replaced");
        Ok(())
    }

    pub(super) fn external_name(&self) -> Option<&Value> {
        Some(&self.resource.as_ref()?["metadata"]["annotations"]["crossplane.io/external-name"])
    }

    /// Until when the token that a successor has replaced must go on working.
    pub(super) fn overlap_end(&self) -> Option<Timestamp> {
        let signed = self.resource.as_ref()?["metadata"]["annotations"]["longeron.dev/replaced"].as_str()?;
        let replaced: Value = serde_json::from_str(signed.split_once(' ')?.1).ok()?;
        replaced.as_array()?.iter().filter_map(|it| it["revokeAt"].as_str()?.parse().ok()).min()
    }

    pub(super) fn details(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let data = self.secret.as_ref().and_then(|secret| secret["data"].as_object()).into_iter().flatten();
        data.map(|(key, value)| Ok((key.clone(), BASE64_STANDARD.decode(value.as_str().unwrap_or_default())?)))
            .collect()
    }

    /// Everything but names, IDs, times and secret values.
    pub(super) fn shape(&self, may_have_former: bool) -> Value {
        let resource = self.resource.as_ref().map(|it| {
            let status = &it["status"];
            let mut fields = [status, &status["atProvider"], &status["external"]].map(keys);
            fields[2].retain(|field| !may_have_former || *field != "former");
            let annotations = keys(&it["metadata"]["annotations"]);
            json!({"common": common(it), "annotations": annotations, "spec": keys(&it["spec"]["forProvider"]), "status": fields})
        });
        let secret = self.secret.as_ref().map(|it| json!({"common": common(it), "data": keys(&it["data"])}));
        let prerequisites: Vec<_> = self.prerequisites.iter().map(|it| it.as_ref().map(common)).collect();
        json!({"resource": resource, "secret": secret, "prerequisites": prerequisites, "things": self.things})
    }
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"].as_array().into_iter().flatten()
}

fn keys(map: &Value) -> Vec<&String> {
    map.as_object().into_iter().flatten().map(|(key, _)| key).filter(|key| *key != CREATE_FAILED).collect()
}

fn common(object: &Value) -> Value {
    let (metadata, summary) = (&object["metadata"], |it: &Value| json!([it["status"], it["reason"]]));
    json!({
        "conditions": conditions(object).map(|it| (it["type"].to_string(), summary(it))).collect::<BTreeMap<_, _>>(),
        "finalizers": metadata["finalizers"].as_array().map_or(0, Vec::len),
        "labels": keys(&metadata["labels"]).len(),
        "owners": metadata["ownerReferences"].as_array().map_or(0, Vec::len),
        "users": object["status"]["users"],
    })
}
