//! The Secret through which an object that was garbage collected after a restore leaves its external resource to the
//! object that replaces it.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use longeron_core::{
    plan::{Event, Predecessor, Stage},
    wire::{Handover, Managed, digest, keys},
};
use longeron_kube::internal::{
    children,
    cluster::{ApiError, Key, Write, own_namespace},
};

use super::{
    connection_secret::key_of,
    context::KindContext,
    error::{StepError, StepResult},
};

const FIELD: &str = "handover";

/// The handover Secret of one object.
pub(super) struct HandoverSecret<'a> {
    pub(super) context: &'a KindContext,
    pub(super) object: &'a Managed,
}

impl HandoverSecret<'_> {
    /// The Secret is beside a namespaced object, and otherwise in the provider's own namespace.
    pub(super) fn key(&self) -> Key {
        let (context, object) = (self.context, self.object);
        let namespace = object.meta.namespace.clone().unwrap_or_else(|| own_namespace(&context.shared.client));
        let role = format!("{}/{}", context.kind.name, object.role());
        Key::new(Some(&namespace), &format!("longeron-handover-{}", digest(role.as_bytes())))
    }

    /// Finds the object that this one replaces, from the caches. A predecessor writes the Secret before it goes, so
    /// looking for the object first cannot miss both.
    pub(super) fn find_predecessor(&self) -> Option<Predecessor> {
        let context = self.context;
        context.shared.index.predecessor(&context.kind, self.object).or_else(|| {
            let key = self.key();
            let stored = context.secrets.store.get(&key)?.secret_data().remove(FIELD);
            Some(match stored.and_then(|stored| serde_json::from_slice(&stored).ok()) {
                Some(handover) => Predecessor::Gone(handover),
                None => Predecessor::Unreadable(format!("the Secret {key} was edited and is not valid: delete it")),
            })
        })
    }

    pub(super) async fn hand_over(&self, name: &str, handover: &Handover) -> StepResult<Event> {
        let key = self.key();
        match self.store(&key, handover).await {
            // The namespace is being deleted, so no successor can be created in it either.
            Err(error) if error.is_namespace_terminating() => {}
            stored => stored.map_err(|error| StepError::of_write(Stage::Unpublish, error))?,
        }
        let message = format!(
            "{name} was not deleted. This object had just been restored with its old owner references, so the garbage \
             collector may have deleted it, and not a person. The Secret {key} keeps it for the object that replaces this one"
        );
        Ok(Event::warning("OrphanedExternalResource", message))
    }

    async fn store(&self, key: &Key, handover: &Handover) -> Result<(), ApiError> {
        let secrets = &self.context.secrets;
        let handover = serde_json::to_vec(handover).map_err(ApiError::undecodable)?;
        let secret = Secret { data: Some([(FIELD.into(), ByteString(handover))].into()), ..Secret::default() };
        let body = secrets.labels(&self.object.meta).with(secret);
        let earlier = secrets.store.refresh(key).await?;
        secrets
            .store
            .offer(children::create_or_patch(&secrets.store.api, key, earlier.as_deref(), body, Write::Plain).await?);
        Ok(())
    }

    /// Marks the predecessor's connection Secret as this object's, and deletes the handover Secret. The token then
    /// moves as it does when the Secret's name is changed.
    pub(super) async fn take_over(&self, handover: &Handover) -> Result<(), ApiError> {
        let secrets = &self.context.secrets;
        if let Some(reference) = &handover.connection_secret
            && let Some(secret) = secrets.store.refresh(&key_of(self.object, reference)).await?
            && let owner = secrets.look_up_owner(&secret, self.object).await?
            && secrets.inspect(&secret, &self.context.store.api.resource, self.object, owner).foreign.is_none()
        {
            let metadata = secrets.labels(&self.object.meta).annotation(keys::OWNER, Some(&self.object.meta.uid));
            secrets.store.patch(&secret, metadata.patch(), Write::Plain).await?;
        }
        match secrets.store.refresh(&self.key()).await? {
            Some(stored) => secrets.store.delete(&stored).await.map(drop),
            None => Ok(()),
        }
    }
}
