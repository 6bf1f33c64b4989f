//! Connection Secrets: reading one that an object controls, and keeping one for an object.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context as _, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::core::ApiResource;
use longeron_core::{
    ConnectionDetails, Time,
    plan::Event,
    wire::{Meta, SecretRef, keys as managed, seconds},
};
use longeron_kube::internal::{
    cluster::{ApiError, Key, Object, Write, merge},
    controller::Context,
    queue::Queue,
    tenancy,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    keys,
    reference::{controller, controls, is_predecessor},
    restore::is_restored,
};

/// Where `object` writes its Secret. A namespaced object can name no namespace but its own.
pub(crate) fn place(object: &Object) -> Result<Option<Key>> {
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

/// The Secrets of one pass. A later change to any that it reads wakes its object.
pub(crate) struct Secrets<'a> {
    context: &'a Context,
    queue: &'a Arc<Queue<Key>>,
    kind: &'a ApiResource,
    key: &'a Key,
}

/// Where an object's own Secret goes, and what is there.
pub(crate) struct Slot {
    key: Key,
    current: Option<Object>,
}

impl Slot {
    /// When `owner`'s Secret last changed, if it has one.
    pub(crate) fn published_at(&self, owner: &Meta) -> Option<&str> {
        self.current.as_ref().filter(|it| controls(owner, it))?.meta.annotation(keys::PUBLISHED_AT)
    }
}

impl<'a> Secrets<'a> {
    pub(crate) fn begin(context: &'a Context, queue: &'a Arc<Queue<Key>>, kind: &'a ApiResource, key: &'a Key) -> Self {
        context.secrets.clear(queue, key);
        Self { context, queue, kind, key }
    }

    async fn read(&self, secret: &Key) -> Result<Option<Object>, ApiError> {
        self.context.secrets.read(self.queue, self.key, secret).await
    }

    /// What `object` has published. A Secret that does not name it is not its own, whatever its spec says.
    pub(crate) async fn details_of(&self, object: &Object) -> Result<Option<ConnectionDetails>> {
        let Some(key) = place(object)? else { return Ok(None) };
        let secret =
            self.read(&key).await.with_context(|| format!("cannot read the Secret of {}", object.meta.name))?;
        let data = secret.filter(|secret| is_published_by(&object.meta, secret)).map(|secret| secret.secret_data());
        Ok(data.map(|data| data.into_iter().fold(ConnectionDetails::new(), |all, (key, value)| all.with(key, value))))
    }

    /// Call this before reading the details to publish. A write of old details over newer ones then conflicts.
    pub(crate) async fn slot(&self, owner: &Object) -> Result<Option<Slot>> {
        let Some(key) = place(owner)? else { return Ok(None) };
        let current = self.read(&key).await.context("cannot read the Secret in spec.writeConnectionSecretToRef")?;
        Ok(Some(Slot { key, current }))
    }

    /// Makes the Secret hold exactly `details`.
    pub(crate) async fn publish(&self, owner: &Meta, slot: &mut Slot, details: &ConnectionDetails) -> Result<()> {
        let api = &self.context.secrets.api;
        let Some(body) = change(self.kind, owner, slot.current.as_ref(), details, self.context.now())? else {
            return Ok(());
        };
        let written = match &slot.current {
            Some(current) => api.patch(current, body, Write::Plain).await,
            None => api.create(&slot.key, body, Write::Plain).await,
        };
        slot.current = Some(written.with_context(|| format!("cannot write the Secret {}", slot.key))?);
        let event = Event::normal("PropagateConnectionSecret", format!("Wrote the Secret {}", slot.key.name));
        self.context.recorder.record(self.kind, owner, &event).await;
        Ok(())
    }

    /// Deletes `owner`'s Secret. One that we may not touch is left to the garbage collector, and holds nothing up.
    pub(crate) async fn withdraw(&self, owner: &Object, finalizer: &str) -> Result<()> {
        let Some(key) = place(owner)?.filter(|_| !owner.meta.has_finalizer(keys::ORPHAN_FINALIZER)) else {
            return Ok(());
        };
        let api = &self.context.secrets.api;
        let deleted = match api.get(&key).await {
            Ok(Some(secret)) if is_own(self.kind, &owner.meta, finalizer, &secret) => api.delete(&secret).await,
            other => other.map(drop),
        };
        deleted.or_else(|error| if error.is_refusal() { Ok(()) } else { Err(error.into()) })
    }
}

/// Whether the Secret that the spec of `owner` names is ours: `owner` controls it, or we wrote it before a restore.
fn is_own(kind: &ApiResource, owner: &Meta, finalizer: &str, secret: &Object) -> bool {
    let is_our_copy = secret.meta.annotation(keys::PUBLISHED_AT).is_some() && objection(kind, owner, secret).is_none();
    controls(owner, secret) || (is_our_copy && is_restored(owner, finalizer))
}

/// The new Secret, or the patch to the current one, unless it is as it should be.
fn change(
    kind: &ApiResource,
    owner: &Meta,
    current: Option<&Object>,
    details: &ConnectionDetails,
    now: Time,
) -> Result<Option<Value>> {
    let encode = |(key, value): (&str, &[u8])| (key.to_owned(), BASE64_STANDARD.encode(value));
    let data: BTreeMap<_, _> = details.iter().map(encode).collect();
    let mut metadata = json!({"annotations": {keys::PUBLISHED_AT: seconds(now)}});
    let Some(current) = current else {
        metadata["ownerReferences"] = json!([controller(kind, owner)]);
        return Ok(Some(json!({"metadata": metadata, "type": managed::SECRET_TYPE, "data": data})));
    };
    let old = current.secret_data().iter().map(|(key, value)| encode((key, value))).collect();
    let data = merge::diff(&old, &data);
    if !controls(owner, current) {
        if let Some(why) = objection(kind, owner, current) {
            bail!("the Secret {} {why}: name another in spec.writeConnectionSecretToRef, or delete it", current.key());
        }
        let owners = current.meta.owner_references.iter();
        let others = owners.filter(|it| it.uid != owner.uid && !is_predecessor(it, kind, owner)).cloned();
        metadata["ownerReferences"] = json!(others.chain([controller(kind, owner)]).collect::<Vec<_>>());
    } else if data.is_none() && current.meta.annotation(keys::PUBLISHED_AT).is_some() {
        return Ok(None);
    }
    Ok(Some(json!({"metadata": metadata, "data": data.unwrap_or_else(|| json!({}))})))
}

/// Why `owner` may not take over the Secret that its spec names. A restored one may still name an earlier UID of `owner`.
fn objection(kind: &ApiResource, owner: &Meta, secret: &Object) -> Option<String> {
    if let Some(other) = secret.meta.controller().filter(|it| !is_predecessor(it, kind, owner)) {
        Some(format!("is controlled by {} {}", other.kind, other.name))
    } else if secret.type_.as_deref() != Some(managed::SECRET_TYPE) {
        Some(format!("already exists, and is not of the type {}", managed::SECRET_TYPE))
    } else {
        secret.meta.annotation(managed::OWNER).map(|_| "may hold the only copy of a managed resource's secret".into())
    }
}
