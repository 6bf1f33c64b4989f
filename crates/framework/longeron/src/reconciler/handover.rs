//! The Secret through which an object that was garbage collected after a restore leaves its external resource to the
//! object that replaces it.

use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_core::{
    plan::{Event, Predecessor, Stage},
    wire::{Handover, digest, keys},
};
use longeron_kube::cluster::{ApiError, Key, Write, own_namespace};
use serde_json::json;

use super::pass::{Acted, Fault, Pass};

const FIELD: &str = "handover";

impl Pass<'_> {
    /// The Secret is beside a namespaced object, and otherwise in the provider's own namespace.
    fn handover_key(&self) -> Key {
        let (controller, object) = (self.controller, &self.facts.object);
        let namespace = object.meta.namespace.clone().unwrap_or_else(|| own_namespace(&controller.shared.client));
        let role = format!("{}/{}", controller.kind.name, object.role());
        Key::new(Some(&namespace), &format!("longeron-handover-{}", digest(role.as_bytes())))
    }

    /// Reads only caches. A predecessor stores its Secret before it goes, so the object is looked for first.
    pub(super) fn find_predecessor(&self) -> Option<Predecessor> {
        let controller = self.controller;
        controller.shared.directory.predecessor(&controller.kind, &self.facts.object).or_else(|| {
            let key = self.handover_key();
            let stored = controller.secrets.store.get(&key)?.secret_data().remove(FIELD);
            Some(match stored.and_then(|stored| serde_json::from_slice(&stored).ok()) {
                Some(handover) => Predecessor::Gone(handover),
                None => Predecessor::Unreadable(format!("the Secret {key} was edited and is not valid: delete it")),
            })
        })
    }

    pub(super) async fn hand_over(&mut self, handover: &Handover) -> Acted {
        let (key, name) = (self.handover_key(), self.name());
        match self.store_handover(&key, handover).await {
            // No successor can be created there either.
            Err(error) if error.is_namespace_terminating() => {}
            stored => stored.map_err(|error| Fault::of_write(Stage::Unpublish, error))?,
        }
        let message = format!(
            "{name} was not deleted. This object had just been restored with its old owner references, so the garbage \
             collector may have deleted it, and not a person. The Secret {key} keeps it for the object that replaces this one"
        );
        self.events.push(Event::warning("OrphanedExternalResource", message));
        Ok(())
    }

    async fn store_handover(&self, key: &Key, handover: &Handover) -> Result<(), ApiError> {
        let secrets = &self.controller.secrets;
        let body = json!({
            "metadata": {"labels": {keys::PUBLISHER: secrets.publisher}},
            "data": {FIELD: BASE64_STANDARD.encode(json!(handover).to_string())},
        });
        match secrets.store.refresh(key).await? {
            Some(earlier) => secrets.store.patch(&earlier, body, Write::Plain).await.map(drop),
            None => secrets.store.create(key, body).await.map(drop),
        }
    }

    pub(super) async fn take_over(&mut self, handover: &Handover) -> Acted {
        self.claim_and_forget(handover).await.map_err(|error| Fault::of_write(Stage::Publish, error))?;
        self.load_secrets();
        Ok(())
    }

    /// Once the predecessor's Secret is marked as this object's, its token moves as after a change of the Secret's name.
    async fn claim_and_forget(&self, handover: &Handover) -> Result<(), ApiError> {
        let secrets = &self.controller.secrets;
        if let Some(reference) = &handover.connection_secret
            && let Some(secret) = secrets.store.refresh(&self.key_of(reference)).await?
            && self.assess(&secret).foreign.is_none()
        {
            let (labels, uid) = (json!({keys::PUBLISHER: secrets.publisher}), &self.object.meta.uid);
            let patch = json!({"metadata": {"labels": labels, "annotations": {keys::OWNER: uid}}});
            secrets.store.patch(&secret, patch, Write::Plain).await?;
        }
        match secrets.store.refresh(&self.handover_key()).await? {
            Some(stored) => secrets.store.delete(&stored).await.map(drop),
            None => Ok(()),
        }
    }
}
