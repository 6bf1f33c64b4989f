//! Calls to the connector.

use std::sync::Arc;

use chrono::Utc;
use longeron_core::{
    Diff, ErrorClass, Marker, Operation, Time,
    access::{Access, Place},
    plan::{Deleted, Deletion, Facts, Found, Present, Problem, Query, Sealer, SearchResult, Stage},
    wire::{Managed, SealKey, keys, parse_time},
};
use longeron_kube::internal::text::{describe, hide};

use super::{
    context::KindContext,
    error::{StepError, StepResult},
};
use crate::{
    Findings, Inputs, Issued, Search,
    config_key::ConfigKey,
    configs::Session,
    erased::{AnyProgress, Subject, Written, guarded},
    family::Scope,
};

/// Whether the object is reconciled ahead of those that are only due for a poll.
pub(super) fn needs_attention(Managed { meta, status, .. }: &Managed) -> bool {
    !status.conditions.is_true("Ready")
        || status.observed_generation != Some(meta.generation)
        || status.token_renew_at.as_deref().and_then(parse_time).is_some_and(|at| at <= Utc::now())
}

/// The external system, as one reconcile uses it.
pub(super) struct External<'a> {
    context: &'a KindContext,
    session: Option<Arc<Session>>,
    /// What the sources that the spec names hold.
    inputs: Inputs,
    is_urgent: bool,
    /// Whether the external resource was created in this reconcile and not yet observed.
    pub(super) is_new: bool,
    /// Whether the reconcile has begun to change the external system. It then finishes even if the provider is
    /// stopping.
    pub(super) committed: bool,
}

impl<'a> External<'a> {
    pub(super) fn new(context: &'a KindContext, is_urgent: bool) -> Self {
        Self { context, session: None, inputs: Inputs::default(), is_urgent, is_new: false, committed: false }
    }

    pub(super) async fn read_sources(&mut self, facts: &mut Facts) -> StepResult {
        if facts.spec_info.sources.is_empty() {
            return Ok(());
        }
        let read = self.context.shared.sources.read(&facts.object.meta, &facts.spec_info.sources);
        let (inputs, result) = self.unless_stopping(read).await?;
        facts.sources_digest = result.is_ok().then(|| inputs.digest());
        self.inputs = inputs;
        result.map_err(|error| StepError::new(Stage::Read, describe(&error, [])))
    }

    /// The values that no message may show: the credentials, the spec's Secrets and the token.
    pub(super) fn secrets<'s>(&'s self, facts: &'s Facts) -> impl Iterator<Item = &'s str> {
        let token = facts.secret.as_ref().and_then(|secret| str::from_utf8(facts.token_in(secret)?).ok());
        self.session.iter().flat_map(|session| session.inputs.secrets()).chain(self.inputs.secrets()).chain(token)
    }

    /// Gets the client of the object's provider config. `is_early` says that the caches have not synced.
    pub(super) async fn connect(&mut self, facts: &mut Facts, is_early: bool) -> StepResult {
        let (configs, object) = (&self.context.configs, &facts.object);
        let key = ConfigKey::of(object).map_err(|error| StepError::new(Stage::Connect, error.to_string()))?;
        let session = self
            .unless_stopping(configs.sessions.get(&key))
            .await?
            .map_err(|why| StepError::new(Stage::Connect, why))?;
        if is_early {
            configs.usages.refresh(&session, &object.meta).await.map_err(|_| StepError::NotSynced)?;
        }
        let key = self.unless_stopping(self.context.shared.seal_key.key()).await?;
        let key = key.map_err(|error| StepError::new(Stage::Connect, describe(&error, [])))?;
        self.use_session(facts, session, key).await;
        let (shared, meta) = (&self.context.shared, &facts.object.meta);
        if let Some(others) = shared.other_shares.as_ref().filter(|_| facts.record.seal.is_none())
            && let Some(seal) = meta.annotation(keys::SEAL)
            && let Some(wait) = others.own.note_foreign_seal(&meta.uid, seal, shared.options.poll)
        {
            return Err(StepError::ServedElsewhere(wait));
        }
        Ok(())
    }

    pub(super) async fn use_session(&mut self, facts: &mut Facts, session: Arc<Session>, key: Arc<SealKey>) {
        let (usages, meta) = (&self.context.configs.usages, &facts.object.meta);
        facts.had_usage = usages.exists(&session, meta);
        facts.is_usage_tracked = usages.is_tracked(&session, meta).await;
        let sealer = Sealer { key, kind: self.context.kind.sealed_as.clone(), route: session.route.clone() };
        facts.access = session.access(&facts.object, &self.context.kind.name);
        facts.note_connected(&session.server, sealer);
        self.find_prerequisite_owners(facts);
        self.session = Some(session);
    }

    fn find_prerequisite_owners(&self, facts: &mut Facts) {
        let shared = &self.context.shared;
        if !matches!(&facts.access, Access::Shared(grant) if grant.has_no_rules()) {
            return;
        }
        for prerequisite in facts.spec_info.prerequisites.clone() {
            let group = shared.family.subgroup(prerequisite.group, Scope::Cluster);
            let Some(kind) = shared.index.kind(&format!("{}.{group}", prerequisite.plural)) else { continue };
            let owners = shared.index.other_owners(&kind, &facts.object, &prerequisite.external_name);
            facts.note_prerequisite_owners(prerequisite, &kind.sealed_as, &owners);
        }
    }

    pub(super) fn session(&self) -> StepResult<Arc<Session>> {
        self.session.clone().ok_or_else(|| StepError::new(Stage::Connect, "not connected"))
    }

    /// Runs a read, which is dropped at shutdown unless the reconcile is committed.
    async fn unless_stopping<T>(&self, read: impl Future<Output = T>) -> StepResult<T> {
        match self.committed {
            true => Ok(read.await),
            false => self.context.shared.lifecycle.stopping.run_until_cancelled(read).await.ok_or(StepError::Stopped),
        }
    }

    pub(super) fn server_time(&self) -> Option<Time> {
        self.context.connector.server_time(&self.session.as_ref()?.client)
    }

    pub(super) fn subject<'s>(&'s self, facts: &'s Facts, name: &'s str) -> Subject<'s> {
        Subject {
            object: &facts.object,
            external_name: name,
            state: facts.state_of(name),
            published: facts.secret.as_ref().filter(|secret| secret.foreign.is_none()).map(|secret| &secret.data),
            inputs: Some(&self.inputs),
            are_inputs_applied: facts.has_applied_sources(name),
            is_named_by_user: facts.is_named_by_user(name),
            is_verified: facts.has_verified(name),
            is_created: facts.has_created(name) || facts.was_created_by_another_provider(),
            may_use_instance: !matches!(&facts.access, Access::Shared(grant) if !grant.allows_instance()),
            is_new: self.is_new,
            is_routine: !self.is_urgent && !self.committed && !needs_attention(&facts.object),
        }
    }

    /// Runs a connector's call, and removes the [secrets](Self::secrets) from its error.
    async fn call<T>(
        &self,
        facts: &Facts,
        stage: Stage,
        call: impl Future<Output = anyhow::Result<T>>,
    ) -> StepResult<T> {
        guarded(self.context.shared.options.call_timeout, call).await.map_err(|error| {
            self.session.iter().for_each(|session| self.context.configs.sessions.note_failure(session));
            StepError::Problem(Problem::new(stage, ErrorClass::of(&error), describe(&error, self.secrets(facts))))
        })
    }

    pub(super) async fn locate(&self, facts: &mut Facts) -> StepResult {
        let session = self.session()?;
        let locate =
            self.context.connector.locate(&session.client, self.subject(facts, facts.name().unwrap_or_default()));
        let path = self.unless_stopping(self.call(facts, Stage::Observe, locate)).await??;
        facts.place = path.map_or(Place::Nowhere, Place::At);
        Ok(())
    }

    pub(super) async fn observe(&mut self, facts: &mut Facts, name: &str) -> StepResult {
        let (context, session) = (self.context, self.session()?);
        if let Some(others) = context.shared.other_shares.as_ref().filter(|_| self.is_new) {
            others.own.note_created(&facts.object.meta.uid);
        }
        let observe =
            self.call(facts, Stage::Observe, context.connector.observe(&session.client, self.subject(facts, name)));
        let mut present = match self.unless_stopping(observe).await? {
            Err(StepError::Problem(problem)) => {
                return facts.note_observe_error(name, problem).map_err(StepError::Problem);
            }
            observed => observed?,
        };
        if let Err(why) = self.unless_stopping(self.check_claims(facts, name, present.as_mut())).await? {
            let why = format!("cannot tell whether another object manages {name}, because {why}");
            let problem = Problem::new(Stage::Observe, ErrorClass::Rejected, why);
            return facts.note_observe_error(name, problem).map_err(StepError::Problem);
        }
        self.is_new = false;
        self.note_observation(facts, name, present);
        Ok(())
    }

    /// Makes sure that the planner knows of every claim to `name` that matters. The error says why it cannot.
    async fn check_claims(&self, facts: &mut Facts, name: &str, present: Option<&mut Present>) -> Result<(), String> {
        let KindContext { shared, kind, .. } = self.context;
        if let Some(others) = &shared.other_shares {
            return others.claims.note(kind.connector, facts, name, present).await.map_err(|error| error.message);
        }
        let is_import = present.is_some() && !facts.has_verified(name) && facts.allowed().manages();
        let unlisted = is_import.then(|| shared.index.unlisted_scope(kind)).flatten();
        unlisted.map_or(Ok(()), |kind| Err(format!("{kind} cannot be listed")))
    }

    /// Notes what the connector saw under `name`, and which other objects claim that name.
    pub(super) fn note_observation(&self, facts: &mut Facts, name: &str, mut present: Option<Present>) {
        let (context, object) = (self.context, &facts.object);
        let index = &context.shared.index;
        // A connector may call a malformed name misplaced without asking the server.
        if present.as_ref().is_some_and(|present| present.misplaced.is_none()) {
            self.session.iter().for_each(|session| session.note_success());
        }
        if let Some(present) = &mut present {
            let Present { unavailable, misplaced, obstacle, conditions, events, .. } = &mut *present;
            let texts =
                [unavailable, misplaced, obstacle].into_iter().chain(conditions.iter_mut().map(|it| &mut it.message));
            for text in texts.flatten().chain(events.iter_mut().map(|it| &mut it.message)) {
                *text = hide(text, self.secrets(facts));
            }
            let maker = present.marker.as_ref().map(|marker| marker.uid()).filter(|uid| *uid != object.meta.uid);
            present.other_owner =
                maker.and_then(|uid| index.describe(&uid.into(), &object.meta)).or(present.other_owner.take());
            if object.meta.is_deleting()
                && present.deletion == Deletion::Proceed
                && let Some(inner) = present.contents.as_ref().and_then(|it| index.deleting_in(it, &object.meta))
            {
                present.deletion =
                    Deletion::Wait(format!("waiting for {inner}, which is inside {name}, to be deleted"));
            }
            if let Some(time) = self.server_time() {
                present.server_clock_ahead = time - Utc::now();
            }
        }
        self.find_other_owners(facts, name);
        facts.note_observation(name, present);
    }

    pub(super) fn find_other_owners(&self, facts: &mut Facts, name: &str) {
        let other_owners = self.context.shared.index.other_owners(&self.context.kind, &facts.object, name);
        facts.note_other_owners(name, other_owners);
    }

    pub(super) async fn search(&self, facts: &mut Facts, queries: &[Query]) -> StepResult {
        let (session, began, mut found) = (self.session()?, Utc::now(), Vec::<Found>::new());
        // A resource with a chosen name can only be under that name, which has been observed already.
        for Query { placement, since, server_since, marked } in
            queries.iter().filter(|_| facts.spec_info.chosen_name.is_none())
        {
            let search =
                Search { placement: placement.clone(), since: *since, server_since: *server_since, marked: *marked };
            let find = self.context.connector.find(&session.client, self.subject(facts, ""), &search);
            let marked = match self.unless_stopping(self.call(facts, Stage::Observe, find)).await?? {
                Findings::Complete(marked) => marked,
                Findings::Impossible(why) => {
                    facts.search = Some(SearchResult::Impossible(why));
                    return Ok(());
                }
            };
            for (name, marker) in marked {
                if marker.uid() == facts.object.meta.uid && found.iter().all(|known| known.name != name) {
                    found.push(Found { name: name.into(), marker, placement: placement.clone() });
                }
            }
        }
        facts.search = Some(SearchResult::Complete(began, found));
        Ok(())
    }

    pub(super) async fn progress(&self, facts: &Facts, operation: &Operation) -> StepResult<AnyProgress> {
        let (session, subject) = (self.session()?, self.subject(facts, facts.name().unwrap_or_default()));
        let call = self.context.connector.progress(&session.client, subject, operation);
        Ok(match self.unless_stopping(self.call(facts, Stage::Observe, call)).await?? {
            AnyProgress::Failed(why) => AnyProgress::Failed(hide(&why, self.secrets(facts))),
            progress => progress,
        })
    }

    pub(super) async fn delete(&mut self, facts: &Facts, stage: Stage, name: &str) -> StepResult<Deleted> {
        let session = self.session()?;
        self.committed = true;
        self.call(facts, stage, self.context.connector.delete(&session.client, self.subject(facts, name))).await
    }

    pub(super) async fn remove_marker(&mut self, facts: &mut Facts) -> StepResult {
        let (session, name) = (self.session()?, facts.name().unwrap_or_default().to_owned());
        self.committed = true;
        self.call(facts, Stage::Create, self.context.connector.unmark(&session.client, self.subject(facts, &name)))
            .await?;
        // The marker may have displaced a setting, which is now back.
        if facts.present().is_some_and(|present| !present.diff.is_empty()) {
            facts.forget_observation();
        }
        Ok(())
    }

    pub(super) async fn update(&mut self, facts: &Facts, name: &str, diff: &Diff) -> StepResult<Written> {
        let session = self.session()?;
        self.committed = true;
        let call = self.context.connector.update(&session.client, self.subject(facts, name), diff);
        self.call(facts, Stage::Update, call).await
    }

    pub(super) async fn create(&self, facts: &Facts, name: &str, marker: &Marker) -> StepResult<Written> {
        let session = self.session()?;
        let call = self.context.connector.create(&session.client, self.subject(facts, name), marker);
        self.call(facts, Stage::Create, call).await
    }

    /// Fails as the write of `stage` would, as far as the connector can tell without making it.
    pub(super) async fn check_write(&self, facts: &Facts, stage: Stage, name: &str) -> StepResult {
        let (session, connector, subject) = (self.session()?, &self.context.connector, self.subject(facts, name));
        let call = match stage {
            Stage::Update => connector.check_update(&session.client, subject),
            _ => connector.check_create(&session.client, subject),
        };
        self.call(facts, stage, call).await
    }

    pub(super) async fn create_successor(&self, facts: &Facts, marker: &Marker) -> StepResult<Written> {
        let (session, subject) = (self.session()?, self.subject(facts, facts.name().unwrap_or_default()));
        self.call(facts, Stage::Rotate, self.context.connector.create_successor(&session.client, subject, marker)).await
    }

    pub(super) async fn reissue(&self, facts: &Facts, name: &str) -> StepResult<Issued> {
        let session = self.session()?;
        let call = self.context.connector.reissue(&session.client, self.subject(facts, name));
        self.call(facts, Stage::Rotate, call).await
    }
}
