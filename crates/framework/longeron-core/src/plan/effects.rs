//! What the shell writes around each step, and how the result changes the facts.

use chrono::SubsecRound;

use super::{
    CreatePermit, Deleted, Facts, MetadataPatch, Observation, Present, Problem, SearchResult, Secret, SecretWrite,
};
use crate::{
    ConnectionDetails, ErrorClass, Time,
    wire::{CreateTarget, ExternalName, Record, SealKind, TokenInfo, UnconfirmedCreate, digest, keys, seconds},
};

impl Facts {
    /// The one write that comes before a create.
    pub fn create_pending_patch(&self, vacant: &CreatePermit, aim: &CreateTarget) -> MetadataPatch {
        let attempt = vacant.attempt();
        let edit = MetadataPatch::add_finalizer()
            .set(keys::CREATE_PENDING, seconds(attempt))
            .set(keys::ATTEMPT, aim.annotation(attempt))
            .set(keys::SERVER, self.server.clone())
            .set(keys::OBJECT_UID, self.own_uids());
        let Some(name) = vacant.name() else { return edit };
        // From here on, whatever had this name before says nothing about what has it next.
        edit.set(keys::EXTERNAL_NAME, name.to_owned())
            .set(keys::SEAL, self.new_seal(SealKind::Reserved, name, self.began))
            .set(keys::CREATED, None)
            .set(keys::IMPORTED, None)
    }

    /// The write from [`create_pending_patch`](Self::create_pending_patch) is stored.
    pub fn note_create_pending(&mut self, vacant: &CreatePermit) {
        if vacant.name().is_some() {
            let seal = self.object.meta.annotation(keys::SEAL).map(Into::into);
            self.record = Record { seal, ..self.record.renamed(None) };
        }
    }

    /// The write that closes an attempt which surely did nothing.
    pub fn create_failed_patch(&self, now: Time) -> MetadataPatch {
        MetadataPatch::default().set(keys::CREATE_FAILED, seconds(self.object.outcome_time(now)))
    }

    /// The write that closes an attempt which made `name`. `stamp` is given if its token reached the Secret.
    pub fn create_succeeded_patch(&self, name: &str, token_info: Option<&TokenInfo>, now: Time) -> MetadataPatch {
        let edit = self.claim(name, now).set(keys::SEAL, self.new_seal(SealKind::Managed, name, now));
        match token_info {
            Some(token_info) => self.with_token(edit, token_info),
            None => edit,
        }
    }

    /// The annotations which say, without proving it, that the open attempt had made `name` by this time.
    pub(super) fn claim(&self, name: &str, at: Time) -> MetadataPatch {
        if self.object.meta.is_deleting() { MetadataPatch::default() } else { MetadataPatch::add_finalizer() }
            .set(keys::EXTERNAL_NAME, name.to_owned())
            .set(keys::CREATED, name.to_owned())
            .set(keys::SERVER, self.server.clone())
            .set(keys::CREATE_SUCCEEDED, seconds(self.object.outcome_time(at)))
            .set(keys::TOKEN_PUBLISHED, None)
    }

    /// Whether another controller has taken over since `attempt` began under the name `before`.
    ///
    /// Recording a success then would hide the other's attempt, so ours is left for the search to find.
    pub fn is_superseded(&self, attempt: Time, before: Option<&str>) -> bool {
        self.object.meta.time(keys::CREATE_PENDING).is_some_and(|pending| pending != attempt)
            || self.object.external_name().is_some_and(|name| Some(name) != before)
    }

    /// The Secret for details that were just issued for `name`.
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

    /// The write that records a new token.
    pub fn token_published_patch(&self, token_info: &TokenInfo) -> MetadataPatch {
        self.with_token(MetadataPatch::default(), token_info)
    }

    /// `attempt` is known to have made `name`, and the write from [`create_succeeded_patch`](Self::create_succeeded_patch) is stored.
    pub fn note_created(&mut self, name: &str, attempt: Time, now: Time) {
        let seal = self.object.meta.annotation(keys::SEAL).map(Into::into);
        self.record =
            Record { created_at: Some(now.trunc_subsecs(0)), unseen: true, seal, ..self.record.succeeded_by(name) };
        self.record.server = Some(self.server.clone()).filter(|server| !server.is_empty());
        self.record.unsettled.retain(|it| it.attempt != attempt);
        self.observations.remove(name);
        self.state = None;
    }

    /// The record with `attempt` among those that are searched for.
    pub fn with_unconfirmed_create(&self, attempt: Time, aim: Option<&CreateTarget>, now: Time) -> Record {
        let mut record = self.record.clone();
        if !record.unsettled.iter().any(|it| it.attempt == attempt) {
            record.unsettled.push(UnconfirmedCreate {
                attempt,
                since: now.trunc_subsecs(3),
                server_time: aim.and_then(|aim| aim.server_time),
                placement: aim.map(|aim| aim.placement.clone()),
                presumed: false,
            });
            record.server = Some(self.server.clone()).filter(|server| !server.is_empty());
        }
        record
    }

    /// The server answered the request to delete the surplus thing `name`.
    ///
    /// An attempt makes at most one thing, so deleting that settles the attempt. If the server did not find it, the
    /// lookup may have lagged, and the search goes on.
    pub fn note_duplicate_deleted(&mut self, name: &str, answer: Deleted) {
        let Some(SearchResult::Complete(_, found)) = &mut self.search else { return };
        let open = self.object.pending_create();
        for gone in found.extract_if(.., |it| it.name == name).filter(|_| answer != Deleted::NotFound) {
            self.record.unsettled.retain(|it| it.attempt != gone.marker.attempt || Some(it.attempt) == open);
        }
    }

    /// The server answered the request to delete `name`.
    pub fn note_deleted(&mut self, name: &str, answer: Deleted, now: Time) {
        self.observations.remove(name);
        match answer {
            Deleted::Confirmed => {
                self.observations.insert(name.into(), Observation::Absent);
                if self.has_verified(name) {
                    self.record.deleted_at = Some(now.trunc_subsecs(0));
                }
            }
            Deleted::Requested => self.delete_accepted = Some(name.into()),
            Deleted::NotFound => {}
        }
    }

    /// What was observed under `name`. `None` if the server says that there is no such thing.
    pub fn note_observation(&mut self, name: &str, present: Option<Present>) {
        let observation = match present {
            None => self.weigh_absence(name),
            Some(present) if self.is_successor(name, &present) => self.weigh_successor(name, present),
            Some(present) => {
                self.deletion_lag(name).map_or_else(|| Observation::Present(present.into()), Observation::Lagging)
            }
        };
        self.observations.insert(name.into(), observation);
        // Nothing is shown of a thing that fails the import checks.
        if self.name() == Some(name) && self.objection_to(name).is_none() {
            self.state = self.present().and_then(|present| present.state.clone()).or(self.state.take());
        }
    }

    /// Looking at `name` failed. If the object has another resource to look after, the pass goes on with that one.
    pub fn note_observe_error(&mut self, name: &str, mut problem: Problem) -> Result<(), Problem> {
        if problem.class == ErrorClass::Hidden {
            self.observations.insert(name.into(), self.weigh_hidden(name, problem.message));
            return Ok(());
        }
        let Some(own) = self.record.name.as_ref().filter(|own| *own != name && !self.object.meta.is_deleting()) else {
            return Err(problem);
        };
        self.observations.insert(name.into(), Observation::Unreadable(problem.message.clone()));
        let key = keys::EXTERNAL_NAME;
        problem.message = format!("cannot import {key}: {}. This object still manages {own}", problem.message);
        self.problems.push(problem);
        Ok(())
    }

    /// A token reached the Secret, so what was observed about the one before it no longer applies.
    pub fn note_new_token(&mut self, write: &SecretWrite) {
        let name = write.token_info.as_ref().map(|token_info| &token_info.name);
        if let Some(Observation::Present(present)) = name.and_then(|name| self.observations.get_mut(name)) {
            (present.token_is_current, present.token_expires_at) = (None, None);
            present.details = std::mem::take(&mut present.details).merged(&write.data);
        }
    }

    /// The external resource was changed, so it must be observed again.
    pub fn forget_observation(&mut self) {
        if let Some(name) = self.name().map(ExternalName::from) {
            self.observations.remove(&name);
        }
    }
}
