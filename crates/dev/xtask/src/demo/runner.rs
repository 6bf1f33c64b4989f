//! Looks up a `Runner`, or the claim or composite above it, in Kubernetes and in GitLab.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::demo::examples::Examples;
use crate::demo::stack::Stack;
use crate::objects::{find_condition, is_true, runner_id, secret_text};

pub(crate) struct Runner<'a> {
    stack: &'a Stack,
    manifest: Value,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(stack: &'a Stack, manifest: Value) -> Self {
        Self { stack, manifest }
    }

    pub(crate) fn all(stack: &'a Stack, examples: &'a Examples) -> Vec<Self> {
        let objects = examples.manifests.iter().flat_map(|manifest| &manifest.objects);
        objects.filter(|object| object["kind"] == "Runner").cloned().map(|manifest| Self { stack, manifest }).collect()
    }

    /// A copy that is not applied yet, with a Secret of its own.
    pub(crate) fn renamed(&self, name: &str) -> Self {
        let mut manifest = self.manifest.clone();
        manifest["metadata"]["name"] = name.into();
        manifest["spec"]["writeConnectionSecretToRef"]["name"] = format!("{name}-runner").into();
        Self { stack: self.stack, manifest }
    }

    /// `project`, `group` or `instance`.
    pub(crate) fn manifest(&self) -> &Value {
        &self.manifest
    }

    pub(crate) fn scope(&self) -> &str {
        self.api_version().split('.').next().unwrap_or_default().trim_end_matches('s')
    }

    pub(crate) fn name(&self) -> &str {
        self.text("/metadata/name").unwrap_or_default()
    }

    pub(crate) fn secret_name(&self) -> &str {
        self.text("/spec/writeConnectionSecretToRef/name").unwrap_or_default()
    }

    /// The object, unless it is gone.
    pub(crate) async fn object(&self) -> Result<Option<Value>> {
        self.stack.cluster.get(self.api_version(), self.kind(), Some(self.namespace()), self.name()).await
    }

    /// Its connection Secret, unless that is gone.
    pub(crate) async fn secret(&self) -> Result<Option<Value>> {
        let namespace = self.text("/spec/writeConnectionSecretToRef/namespace").unwrap_or(self.namespace());
        self.stack.cluster.get("v1", "Secret", Some(namespace), self.secret_name()).await
    }

    pub(crate) async fn apply(&self) -> Result<()> {
        self.stack.cluster.apply(&self.manifest.to_string()).await
    }

    pub(crate) async fn annotate(&self, key: &str, value: &str) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.stack.cluster.patch(self.api_version(), self.kind(), Some(self.namespace()), self.name(), patch).await?;
        Ok(())
    }

    pub(crate) async fn delete(&self) -> Result<()> {
        self.stack.cluster.remove(self.api_version(), self.kind(), Some(self.namespace()), self.name()).await
    }

    /// Gets the object that is referenced at the JSON `pointer`.
    pub(crate) async fn follow(&self, pointer: &str) -> Result<Self> {
        let object = self.existing().await?;
        let to = object.pointer(pointer).with_context(|| format!("{self} has nothing at {pointer}"))?;
        let metadata = json!({"name": to["name"], "namespace": to["namespace"]});
        let address = json!({"apiVersion": to["apiVersion"], "kind": to["kind"], "metadata": metadata});
        Ok(Self::new(self.stack, Self::new(self.stack, address).existing().await?))
    }

    /// Fails unless the object is both `Ready` and `Synced`.
    pub(crate) async fn check_ready(&self) -> Result<()> {
        let object = self.existing().await?;
        ensure!(
            is_true(&object, "Ready") && is_true(&object, "Synced"),
            "its conditions are {}",
            object["status"]["conditions"]
        );
        Ok(())
    }

    /// The message of a condition, or an empty string.
    pub(crate) async fn message(&self, condition: &str) -> Result<String> {
        Ok(find_condition(&self.existing().await?, condition)["message"].as_str().unwrap_or_default().into())
    }

    /// Fails unless the object and its Secret are both gone.
    pub(crate) async fn check_gone(&self) -> Result<()> {
        if let Some(object) = self.object().await? {
            bail!("the object is still there, with the conditions {}", object["status"]["conditions"]);
        }
        ensure!(self.secret().await?.is_none(), "the Secret is still there");
        Ok(())
    }

    /// The GitLab runner whose ID is the object's external name.
    pub(crate) async fn in_gitlab(&self) -> Result<sim_gitlab::Runner> {
        let id = runner_id(&self.existing().await?).with_context(|| format!("{self} has no runner ID"))?;
        self.stack.gitlab.runner(id).with_context(|| format!("GitLab has no runner {id}"))
    }

    pub(crate) async fn token(&self) -> Result<String> {
        let secret = self.secret().await?.with_context(|| format!("{self} has no connection Secret"))?;
        secret_text(&secret, "token")
    }

    /// The messages of its Events that have this reason.
    pub(crate) async fn events(&self, reason: &str) -> Result<Vec<String>> {
        let (object, events) = (self.existing().await?, self.stack.cluster.list("v1", "Event", None).await?);
        let ours = events.iter().filter(|event| event["involvedObject"]["uid"] == object["metadata"]["uid"]);
        Ok(ours.filter(|it| it["reason"] == reason).filter_map(|it| it["message"].as_str().map(Into::into)).collect())
    }

    async fn existing(&self) -> Result<Value> {
        self.object().await?.with_context(|| format!("{self} does not exist"))
    }

    fn api_version(&self) -> &str {
        self.text("/apiVersion").unwrap_or_default()
    }

    fn kind(&self) -> &str {
        self.text("/kind").unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace").unwrap_or("default")
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.manifest.pointer(pointer)?.as_str()
    }
}

impl fmt::Display for Runner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            "Runner" => write!(f, "the {} runner {}", self.scope(), self.name()),
            kind => write!(f, "the {kind} {}", self.name()),
        }
    }
}
