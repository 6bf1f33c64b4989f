//! Plays the shell's part up to the first step that would change something outside.

use std::time::Duration;

use longeron_core::{
    ConnectionDetails, ErrorClass, Marker, Time, TokenSpec,
    plan::{
        self, Deleted, Facts, Found, MetadataPatch, Outcome, Present, Problem, RotationReason, SearchResult, Secret,
        SpecInfo, Stage, Step, Timeouts,
    },
    wire::{Action, CreateTarget, Managed, SecretRef, keys},
};

pub(crate) const UID: &str = "uid";
pub(crate) const PLACE: &str = "here";
/// How long a request may still land, in seconds.
pub(crate) const WINDOW: i64 = 90;
/// How long a read may lag, in seconds.
pub(crate) const LAG: i64 = 30;
/// How far the server's clock is ahead, in seconds.
pub(crate) const SERVER_CLOCK: i64 = -7200;

pub(crate) fn at(seconds: i64) -> Time {
    Time::from_timestamp(1_800_000_000 + seconds, 0).unwrap_or_default()
}

/// A [`Step`] without its evidence, which a test cannot make.
#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Create(Time),
    Adopt(String, Time),
    Discard(String),
    RotationReason(RotationReason),
    LateInitialize,
    Update,
    Delete(String),
    Release { keep_secret: bool },
    Finish(Outcome),
    Other(Step),
}

impl From<Step> for Next {
    fn from(step: Step) -> Self {
        match step {
            Step::Create(vacant) => Self::Create(vacant.attempt()),
            Step::Adopt(made) => Self::Adopt(made.name().into(), made.attempt()),
            Step::DeleteDuplicate(surplus) => Self::Discard(surplus.name().into()),
            Step::RotateToken(_, why) => Self::RotationReason(why),
            Step::LateInitialize(_) => Self::LateInitialize,
            Step::Update(_) => Self::Update,
            Step::Delete(ours) => Self::Delete(ours.name().into()),
            Step::Finalize { keep_secret } => Self::Release { keep_secret },
            Step::Finish(verdict) => Self::Finish(verdict),
            other => Self::Other(other),
        }
    }
}

/// What is stored in Kubernetes, and what exists outside.
#[derive(Clone)]
pub(crate) struct Scene {
    pub(crate) object: Managed,
    pub(crate) secret: Option<Secret>,
    pub(crate) things: Vec<(&'static str, Present)>,
    pub(crate) can_search: bool,
    /// Whether the reply for a missing thing also means "hidden".
    pub(crate) hides: bool,
    /// If set, a delete is performed and answered so.
    pub(crate) answers_delete: Option<Deleted>,
}

impl Scene {
    /// A new object of a kind that has a token.
    pub(crate) fn new() -> Self {
        let mut object = Managed::default();
        object.meta.uid = UID.into();
        object.spec.write_connection_secret_to_ref = Some(SecretRef { namespace: None, name: "secret".into() });
        Self { object, secret: None, things: Vec::new(), can_search: true, hides: false, answers_delete: None }
    }

    /// One that was killed straight after announcing an attempt at time 0.
    pub(crate) fn interrupted() -> Self {
        let mut scene = Self::new();
        let Step::Create(vacant) = scene.step(0) else { panic!("a new object is not created") };
        let announcement = scene.facts(0).create_pending_patch(
            &vacant,
            &CreateTarget { placement: PLACE.into(), server_time: Some(at(SERVER_CLOCK)) },
        );
        apply(&mut scene.object, &announcement);
        scene
    }

    /// One that created `1` at time 0, with a token that expires at 300.
    pub(crate) fn created() -> Self {
        let mut scene = Self::interrupted().with_thing("1", None);
        let mut facts = scene.facts(0);
        let write = facts.secret_write("1", ConnectionDetails::new().with("token", "first"), Some(at(300)), at(0));
        apply(&mut scene.object, &facts.create_succeeded_patch("1", write.token_info.as_ref(), at(0)));
        facts.note_created("1", at(0), at(0));
        scene.object.status.external = facts.record;
        scene.secret =
            Some(Secret { data: write.data, token_info: write.token_info, claimed: true, ..Secret::default() });
        scene.next(1);
        scene
    }

    pub(crate) fn with_thing(mut self, name: &'static str, marker: Option<(&str, i64)>) -> Self {
        let marker = marker.map(|(uid, attempt)| Marker::new(uid, at(attempt)));
        self.things.push((name, Present { marker, ..Present::default() }));
        self
    }

    pub(crate) fn allowing(mut self, actions: &[Action]) -> Self {
        self.object.spec.management_policies = actions.into();
        self
    }

    pub(crate) fn deleted(mut self) -> Self {
        self.object.meta.deletion_timestamp = Some(at(0));
        self
    }

    fn facts(&self, began: i64) -> Facts {
        let spec_info =
            SpecInfo { token: Some(TokenSpec::new("token")), placement: PLACE.into(), ..SpecInfo::default() };
        let timeouts = Timeouts {
            grace: Duration::from_secs(LAG.unsigned_abs()),
            window: Duration::from_secs(WINDOW.unsigned_abs()),
        };
        let mut facts = Facts::new(self.object.clone(), spec_info, true, timeouts, at(began));
        facts.secret.clone_from(&self.secret);
        facts
    }

    /// Runs a pass at this time, storing its bookkeeping, and returns the first step that is more than that.
    pub(crate) fn next(&mut self, seconds: i64) -> Next {
        self.step(seconds).into()
    }

    fn step(&mut self, seconds: i64) -> Step {
        let (mut facts, now) = (self.facts(seconds), at(seconds));
        for _ in 0..64 {
            let step = plan::next(&facts, now);
            facts.note_tried(&step);
            match &step {
                Step::ResolveReferences | Step::Connect | Step::TrackUsage | Step::ReadSecret | Step::Publish(_) => {}
                Step::SetRecord(record) => facts.record = record.clone(),
                Step::SaveRecord => facts.object.status.external = facts.record.clone(),
                Step::PatchMetadata(edit) => apply(&mut facts.object, edit),
                Step::Search(_) => facts.search = Some(self.search(now)),
                Step::Observe(name) => match self.things.iter().find(|(known, _)| known == name) {
                    None if self.hides => {
                        facts
                            .note_observe_error(name, Problem::new(Stage::Observe, ErrorClass::Hidden, "404"))
                            .expect("a hidden resource is an observation");
                    }
                    thing => facts.note_observation(name, thing.map(|it| it.1.clone())),
                },
                Step::Delete(ours) if let Some(answer) = self.answers_delete => {
                    self.things.retain(|(known, _)| known != ours.name());
                    facts.note_deleted(ours.name(), answer, now);
                }
                _ => {
                    if let Step::Finish(verdict) = &step {
                        facts.object.status = plan::report(&facts, verdict, now).0;
                    }
                    self.object = facts.object;
                    return step;
                }
            }
        }
        panic!("the planner does not settle");
    }

    /// The facts of a pass that has seen `1` and done nothing else.
    pub(crate) fn observed(&self) -> Facts {
        let mut facts = self.facts(0);
        facts.note_observation("1", Some(Present::default()));
        facts
    }

    fn search(&self, now: Time) -> SearchResult {
        let found = self.things.iter().filter_map(|(name, thing)| {
            let marker = thing.marker.clone().filter(|marker| marker.uid() == UID)?;
            Some(Found { name: (*name).into(), marker, placement: PLACE.into() })
        });
        if self.can_search {
            SearchResult::Complete(now, found.collect())
        } else {
            SearchResult::Impossible("blind".into())
        }
    }
}

pub(crate) fn is_waiting(step: &Next) -> bool {
    matches!(step, Next::Finish(Outcome::Waiting(_)))
}

pub(crate) fn refusal(step: Next) -> String {
    let Next::Finish(Outcome::Refused(problem)) = step else { panic!("{step:?} is no refusal") };
    problem.message
}

pub(crate) fn apply(object: &mut Managed, edit: &MetadataPatch) {
    for (key, value) in &edit.annotations {
        object.meta.annotations.set(key, value.as_deref());
    }
    if let Some(held) = edit.finalizer {
        object.meta.finalizers = object.meta.finalizers_with(keys::FINALIZER, held);
    }
}
