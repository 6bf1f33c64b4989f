//! Reads and writes of the connection Secret.

use std::sync::Arc;

use k8s_openapi::{ByteString, api::core::v1};
use longeron_core::{
    plan::{Facts, Secret, SecretWrite, Stage},
    wire::{Managed, SecretRef, keys},
};
use longeron_kube::internal::{
    children,
    cluster::{ApiError, Body, Key, Metadata, Object, Write},
    tenancy,
};

use super::{
    context::KindContext,
    error::{StepError, StepResult, WriteRetry},
    secrets::UncachedOwner,
};

/// The Secret that the object's spec names.
pub(crate) fn secret_key(object: &Managed) -> Option<Key> {
    Some(key_of(object, object.spec.write_connection_secret_to_ref.as_ref()?))
}

/// A missing namespace is left empty, so that the request for the Secret reports it as invalid.
pub(super) fn key_of(object: &Managed, secret: &SecretRef) -> Key {
    tenancy::secret_key(&object.meta, secret).unwrap_or_else(|| Key::new(Some(""), &secret.name))
}

/// The connection Secret of one reconcile. Each read or write of it updates the planner's facts.
pub(super) struct ConnectionSecret<'a> {
    context: &'a KindContext,
    /// The Secret as last read or written.
    pub(super) current: Option<Arc<Object>>,
    /// What the last read showed of the object that the Secret names as its owner.
    uncached_owner: UncachedOwner,
}

impl<'a> ConnectionSecret<'a> {
    /// Reads the object's Secrets from the cache.
    pub(super) fn load(context: &'a KindContext, facts: &mut Facts) -> Self {
        let mut this = Self { context, current: None, uncached_owner: UncachedOwner::MayExist };
        this.set_current(facts, secret_key(&facts.object).and_then(|key| context.secrets.store.get(&key)));
        if this.needs_read(facts) {
            facts.secret = None;
        }
        let former = this.former_secrets(facts).into_iter().map(|secret| this.inspect(facts, &secret));
        facts.former_secrets = former.filter(|secret| secret.foreign.is_none()).collect();
        this
    }

    /// Whether the cache cannot say that the Secret exists, or whose it is.
    fn needs_read(&self, facts: &Facts) -> bool {
        self.current.as_ref().is_none_or(|secret| self.context.secrets.uncached_owner(secret, &facts.object).is_some())
    }

    /// The Secrets that the object wrote under names that its spec no longer gives.
    fn former_secrets(&self, facts: &Facts) -> Vec<Arc<Object>> {
        let (mut all, current) = (self.context.secrets.of(&facts.object), secret_key(&facts.object));
        all.retain(|secret| Some(secret.key()) != current);
        all
    }

    fn inspect(&self, facts: &Facts, secret: &Object) -> Secret {
        self.context.secrets.inspect(secret, &self.context.store.api.resource, &facts.object, self.uncached_owner)
    }

    fn set_current(&mut self, facts: &mut Facts, secret: Option<Arc<Object>>) {
        facts.secret = secret.as_ref().map(|secret| self.inspect(facts, secret));
        self.current = secret;
    }

    async fn reread(&mut self, facts: &mut Facts, key: &Key) -> Result<(), ApiError> {
        let live = self.context.secrets.store.refresh(key).await?;
        if let Some(secret) = &live {
            self.uncached_owner = self.context.secrets.look_up_owner(secret, &facts.object).await?;
        }
        self.set_current(facts, live);
        Ok(())
    }

    pub(super) async fn read(&mut self, facts: &mut Facts) -> StepResult {
        let Some(key) = secret_key(&facts.object) else { return Ok(()) };
        match self.reread(facts, &key).await {
            // No Secret can have such a name, and that must not block the object's deletion.
            Err(error) if error.code == Some(422) => {
                let why = format!("spec.writeConnectionSecretToRef: {error}");
                facts.secret = Some(Secret { foreign: Some(why), ..Default::default() });
                Ok(())
            }
            result => {
                result.map_err(|error| StepError::new(Stage::Publish, format!("cannot read Secret {key}: {error}")))
            }
        }
    }

    /// Writes the Secret once. A dry run makes sure that such a write would succeed.
    pub(super) async fn write(&mut self, facts: &mut Facts, write: &SecretWrite, how: Write) -> StepResult {
        let Some(key) = secret_key(&facts.object) else { return Ok(()) };
        match self.send(facts, &key, write, how).await {
            Err(error) if error.is_conflict() || (error.is_not_found() && self.current.is_some()) => {
                _ = self.reread(facts, &key).await;
                Err(StepError::Conflict)
            }
            result => result.map_err(|error| unwritable(&key, &error)),
        }
    }

    /// Stores details that the server may never show again, with retries. Returns false if another writer stored a
    /// token first, which then stays.
    pub(super) async fn store_issued(&mut self, facts: &mut Facts, write: &SecretWrite) -> StepResult<bool> {
        let Some(key) = secret_key(&facts.object).filter(|_| write.data.iter().next().is_some()) else {
            return Ok(false);
        };
        let token = |facts: &Facts| Some(facts.token_in(facts.secret.as_ref()?)?.to_vec());
        let (before, ours) = (token(facts), facts.spec_info.token.and_then(|token| write.data.get(token.key)));
        let mut retry = WriteRetry::new(self.context.shared.options.retry);
        loop {
            if let Some(why) = facts.secret.as_ref().and_then(|secret| secret.foreign.as_ref()) {
                return Err(StepError::new(Stage::Publish, why));
            }
            let Err(error) = self.send(facts, &key, write, Write::Plain).await else { return Ok(true) };
            retry.after(error).await.map_err(|error| unwritable(&key, &error))?;
            // If it cannot be read either, the next write is still guarded by the old version.
            _ = self.reread(facts, &key).await;
            if let Some((now, ours)) = token(facts).filter(|now| Some(now) != before.as_ref()).zip(ours) {
                return Ok(now == ours);
            }
        }
    }

    async fn send(&mut self, facts: &mut Facts, key: &Key, write: &SecretWrite, how: Write) -> Result<(), ApiError> {
        let (store, body) = (&self.context.secrets.store, self.body(facts, write));
        let written = children::create_or_patch(&store.api, key, self.current.as_deref(), body, how).await?;
        if how != Write::DryRun {
            self.set_current(facts, Some(store.offer(written)));
        }
        Ok(())
    }

    fn body(&self, facts: &Facts, write: &SecretWrite) -> Body<v1::Secret> {
        let owner = self.context.owner(&facts.object.meta);
        let mut owners = self.current.as_ref().map(|secret| owner.other_owners(&secret.meta)).unwrap_or_default();
        owners.extend(write.owned.then(|| owner.blocking_controller_ref()));
        let token_info = write.token_info.iter().flat_map(|token_info| token_info.annotations());
        let annotations = token_info.map(|(key, value)| (key.into(), value)).collect();
        let metadata = Metadata { annotations, ..self.context.secrets.labels(owner.meta) }
            .annotation(keys::OWNER, Some(&owner.meta.uid))
            .owners(owners);
        metadata.with(v1::Secret {
            data: Some(write.data.iter().map(|(key, value)| (key.into(), ByteString(value.into()))).collect()),
            type_: self.current.is_none().then(|| keys::SECRET_TYPE.into()),
            ..v1::Secret::default()
        })
    }

    /// Deletes the object's Secrets. With `keep`, a Secret whose content cannot be read again is orphaned instead.
    pub(super) async fn unpublish(&mut self, facts: &mut Facts, keep: bool) -> StepResult {
        let secrets = &self.context.secrets;
        if let Some(key) = secret_key(&facts.object).filter(|_| self.needs_read(facts)) {
            let read = self.reread(facts, &key).await.or_else(|it| if it.code == Some(422) { Ok(()) } else { Err(it) });
            read.map_err(|error| StepError::new(Stage::Unpublish, error.message))?;
        }
        let former_uid = facts.object.former_uid();
        let is_irreplaceable = facts.object.meta.annotation(keys::IRREPLACEABLE).is_some();
        for object in self.former_secrets(facts).into_iter().chain(self.current.clone()) {
            let secret = self.inspect(facts, &object);
            let is_restored = former_uid.is_some() && object.meta.annotation(keys::OWNER) == former_uid;
            let result = if secret.foreign.is_some() || !(secret.claimed || secret.owned || is_restored) {
                continue;
            } else if keep && (is_irreplaceable || facts.token_in(&secret).is_some()) {
                let owners = self.context.owner(&facts.object.meta).other_owners(&object.meta);
                let metadata =
                    Metadata::default().label(keys::PUBLISHER, None).annotation(keys::OWNER, None).owners(owners);
                secrets.store.patch(&object, metadata.patch(), Write::Plain).await.map(drop)
            } else {
                secrets.store.api.delete(&object).await
            };
            if let Err(error) = result {
                _ = secrets.store.refresh(&object.key()).await;
                return Err(StepError::of_write(Stage::Unpublish, error));
            }
        }
        Ok(())
    }
}

fn unwritable(key: &Key, error: &ApiError) -> StepError {
    StepError::new(
        Stage::Publish,
        format!("cannot write Secret {key}, which spec.writeConnectionSecretToRef names: {error}"),
    )
}
