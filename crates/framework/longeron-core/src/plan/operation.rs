//! Waits for work that the external system has accepted and not yet finished.
//!
//! The operation is kept in an annotation. If that is lost, the object goes on as after a request that got no reply.

use std::ops::ControlFlow::Continue;

use super::{
    effects::unconfirmed,
    facts::Facts,
    phase::{Phase, once, patch_metadata, set_record, wait},
    recover_create::save_unconfirmed,
    step::{MetadataPatch, Step},
    verb::Verb,
};
use crate::{Operation, OperationKind, Time, time::after, wire::keys};

impl Facts {
    /// The operation that is on record. A create's counts only while that create is pending.
    pub fn operation(&self) -> Option<Operation> {
        let stored: Operation = self.read_signed(keys::OPERATION, self.object.meta.annotation(keys::OPERATION))?;
        (stored.kind != OperationKind::Create || self.object.pending_create() == Some(stored.since)).then_some(stored)
    }

    /// The patch that stores `operation`.
    pub fn operation_patch(&self, operation: &Operation) -> MetadataPatch {
        let patch = MetadataPatch::default().set(keys::OPERATION, self.sign(keys::OPERATION, operation));
        self.with_unobserved_details(patch)
    }

    /// Notes that the server is no longer working on the operation, whether or not that succeeded.
    pub fn note_operation_ended(&mut self) {
        self.has_operation_ended = true;
    }

    pub(super) fn is_running(&self, kind: OperationKind) -> bool {
        self.operation().is_some_and(|it| it.kind == kind)
    }

    /// Whether this reconcile has sent the request that begins such an operation.
    fn has_begun(&self, kind: OperationKind) -> bool {
        self.has_tried(match kind {
            OperationKind::Create => Verb::Create,
            OperationKind::Update => Verb::Update,
            OperationKind::Delete => Verb::Delete,
        })
    }
}

/// Asks about the operation. Only an update lets the reconcile go on meanwhile, so that the token is looked after.
pub(super) fn await_operation(facts: &Facts, now: Time) -> Phase {
    let forget = || patch_metadata(facts, MetadataPatch::default().set(keys::OPERATION, None));
    let Some(operation) = facts.operation() else { return forget() };
    if !facts.has_begun(operation.kind) {
        once(facts, Step::PollOperation(operation.clone()))?;
    }
    let has_ended = facts.has_operation_ended && !facts.has_begun(operation.kind);
    if has_ended && operation.kind == OperationKind::Create {
        // The server did not say what it made. That is searched for, but only for as long as reads may lag.
        let target = facts.object.target_of(operation.since);
        let mut record = facts.record.clone();
        if !record.unsettled.iter().any(|it| it.attempt == operation.since && it.ended) {
            record.unsettled.retain(|it| it.attempt != operation.since);
            record.unsettled.push(unconfirmed(operation.since, target.as_ref(), now, true));
        }
        set_record(facts, record)?;
        save_unconfirmed(facts)?;
    }
    if has_ended || after(operation.since, facts.timeouts.window) <= now {
        return forget();
    }
    if operation.kind == OperationKind::Update && !facts.object.meta.is_deleting() {
        return Continue(());
    }
    wait(format!("waiting for {operation}"))
}

/// Waits for the update that is under way, in place of sending another.
pub(super) fn await_update(facts: &Facts) -> Phase {
    facts.operation().map_or(Continue(()), |operation| wait(format!("waiting for {operation}")))
}
