//! The claim, XR or offer that one reconcile is about.

use std::{ops::Deref, sync::Arc};

use anyhow::{Context as _, Error, Result, anyhow};
use longeron_core::plan::Event;
use longeron_kube::internal::{
    children::Owner,
    cluster::{Key, Object, Store, Write, is_stale, is_stalled},
    controller::{Context, Next},
    finalizers,
    text::describe,
};
use serde::Serialize;

use crate::{
    restore::{self, RestoreWindow, Wait},
    status::Status,
};

/// The primary resource, as last read or written. Every write is guarded by its `resourceVersion`.
pub(crate) struct Primary<'a> {
    pub(crate) context: &'a Context,
    store: &'a Store,
    finalizer: &'static str,
    object: Arc<Object>,
    /// A failure that is reported and not retried with backoff, because only an edit or the passing of time ends it.
    pub(crate) blocked: Option<Error>,
    pub(crate) next: Next,
}

impl Deref for Primary<'_> {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl<'a> Primary<'a> {
    pub(crate) fn cached(context: &'a Context, store: &'a Store, key: &Key, finalizer: &'static str) -> Option<Self> {
        Some(Self { context, store, finalizer, object: store.get(key)?, blocked: None, next: Next::Sync })
    }

    pub(crate) fn as_owner(&self) -> Owner<'_> {
        Owner { kind: &self.store.api.resource, meta: &self.meta }
    }

    pub(crate) fn has_finalizer(&self) -> bool {
        self.meta.has_finalizer(self.finalizer)
    }

    pub(crate) fn is_restored(&self) -> bool {
        restore::is_restored(&self.meta, self.finalizer)
    }

    pub(crate) fn window(&self) -> RestoreWindow {
        RestoreWindow { now: self.context.now(), length: self.context.restore_window() }
    }

    pub(crate) fn wait_for(&mut self, what: &str, Wait { message, duration }: Wait) {
        (self.blocked, self.next) = (Some(anyhow!("waiting for the {what}: {message}")), Next::After(duration));
    }

    /// Fails with a conflict unless the API server still has this version.
    pub(crate) async fn confirm(&self) -> Result<()> {
        Ok(self.store.confirm(self).await?)
    }

    pub(crate) async fn patch(&mut self, patch: impl Serialize) -> Result<()> {
        let patched = self.store.patch(self, patch, Write::Plain).await;
        self.object = patched.with_context(|| format!("cannot update the {}", self.store.api.resource.kind))?;
        Ok(())
    }

    /// Adds or removes the finalizer, unless that is done. Unlike [`finalizers::remove`], it takes no second request.
    pub(crate) async fn set_finalizer(&mut self, present: bool) -> Result<()> {
        if self.has_finalizer() == present {
            return Ok(());
        }
        self.patch(finalizers::metadata(&self.meta, self.finalizer, present).patch()).await
    }

    pub(crate) async fn record(&self, event: Event) {
        self.context.recorder.record(&self.store.api.resource, &self.meta, &event).await;
    }

    /// Ends a reconcile by writing the status. This sets `Synced`, and `fill` sets the rest, given any failure.
    pub(crate) async fn report(
        self,
        result: Result<()>,
        fill: impl FnOnce(&mut Status, Option<String>),
    ) -> Result<Next> {
        let is_finalized = self.meta.is_deleting() && !self.has_finalizer();
        if !is_finalized && !result.as_ref().is_err_and(is_stale) {
            let failure = self.blocked.as_ref().or(result.as_ref().err()).map(|error| describe(error, None));
            let mut status = Status::of(&self, self.context.now())?;
            let needs_edit = self.blocked.is_some() && matches!(self.next, Next::Sync);
            status.is_stalled = needs_edit || result.as_ref().is_err_and(is_stalled);
            status.set_synced(&self.meta, failure.as_deref());
            fill(&mut status, failure);
            self.context.report(self.store, &self, &status.into_json(), "Synced").await?;
        }
        result.map(|()| self.next)
    }
}
