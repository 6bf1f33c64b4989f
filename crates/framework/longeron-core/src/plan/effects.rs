//! What the reconciler writes before and after each step, and how each step's result changes the facts.

use chrono::SubsecRound;

use super::{
    evidence::CreatePermit,
    facts::{Facts, Secret},
    observation::{Deleted, Observation, Present, SearchResult},
    problem::Problem,
    step::{MetadataPatch, SecretWrite, Step},
};
use crate::{
    ConnectionDetails, ErrorClass, Time,
    wire::{CreateTarget, ExternalName, Record, SealKind, TokenInfo, UnconfirmedCreate, digest, keys, seconds},
};

impl Facts {
    /// Notes that the reconciler is about to perform `step`.
    pub fn note_tried(&mut self, step: &Step) {
        self.tried.push(step.verb());
    }

    /// The patch that must be stored before a create is sent.
    pub fn create_pending_patch(&self, permit: &CreatePermit, target: &CreateTarget) -> MetadataPatch {
        let attempt = permit.attempt();
        let patch = MetadataPatch::add_finalizer()
            .set(keys::CREATE_PENDING, seconds(attempt))
            .set(keys::ATTEMPT, target.annotation(attempt))
            .set(keys::SERVER, self.server.clone())
            .set(keys::OBJECT_UID, self.own_uids());
        let Some(name) = permit.name() else { return patch };
        // Annotations about an earlier resource with this name must not apply to the new one.
        patch
            .set(keys::EXTERNAL_NAME, name.to_owned())
            .set(keys::NAMED_BY_USER, self.is_named_by_user(name).then(|| name.to_owned()))
            .set(keys::SEAL, self.new_seal(SealKind::Reserved, name, self.began))
            .set(keys::CREATED, None)
            .set(keys::IMPORTED, None)
    }

    /// Notes that the [`create_pending_patch`](Self::create_pending_patch) is stored.
    pub fn note_create_pending(&mut self, permit: &CreatePermit) {
        if permit.name().is_some() {
            let seal = self.object.meta.annotation(keys::SEAL).map(Into::into);
            self.record = Record { seal, ..self.record.renamed(None) };
        }
    }

    /// The patch for a create that is known to have made nothing.
    pub fn create_failed_patch(&self, now: Time) -> MetadataPatch {
        MetadataPatch::default().set(keys::CREATE_FAILED, seconds(self.object.outcome_time(now)))
    }

    /// The patch for a create that made `name`. `token_info` is given if its token reached the Secret.
    pub fn create_succeeded_patch(&self, name: &str, token_info: Option<&TokenInfo>, now: Time) -> MetadataPatch {
        let patch = self
            .created_annotations(name, now)
            .set(keys::SEAL, self.new_seal(SealKind::Managed, name, now))
            .set(keys::REPLACED, self.replaced_annotation(name, now))
            .set(keys::OPERATION, None);
        match token_info {
            Some(token_info) => self.with_token(patch, token_info),
            None => self.with_unobserved_details(patch),
        }
    }

    /// Annotations which say that the pending create had made `name` by `at`. They have no seal, so they prove nothing.
    pub(super) fn created_annotations(&self, name: &str, at: Time) -> MetadataPatch {
        if self.object.meta.is_deleting() { MetadataPatch::default() } else { MetadataPatch::add_finalizer() }
            .set(keys::EXTERNAL_NAME, name.to_owned())
            .set(keys::CREATED, name.to_owned())
            .set(keys::SERVER, self.server.clone())
            .set(keys::CREATE_SUCCEEDED, seconds(self.object.outcome_time(at)))
            .set(keys::TOKEN_PUBLISHED, None)
    }

    /// Whether another controller has begun a create or set the external name since `attempt` began. `before` is the
    /// external name that the object had then.
    ///
    /// Recording our success would then hide the other controller's create, so our resource is left for the search to
    /// find.
    pub fn is_superseded(&self, attempt: Time, before: Option<&str>) -> bool {
        self.object.meta.time(keys::CREATE_PENDING).is_some_and(|pending| pending != attempt)
            || self.object.external_name().is_some_and(|name| Some(name) != before)
    }

    /// The Secret write for connection details that were just issued for `name`.
    pub fn secret_write(
        &self,
        name: &str,
        data: ConnectionDetails,
        expires_at: Option<Time>,
        now: Time,
    ) -> SecretWrite {
        let token_info = self.spec_info.token.and_then(|token| data.get(token.key)).map(|token| TokenInfo {
            name: name.into(),
            digest: digest(token),
            issued_at: now.trunc_subsecs(3),
            expires_at: expires_at.map(|at| at.trunc_subsecs(3)),
            attempt: self.object.pending_create(),
            rotation: self.rotation_request().map(Into::into),
        });
        // A new key may never be shown again, and an owner reference would expose it to the garbage collector.
        let has_keys = |secret: &Secret| data.iter().all(|(key, _)| secret.data.get(key).is_some());
        let owned = token_info.is_none() && self.secret.as_ref().is_some_and(|secret| secret.owned && has_keys(secret));
        SecretWrite { data, token_info, owned }
    }

    /// Adds to what a finished create gave the token that it published when it began. That token has no description,
    /// because the resource had no name yet.
    pub fn with_early_token(&self, details: ConnectionDetails) -> ConnectionDetails {
        let secret = self.secret.as_ref().filter(|it| it.claimed && it.foreign.is_none() && it.token_info.is_none());
        match secret.zip(self.spec_info.token).and_then(|(secret, spec)| Some((spec.key, secret.data.get(spec.key)?))) {
            Some((key, token)) if details.get(key).is_none() => details.with(key, token),
            _ => details,
        }
    }

    /// The patch which records that a new token reached the Secret.
    pub fn token_published_patch(&self, token_info: &TokenInfo) -> MetadataPatch {
        self.with_token(MetadataPatch::default(), token_info)
    }

    /// Notes that `attempt` made `name`, and that the [`create_succeeded_patch`](Self::create_succeeded_patch) is
    /// stored.
    pub fn note_created(&mut self, name: &str, attempt: Time, now: Time) {
        let seal = self.object.meta.annotation(keys::SEAL).map(Into::into);
        self.record =
            Record { created_at: Some(now.trunc_subsecs(0)), unseen: true, seal, ..self.record.succeeded_by(name) };
        self.record.server = Some(self.server.clone()).filter(|server| !server.is_empty());
        self.record.unsettled.retain(|it| it.attempt != attempt);
        self.record_replaced();
        self.observations.remove(name);
        self.state = None;
    }

    /// The record, with `attempt` added to the creates whose results are searched for.
    pub fn with_unconfirmed_create(&self, attempt: Time, target: Option<&CreateTarget>, now: Time) -> Record {
        let mut record = self.record.clone();
        if !record.unsettled.iter().any(|it| it.attempt == attempt) {
            record.unsettled.push(unconfirmed(attempt, target, now, false));
            record.server = Some(self.server.clone()).filter(|server| !server.is_empty());
        }
        record
    }

    /// Notes the server's reply to the request to delete the duplicate `name`.
    ///
    /// A create makes at most one resource, so deleting that resource ends the search for it. If the server did not
    /// find the resource, its lookup may have lagged, and the search continues.
    pub fn note_duplicate_deleted(&mut self, name: &str, answer: &Deleted) {
        let Some(SearchResult::Complete(_, found)) = &mut self.search else { return };
        let open = self.object.pending_create();
        for gone in found.extract_if(.., |it| it.name == name).filter(|_| *answer != Deleted::NotFound) {
            self.record.unsettled.retain(|it| it.attempt != gone.marker.attempt || Some(it.attempt) == open);
        }
    }

    /// Notes the server's reply to the request to delete `name`.
    pub fn note_deleted(&mut self, name: &str, answer: &Deleted, now: Time) {
        self.observations.remove(name);
        match answer {
            Deleted::Confirmed => {
                self.observations.insert(name.into(), Observation::Absent);
                if self.has_verified(name) {
                    self.record.deleted_at = Some(now.trunc_subsecs(0));
                }
            }
            Deleted::Requested => self.delete_accepted = Some(name.into()),
            Deleted::NotFound | Deleted::Pending(_) => {}
        }
    }

    /// Notes what was observed under `name`. `present` is `None` if the server says that the resource does not exist.
    pub fn note_observation(&mut self, name: &str, present: Option<Present>) {
        let observation = match present {
            None => self.classify_absence(name),
            Some(present) if self.is_other_resource(name, &present) => self.classify_other_resource(name, present),
            Some(present) => {
                self.deletion_lag(name).map_or_else(|| Observation::Present(present.into()), Observation::Lagging)
            }
        };
        self.observations.insert(name.into(), observation);
        // Status must show nothing of a resource that fails the import checks.
        if self.name() == Some(name) && self.refusal_reason(name).is_none() {
            self.state = self.present().and_then(|present| present.state.clone()).or(self.state.take());
        }
    }

    /// Notes that observing `name` failed. Returns the problem if it must end the reconcile. A failed import does not,
    /// as long as the object has another resource to manage.
    pub fn note_observe_error(&mut self, name: &str, mut problem: Problem) -> Result<(), Problem> {
        if problem.class == ErrorClass::Hidden {
            self.observations.insert(name.into(), self.classify_hidden(name, problem.message));
            return Ok(());
        }
        let Some(own) = self.record.name.as_ref().filter(|own| *own != name && !self.object.meta.is_deleting()) else {
            return Err(problem);
        };
        self.observations.insert(name.into(), Observation::Unreadable(problem.message.clone()));
        let (key, why) = (keys::EXTERNAL_NAME, &problem.message);
        problem.message = match self.is_replaced(name) {
            true => format!("cannot look at the replaced token {name}: {why}"),
            false => format!("cannot import {key}: {why}. This object still manages {own}"),
        };
        self.problems.push(problem);
        Ok(())
    }

    /// Notes that a new token reached the Secret, so that what was observed about the old token no longer applies.
    pub fn note_new_token(&mut self, write: &SecretWrite) {
        let name = write.token_info.as_ref().map(|token_info| &token_info.name);
        if let Some(Observation::Present(present)) = name.and_then(|name| self.observations.get_mut(name)) {
            (present.token_is_current, present.token_expires_at) = (None, None);
            present.details = std::mem::take(&mut present.details).merged(&write.data);
        }
    }

    /// Notes that the create or update that was just made was given what the spec's sources now hold.
    pub fn note_sources_applied(&mut self) {
        self.record.applied_sources = self.sources_tag();
    }

    /// The external resource was changed, so it must be observed again.
    pub fn forget_observation(&mut self) {
        if let Some(name) = self.name().map(ExternalName::from) {
            self.observations.remove(&name);
        }
    }
}

pub(super) fn unconfirmed(attempt: Time, target: Option<&CreateTarget>, now: Time, ended: bool) -> UnconfirmedCreate {
    UnconfirmedCreate {
        attempt,
        since: now.trunc_subsecs(3),
        server_time: target.and_then(|target| target.server_time),
        placement: target.map(|target| target.placement.clone()),
        presumed: false,
        ended,
    }
}
