//! Runs the planner on one object, up to the first step that would change the external system.

use std::{sync::Arc, time::Duration};

use longeron_core::{
    ConnectionDetails, Diff, ErrorClass, Identity, Marker, Time, TokenSpec,
    access::{Access, Place},
    plan::{
        self, Deleted, Event, ExternalNameClaim, Facts, Found, ListNeed, ListedClaim, MetadataPatch, OtherOwner,
        Outcome, Predecessor, Present, Problem, RotationReason, Sealer, SearchResult, Secret, SecretWrite, SpecInfo,
        Stage, Step, Timeouts,
    },
    wire::{Action, CreateTarget, Managed, SealKey, SecretRef, keys},
};

pub(crate) const UID: &str = "uid";
pub(crate) const PLACE: &str = "here";
/// How long a request may still take effect, in seconds.
pub(crate) const WINDOW: i64 = 90;
/// How long a read may lag, in seconds.
pub(crate) const LAG: i64 = 30;
/// How far the server's clock is ahead, in seconds.
pub(crate) const SERVER_CLOCK: i64 = -7200;
/// When the provider's seal key was made.
pub(crate) const KEY_CREATED: i64 = -1000;

pub(crate) fn at(seconds: i64) -> Time {
    Time::from_timestamp(1_800_000_000 + seconds, 0).unwrap_or_default()
}

/// The [`Step`] that a test expects. Tests cannot build steps, because evidence has private fields.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Next {
    Create(Time),
    Adopt(&'static str, Time),
    DeleteDuplicate(&'static str),
    Rotate(RotationReason),
    CreateSuccessor(RotationReason),
    RemoveMarker,
    LateInitialize,
    Update(&'static str),
    Delete(&'static str),
    HandOver(&'static str),
    TakeOver(&'static str),
    Finalize {
        keep_secret: bool,
    },
    Idle,
    Paused,
    Gone,
    /// The message contains this text.
    Waiting(&'static str),
    /// The message contains this text.
    Refused(&'static str),
}

impl PartialEq<Next> for Step {
    fn eq(&self, expected: &Next) -> bool {
        match (self, *expected) {
            (Self::Create(permit), Next::Create(attempt)) => permit.attempt() == attempt,
            (Self::Adopt(it), Next::Adopt(name, attempt)) => it.name() == name && it.attempt() == attempt,
            (Self::DeleteDuplicate(it), Next::DeleteDuplicate(name)) => it.name() == name,
            (Self::RotateToken(_, why), Next::Rotate(expected))
            | (Self::CreateSuccessor(_, why), Next::CreateSuccessor(expected)) => *why == expected,
            (Self::Update(it), Next::Update(name)) | (Self::Delete(it), Next::Delete(name)) => it.name() == name,
            (Self::HandOver(it), Next::HandOver(name)) | (Self::TakeOver(it), Next::TakeOver(name)) => {
                it.external_name() == Some(name)
            }
            (Self::Finalize { keep_secret }, Next::Finalize { keep_secret: expected }) => *keep_secret == expected,
            (Self::Finish(Outcome::Waiting(why)), Next::Waiting(text)) => why.contains(text),
            (Self::Finish(Outcome::Refused(problem)), Next::Refused(text)) => problem.message.contains(text),
            (Self::RemoveMarker, Next::RemoveMarker)
            | (Self::LateInitialize(_), Next::LateInitialize)
            | (Self::Finish(Outcome::Idle), Next::Idle)
            | (Self::Finish(Outcome::Paused(_)), Next::Paused)
            | (Self::Finish(Outcome::Gone), Next::Gone) => true,
            _ => false,
        }
    }
}

/// Reconciles each fixture at this time, and fails with every rule whose fixture gives another step than expected.
#[track_caller]
pub(crate) fn check(seconds: i64, cases: impl IntoIterator<Item = (&'static str, Fixture, Next)>) {
    let failure = |(rule, mut fixture, expected): (&str, Fixture, Next)| {
        let step = fixture.next(seconds);
        (step != expected).then(|| format!("{rule}: expected {expected:?}, got {step:?}"))
    };
    let failures: Vec<_> = cases.into_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// What is stored in Kubernetes, and what exists in the external system.
#[derive(Clone, Default)]
pub(crate) struct Fixture {
    pub(crate) object: Managed,
    pub(crate) spec_info: SpecInfo,
    pub(crate) secret: Option<Secret>,
    pub(crate) former_secrets: Vec<Secret>,
    pub(crate) predecessor: Option<Predecessor>,
    pub(crate) had_usage: bool,
    pub(crate) access: Access,
    /// Where the server says that the spec's place is.
    pub(crate) path: Option<&'static str>,
    /// Other objects of the same kind, with the same provider config.
    pub(crate) others: Vec<Managed>,
    /// In a share, the other objects that a live list shows.
    pub(crate) listed: Option<Vec<Managed>>,
    /// Chooses the seal key.
    pub(crate) key: u8,
    pub(crate) server: &'static str,
    /// The tenant's own proxy, if the server is reached through one.
    pub(crate) proxy: Option<&'static str>,
    pub(crate) resources: Vec<(&'static str, Present)>,
    pub(crate) can_search: bool,
    /// How long after the start of the reconcile a search is made.
    pub(crate) search_delay: chrono::TimeDelta,
    /// Whether the reply for a missing resource also means "hidden".
    pub(crate) hides: bool,
    /// If set, a delete is performed and gets this reply.
    pub(crate) answers_delete: Option<Deleted>,
    /// If set, an update is performed and leaves the resource like this.
    pub(crate) after_update: Option<Present>,
    /// What the source that the spec names holds, if it exists.
    pub(crate) source: Option<&'static str>,
    pub(crate) has_operation_ended: bool,
    /// The Events of the last reconcile that finished.
    pub(crate) events: Vec<Event>,
    /// How often the Secret has been written.
    pub(crate) secret_writes: usize,
}

/// Starting points.
impl Fixture {
    /// A new object of a kind that has a token.
    pub(crate) fn new() -> Self {
        let mut object = Managed::default();
        (object.meta.name, object.meta.uid, object.meta.creation_timestamp) = ("a".into(), UID.into(), at(0));
        object.spec.write_connection_secret_to_ref = Some(SecretRef { namespace: None, name: "secret".into() });
        let spec_info =
            SpecInfo { token: Some(TokenSpec::new("token")), placement: PLACE.into(), ..SpecInfo::default() };
        Self { object, spec_info, server: "server", can_search: true, ..Self::default() }
    }

    /// A new object that asks to import `1`, which exists.
    pub(crate) fn importing() -> Self {
        Self::new().annotated(keys::EXTERNAL_NAME, "1").with_resource("1", None)
    }

    /// A new object after [`interrupt`](Self::interrupt).
    pub(crate) fn interrupted() -> Self {
        Self::new().interrupt()
    }

    /// A new object after [`create`](Self::create).
    pub(crate) fn created() -> Self {
        Self::new().create()
    }

    /// The provider is killed at time 0, straight after it sets the create-pending annotation.
    pub(crate) fn interrupt(mut self) -> Self {
        let Step::Create(permit) = self.next(0) else { panic!("a new object is not created") };
        let target = CreateTarget { placement: PLACE.into(), server_time: Some(at(SERVER_CLOCK)) };
        let patch = self.connected(0).create_pending_patch(&permit, &target);
        apply(&mut self.object, &patch);
        self
    }

    /// The object creates `1` at time 0, with a token that is due at 200 and expires at 300.
    pub(crate) fn create(self) -> Self {
        self.create_unobserved().after(1)
    }

    /// As [`create`](Self::create), but the provider is killed before it observes `1`.
    pub(crate) fn create_unobserved(self) -> Self {
        let mut fixture = self.interrupt().with_resource("1", None);
        let mut facts = fixture.connected(0);
        let write = facts.secret_write("1", ConnectionDetails::new().with("token", "first"), Some(at(300)), at(0));
        fixture.publish(&write);
        facts.secret.clone_from(&fixture.secret);
        let patch = facts.create_succeeded_patch("1", write.token_info.as_ref(), at(0));
        apply(&mut facts.object, &patch);
        facts.note_created("1", at(0), at(0));
        fixture.object = facts.object;
        fixture.object.status.external = facts.record;
        fixture
    }
}

/// Changes to a starting point.
impl Fixture {
    pub(crate) fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Runs a reconcile at this time.
    pub(crate) fn after(self, seconds: i64) -> Self {
        self.with(|it| _ = it.next(seconds))
    }

    pub(crate) fn annotated<'a>(self, key: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.with(|it| it.object.meta.annotations.set(key, value.into()))
    }

    pub(crate) fn allowing(self, actions: &[Action]) -> Self {
        self.with(|it| it.object.spec.management_policies = actions.into())
    }

    pub(crate) fn deleted(self) -> Self {
        self.with(|it| it.object.meta.deletion_timestamp = Some(it.object.meta.creation_timestamp))
    }

    pub(crate) fn without_secret(self) -> Self {
        Self { secret: None, ..self }
    }

    /// Adds an external resource. Its marker is given as a UID and the time of an attempt.
    pub(crate) fn with_resource(self, name: &'static str, marker: Option<(&str, i64)>) -> Self {
        let marker = marker.map(|(uid, attempt)| Marker::new(uid, at(attempt)));
        self.with(|it| it.resources.push((name, Present { marker, ..Present::default() })))
    }

    /// Removes every external resource.
    pub(crate) fn vanished(self) -> Self {
        self.with(|it| it.resources.clear())
    }

    /// Changes the external resource that was added last.
    pub(crate) fn showing(self, change: impl FnOnce(&mut Present)) -> Self {
        self.with(|it| change(&mut it.resources.last_mut().expect("there is a resource").1))
    }

    pub(crate) fn drifted(self) -> Self {
        self.showing(|it| it.diff = Diff::new().compare("size", Some(&2), &1))
    }

    pub(crate) fn misplaced(self) -> Self {
        self.showing(|it| it.misplaced = Some("it is in another project".into()))
    }

    /// The server shows this creation time for the resource.
    pub(crate) fn dated(self, seconds: i64) -> Self {
        self.showing(|it| it.identity = Some(Identity::new(None, Some(at(seconds)))))
    }
}

/// The reconciler's part.
impl Fixture {
    /// Runs a reconcile at this time. It performs reads and writes to Kubernetes, and returns the first other step.
    pub(crate) fn next(&mut self, seconds: i64) -> Step {
        let (mut facts, now) = (self.facts(seconds), at(seconds));
        for _ in 0..64 {
            let step = plan::next(&facts, now);
            facts.note_tried(&step);
            match &step {
                Step::ResolveReferences | Step::TrackUsage | Step::ReadSecret => {}
                Step::ReadSources => match self.source {
                    Some(value) => facts.sources_digest = Some(value.into()),
                    None => facts.problems.push(Problem::new(Stage::Read, ErrorClass::Rejected, "it does not exist")),
                },
                Step::PollOperation(_) if self.has_operation_ended => facts.note_operation_ended(),
                Step::PollOperation(_) => {}
                Step::Connect => self.connect(&mut facts),
                Step::Locate => facts.place = self.path.map_or(Place::Nowhere, |path| Place::At(path.into())),
                Step::SetRecord(record) => facts.record = record.clone(),
                Step::SaveRecord => facts.object.status.external = facts.record.clone(),
                Step::PatchMetadata(patch) => apply(&mut facts.object, patch),
                Step::Search(_) => facts.search = Some(self.search(now)),
                Step::Observe(name) => self.observe(&mut facts, name),
                Step::Publish(write) => {
                    self.publish(write);
                    facts.secret.clone_from(&self.secret);
                }
                Step::Update(_) if let Some(updated) = self.after_update.clone() => {
                    self.resources[0].1 = updated;
                    facts.forget_observation();
                }
                Step::Delete(ours) if let Some(answer) = &self.answers_delete => {
                    self.resources.retain(|(known, _)| known != ours.name());
                    facts.note_deleted(ours.name(), answer, now);
                }
                _ => {
                    if let Step::Finish(outcome) = &step {
                        (facts.object.status, self.events) = plan::report(&facts, outcome, now);
                    }
                    self.object = facts.object;
                    return step;
                }
            }
        }
        panic!("the planner never finishes");
    }

    /// The facts of a reconcile that has observed `1` and done nothing else.
    pub(crate) fn observed(&self) -> Facts {
        let mut facts = self.facts(0);
        facts.note_observation("1", Some(Present::default()));
        facts
    }

    fn facts(&self, began: i64) -> Facts {
        let [grace, window] = [LAG, WINDOW].map(|seconds| Duration::from_secs(seconds.unsigned_abs()));
        let mut facts =
            Facts::new(self.object.clone(), self.spec_info.clone(), true, Timeouts { grace, window }, at(began));
        facts.secret.clone_from(&self.secret);
        facts.former_secrets.clone_from(&self.former_secrets);
        facts.predecessor.clone_from(&self.predecessor);
        facts.other_creator_timeout = Duration::from_secs(if self.listed.is_some() { 60 } else { 0 });
        facts
    }

    pub(crate) fn connected(&self, began: i64) -> Facts {
        let mut facts = self.facts(began);
        self.connect(&mut facts);
        facts
    }

    fn connect(&self, facts: &mut Facts) {
        let key = Arc::new(SealKey::new([self.key; SealKey::LENGTH], at(KEY_CREATED)));
        (facts.had_usage, facts.access) = (self.had_usage, self.access.clone());
        facts.note_connected(self.server, Sealer { key, kind: "widgets".into(), route: self.proxy.map(Into::into) });
    }

    fn observe(&self, facts: &mut Facts, name: &str) {
        facts.note_other_owners(name, self.others.iter().filter_map(|other| other_owner(other, name, true)).collect());
        let resource = self.resources.iter().find(|(known, _)| *known == name);
        if let Some(listed) = &self.listed
            && facts.list_need(name, resource.map(|it| &it.1)) != ListNeed::None
        {
            let claims = listed.iter().flat_map(|other| ListedClaim::all_of(other, name, false, "another object"));
            facts.note_listed_claims(name, claims.collect());
        }
        match resource {
            None if self.hides => facts
                .note_observe_error(name, Problem::new(Stage::Observe, ErrorClass::Hidden, "404"))
                .expect("a hidden resource is an observation"),
            resource => facts.note_observation(name, resource.map(|it| it.1.clone())),
        }
    }

    fn search(&self, now: Time) -> SearchResult {
        if !self.can_search {
            return SearchResult::Impossible("the credential cannot list".into());
        }
        let found = self.resources.iter().filter_map(|(name, resource)| {
            let marker = resource.marker.clone().filter(|marker| marker.uid() == UID)?;
            Some(Found { name: (*name).into(), marker, placement: PLACE.into() })
        });
        SearchResult::Complete(now + self.search_delay, found.collect())
    }

    fn publish(&mut self, write: &SecretWrite) {
        let old = self.secret.take().unwrap_or_default();
        let (data, token_info) = (old.data.merged(&write.data), write.token_info.clone().or(old.token_info));
        self.secret = Some(Secret { data, token_info, foreign: None, claimed: true, owned: write.owned });
        self.secret_writes += 1;
    }
}

/// `other` as the planner sees it, if it claims `name`.
pub(crate) fn other_owner(other: &Managed, name: &str, has_same_config: bool) -> Option<OtherOwner> {
    Some(OtherOwner {
        claim: ExternalNameClaim::all_of(other).into_iter().find(|claim| claim.name == name)?,
        namespace: other.meta.namespace.clone(),
        name: other.meta.name.clone(),
        uid: other.meta.uid.clone(),
        creation_timestamp: other.meta.creation_timestamp,
        has_same_config,
        description: "another object".into(),
    })
}

pub(crate) fn is_waiting(step: &Step) -> bool {
    matches!(step, Step::Finish(Outcome::Waiting(_)))
}

pub(crate) fn refusal(step: Step) -> String {
    let Step::Finish(Outcome::Refused(problem)) = step else { panic!("{step:?} is no refusal") };
    problem.message
}

pub(crate) fn apply(object: &mut Managed, patch: &MetadataPatch) {
    for (key, value) in &patch.annotations {
        object.meta.annotations.set(key, value.as_deref());
    }
    if let Some(is_present) = patch.finalizer {
        object.meta.finalizers = object.meta.finalizers_with(keys::FINALIZER, is_present);
    }
}
