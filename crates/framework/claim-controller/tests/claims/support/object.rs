//! One object of any kind: changing it, and waiting for it to change.
//!
//! A *pattern* is matched as a merge patch is applied: it names only the fields that matter, and `null` means absent.

use std::fmt;
use std::io::Write;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail, ensure};
use longeron_testkit::{Cluster, consistently, eventually};
use serde_json::{Value, json};

use super::{Installation, QUIET};

#[derive(Clone)]
pub(crate) struct Object<'a> {
    installation: &'a Installation,
    api_version: String,
    kind: &'static str,
    namespace: Option<String>,
    pub(crate) name: String,
}

impl<'a> Object<'a> {
    pub(crate) fn new(
        installation: &'a Installation,
        api_version: &str,
        kind: &'static str,
        namespace: Option<&str>,
        name: &str,
    ) -> Self {
        let (api_version, namespace) = (api_version.into(), namespace.map(Into::into));
        Self { installation, api_version, kind, namespace, name: name.into() }
    }

    /// As a `resourceRef` or a `claimRef` names it.
    pub(crate) fn reference(&self) -> Value {
        let reference = json!({"apiVersion": self.api_version, "kind": self.kind, "name": self.name});
        merged(reference, json!({"namespace": self.namespace}))
    }

    /// An owner reference that makes it the controller.
    pub(crate) async fn as_controller(&self) -> Result<Value> {
        Ok(merged(self.reference(), json!({"namespace": null, "uid": self.uid().await?, "controller": true})))
    }

    pub(crate) fn manifest(&self, fields: Value) -> Value {
        let metadata = merged(json!({"name": self.name}), json!({"namespace": self.namespace}));
        merged(json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata}), fields)
    }

    pub(crate) async fn find(&self) -> Result<Option<Value>> {
        self.cluster().get(&self.api_version, self.kind, self.namespace.as_deref(), &self.name).await
    }

    pub(crate) async fn get(&self) -> Result<Value> {
        self.find().await?.with_context(|| format!("{self} does not exist"))
    }

    pub(crate) async fn uid(&self) -> Result<Value> {
        Ok(self.get().await?["metadata"]["uid"].take())
    }

    /// Applies it server-side.
    pub(crate) async fn apply(&self, fields: Value) -> Result<()> {
        self.cluster().apply(&self.manifest(fields).to_string()).await
    }

    pub(crate) async fn patch(&self, patch: Value) -> Result<()> {
        self.cluster().patch(&self.api_version, self.kind, self.namespace.as_deref(), &self.name, patch).await.map(drop)
    }

    pub(crate) async fn patch_status(&self, status: Value) -> Result<()> {
        let (namespace, patch) = (self.namespace.as_deref(), json!({"status": status}));
        self.cluster().patch_status(&self.api_version, self.kind, namespace, &self.name, patch).await.map(drop)
    }

    /// Replaces its conditions with these types, statuses and reasons.
    pub(crate) async fn report(&self, conditions: &[[&str; 3]]) -> Result<()> {
        let conditions = conditions.iter().map(|[type_, status, reason]| {
            json!({"type": type_, "status": status, "reason": reason, "lastTransitionTime": "2025-01-01T00:00:00Z"})
        });
        self.patch_status(json!({"conditions": conditions.collect::<Vec<_>>()})).await
    }

    pub(crate) async fn set_finalizers(&self, finalizers: &[&str]) -> Result<()> {
        self.patch(json!({"metadata": {"finalizers": finalizers}})).await
    }

    /// Gives a manifest to `kubectl`, with no validation on its side.
    pub(crate) async fn kubectl(&self, verb: &str, fields: Value) -> Result<()> {
        let mut kubectl = self.cluster().kubectl();
        kubectl.args([verb, "--validate=false", "--filename=-"]);
        let mut child = kubectl.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().context("no standard input")?.write_all(self.manifest(fields).to_string().as_bytes())?;
        let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await??;
        ensure!(output.status.success(), "kubectl failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Asks for it to be deleted.
    pub(crate) async fn remove(&self) -> Result<()> {
        self.cluster().remove(&self.api_version, self.kind, self.namespace.as_deref(), &self.name).await
    }

    /// Deletes it, and waits until it is gone.
    pub(crate) async fn delete(&self) -> Result<()> {
        self.remove().await?;
        self.goes().await
    }

    pub(crate) async fn is_absent(&self) -> Result<()> {
        self.find().await?.map_or(Ok(()), |object| bail!("{self} exists: {}", brief(object)))
    }

    pub(crate) async fn goes(&self) -> Result<()> {
        self.explained(eventually(&format!("{self} is gone"), async || self.is_absent().await).await)
    }

    pub(crate) async fn stays_absent(&self) -> Result<()> {
        self.explained(consistently(QUIET, &format!("{self} is absent"), async || self.is_absent().await).await)
    }

    /// Fails unless it matches `pattern` now.
    pub(crate) async fn is(&self, pattern: Value) -> Result<Value> {
        let object = self.get().await?;
        ensure!(matches(&object, &pattern), "{self} does not match {pattern}: {}", brief(object));
        Ok(object)
    }

    pub(crate) async fn becomes(&self, pattern: Value) -> Result<Value> {
        self.explained(eventually(&format!("{self} changes"), async || self.is(pattern.clone()).await).await)
    }

    pub(crate) async fn stays(&self, pattern: Value) -> Result<Value> {
        self.explained(consistently(QUIET, &format!("{self} stays"), async || self.is(pattern.clone()).await).await)
    }

    /// Waits until it passes `test`.
    pub(crate) async fn until(&self, what: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        let check = async || {
            let object = self.get().await?;
            ensure!(test(&object), "it is {}", brief(object));
            Ok(object)
        };
        self.explained(eventually(&format!("{self} {what}"), check).await)
    }

    /// Waits for a condition whose reason or message contains `text`.
    pub(crate) async fn condition(&self, type_: &str, status: &str, text: &str) -> Result<Value> {
        let says = |field: &Value| field.as_str().is_some_and(|it| it.contains(text));
        self.until(&format!("has {type_} {status}, saying {text:?}"), |object| {
            let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|it| {
                it["type"] == type_ && it["status"] == status && (says(&it["reason"]) || says(&it["message"]))
            })
        })
        .await
    }

    fn explained<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| anyhow!("{error:#}\n{}", self.installation.log_about(&self.name)))
    }

    fn cluster(&self) -> &Cluster {
        &self.installation.cluster
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

pub(crate) fn annotations(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

pub(crate) fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// `base` with a merge patch applied.
pub(crate) fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

fn matches(value: &Value, pattern: &Value) -> bool {
    match pattern {
        Value::Object(fields) => fields.iter().all(|(name, pattern)| matches(&value[name], pattern)),
        _ => value == pattern,
    }
}

fn brief(object: Value) -> Value {
    merged(object, json!({"metadata": {"managedFields": null}, "spec": {"versions": null}}))
}
