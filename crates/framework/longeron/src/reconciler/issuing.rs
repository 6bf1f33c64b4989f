//! Creates an external resource or rotates its token, and saves what the server returned.
//!
//! The server may never show a new ID or token again, so nothing may come between the call and those writes.

use chrono::{SubsecRound, Utc};
use longeron_core::{
    ConnectionDetails, ErrorClass, Marker, Operation, OperationKind, Time,
    plan::{CreatePermit, Deleted, Event, Facts, OwnedResource, RotationReason, Stage},
    wire::{CreateTarget, keys},
};
use longeron_kube::internal::cluster::Write;
use tokio::time::Instant;
use tracing::warn;

use super::{
    connection_secret::ConnectionSecret,
    context::KindContext,
    error::{StepError, StepResult},
    external::External,
    object::{ManagedObject, Recorded},
};
use crate::erased::{AnyProgress, Written};

/// The most resets in one reconcile, when another controller keeps storing tokens of its own.
const MAX_RESETS: u32 = 3;

/// The parts of a reconcile that a create or a rotation uses.
pub(super) struct Issuer<'r, 'a> {
    pub(super) context: &'a KindContext,
    pub(super) object: &'r mut ManagedObject<'a>,
    pub(super) secret: &'r mut ConnectionSecret<'a>,
    pub(super) external: &'r mut External<'a>,
    pub(super) events: &'r mut Vec<Event>,
}

impl Issuer<'_, '_> {
    /// Creates the external resource or, if a `rotation` calls for one, its successor.
    pub(super) async fn create(&mut self, permit: &CreatePermit, rotation: Option<RotationReason>) -> StepResult {
        let attempt = permit.attempt();
        let placement = self.object.facts.spec_info.placement.clone();
        self.external.session()?;
        let server_time = self.external.server_time().map(|time| time.trunc_subsecs(0));
        let target = CreateTarget { placement, server_time };
        if rotation.is_none() {
            self.check_retry(permit).await?;
        }
        // A cluster-scoped object may name a Secret in a namespace that does not exist. Find that out before creating.
        if rotation.is_some() {
            self.check_token_is_writable().await?;
        } else if self.secret.current.is_none() && self.object.latest.meta.namespace.is_none() {
            let write = self.object.facts.secret_write("", ConnectionDetails::new(), None, Utc::now());
            self.secret.write(&mut self.object.facts, &write, Write::DryRun).await?;
        }
        self.external.committed = true;
        self.object.edit(&self.object.facts.create_pending_patch(permit, &target)).await?;
        self.object.facts.note_create_pending(permit);

        let (name, before) =
            (permit.name().unwrap_or_default(), self.object.facts.object.external_name().map(str::to_owned));
        let marker = Marker::new(&self.object.latest.meta.uid, attempt);
        let created = match rotation {
            Some(_) => self.external.create_successor(&self.object.facts, &marker).await,
            None => self.external.create(&self.object.facts, name, &marker).await,
        };
        match created {
            Ok(Written { operation: Some(id), details, token_expires_at, .. }) => {
                let mut write = self.object.facts.secret_write(name, details, token_expires_at, Utc::now());
                write.token_info.take_if(|_| name.is_empty());
                let stored = self.secret.store_issued(&mut self.object.facts, &write).await;
                self.record_operation(Operation::new(OperationKind::Create, id, attempt)).await?;
                match self.object.facts.operation() {
                    Some(_) => stored.map(drop),
                    None => self.object.save_unconfirmed_create(attempt, &target).await.and(Err(StepError::Conflict)),
                }
            }
            Ok(created) => {
                self.record_creation(created, attempt, before.as_deref(), &target).await?;
                self.object.facts.note_sources_applied();
                rotation.into_iter().for_each(|why| self.report_rotation(why));
                Ok(())
            }
            Err(StepError::Problem(problem)) if problem.class != ErrorClass::Unknown => {
                let still_open = |facts: &Facts| facts.object.pending_create() == Some(attempt);
                self.object
                    .edit_with_retry(|facts| still_open(facts).then(|| facts.create_failed_patch(Utc::now())))
                    .await?
                    .or_restart()?;
                Err(StepError::Problem(problem))
            }
            Err(error) => self.object.save_unconfirmed_create(attempt, &target).await.and(Err(error)),
        }
    }

    /// Each attempt to create writes to the object twice. So after a refusal, no other is made while reads show that the
    /// cause remains. If they cannot tell, the create itself does.
    async fn check_retry(&self, permit: &CreatePermit) -> StepResult {
        let facts = &self.object.facts;
        let [failed, succeeded] = [keys::CREATE_FAILED, keys::CREATE_SUCCEEDED].map(|key| facts.object.meta.time(key));
        if failed <= succeeded {
            return Ok(());
        }
        match self.external.check_write(facts, Stage::Create, permit.name().unwrap_or_default()).await {
            Err(StepError::Problem(problem)) if matches!(problem.class, ErrorClass::Hidden | ErrorClass::Unknown) => {
                Ok(())
            }
            checked => checked,
        }
    }

    /// Stores the operation on the object. A create's is left out if another create has begun meanwhile.
    pub(super) async fn record_operation(&mut self, operation: Operation) -> StepResult {
        self.events.push(Event::normal("StartedOperation", format!("The server has begun {operation}")));
        let is_current = |facts: &Facts| {
            operation.kind != OperationKind::Create || facts.object.pending_create() == Some(operation.since)
        };
        let patch = |facts: &Facts| is_current(facts).then(|| facts.operation_patch(&operation));
        match self.object.edit_with_retry(patch).await? {
            Recorded::Eventually
                if self.object.facts.operation().is_none() && operation.kind == OperationKind::Create =>
            {
                Ok(())
            }
            recorded => recorded.or_restart(),
        }
    }

    pub(super) async fn poll(&mut self, operation: &Operation) -> StepResult {
        let stage = match operation.kind {
            OperationKind::Create => Stage::Create,
            OperationKind::Update => Stage::Update,
            OperationKind::Delete => Stage::Delete,
        };
        match self.external.progress(&self.object.facts, operation).await? {
            AnyProgress::Running => Ok(()),
            AnyProgress::Created(mut created) if stage == Stage::Create => {
                let object = &self.object.facts.object;
                let (before, target) = (object.external_name().map(str::to_owned), object.target_of(operation.since));
                self.external.committed = true;
                // The write must start from the Secret as it is, not from the cache.
                self.secret.read(&mut self.object.facts).await?;
                created.details = self.object.facts.with_early_token(created.details);
                self.record_creation(created, operation.since, before.as_deref(), &target.unwrap_or_default()).await
            }
            AnyProgress::Created(_) | AnyProgress::Ended => {
                self.object.facts.note_operation_ended();
                Ok(())
            }
            AnyProgress::Failed(why) => {
                self.object.facts.note_operation_ended();
                self.object.facts.record.applied_sources = None;
                Err(StepError::new(stage, format!("{operation} has failed: {why}")))
            }
        }
    }

    async fn record_creation(
        &mut self,
        created: Written,
        attempt: Time,
        before: Option<&str>,
        target: &CreateTarget,
    ) -> StepResult {
        let name = &created.name;
        self.events.push(Event::normal("CreatedExternalResource", format!("Created {name}")));
        let write = self.object.facts.secret_write(name, created.details, created.token_expires_at, Utc::now());
        let stored = self.secret.store_issued(&mut self.object.facts, &write).await;
        let token_info = write.token_info.as_ref().filter(|_| matches!(stored, Ok(true)));

        self.external.find_other_owners(&mut self.object.facts, name);
        let superseded = |facts: &Facts| facts.is_superseded(attempt, before);
        let recorded = self
            .object
            .edit_with_retry(|facts| {
                (!superseded(facts)).then(|| facts.create_succeeded_patch(name, token_info, Utc::now()))
            })
            .await?;
        match recorded {
            Recorded::AtOnce => {}
            // Someone removed the finalizer, so no later reconcile could delete what was just created.
            Recorded::Gone if self.object.facts.allowed().delete => {
                self.remove_unrecorded(name).await?;
                return self.secret.unpublish(&mut self.object.facts, false).await.and(Err(StepError::Conflict));
            }
            Recorded::Eventually if self.object.facts.object.external_name() != Some(name) => {
                self.object.facts.record = self.object.facts.object.status.external.clone();
                return self.object.save_unconfirmed_create(attempt, target).await.and(Err(StepError::Conflict));
            }
            Recorded::Gone | Recorded::Eventually => return Err(StepError::Conflict),
        }
        self.object.facts.note_created(name, attempt, Utc::now());
        (self.object.facts.state, self.external.is_new) = (created.state, true);
        // The next steps make up for a token that was not stored. Other details are lost, which must be said.
        if let Err(StepError::Problem(problem)) = stored {
            self.events.push(Event::warning(problem.stage.describe().0, problem.to_string()));
        }
        Ok(())
    }

    /// Deletes what was just created for an object that has vanished. No later reconcile will, so this one keeps trying
    /// for as long as the server may fail to find something so new.
    async fn remove_unrecorded(&mut self, name: &str) -> StepResult {
        let (began, retry) = (Instant::now(), self.context.shared.options.retry);
        loop {
            let is_last_try = began.elapsed() >= self.object.facts.timeouts.grace;
            match self.external.delete(&self.object.facts, Stage::Delete, name).await {
                Ok(answer) if answer != Deleted::NotFound || is_last_try => return Ok(()),
                Err(error) if is_last_try => {
                    warn!(object = %self.object.latest.key(), name, "Cannot delete what was created for an object that has vanished");
                    return Err(error);
                }
                _ => tokio::time::sleep(retry).await,
            }
        }
    }

    async fn check_token_is_writable(&mut self) -> StepResult {
        let facts = &mut self.object.facts;
        let details = ConnectionDetails::new().with(facts.spec_info.token.map_or("", |token| token.key), "dry run");
        let write = facts.secret_write(facts.name().unwrap_or_default(), details, None, Utc::now());
        self.secret.write(facts, &write, Write::DryRun).await
    }

    fn report_rotation(&mut self, why: RotationReason) {
        let (label, reason) = why.describe();
        self.context.shared.metrics.count_rotation(&self.context.kind, label);
        let event =
            if matches!(why, RotationReason::Lost | RotationReason::Revoked) { Event::warning } else { Event::normal };
        self.events.push(event("RotatedToken", format!("Published a new token, because {reason}")));
    }

    pub(super) async fn rotate_token(&mut self, ours: &OwnedResource, why: RotationReason) -> StepResult {
        let name = ours.name();
        self.external.session()?;
        let key = self.object.facts.spec_info.token.map(|token| token.key).unwrap_or_default();
        self.object.confirm().await?;
        self.check_token_is_writable().await?;
        self.external.committed = true;
        for _ in 0..MAX_RESETS {
            let issued = self.external.reissue(&self.object.facts, name).await.inspect_err(|error| {
                if matches!(error, StepError::Problem(problem) if problem.class == ErrorClass::Unknown) {
                    self.object.facts.record.reset_unanswered_at = Some(Utc::now().trunc_subsecs(3));
                }
            })?;
            let write = self.object.facts.secret_write(name, issued.details, issued.expires_at, Utc::now());
            let Some(token_info) = &write.token_info else {
                return Err(StepError::new(Stage::Rotate, format!("the provider returned no {key}, which is a bug")));
            };
            // If another controller stored a token meanwhile, there is no telling which of the two is the live one.
            if self.secret.store_issued(&mut self.object.facts, &write).await? {
                self.report_rotation(why);
                self.object.facts.note_new_token(&write);
                return self.object.edit(&self.object.facts.token_published_patch(token_info)).await;
            }
            if !self.context.shared.lifecycle.leader.is_valid() {
                return Err(StepError::Stopped);
            }
        }
        Err(StepError::new(Stage::Rotate, "something else keeps writing tokens to the connection Secret"))
    }
}
