//! Reads and writes of the managed resource itself. Every write is guarded by the version last seen.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use longeron_core::{
    Time,
    plan::{self, Event, Facts, MetadataPatch, Outcome, SpecInfo, Stage, Timeouts},
    wire::{CreateTarget, Managed, Spec, Status, keys},
};
use longeron_kube::internal::{
    cluster::{ApiError, Metadata, Object, Write, merge},
    finalizers, salvage,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    context::KindContext,
    error::{StepError, StepResult, WriteRetry},
    poll_interval,
};
use crate::metrics::Period;

/// How long a share may take to store the reply to a create. It also allows for the rounding of the create's time.
const RECORDING_TIME: Duration = Duration::from_secs(5);

/// Decodes the object, and says why if its spec or status does not decode. The planner then stops before it uses
/// either.
pub(crate) fn decode(object: &Object) -> (Managed, Option<String>) {
    let (mut spec, mut status) = (object.spec(), object.status());
    // A deletion goes on with what does decode. The policies and the provider config must, or it would act on a guess.
    if object.meta.is_deleting() {
        spec = spec.or_else(|error| salvage::without(object.spec_text(), &["forProvider"]).ok_or(error));
        status = status.or_else(|error| salvage::decode(object.status_text()).ok_or(error));
    }
    let error = spec.as_ref().err().map(|error| format!("spec is not valid: {error}"));
    let error = error.or_else(|| status.as_ref().err().map(|error| format!("{error}: correct it")));
    (Managed { meta: object.meta.clone(), spec: spec.unwrap_or_default(), status: status.unwrap_or_default() }, error)
}

fn interpret(context: &KindContext, object: &Object) -> (Managed, SpecInfo) {
    let (mut managed, error) = decode(object);
    let mut spec_info = context.connector.spec_info(&managed, context.shared.options.token_overlap);
    if managed.meta.is_deleting() && (spec_info.undecodable.is_some() || object.spec::<Spec>().is_err()) {
        let salvaged = with_salvaged_parameters(context, object, &managed);
        let why =
            "spec.forProvider does not decode, and what is left of it does not say where the resource is: correct it";
        match salvaged {
            Some(salvaged) => (managed, spec_info) = salvaged,
            None => spec_info.undecodable = spec_info.undecodable.or(Some(why.into())),
        }
    }
    let warning = poll_interval::of(&managed.meta).err();
    (managed, SpecInfo { unreadable: error, warning, ..spec_info })
}

/// The object without the parameters that do not decode, unless the rest names another place than its create did.
fn with_salvaged_parameters(context: &KindContext, object: &Object, managed: &Managed) -> Option<(Managed, SpecInfo)> {
    let mut managed = managed.clone();
    managed.spec.for_provider = context.connector.salvage(salvage::field(object.spec_text(), "forProvider")?)?;
    let spec_info = context.connector.spec_info(&managed, context.shared.options.token_overlap);
    let is_same_place = managed.created_at_placement().is_none_or(|placement| placement == spec_info.placement);
    is_same_place.then_some((managed, spec_info))
}

/// How a write with retries ended.
pub(super) enum Recorded {
    /// It succeeded at the first try, so the reconcile may go on.
    AtOnce,
    /// It succeeded after the object was read again, or it no longer applied. The reconcile must start again.
    Eventually,
    /// The object no longer exists.
    Gone,
}

impl Recorded {
    pub(super) fn or_restart(self) -> StepResult {
        if matches!(self, Self::AtOnce) { Ok(()) } else { Err(StepError::Conflict) }
    }
}

/// The managed resource of one reconcile.
pub(super) struct ManagedObject<'a> {
    context: &'a KindContext,
    /// The object as last read or written.
    pub(super) latest: Arc<Object>,
    /// What the planner knows. Each write of the object updates it.
    pub(super) facts: Facts,
    /// In a rehearsal, the whole object. Writes then change this and the cache, and are not sent.
    pub(super) draft: Option<Value>,
}

impl<'a> ManagedObject<'a> {
    pub(super) fn new(context: &'a KindContext, latest: Arc<Object>) -> Self {
        let ((managed, spec_info), options) = (interpret(context, &latest), &context.shared.options);
        let grace = if context.connector.reads_may_lag() { options.creation_grace } else { Duration::ZERO };
        let window = if context.connector.has_operations() { options.operation_timeout } else { options.search_window };
        let timeouts = Timeouts { grace, window };
        let mut facts = Facts::new(managed, spec_info, options.management_policies, timeouts, Utc::now());
        if !options.share.is_whole() {
            facts.other_creator_timeout = options.call_timeout.saturating_add(RECORDING_TIME);
        }
        Self { context, latest, facts, draft: None }
    }

    /// Replaces the object with a newer version.
    fn set_latest(&mut self, object: Arc<Object>) {
        if object.meta.generation == self.latest.meta.generation
            && !object.meta.is_deleting()
            && let (managed, None) = decode(&object)
        {
            self.facts.object = managed;
        } else {
            (self.facts.object, self.facts.spec_info) = interpret(self.context, &object);
        }
        self.latest = object;
    }

    async fn patch(&mut self, patch: impl Serialize, how: Write) -> Result<(), ApiError> {
        let store = &self.context.store;
        let object = match &mut self.draft {
            None => store.patch(&self.latest, patch, how).await?,
            Some(draft) => {
                let object = Arc::new(patch_draft(draft, &json!(patch)).map_err(ApiError::undecodable)?);
                store.assume(&object.key(), Some(object.clone()));
                object
            }
        };
        self.set_latest(object);
        Ok(())
    }

    async fn try_edit(&mut self, edit: &MetadataPatch) -> Result<(), ApiError> {
        let meta = &self.latest.meta;
        let change = edit.finalizer.filter(|present| *present != meta.has_finalizer(keys::FINALIZER));
        let metadata =
            change.map_or_else(Metadata::default, |present| finalizers::metadata(meta, keys::FINALIZER, present));
        let metadata =
            edit.annotations.iter().fold(metadata, |all, (key, value)| all.annotation(key, value.as_deref()));
        self.patch(metadata.patch(), Write::Plain).await
    }

    pub(super) async fn edit(&mut self, edit: &MetadataPatch) -> StepResult {
        self.try_edit(edit).await.map_err(write_error)
    }

    /// Starts the reconcile again unless the API server still has the object as it was read.
    pub(super) async fn confirm(&self) -> StepResult {
        self.context.store.confirm(&self.latest).await.map_err(write_error)
    }

    /// Patches the spec.
    pub(super) async fn patch_spec(&mut self, patch: impl Serialize, how: Write) -> StepResult {
        self.patch(patch, how).await.map_err(write_error)
    }

    async fn try_save_record(&mut self) -> Result<(), ApiError> {
        self.write_status(&Status { external: self.facts.record.clone(), ..self.facts.object.status.clone() }).await
    }

    pub(super) async fn save_record(&mut self) -> StepResult {
        self.try_save_record().await.map_err(write_error)
    }

    pub(super) async fn report(&mut self, outcome: &Outcome) -> StepResult<Vec<Event>> {
        let (status, events) = plan::report(&self.facts, outcome, Utc::now());
        let was_new = self.facts.object.status.conditions.get("Ready").is_none_or(|ready| ready.reason == "Creating");
        self.write_status(&status).await.map_err(write_error)?;
        if was_new && status.conditions.is_true("Ready") {
            self.context.measure(Period::FirstReadiness, self.facts.object.meta.creation_timestamp);
        }
        Ok(events)
    }

    async fn write_status(&mut self, status: &Status) -> Result<(), ApiError> {
        match merge::diff(&self.facts.object.status, status) {
            Some(patch) => self.patch(json!({"status": patch}), Write::Status).await,
            None => Ok(()),
        }
    }

    pub(super) async fn remove_finalizer(&self) -> StepResult {
        let (store, meta) = (&self.context.store, &self.latest.meta);
        // The reply is not cached: if this was the last finalizer, it shows an object that no longer exists.
        let patch = finalizers::metadata(meta, keys::FINALIZER, false).patch();
        store.api.patch(&self.latest, patch, Write::Plain).await.map_err(write_error)?;
        // This GET only saves a repeat before the watch has caught up. So unlike in `finalizers::remove`, its failure
        // is not the step's failure.
        _ = store.refresh(&self.latest.key()).await;
        self.context.measure(Period::Deletion, meta.deletion_timestamp.unwrap_or_else(Utc::now));
        Ok(())
    }

    /// Saves the record, retrying through conflicts and outages. The record has the server's confirmation of a
    /// deletion, which cannot be had again.
    pub(super) async fn save_record_with_retry(&mut self) -> StepResult {
        let mut retry = WriteRetry::new(self.context.shared.options.retry);
        while let Err(error) = self.try_save_record().await {
            retry.after(error).await.map_err(|error| StepError::of_write(Stage::Write, error))?;
            let is_same = self.reread().await
                && self.facts.object.status.external.name.as_ref().is_none_or(|stored| self.facts.has_verified(stored));
            if !is_same {
                return Err(StepError::Conflict);
            }
        }
        Ok(())
    }

    /// Adds a create of unknown outcome to those to search for. That list is in status, since the annotations of the
    /// attempt may already be gone.
    pub(super) async fn save_unconfirmed_create(&mut self, attempt: Time, target: &CreateTarget) -> StepResult {
        let mut retry = WriteRetry::new(self.context.shared.options.retry);
        loop {
            self.facts.record = self.facts.with_unconfirmed_create(attempt, Some(target), Utc::now());
            let Err(error) = self.try_save_record().await else { return Ok(()) };
            retry.after(error).await.map_err(|error| StepError::of_write(Stage::Write, error))?;
            if !self.reread().await {
                return Ok(());
            }
            self.facts.record = self.facts.object.status.external.clone();
        }
    }

    /// Writes the edit that `decide` gives, retrying through conflicts and outages. After each failure it reads the
    /// object and decides again.
    pub(super) async fn edit_with_retry(
        &mut self,
        decide: impl Fn(&Facts) -> Option<MetadataPatch>,
    ) -> StepResult<Recorded> {
        let (mut retry, mut recorded) = (WriteRetry::endless(self.context.shared.options.retry), Recorded::AtOnce);
        while let Some(edit) = decide(&self.facts) {
            let Err(error) = self.try_edit(&edit).await else { return Ok(recorded) };
            retry.after(error).await.map_err(|error| StepError::of_write(Stage::Write, error))?;
            if !self.reread().await {
                return Ok(Recorded::Gone);
            }
            recorded = Recorded::Eventually;
        }
        Ok(Recorded::Eventually)
    }

    /// Reads the object again, if it can be read. Returns false if it is gone, or is being deleted without our
    /// finalizer.
    async fn reread(&mut self) -> bool {
        match self.context.store.refresh(&self.latest.key()).await {
            Ok(Some(object)) if object.meta.uid == self.latest.meta.uid => self.set_latest(object),
            Ok(_) => return false,
            Err(_) => {}
        }
        self.facts.object.has_finalizer() || !self.latest.meta.is_deleting()
    }
}

fn patch_draft(draft: &mut Value, patch: &Value) -> serde_json::Result<Object> {
    json_patch::merge(draft, patch);
    if patch.get("spec").is_some() {
        draft["metadata"]["generation"] =
            json!(draft["metadata"]["generation"].as_i64().map(|it| it.saturating_add(1)));
    }
    Object::parse(&draft.to_string())
}

fn write_error(error: ApiError) -> StepError {
    if error.is_not_found() { StepError::Conflict } else { StepError::of_write(Stage::Write, error) }
}
