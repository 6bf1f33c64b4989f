use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_testkit::{eventually, that};
use serde_json::{Value, json};

use crate::{
    conditions::{check_condition, mentions},
    world::World,
};

/// A managed resource's manifest, and the means to apply it and look at the result.
pub struct Managed<'a> {
    /// What [`apply`](Self::apply) sends.
    pub manifest: Value,
    pub(crate) world: &'a World,
    api_version: String,
    kind: String,
    name: String,
}

impl World {
    /// A namespaced object of a kind such as `Member.groups`, which is not applied yet.
    pub fn managed(&self, kind: &str, name: &str, parameters: Value) -> Managed<'_> {
        self.managed_in(true, kind, name).with_parameters(parameters)
    }

    /// The same in either scope, with no parameters. Its connection Secret is `secret`, in the world's namespace.
    pub fn managed_in(&self, is_namespaced: bool, kind: &str, secret: &str) -> Managed<'_> {
        let (kind, prefix) = kind.split_once('.').unwrap_or((kind, ""));
        let (namespace, infix) = (&self.namespace, if is_namespaced { ".m" } else { "" });
        let api_version = format!("{prefix}.gitlab{infix}.{}/v1alpha1", self.provider.domain);
        let name = if is_namespaced { secret.into() } else { format!("{namespace}-{secret}") };
        let mut manifest = json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"name": name},
            "spec": {
                "forProvider": {},
                "providerConfigRef": {"name": namespace},
                "writeConnectionSecretToRef": {"name": secret},
            },
        });
        if is_namespaced {
            manifest["metadata"]["namespace"] = json!(namespace);
            manifest["spec"]["providerConfigRef"]["kind"] = json!("ProviderConfig");
        } else {
            manifest["spec"]["writeConnectionSecretToRef"]["namespace"] = json!(namespace);
        }
        Managed { manifest, world: self, api_version, kind: kind.into(), name }
    }
}

impl Managed<'_> {
    /// Merges `patch` into the manifest. A null removes a field.
    #[must_use]
    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.manifest, &patch);
        self
    }

    /// Merges `parameters` into the manifest's `spec.forProvider`.
    #[must_use]
    pub fn with_parameters(self, parameters: Value) -> Self {
        self.with(json!({"spec": {"forProvider": parameters}}))
    }

    /// Sets the manifest's management policies.
    #[must_use]
    pub fn allowing(self, policies: &[&str]) -> Self {
        self.with(json!({"spec": {"managementPolicies": policies}}))
    }

    /// Makes the manifest name another connection Secret.
    #[must_use]
    pub fn publishing_to(self, secret: &str) -> Self {
        self.with(json!({"spec": {"writeConnectionSecretToRef": {"name": secret}}}))
    }

    /// Makes the manifest import the resource with this ID.
    #[must_use]
    pub fn importing(self, id: impl ToString) -> Self {
        self.with(json!({"metadata": {"annotations": {"crossplane.io/external-name": id.to_string()}}}))
    }

    /// Applies the manifest.
    pub async fn apply(self) -> Result<Self> {
        self.world.apply(&self.manifest).await.map(|()| self)
    }

    /// Applies the manifest, and waits until the object is [ready](Self::ready).
    pub async fn create(self) -> Result<Self> {
        let object = self.apply().await?;
        object.ready().await.map(|_| object)
    }

    /// Runs `kubectl replace` with the manifest, which drops the provider's annotations and finalizer.
    pub async fn replace(&self) -> Result<()> {
        let arguments = ["replace", "--validate=false", "-f", "-"];
        eventually("the replace meets no conflict", async || self.world.kubectl(&arguments, &self.manifest).await).await
    }

    /// The stored object, if there is one.
    pub async fn find(&self) -> Result<Option<Value>> {
        self.world.cluster.get(&self.api_version, &self.kind, Some(&self.world.namespace), &self.name).await
    }

    /// The stored object.
    pub async fn get(&self) -> Result<Value> {
        self.find().await?.with_context(|| format!("{} does not exist", self.name))
    }

    /// Patches the stored object.
    pub async fn patch(&self, patch: Value) -> Result<Value> {
        self.world.cluster.patch(&self.api_version, &self.kind, Some(&self.world.namespace), &self.name, patch).await
    }

    /// Patches the stored object's status with `{"status": ..}`.
    pub async fn patch_status(&self, patch: Value) -> Result<Value> {
        let namespace = Some(&*self.world.namespace);
        self.world.cluster.patch_status(&self.api_version, &self.kind, namespace, &self.name, patch).await
    }

    /// Sets an annotation, or with `None` removes it.
    pub async fn annotate(&self, key: &str, value: Option<&str>) -> Result<Value> {
        self.patch(json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Asks for the object's deletion.
    pub async fn remove(&self) -> Result<()> {
        self.world.cluster.remove(&self.api_version, &self.kind, Some(&self.world.namespace), &self.name).await
    }

    /// Waits until the object is gone.
    pub async fn gone(&self) -> Result<()> {
        eventually("the object is gone", async || {
            let object = self.find().await?;
            ensure!(object.is_none(), "it is {}", json!(object));
            Ok(())
        })
        .await
    }

    /// Deletes the object, and waits until it is gone.
    pub async fn delete(&self) -> Result<()> {
        self.remove().await?;
        self.gone().await
    }

    /// Waits until `Ready` and `Synced` are true for the current generation, and returns the object.
    pub async fn ready(&self) -> Result<Value> {
        eventually("the object is Ready and Synced", async || {
            let object = self.get().await?;
            ["Ready", "Synced"].iter().try_for_each(|type_| check_condition(&object, type_, "True", ""))?;
            Ok(object)
        })
        .await
    }

    /// Waits until a condition has this status for the current generation, with `text` in its reason or message.
    pub async fn condition(&self, type_: &str, status: &str, text: &str) -> Result<()> {
        let what = format!("{type_} is {status}, saying {text:?}");
        eventually(&what, async || check_condition(&self.get().await?, type_, status, text)).await
    }

    /// The ID in its external name.
    pub async fn id(&self) -> Result<u64> {
        let object = self.get().await?;
        Ok(object["metadata"]["annotations"]["crossplane.io/external-name"]
            .as_str()
            .context("no external name")?
            .parse()?)
    }

    /// The connection Secret that the manifest names, if it exists.
    pub async fn secret(&self) -> Result<Option<Value>> {
        let name =
            self.manifest["spec"]["writeConnectionSecretToRef"]["name"].as_str().context("no Secret is named")?;
        self.world.cluster.get("v1", "Secret", Some(&self.world.namespace), name).await
    }

    /// That Secret's data, as text.
    pub async fn details(&self) -> Result<BTreeMap<String, String>> {
        let secret = self.secret().await?.context("the Secret does not exist")?;
        let decode =
            |value: &Value| anyhow::Ok(String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap_or(""))?)?);
        secret["data"].as_object().into_iter().flatten().map(|(key, value)| Ok((key.clone(), decode(value)?))).collect()
    }

    /// Waits for the end of a reconcile that began after this call.
    pub async fn reconcile(&self) -> Result<()> {
        let request = fastrand::u64(..).to_string();
        self.annotate("crossplane.io/reconcile-requested-at", Some(&request)).await?;
        let handled = async || that(self.get().await?["status"]["lastHandledReconcileAt"] == request);
        eventually("the reconcile request is handled", handled).await
    }

    /// The Events about the object.
    pub async fn events(&self) -> Result<Vec<Value>> {
        let namespace = self.manifest["metadata"]["namespace"].as_str().unwrap_or("default");
        let mut events = self.world.cluster.list("v1", "Event", Some(namespace)).await?;
        events.retain(|it| {
            let about = &it["involvedObject"];
            about["name"] == self.name && about["kind"] == self.kind && about["apiVersion"] == self.api_version
        });
        Ok(events)
    }

    /// Waits for an Event with this reason, and with `text` in its message.
    pub async fn event(&self, reason: &str, text: &str) -> Result<Value> {
        eventually(&format!("an Event {reason} says {text:?}"), async || {
            let events = self.events().await?;
            let found = events.iter().find(|it| it["reason"] == reason && mentions(it, text));
            found.cloned().with_context(|| json!(events.iter().map(|it| &it["message"]).collect::<Vec<_>>()))
        })
        .await
    }
}
