//! Reading and changing an object, given its manifest or an earlier copy of it.

use anyhow::{Context, Result, ensure};
use longeron_testkit::eventually;
use serde_json::{Value, json};

use crate::stack::Stack;

impl Stack {
    pub(crate) async fn apply(&self, object: &Value) -> Result<()> {
        self.cluster.apply(&object.to_string()).await
    }

    pub(crate) async fn find(&self, object: &Value) -> Result<Option<Value>> {
        let (api_version, kind, namespace, name) = address(object);
        self.cluster.get(api_version, kind, namespace, name).await
    }

    pub(crate) async fn get(&self, object: &Value) -> Result<Value> {
        self.find(object).await?.with_context(|| format!("the {} does not exist", object["kind"]))
    }

    pub(crate) async fn patch(&self, object: &Value, patch: Value) -> Result<()> {
        let (api_version, kind, namespace, name) = address(object);
        self.cluster.patch(api_version, kind, namespace, name, patch).await.map(drop)
    }

    /// Sets an annotation, or with `None` removes it.
    pub(crate) async fn annotate(&self, object: &Value, key: &str, value: Option<&str>) -> Result<()> {
        self.patch(object, json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Asks for its deletion.
    pub(crate) async fn remove(&self, object: &Value) -> Result<()> {
        let (api_version, kind, namespace, name) = address(object);
        self.cluster.remove(api_version, kind, namespace, name).await
    }

    /// Deletes it, and waits until it is gone.
    pub(crate) async fn delete(&self, object: &Value) -> Result<()> {
        self.remove(object).await?;
        eventually("the object is gone", async || {
            let object = self.find(object).await?;
            ensure!(object.is_none(), "it is {}", json!(object));
            Ok(())
        })
        .await
    }

    /// Waits until [`check_condition`] passes.
    pub(crate) async fn condition(&self, object: &Value, type_: &str, status: &str, text: &str) -> Result<()> {
        let what = format!("{type_} is {status}, saying {text:?}");
        eventually(&what, async || check_condition(&self.get(object).await?, type_, status, text)).await
    }
}

fn address(object: &Value) -> (&str, &str, Option<&str>, &str) {
    let (api_version, kind) = (object["apiVersion"].as_str(), object["kind"].as_str());
    (api_version.unwrap_or_default(), kind.unwrap_or_default(), object["metadata"]["namespace"].as_str(), name(object))
}

pub(crate) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// The elements of an array that may be absent.
pub(crate) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Fails unless the condition has this status, with `text` in its reason or message.
pub(crate) fn check_condition(object: &Value, type_: &str, status: &str, text: &str) -> Result<()> {
    let conditions = &object["status"]["conditions"];
    let says =
        |it: &Value| ["reason", "message"].iter().any(|key| it[key].as_str().is_some_and(|it| it.contains(text)));
    let holds = items(conditions).iter().any(|it| it["type"] == type_ && it["status"] == status && says(it));
    ensure!(holds, "the conditions of the {} are {conditions}", object["kind"]);
    Ok(())
}
