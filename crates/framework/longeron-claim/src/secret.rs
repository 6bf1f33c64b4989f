//! Reads the connection Secrets of other objects, and writes that of the primary resource.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use longeron_core::{
    ConnectionDetails, Time,
    plan::Event,
    wire::{Meta, SecretRef, keys as managed, seconds},
};
use longeron_kube::internal::{
    children::{Owner, create_or_patch},
    cluster::{Body, DependencyWatch, Key, Metadata, Object, Write, merge},
    queue::Queue,
    tenancy,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{keys, primary::Primary};

/// Where `object` writes its Secret. A namespaced object can name no namespace but its own.
pub(crate) fn key_of(object: &Object) -> Result<Option<Key>> {
    #[derive(Deserialize)]
    struct Spec {
        #[serde(rename = "writeConnectionSecretToRef")]
        secret: Option<SecretRef>,
    }
    let Spec { secret } = object.spec().context("spec.writeConnectionSecretToRef does not decode")?;
    Ok(secret.and_then(|secret| tenancy::secret_key(&object.meta, &secret)))
}

/// Whether `secret` was written for `object`. A managed resource names itself in an annotation, and may set no owner.
fn is_published_by(object: &Meta, secret: &Object) -> bool {
    match secret.meta.controller() {
        Some(controller) => controller.uid == object.uid,
        None => secret.meta.annotation(managed::OWNER) == Some(&object.uid),
    }
}

/// The Secrets of one reconcile. A later change to any Secret that it reads queues the primary resource again.
pub(crate) struct Secrets<'a> {
    watch: &'a DependencyWatch,
    queue: &'a Arc<Queue<Key>>,
    primary: &'a Key,
}

/// Where the primary resource's Secret goes, and what is there now.
pub(crate) struct Target {
    key: Key,
    current: Option<Object>,
}

impl Target {
    /// When the Secret last changed, if `owner` controls it.
    pub(crate) fn published_at(&self, owner: &Primary) -> Option<&str> {
        self.current.as_ref().filter(|it| owner.as_owner().controls(&it.meta))?.meta.annotation(keys::PUBLISHED_AT)
    }
}

impl<'a> Secrets<'a> {
    /// Forgets which Secrets the last reconcile of `primary` read.
    pub(crate) fn new(watch: &'a DependencyWatch, queue: &'a Arc<Queue<Key>>, primary: &'a Key) -> Self {
        watch.clear(queue, primary);
        Self { watch, queue, primary }
    }

    /// What `object` has published. A Secret that does not name `object` is ignored, whatever its spec says.
    pub(crate) async fn details_of(&self, object: &Object) -> Result<Option<ConnectionDetails>> {
        let Some(key) = key_of(object)? else { return Ok(None) };
        let secret = self.watch.read(self.queue, self.primary, &key).await;
        let secret = secret.with_context(|| format!("cannot read the Secret of {}", object.meta.name))?;
        let data = secret.filter(|secret| is_published_by(&object.meta, secret)).map(|secret| secret.secret_data());
        Ok(data.map(|data| data.into_iter().fold(ConnectionDetails::new(), |all, (key, value)| all.with(key, value))))
    }

    /// Call this before reading the details to publish. A write of old details over newer ones then conflicts.
    pub(crate) async fn target(&self, owner: &Object) -> Result<Option<Target>> {
        let Some(key) = key_of(owner)? else { return Ok(None) };
        let current = self.watch.read(self.queue, self.primary, &key).await;
        Ok(Some(Target { key, current: current.context("cannot read the Secret in spec.writeConnectionSecretToRef")? }))
    }

    /// Makes `details` the whole data of the Secret.
    pub(crate) async fn publish(
        &self,
        owner: &Primary<'_>,
        to: &mut Target,
        details: &ConnectionDetails,
    ) -> Result<()> {
        let Some(body) = body(owner.as_owner(), to.current.as_ref(), details, owner.context.now())? else {
            return Ok(());
        };
        // A Secret made for an owner that has vanished with it would keep the restored Secret out.
        if to.current.is_none() {
            owner.confirm().await?;
        }
        let written = create_or_patch(&self.watch.api, &to.key, to.current.as_ref(), body, Write::Plain).await;
        to.current = Some(written.with_context(|| format!("cannot write the Secret {}", to.key))?);
        owner.record(Event::normal("PropagateConnectionSecret", format!("Wrote the Secret {}", to.key.name))).await;
        Ok(())
    }

    /// Deletes the Secret if `owner` controls it, or if we wrote it before `owner` was restored.
    ///
    /// If the API server refuses, the Secret is left to the garbage collector, and does not block the deletion.
    pub(crate) async fn delete(&self, owner: &Primary<'_>) -> Result<()> {
        let key = key_of(owner)?.filter(|_| !owner.meta.has_finalizer(keys::ORPHAN_FINALIZER));
        let Some(key) = key else { return Ok(()) };
        let is_ours = |secret: &Object| {
            let was_ours = owner.is_restored() && secret.meta.annotation(keys::PUBLISHED_AT).is_some();
            owner.as_owner().controls(&secret.meta)
                || (was_ours && why_not_adoptable(owner.as_owner(), secret).is_none())
        };
        let deleted = match self.watch.api.get(&key).await {
            Ok(Some(secret)) if is_ours(&secret) => self.watch.api.delete(&secret).await,
            other => other.map(drop),
        };
        deleted
            .or_else(|it| if it.is_refusal() { Ok(()) } else { Err(it) })
            .context("cannot delete the connection Secret")
    }
}

/// The new Secret, or the patch to the current one. Returns `None` if the current one is up to date.
fn body(owner: Owner, current: Option<&Object>, details: &ConnectionDetails, now: Time) -> Result<Option<Body<Value>>> {
    let data = Some(details.iter().map(|(key, value)| (key.into(), ByteString(value.into()))).collect());
    let wanted = Secret { data, ..Secret::default() };
    let mut metadata = Metadata::default().annotation(keys::PUBLISHED_AT, Some(&seconds(now)));
    let Some(current) = current else {
        let secret = Secret { type_: Some(managed::SECRET_TYPE.into()), ..wanted };
        return Ok(Some(metadata.owners(vec![owner.controller_ref()]).with(json!(secret))));
    };
    let data = Some(current.secret_data().into_iter().map(|(key, value)| (key, ByteString(value))).collect());
    let patch = merge::diff(&Secret { data, ..Secret::default() }, &wanted);
    if !owner.controls(&current.meta) {
        if let Some(why) = why_not_adoptable(owner, current) {
            bail!("the Secret {} {why}: name another in spec.writeConnectionSecretToRef, or delete it", current.key());
        }
        metadata = metadata.owners([owner.other_owners(&current.meta), vec![owner.controller_ref()]].concat());
    } else if patch.is_none() && current.meta.annotation(keys::PUBLISHED_AT).is_some() {
        return Ok(None);
    }
    Ok(Some(metadata.with(patch.unwrap_or_else(|| json!({})))))
}

fn why_not_adoptable(owner: Owner, secret: &Object) -> Option<String> {
    if let Some(other) = owner.other_controller(&secret.meta) {
        Some(format!("is controlled by {} {}", other.kind, other.name))
    } else if secret.type_.as_deref() != Some(managed::SECRET_TYPE) {
        Some(format!("already exists, and is not of the type {}", managed::SECRET_TYPE))
    } else {
        secret.meta.annotation(managed::OWNER).map(|_| "may hold the only copy of a managed resource's secret".into())
    }
}
