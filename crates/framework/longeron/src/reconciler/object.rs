//! Reads and writes of the managed resource itself. Every write is guarded by the version last seen.

use std::sync::Arc;

use chrono::Utc;
use longeron_core::{
    plan::{self, MetadataPatch, Outcome, SpecInfo, Stage},
    wire::{Managed, Status, keys},
};
use longeron_kube::cluster::{ApiError, Object, Write, merge};
use serde_json::{Value, json};

use super::{
    Controller,
    pass::{Acted, Fault, Pass},
};
use crate::metrics::Span;

/// The envelope, and why its spec or status does not decode. The planner then stops before it uses either.
pub(super) fn decode(object: &Object) -> (Managed, Option<String>) {
    let (spec, status) = (object.spec(), object.status());
    let error = spec.as_ref().err().map(|error| format!("spec is not valid: {error}"));
    let error = error.or_else(|| status.as_ref().err().map(|error| format!("{error}: correct it")));
    (Managed { meta: object.meta.clone(), spec: spec.unwrap_or_default(), status: status.unwrap_or_default() }, error)
}

pub(super) fn interpret(controller: &Controller, object: &Object) -> (Managed, SpecInfo) {
    let (managed, error) = decode(object);
    let traits = controller.connector.traits(&managed);
    (managed, SpecInfo { unreadable: error, ..traits })
}

impl Pass<'_> {
    /// Takes in a newer version of the object.
    pub(super) fn absorb(&mut self, object: Arc<Object>) {
        if object.meta.generation == self.object.meta.generation
            && let (managed, None) = decode(&object)
        {
            self.facts.object = managed;
        } else {
            (self.facts.object, self.facts.spec_info) = interpret(self.controller, &object);
        }
        self.object = object;
    }

    async fn patch(&mut self, patch: Value, how: Write) -> Result<(), ApiError> {
        let object = self.controller.store.patch(&self.object, patch, how).await?;
        self.absorb(object);
        Ok(())
    }

    pub(super) async fn try_edit(&mut self, edit: &MetadataPatch) -> Result<(), ApiError> {
        let (meta, mut metadata) = (&self.object.meta, json!({"annotations": edit.annotations}));
        if let Some(held) = edit.finalizer.filter(|held| *held != meta.has_finalizer(keys::FINALIZER)) {
            metadata["finalizers"] = json!(meta.finalizers_with(keys::FINALIZER, held));
        }
        self.patch(json!({"metadata": metadata}), Write::Plain).await
    }

    pub(super) async fn edit(&mut self, edit: &MetadataPatch) -> Acted {
        self.try_edit(edit).await.map_err(fault)
    }

    /// Starts the reconcile again unless the API server still has the object as it was read.
    pub(super) async fn confirm(&self) -> Acted {
        self.controller.store.confirm(&self.object).await.map_err(fault)
    }

    /// A patch to the spec.
    pub(super) async fn amend(&mut self, patch: Value, how: Write) -> Acted {
        self.patch(patch, how).await.map_err(fault)
    }

    pub(super) async fn try_save_record(&mut self) -> Result<(), ApiError> {
        self.write_status(&Status { external: self.facts.record.clone(), ..self.facts.object.status.clone() }).await
    }

    pub(super) async fn save_record(&mut self) -> Acted {
        self.try_save_record().await.map_err(fault)
    }

    pub(super) async fn report(&mut self, verdict: &Outcome) -> Acted {
        let (status, events) = plan::report(&self.facts, verdict, Utc::now());
        let was_new = self.facts.object.status.conditions.get("Ready").is_none_or(|ready| ready.reason == "Creating");
        self.write_status(&status).await.map_err(fault)?;
        self.events.extend(events);
        if was_new && status.conditions.is_true("Ready") {
            self.measure(Span::FirstReadiness, self.facts.object.meta.creation_timestamp);
        }
        Ok(())
    }

    async fn write_status(&mut self, status: &Status) -> Result<(), ApiError> {
        match merge::diff(&self.facts.object.status, status) {
            Some(patch) => self.patch(json!({"status": patch}), Write::Status).await,
            None => Ok(()),
        }
    }

    pub(super) async fn release(&mut self, keep_secret: bool) -> Acted {
        self.unpublish(keep_secret).await?;
        let deleted_at = self.object.meta.deletion_timestamp;
        let finalizers = self.object.meta.finalizers_with(keys::FINALIZER, false);
        // The reply is not cached: if this was the last finalizer, it shows an object that no longer exists.
        let api = &self.controller.store.api;
        api.patch(&self.object, json!({"metadata": {"finalizers": finalizers}}), Write::Plain).await.map_err(fault)?;
        // Or a pass that starts before the watch has caught up would do all this again.
        _ = self.controller.store.refresh(&self.turn.key).await;
        self.measure(Span::Deletion, deleted_at.unwrap_or_else(Utc::now));
        Ok(())
    }
}

fn fault(error: ApiError) -> Fault {
    if error.is_not_found() { Fault::Race } else { Fault::of_write(Stage::Write, error) }
}
