//! One reconcile of one managed resource: ask the planner, do what it says, and ask again.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use longeron_core::{
    ErrorClass, Operation, OperationKind,
    plan::{
        self, Deleted, Deletion, Duplicate, Event, Intervals, Outcome, OwnedResource, Problem, RecoveredCreate,
        ReplacedToken, SecretWrite, Stage, Step, backoff,
    },
};
use longeron_kube::internal::{
    cluster::{Key, Object, Write, is_stale},
    dispatch::Reconciled,
    queue::{Due, WorkItem},
    text::describe,
};
use serde_json::json;
use tracing::debug;

use super::{
    connection_secret::{ConnectionSecret, secret_key},
    context::KindContext,
    dependents::Dependents,
    error::{StepError, StepResult},
    external::External,
    handover::HandoverSecret,
    issuing::Issuer,
    object::ManagedObject,
    poll_interval, references,
    slots::Slot,
    startup::Deferred,
};
use crate::{index::Lock, metrics::Period};

/// Far more steps than any reconcile needs. A connector that contradicts itself reaches this, and is retried with
/// backoff.
pub(super) const MAX_STEPS: usize = 64;
/// The first delay after a conflict.
const CONFLICT_RETRY: Duration = Duration::from_millis(20);

pub(super) struct Reconcile<'a> {
    context: &'a KindContext,
    item: &'a WorkItem<Key>,
    pub(super) object: ManagedObject<'a>,
    pub(super) secret: ConnectionSecret<'a>,
    pub(super) external: External<'a>,
    pub(super) events: Vec<Event>,
    deferred: &'a Deferred,
    /// Whether it began before the caches had synced.
    is_early: bool,
    locks: Vec<Lock>,
}

impl<'a> Reconcile<'a> {
    pub(super) fn new(
        context: &'a KindContext,
        deferred: &'a Deferred,
        item: &'a WorkItem<Key>,
        object: Arc<Object>,
    ) -> Self {
        // This comes before any read of the caches, so that `false` means that those reads were complete.
        let is_early = deferred.is_waiting();
        let mut object = ManagedObject::new(context, object);
        object.facts.predecessor = HandoverSecret { context, object: &object.facts.object }.find_predecessor();
        let (secret, external) =
            (ConnectionSecret::load(context, &mut object.facts), External::new(context, item.urgent));
        Self { context, item, object, secret, external, events: Vec::new(), deferred, is_early, locks: Vec::new() }
    }

    /// Performs the planner's steps, and then writes the status.
    pub(super) async fn run(&mut self, slot: Slot<'_>) -> Reconciled {
        let result = self.steps().await;
        // The status write makes no call to the config's server.
        drop(slot);
        let result = match result {
            Ok(outcome) => self.recheck_references(outcome).await,
            error => error,
        };
        let outcome = match result {
            Ok(Outcome::Gone) => return Reconciled::Gone,
            Ok(outcome) => {
                self.object.report(&outcome).await.map(|events| self.events.extend(events)).map(|()| outcome)
            }
            Err(error) => Err(error),
        };
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(StepError::Stopped) => return Reconciled::Interrupted(None),
            Err(StepError::NotSynced) => return Reconciled::Interrupted(Some(self.deferred.add(self.item))),
            Err(StepError::ServedElsewhere(wait)) => return Reconciled::Skipped(Some(Due::after(wait, false))),
            Err(StepError::Conflict) => {
                // If this read fails, the next reconcile meets the same error and reports it.
                _ = self.context.store.refresh(&self.item.key).await;
                return Reconciled::Pending(self.item.backoff(CONFLICT_RETRY, true));
            }
            Err(StepError::Problem(problem)) => {
                self.events.push(Event::warning(problem.stage.describe().0, problem.to_string()));
                self.object.facts.problems.push(problem);
                Outcome::Idle
            }
        };
        // Jitter only shortens the interval, so that drift is found within it.
        let poll = self.poll_interval().mul_f64(1.0 - fastrand::f64() / 10.0);
        let (due, facts) = (self.next_due(&outcome, poll), &self.object.facts);
        match facts.problem(&outcome) {
            Some(_) => Reconciled::Failed(due),
            None if facts.is_unready() || matches!(outcome, Outcome::Waiting(_)) => Reconciled::Pending(due),
            None => Reconciled::Settled(due),
        }
    }

    pub(super) fn poll_interval(&self) -> Duration {
        // The status reports an interval that is not valid.
        let asked = poll_interval::of(&self.object.facts.object.meta).ok().flatten();
        asked.unwrap_or(self.context.shared.options.poll)
    }

    pub(super) fn next_due(&self, outcome: &Outcome, poll: Duration) -> Due {
        let (options, now) = (&self.context.shared.options, Utc::now());
        let intervals = Intervals { poll, retry: backoff(options.retry, self.item.failures), sync: options.sync };
        let requeue = plan::requeue(&self.object.facts, outcome, intervals, now);
        let wait = (requeue.at - now).to_std().unwrap_or_default();
        let is_poll =
            *outcome == Outcome::Idle && self.object.facts.problems.is_empty() && !self.object.facts.is_unready();
        if is_poll && !requeue.urgent { Due::batched(wait) } else { Due::after(wait, requeue.urgent) }
    }

    async fn steps(&mut self) -> StepResult<Outcome> {
        let shared = &self.context.shared;
        if self.object.facts.object.status.conditions.is_empty() {
            self.context.measure(Period::FirstReconcile, self.object.facts.object.meta.creation_timestamp);
        }
        match self.gather_dependents().await {
            Err(StepError::Problem(problem)) => return Ok(Outcome::Refused(problem)),
            result => result?,
        }
        for _ in 0..MAX_STEPS {
            if !shared.lifecycle.leader.is_valid()
                || (shared.lifecycle.stopping.is_cancelled() && !self.external.committed)
            {
                return Err(StepError::Stopped);
            }
            if self.is_early && !self.external.committed && !self.object.facts.is_independent() {
                return Err(StepError::NotSynced);
            }
            let step = plan::next(&self.object.facts, Utc::now());
            debug!(?step);
            self.object.facts.note_tried(&step);
            match self.perform(&step).await {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => {}
                Err(StepError::Problem(problem)) => {
                    self.object.facts.problems.push(problem);
                    if !step.is_optional() {
                        return Ok(Outcome::Idle);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        let why = format!("the object did not settle in {MAX_STEPS} steps");
        Ok(Outcome::Refused(Problem::new(Stage::Observe, ErrorClass::Unknown, why)))
    }

    /// A failure may be due to a reference whose target has changed.
    async fn recheck_references(&mut self, mut outcome: Outcome) -> StepResult<Outcome> {
        let facts = &self.object.facts;
        let stages = [Stage::Create, Stage::Observe, Stage::Update, Stage::Authorize];
        let is_suspect = facts.problem(&outcome).is_some_and(|it| stages.contains(&it.stage));
        if !is_suspect || facts.object.meta.is_deleting() {
            return Ok(outcome);
        }
        if let Some(why) = references::recheck(self.context, &mut self.object).await? {
            let refusal = if let Outcome::Refused(problem) = &mut outcome { Some(problem) } else { None };
            if let Some(problem) = self.object.facts.problems.first_mut().or(refusal) {
                problem.message = format!("{}. Note that {why}", problem.message);
            }
        }
        Ok(outcome)
    }

    /// In a share, brings the object's Secrets and usage into the caches, and reads them from there.
    async fn gather_dependents(&mut self) -> StepResult {
        let (context, facts) = (self.context, &mut self.object.facts);
        if context.shared.options.share.is_whole() {
            return Ok(());
        }
        if self.is_early && !facts.is_independent() {
            return Err(StepError::NotSynced);
        }
        let dependents = Dependents { context, object: &facts.object };
        let relabelled = context.shared.lifecycle.stopping.run_until_cancelled(dependents.relabel()).await;
        relabelled.ok_or(StepError::Stopped)?.map_err(|mut error| {
            error.message = format!("cannot move the object's Secrets and usage into this share: {error}");
            StepError::of_write(Stage::Initialize, error)
        })?;
        facts.predecessor = HandoverSecret { context, object: &facts.object }.find_predecessor();
        self.secret = ConnectionSecret::load(context, facts);
        Ok(())
    }

    async fn perform(&mut self, step: &Step) -> StepResult<Option<Outcome>> {
        let (context, facts) = (self.context, &mut self.object.facts);
        match step {
            Step::Finish(outcome) => return Ok(Some(outcome.clone())),
            Step::Finalize { keep_secret } => {
                self.secret.unpublish(facts, *keep_secret).await?;
                if let Some(Deletion::Leave(why)) = facts.present().map(|present| &present.deletion) {
                    self.events.push(Event::normal("LeftExternalResource", why));
                }
                return self.object.remove_finalizer().await.map(|()| Some(Outcome::Gone));
            }
            Step::ResolveReferences => references::resolve(context, &mut self.object, false).await?,
            Step::ReadSources => self.external.read_sources(facts).await?,
            Step::PollOperation(operation) => self.issuer().poll(operation).await?,
            Step::Connect => self.external.connect(facts, self.is_early).await?,
            Step::Locate => self.external.locate(facts).await?,
            Step::TrackUsage => self.track_usage().await?,
            Step::ReadSecret => self.read_secret().await?,
            Step::Observe(name) => self.observe(name).await?,
            Step::Search(queries) => self.external.search(facts, queries).await?,
            Step::SetRecord(record) => facts.record = record.clone(),
            Step::SaveRecord if facts.record.deleted().is_some() => self.object.save_record_with_retry().await?,
            Step::SaveRecord => self.object.save_record().await?,
            Step::PatchMetadata(edit) => self.object.edit(edit).await?,
            Step::Adopt(found) => self.adopt(found).await?,
            Step::DeleteDuplicate(duplicate) => self.delete_duplicate(duplicate).await?,
            Step::Create(permit) => self.issuer().create(permit, None).await?,
            Step::CreateSuccessor(permit, why) => self.issuer().create(permit, Some(*why)).await?,
            Step::Revoke(token) => self.revoke(token).await?,
            Step::RotateToken(ours, why) => self.issuer().rotate_token(ours, *why).await?,
            Step::Publish(write) => self.publish(write).await?,
            Step::RemoveMarker => self.external.remove_marker(facts).await?,
            Step::LateInitialize(values) => {
                self.object.patch_spec(json!({"spec": {"forProvider": values}}), Write::Plain).await?
            }
            Step::Update(ours) => self.update(ours).await?,
            Step::Delete(ours) => self.delete(ours).await?,
            Step::HandOver(handover) => {
                let secret = HandoverSecret { context, object: &facts.object };
                self.events.push(secret.hand_over(facts.name().unwrap_or_default(), handover).await?);
            }
            Step::TakeOver(handover) => {
                let taken = HandoverSecret { context, object: &facts.object }.take_over(handover).await;
                taken.map_err(|error| StepError::of_write(Stage::Publish, error))?;
                self.secret = ConnectionSecret::load(context, facts);
            }
        }
        Ok(None)
    }

    fn issuer(&mut self) -> Issuer<'_, 'a> {
        let Self { context, object, secret, external, events, .. } = self;
        Issuer { context, object, secret, external, events }
    }

    async fn track_usage(&mut self) -> StepResult {
        let (context, session, facts) = (self.context, self.external.session()?, &mut self.object.facts);
        match context.configs.usages.track(&session, &context.store.api.resource, &facts.object.meta).await {
            Ok(()) => facts.is_usage_tracked = true,
            Err(error) if is_stale(&error) => return Err(StepError::Conflict),
            Err(error) => return Err(StepError::new(Stage::Connect, describe(&error, []))),
        }
        Ok(())
    }

    async fn read_secret(&mut self) -> StepResult {
        if let Some(key) = secret_key(&self.object.facts.object) {
            // Two new objects that name one Secret must not both find it free.
            self.lock(format!("secret {key}"))?;
        }
        self.secret.read(&mut self.object.facts).await
    }

    async fn publish(&mut self, write: &SecretWrite) -> StepResult {
        // If the object has vanished with its Secret, a new Secret would keep a restore from bringing the old one back.
        if self.secret.current.is_none() && !self.external.committed {
            self.object.confirm().await?;
        }
        self.secret.write(&mut self.object.facts, write, Write::Plain).await
    }

    async fn observe(&mut self, name: &str) -> StepResult {
        let (session, facts) = (self.external.session()?, &self.object.facts);
        if !facts.has_verified(name) && facts.allowed().manages() {
            let route = session.route.as_deref().unwrap_or_default();
            self.lock(format!("import {} {} {route} {name}", self.context.kind.connector, session.server))?;
        }
        self.external.observe(&mut self.object.facts, name).await
    }

    async fn update(&mut self, ours: &OwnedResource) -> StepResult {
        let (context, facts, name) = (self.context, &mut self.object.facts, ours.name());
        let diff = facts.present().map(|present| present.diff.clone()).unwrap_or_default();
        let updated = self.external.update(facts, name, &diff).await?;
        self.events.push(Event::normal("UpdatedExternalResource", format!("Updated {name}: {diff}")));
        if let Some(settled_at) = self.item.settled_at {
            context.shared.metrics.measure(&context.kind, Period::Drift, settled_at.elapsed());
        }
        facts.forget_observation();
        facts.note_sources_applied();
        facts.state = updated.state.or(facts.state.take());
        let write = facts.secret_write(name, updated.details, None, Utc::now());
        let stored = self.secret.store_issued(facts, &write).await;
        if let Some(id) = updated.operation {
            self.issuer().record_operation(Operation::new(OperationKind::Update, id, Utc::now())).await?;
        }
        stored.map(drop)
    }

    async fn adopt(&mut self, found: &RecoveredCreate) -> StepResult {
        let name = found.name();
        self.external.find_other_owners(&mut self.object.facts, name);
        self.object.edit(&self.object.facts.create_succeeded_patch(name, None, Utc::now())).await?;
        self.object.facts.note_created(name, found.attempt(), Utc::now());
        let message = format!("Found {name}, which an interrupted create had made");
        self.events.push(Event::normal("RecoveredExternalResource", message));
        Ok(())
    }

    async fn delete_duplicate(&mut self, duplicate: &Duplicate) -> StepResult {
        let name = duplicate.name();
        let answer = self.external.delete(&self.object.facts, Stage::Delete, name).await?;
        self.object.facts.note_duplicate_deleted(name, &answer);
        if answer != Deleted::NotFound {
            let message = format!("Deleted {name}, which an interrupted create had made and nothing uses");
            self.events.push(Event::normal("DeletedExternalResource", message));
        }
        Ok(())
    }

    async fn delete(&mut self, ours: &OwnedResource) -> StepResult {
        let name = ours.name();
        let answer = self.external.delete(&self.object.facts, Stage::Delete, name).await?;
        self.object.facts.note_deleted(name, &answer, Utc::now());
        self.events.push(Event::normal("DeletedExternalResource", format!("Requested the deletion of {name}")));
        match answer {
            Deleted::Pending(id) => {
                self.issuer().record_operation(Operation::new(OperationKind::Delete, id, Utc::now())).await
            }
            _ => Ok(()),
        }
    }

    async fn revoke(&mut self, token: &ReplacedToken) -> StepResult {
        let name = token.name();
        let answer = self.external.delete(&self.object.facts, Stage::Revoke, name).await?;
        self.object.facts.note_revoked(name, &answer);
        self.events.push(Event::normal("RevokedToken", format!("Revoked {name}, which a successor has replaced")));
        Ok(())
    }

    /// Keeps other objects away from `name` until the reconcile ends.
    fn lock(&mut self, name: String) -> StepResult {
        if !self.locks.iter().any(|lock| lock.name == name) {
            self.locks.push(self.context.shared.index.try_lock(&name).ok_or(StepError::Conflict)?);
        }
        Ok(())
    }
}
