//! One rehearsal: ask the planner, read what it asks for, and note what it would change.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use chrono::Utc;
use longeron_core::{
    ErrorClass,
    access::Access,
    plan::{self, CreatePermit, Deletion, Facts, Outcome, Present, Problem, RotationReason, Stage, Step},
    wire::keys,
};
use longeron_kube::internal::{
    cluster::{Key, Object, Write},
    text::{describe, hide},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Rehearsed, Scene};
use crate::{
    config_key::ConfigKey,
    erased::Subject,
    prediction::{Action, Field, Verb, has_placeholder, placeholder},
    reconciler::{
        connection_secret::{ConnectionSecret, secret_key},
        context::KindContext,
        error::{StepError, StepResult},
        external::External,
        handover::HandoverSecret,
        object::ManagedObject,
        reconcile::MAX_STEPS,
        references,
    },
    sources::Input,
};

/// How long one step waits for the server's rate limit.
const PATIENCE: Duration = Duration::from_secs(600);

/// Objects with the same first part can be observed together, and best if the second is the same too.
pub(super) type Batch = ((String, ConfigKey), String);

enum Progress {
    Running,
    /// The observation of this name is left to a batch.
    Paused(String),
    Ended,
}

pub(super) struct Rehearsal<'a> {
    scene: &'a Scene,
    pub(super) context: &'a KindContext,
    object: ManagedObject<'a>,
    secret: ConnectionSecret<'a>,
    pub(super) external: External<'a>,
    progress: Progress,
    /// The external name that the object already manages or observes.
    known_name: Option<String>,
    result: Rehearsed,
}

impl<'a> Rehearsal<'a> {
    pub(super) fn new(scene: &'a Scene, context: &'a KindContext, draft: Value, object: Arc<Object>) -> Self {
        let mut object = ManagedObject::new(context, object);
        object.draft = Some(draft);
        object.facts.predecessor = HandoverSecret { context, object: &object.facts.object }.find_predecessor();
        let (secret, external) = (ConnectionSecret::load(context, &mut object.facts), External::new(context, false));
        let (progress, result) = (Progress::Running, Rehearsed::default());
        Self { scene, context, object, secret, external, progress, known_name: None, result }
    }

    /// Goes on until it has ended or, if it `may_pause`, until it needs an observation that a batch could make.
    pub(super) async fn run(&mut self, may_pause: bool) {
        let mut resumed = match std::mem::replace(&mut self.progress, Progress::Ended) {
            Progress::Ended => return,
            Progress::Paused(name) => Some(Step::Observe(name.into())),
            Progress::Running => None,
        };
        for _ in 0..MAX_STEPS {
            let facts = &mut self.object.facts;
            let step = resumed.take().unwrap_or_else(|| {
                let step = plan::next(facts, Utc::now());
                facts.note_tried(&step);
                step
            });
            if let Step::Observe(name) = &step
                && may_pause
                && self.is_poll(name)
            {
                self.progress = Progress::Paused(name.to_string());
                return;
            }
            match self.perform_patiently(&step).await {
                Ok(true) => {}
                Ok(false) => return,
                Err(StepError::Problem(problem)) => {
                    self.object.facts.problems.push(problem);
                    if !step.is_optional() {
                        return self.report_problem(&Outcome::Idle);
                    }
                }
                Err(_) => return self.act(Verb::Error, "the object changed meanwhile: try again"),
            }
        }
        self.act(Verb::Error, format!("the object did not settle in {MAX_STEPS} steps"));
    }

    /// Whether a running provider would have observed `name` in a batch.
    fn is_poll(&self, name: &str) -> bool {
        let Facts { object, problems, .. } = &self.object.facts;
        self.known_name.as_deref() == Some(name) && !object.meta.is_deleting() && problems.is_empty()
    }

    pub(super) fn batch(&self) -> Option<Batch> {
        let (Progress::Paused(_), facts) = (&self.progress, &self.object.facts) else { return None };
        Some(((self.context.kind.gvk.clone(), ConfigKey::of(&facts.object).ok()?), facts.spec_info.placement.clone()))
    }

    pub(super) fn paused_subject(&self) -> Subject<'_> {
        self.external.subject(&self.object.facts, self.known_name.as_deref().unwrap_or_default())
    }

    /// Takes a batch's answer if it leads to no action. As in a poll, anything else is decided by `observe`.
    pub(super) fn resume_with(&mut self, present: Present) {
        let Progress::Paused(name) = &self.progress else { return };
        let mut facts = self.object.facts.clone();
        self.external.note_observation(&mut facts, name, Some(present));
        if is_idle(facts.clone()) {
            (self.object.facts, self.progress) = (facts, Progress::Running);
        }
    }

    pub(super) fn finish(mut self) -> Rehearsed {
        if self.result.actions.is_empty() {
            let drift = self.drift();
            let why = if drift.is_empty() { "" } else { "it differs, and the provider would leave it so" };
            self.result.actions.push(Action::new(Verb::Nothing, why).with_fields(drift));
        }
        let facts = &self.object.facts;
        let conditions = facts.present().into_iter().flat_map(|present| &present.conditions);
        self.result.notes.extend(conditions.filter(|it| it.status == "False").filter_map(|it| it.message.clone()));
        let is_real = |name: &&str| {
            !has_placeholder(name) && (self.known_name.is_some() || !name.contains(facts.object.meta.uid.as_str()))
        };
        Rehearsed {
            external_name: facts.name().filter(is_real).map(Into::into),
            place: (facts.recorded_server().unwrap_or_default().into(), facts.spec_info.placement.clone()),
            contents: facts.present().and_then(|present| present.contents.clone()),
            ..self.result
        }
    }

    async fn perform_patiently(&mut self, step: &Step) -> StepResult<bool> {
        let began = Instant::now();
        loop {
            let result = self.perform(step).await;
            let Err(StepError::Problem(Problem { class: ErrorClass::Throttled(until), .. })) = &result else {
                return result;
            };
            let wait = (*until - Utc::now()).to_std().unwrap_or_default().max(Duration::from_millis(100));
            if began.elapsed().saturating_add(wait) > PATIENCE {
                return result;
            }
            sleep(wait).await;
        }
    }

    /// Returns whether to go on. Nothing here may write to the API server or to the external system.
    async fn perform(&mut self, step: &Step) -> StepResult<bool> {
        let facts = &mut self.object.facts;
        match step {
            Step::ResolveReferences => references::resolve(self.context, &mut self.object, false).await?,
            Step::ReadSources => self.external.read_sources(facts).await?,
            Step::Connect => self.connect().await?,
            Step::Locate if has_placeholder(&facts.spec_info.placement) => {
                facts.access = Access::Unrestricted;
                self.result.notes.push("the paths in spec.access are checked once what it is in exists".into());
            }
            Step::Locate => self.external.locate(facts).await?,
            Step::ReadSecret => self.secret.read(facts).await?,
            Step::Observe(name) if has_placeholder(name) => self.external.note_observation(facts, name, None),
            Step::Observe(name) => self.external.observe(facts, name).await?,
            Step::Search(queries) => self.external.search(facts, queries).await?,

            Step::TrackUsage => facts.is_usage_tracked = true,
            Step::Publish(_) => {}
            Step::SetRecord(record) => facts.record = record.clone(),
            Step::SaveRecord => self.object.save_record().await?,
            Step::PatchMetadata(edit) => self.object.edit(edit).await?,
            Step::LateInitialize(values) => {
                self.object.patch_spec(json!({"spec": {"forProvider": values}}), Write::Plain).await?;
            }

            Step::Adopt(found) => {
                let (name, now) = (found.name(), Utc::now());
                self.external.find_other_owners(facts, name);
                self.object.edit(&self.object.facts.create_succeeded_patch(name, None, now)).await?;
                self.object.facts.note_created(name, found.attempt(), now);
                self.known_name = Some(name.into());
                self.act(Verb::Import, format!("an interrupted create had made {name}"));
            }
            Step::DeleteDuplicate(duplicate) => {
                facts.note_duplicate_deleted(duplicate.name(), &plan::Deleted::Confirmed);
                self.act(Verb::Delete, format!("{}, which an interrupted create had made", duplicate.name()));
            }
            Step::Revoke(token) => {
                facts.note_revoked(token.name(), &plan::Deleted::Confirmed);
                self.act(Verb::Delete, format!("the token {}, which a successor has replaced", token.name()));
            }
            Step::RotateToken(_, why) => self.act(Verb::Rotate, why.describe().1),
            Step::RemoveMarker => self.act(Verb::Update, "the marker of its create is removed"),
            Step::Update(ours) => {
                self.external.check_write(facts, Stage::Update, ours.name()).await?;
                self.act_on_drift(Verb::Update, "");
            }
            last => return self.perform_last(last).await.map(|()| false),
        }
        Ok(true)
    }

    /// Notes a step after which the planner would need what only the real one gives.
    async fn perform_last(&mut self, step: &Step) -> StepResult {
        match step {
            Step::Create(permit) => self.create(permit).await?,
            Step::CreateSuccessor(_, why) => {
                let facts = &self.object.facts;
                self.external.check_write(facts, Stage::Rotate, facts.name().unwrap_or_default()).await?;
                let verb = if *why == RotationReason::Changed { Verb::Replace } else { Verb::Rotate };
                self.act_on_drift(verb, why.describe().1);
            }
            Step::Delete(ours) => {
                let (session, subject) =
                    (self.external.session()?, self.external.subject(&self.object.facts, ours.name()));
                let assumed = self.context.connector.assume_deleted(&session.client, subject);
                assumed.map_err(|error| StepError::new(Stage::Delete, describe(&error, [])))?;
                self.act(Verb::Delete, "");
                self.forget();
            }
            Step::Finalize { keep_secret } => self.finalize(*keep_secret),
            Step::Finish(Outcome::Gone) => self.finalize(self.object.facts.name().is_some()),
            Step::PollOperation(operation) => self.act(Verb::Wait, format!("the server has begun {operation}")),
            Step::Finish(outcome) => {
                self.note_import();
                self.report_problem(outcome);
                match outcome {
                    Outcome::Waiting(why) => self.act(Verb::Wait, why),
                    Outcome::Paused(why) if self.object.facts.object.meta.is_deleting() => self.act(Verb::Wait, why),
                    Outcome::Paused(why) => self.act(Verb::Nothing, why),
                    _ => {}
                }
                self.object.report(outcome).await?;
            }
            _ => self.act(Verb::Wait, "a restored object has yet to pass its external resource on"),
        }
        Ok(())
    }

    async fn connect(&mut self) -> StepResult {
        let facts = &mut self.object.facts;
        if let Some(why) = ConfigKey::of(&facts.object).ok().and_then(|key| self.scene.barred_configs.get(&key)) {
            return Err(StepError::new(Stage::Connect, why));
        }
        self.external.connect(facts, false).await?;
        let (status, name) = (&facts.object.status, facts.name());
        let is_observed = !facts.allowed().manages() && status.at_provider.is_some();
        self.known_name = facts.record.name.as_deref().or(name.filter(|_| is_observed)).map(Into::into);

        // Without the key, the digest of what was last sent cannot be checked. A running provider has sent what is stored.
        let key = self.context.shared.seal_key.key().await;
        let is_changed = |input: Input| self.scene.changed_inputs.contains(&input);
        if key.is_ok_and(|key| key.is_stand_in())
            && facts.record.applied_sources.is_some()
            && status.observed_generation == Some(facts.object.meta.generation)
            && !facts.spec_info.sources.iter().filter_map(Input::of).any(is_changed)
        {
            facts.note_sources_applied();
        }
        Ok(())
    }

    /// Makes the draft look as it would after the create, so that references to it resolve.
    async fn create(&mut self, permit: &CreatePermit) -> StepResult {
        let facts = &self.object.facts;
        match self.external.check_write(facts, Stage::Create, permit.name().unwrap_or_default()).await {
            // What it is to be in has yet to be created.
            Err(StepError::Problem(Problem { class: ErrorClass::Hidden, .. }))
                if has_placeholder(&facts.spec_info.placement) => {}
            checked => checked?,
        }
        if let Some(why) = self.take(permit) {
            self.act(Verb::Refused, why);
            return Ok(());
        }
        let action = match &self.known_name {
            Some(name) => Action::new(Verb::Replace, format!("{name} is gone, so another is created")),
            None => Action::new(Verb::Create, ""),
        };
        self.result.actions.push(action.with_fields(self.referenced()));

        let unknown = placeholder(self.scene.placeholders.fetch_add(1, Ordering::Relaxed));
        let (name, now) = (permit.name().unwrap_or(&unknown), Utc::now());
        self.object.edit(&self.object.facts.create_succeeded_patch(name, None, now)).await?;
        self.object.facts.note_created(name, permit.attempt(), now);
        let mut state = json!({});
        for path in self
            .scene
            .references
            .iter()
            .filter(|it| it.kind == self.context.store.api.resource.kind)
            .filter_map(|it| it.status_field)
        {
            json_patch::merge(&mut state, &path.rsplit('.').fold(json!(unknown), |inner, step| json!({step: inner})));
        }
        let ready = json!({"type": "Ready", "status": "True", "reason": "Available", "lastTransitionTime": now});
        self.object.patch_spec(json!({"status": {"atProvider": state, "conditions": [ready]}}), Write::Status).await
    }

    /// Reserves the name and the Secret of a create. Returns why not, if another predicted create has one of them.
    fn take(&self, permit: &CreatePermit) -> Option<String> {
        let (Facts { object, server, .. }, kind) = (&self.object.facts, &self.context.kind);
        let name = permit.name().map(|name| (format!("{} {server} {name}", kind.sealed_as), name.to_owned()));
        let secret = secret_key(object).map(|key| (key.to_string(), format!("the Secret {key}")));
        let mut taken = self.scene.taken.lock();
        name.into_iter().chain(secret).find_map(|(key, what)| {
            let other = taken.insert(key, format!("{} {}", kind.name, Key::of(&object.meta)))?;
            Some(format!("{other} would take {what} too, and only one of them can: change either"))
        })
    }

    /// The parameters that references have filled in. The others may be secret, and are in the manifest.
    fn referenced(&self) -> Vec<Field> {
        let object = &self.object.facts.object;
        let is_resolved = |field: &&str| object.meta.annotation(&format!("{}{field}", keys::RESOLVED)).is_some();
        let fields = self.context.connector.references().iter().map(|it| it.field).filter(is_resolved);
        fields.filter_map(|field| Some(Field::new(field, None, object.spec.for_provider.get(field)?.clone()))).collect()
    }

    fn finalize(&mut self, is_kept: bool) {
        let facts = &self.object.facts;
        let (verb, why) = match facts.present().map(|present| &present.deletion) {
            Some(Deletion::Leave(why)) => (Verb::Orphan, why.clone()),
            _ if !is_kept || facts.name().is_none() => (Verb::Nothing, "it has no external resource".into()),
            _ if !facts.allowed().delete => (Verb::Orphan, "its policies do not allow Delete".into()),
            _ => (Verb::Orphan, "the provider has not let this object manage it".into()),
        };
        self.act(verb, why);
        self.forget();
    }

    /// Drops the object from the cache, so that no other deletion waits for it.
    fn forget(&self) {
        self.context.store.assume(&self.object.latest.key(), None);
    }

    fn report_problem(&mut self, outcome: &Outcome) {
        let facts = &self.object.facts;
        if let Some(problem) = facts.problem(outcome) {
            let is_write = matches!(problem.stage, Stage::Create | Stage::Update | Stage::Rotate);
            let is_refusal = facts.problems.is_empty() || (is_write && problem.class != ErrorClass::Unknown);
            self.act(if is_refusal { Verb::Refused } else { Verb::Error }, problem.to_string());
        }
    }

    /// Notes an import, the first time that the object is found to use a resource that it did not use before.
    fn note_import(&mut self) {
        let facts = &self.object.facts;
        let is_accepted = |name: &&str| match facts.allowed().manages() {
            true => facts.has_verified(name),
            false => facts.state.is_some(),
        };
        let name = facts.name().filter(is_accepted).filter(|_| facts.present().is_some());
        let is_new = |name: &&str| self.known_name.as_deref() != Some(name) && !facts.has_created(name);
        if let Some(name) = name.filter(is_new).filter(|_| !facts.object.meta.is_deleting()) {
            let why = if facts.allowed().manages() { "" } else { "only to observe it" };
            self.known_name = Some(name.into());
            self.result.actions.push(Action::new(Verb::Import, why));
        }
    }

    fn drift(&self) -> Vec<Field> {
        let facts = &self.object.facts;
        let is_secret = |text: &str| hide(text, self.external.secrets(facts)) != text;
        facts.present().map(|present| Field::all_of(&present.diff, is_secret)).unwrap_or_default()
    }

    fn act(&mut self, verb: Verb, reason: impl AsRef<str>) {
        self.note_import();
        self.result.actions.push(Action::new(verb, reason));
    }

    fn act_on_drift(&mut self, verb: Verb, reason: &str) {
        self.note_import();
        self.result.actions.push(Action::new(verb, reason).with_fields(self.drift()));
    }
}

/// Whether the planner would end with no more than writes that only keep track.
fn is_idle(mut facts: Facts) -> bool {
    for _ in 0..MAX_STEPS {
        match plan::next(&facts, Utc::now()) {
            Step::SetRecord(record) => facts.record = record,
            step @ (Step::TrackUsage | Step::Publish(_)) => facts.note_tried(&step),
            step => return step == Step::Finish(Outcome::Idle),
        }
    }
    false
}
