//! Reads and writes of the connection Secret.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_core::{
    plan::{Secret, SecretWrite, Stage},
    wire::{OwnerRef, SecretRef, keys},
};
use longeron_kube::cluster::{ApiError, Key, Object, Write, merge};
use serde_json::{Map, Value, json};

use super::{
    issuing::Persistence,
    pass::{Acted, Fault, Pass},
    secrets::is_predecessor,
};
use crate::configs::controller_ref;

impl Pass<'_> {
    pub(super) fn secret_key(&self) -> Option<Key> {
        Some(self.key_of(self.facts.object.spec.write_connection_secret_to_ref.as_ref()?))
    }

    /// A namespaced object reaches only the Secrets of its own namespace.
    pub(super) fn key_of(&self, secret: &SecretRef) -> Key {
        let namespace = self.facts.object.meta.namespace.as_deref().or(secret.namespace.as_deref());
        Key::new(Some(namespace.unwrap_or_default()), &secret.name)
    }

    fn former_secrets(&self) -> Vec<Arc<Object>> {
        let (mut all, current) = (self.controller.secrets.of(&self.facts.object), self.secret_key());
        all.retain(|secret| Some(secret.key()) != current);
        all
    }

    pub(super) fn load_secrets(&mut self) {
        let secrets = &self.controller.secrets;
        self.note_secret(self.secret_key().and_then(|key| secrets.store.get(&key)));
        let former = self.former_secrets().into_iter().map(|secret| self.assess(&secret));
        self.facts.former_secrets = former.filter(|secret| secret.foreign.is_none()).collect();
    }

    pub(super) fn assess(&self, secret: &Object) -> Secret {
        self.controller.secrets.assess(secret, &self.controller.store.api.resource, &self.facts.object)
    }

    fn note_secret(&mut self, secret: Option<Arc<Object>>) {
        self.facts.secret = secret.as_ref().map(|secret| self.assess(secret));
        self.secret = secret;
    }

    async fn reread_secret(&mut self, key: &Key) -> Result<(), ApiError> {
        let live = self.controller.secrets.store.refresh(key).await?;
        self.note_secret(live);
        Ok(())
    }

    pub(super) async fn read_secret(&mut self) -> Acted {
        let Some(key) = self.secret_key() else { return Ok(()) };
        // Two new objects that name one Secret must not both find it free.
        self.lock(format!("secret {key}"))?;
        match self.reread_secret(&key).await {
            // Nothing can be stored under such a name, and that must not stand in the way of deletion.
            Err(error) if error.code == Some(422) => {
                let why = format!("spec.writeConnectionSecretToRef: {error}");
                self.facts.secret = Some(Secret { foreign: Some(why), ..Default::default() });
                Ok(())
            }
            result => result.map_err(|error| Fault::new(Stage::Publish, format!("cannot read Secret {key}: {error}"))),
        }
    }

    pub(super) async fn publish(&mut self, write: &SecretWrite) -> Acted {
        // A Secret made for an object that has vanished with it would keep the restored Secret out.
        if self.secret.is_none() && !self.committed {
            self.confirm().await?;
        }
        self.write_once(write, Write::Plain).await
    }

    /// Makes sure that a write like this one would succeed.
    pub(super) async fn rehearse(&mut self, write: &SecretWrite) -> Acted {
        self.write_once(write, Write::DryRun).await
    }

    async fn write_once(&mut self, write: &SecretWrite, how: Write) -> Acted {
        let Some(key) = self.secret_key() else { return Ok(()) };
        match self.write_secret(&key, write, how).await {
            Err(error) if error.is_conflict() || (error.is_not_found() && self.secret.is_some()) => {
                _ = self.reread_secret(&key).await;
                Err(Fault::Race)
            }
            result => result.map_err(|error| unwritable(&key, &error)),
        }
    }

    /// Stores details that may never be shown again. False if another writer stored a token first, which then stays.
    pub(super) async fn store_issued(&mut self, write: &SecretWrite) -> Acted<bool> {
        let Some(key) = self.secret_key().filter(|_| write.data.iter().next().is_some()) else { return Ok(false) };
        let token = |pass: &Self| Some(pass.facts.token_in(pass.facts.secret.as_ref()?)?.to_vec());
        let (before, ours) = (token(self), self.facts.spec_info.token.and_then(|token| write.data.get(token.key)));
        let mut persistence = Persistence::new(self.controller.shared.options.retry);
        loop {
            if let Some(why) = self.facts.secret.as_ref().and_then(|secret| secret.foreign.as_ref()) {
                return Err(Fault::new(Stage::Publish, why));
            }
            let Err(error) = self.write_secret(&key, write, Write::Plain).await else { return Ok(true) };
            persistence.after(error).await.map_err(|error| unwritable(&key, &error))?;
            // If it cannot be read either, the next write is still guarded by the old version.
            _ = self.reread_secret(&key).await;
            if let Some((now, ours)) = token(self).filter(|now| Some(now) != before.as_ref()).zip(ours) {
                return Ok(now == ours);
            }
        }
    }

    async fn write_secret(&mut self, key: &Key, write: &SecretWrite, how: Write) -> Result<(), ApiError> {
        let (store, mut body) = (&self.controller.secrets.store, self.secret_body(write));
        let written = match &self.secret {
            Some(secret) => store.api.patch(secret, body, how).await?,
            None => {
                body["type"] = json!(keys::SECRET_TYPE);
                store.api.create(key, merge::stored(&body).map_err(ApiError::garbled)?, how).await?
            }
        };
        if how != Write::DryRun {
            self.note_secret(Some(store.offer(written)));
        }
        Ok(())
    }

    fn secret_body(&self, write: &SecretWrite) -> Value {
        let meta = &self.facts.object.meta;
        let mut owners = self.secret.as_ref().map(|secret| self.other_owners(secret)).unwrap_or_default();
        owners.extend(write.owned.then(|| controller_ref(&self.controller.store.api.resource, meta)));
        let token_info = write.token_info.iter().flat_map(|token_info| token_info.annotations());
        let annotations = token_info.chain([(keys::OWNER, Some(meta.uid.to_string()))]);
        let data = write.data.iter().map(|(key, value)| (key.into(), BASE64_STANDARD.encode(value).into()));
        json!({
            "metadata": {
                "labels": {keys::PUBLISHER: self.controller.secrets.publisher},
                "annotations": annotations.map(|(key, value)| (key.into(), value.into())).collect::<Map<_, _>>(),
                "ownerReferences": owners,
            },
            "data": data.collect::<Map<_, _>>(),
        })
    }

    fn other_owners(&self, secret: &Object) -> Vec<OwnerRef> {
        let (kind, meta) = (&self.controller.store.api.resource, &self.object.meta);
        let is_other = |owner: &&OwnerRef| owner.uid != meta.uid && !is_predecessor(owner, kind, meta);
        secret.meta.owner_references.iter().filter(is_other).cloned().collect()
    }

    /// Deletes this object's Secrets, or with `keep` lets go of those that hold what cannot be read again.
    pub(super) async fn unpublish(&mut self, keep: bool) -> Acted {
        let secrets = &self.controller.secrets;
        if let Some(key) = self.secret_key().filter(|_| self.secret.is_none()) {
            let read = self.reread_secret(&key).await.or_else(|it| if it.code == Some(422) { Ok(()) } else { Err(it) });
            read.map_err(|error| Fault::new(Stage::Unpublish, error.message))?;
        }
        let former_uid = self.facts.object.former_uid();
        let is_irreplaceable = self.object.meta.annotation(keys::IRREPLACEABLE).is_some();
        for object in self.former_secrets().into_iter().chain(self.secret.clone()) {
            let secret = self.assess(&object);
            let is_restored = former_uid.is_some() && object.meta.annotation(keys::OWNER) == former_uid;
            let result = if secret.foreign.is_some() || !(secret.claimed || secret.owned || is_restored) {
                continue;
            } else if keep && (is_irreplaceable || self.facts.token_in(&secret).is_some()) {
                let metadata = json!({
                    "labels": {keys::PUBLISHER: null},
                    "annotations": {keys::OWNER: null},
                    "ownerReferences": self.other_owners(&object),
                });
                secrets.store.patch(&object, json!({"metadata": metadata}), Write::Plain).await.map(drop)
            } else {
                secrets.store.api.delete(&object).await
            };
            if let Err(error) = result {
                _ = secrets.store.refresh(&object.key()).await;
                return Err(Fault::of_write(Stage::Unpublish, error));
            }
        }
        Ok(())
    }
}

fn unwritable(key: &Key, error: &ApiError) -> Fault {
    Fault::new(
        Stage::Publish,
        format!("cannot write Secret {key}, which spec.writeConnectionSecretToRef names: {error}"),
    )
}
