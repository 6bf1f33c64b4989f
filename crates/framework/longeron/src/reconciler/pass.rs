//! One pass over one object: ask the planner, do what it says, and ask again.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use longeron_core::{
    ErrorClass, Time,
    plan::{self, Event, Facts, Intervals, Outcome, Problem, Sealer, Stage, Step, Timeouts, backoff},
    wire::{Meta, SealKey, keys},
};
use longeron_kube::{
    cluster::{ApiError, Key, Object, Write},
    queue::{Done, Due, Turn},
    text::describe,
};
use serde_json::json;
use tracing::debug;

use super::{Controller, object};
use crate::{
    configs::{ConfigKey, Session},
    directory::Lock,
    metrics::Span,
};

/// Far more than any story needs. It turns a connector that contradicts itself into backoff.
const MAX_STEPS: usize = 64;
/// The first pause before a pass that lost a race is run again.
const RACE_RETRY: Duration = Duration::from_millis(20);
/// The floor for `crossplane.io/poll-interval`.
const FASTEST_POLL: Duration = Duration::from_secs(1);

/// The versions that a pass last saw, to tell afterwards whether it missed a change.
pub(super) struct Seen {
    pub(super) object: Option<Arc<Object>>,
    pub(super) secret: Option<(Key, Option<u64>)>,
    /// Events, which are recorded once the worker is free.
    pub(super) events: Vec<Event>,
}

/// Why a step did not finish.
pub(super) enum Fault {
    Problem(Problem),
    /// Something changed under the pass, or another object is in the way for a moment. It starts again.
    Race,
    /// The provider is stopping.
    Stopped,
    /// It needs caches that are still filling.
    Early,
}

impl Fault {
    pub(super) fn new(stage: Stage, message: impl Into<String>) -> Self {
        Self::Problem(Problem::new(stage, ErrorClass::Rejected, message))
    }

    /// For a write to an object that was just read.
    pub(super) fn of_write(stage: Stage, error: ApiError) -> Self {
        if error.is_conflict() { Self::Race } else { Self::new(stage, error.message) }
    }
}

pub(super) type Acted<T = ()> = Result<T, Fault>;

pub(super) struct Pass<'a> {
    pub(super) controller: &'a Controller,
    pub(super) turn: &'a Turn<Key>,
    pub(super) facts: Facts,
    pub(super) object: Arc<Object>,
    pub(super) secret: Option<Arc<Object>>,
    pub(super) session: Option<Arc<Session>>,
    pub(super) events: Vec<Event>,
    /// Whether the external resource was created in this pass and not yet observed.
    pub(super) is_new: bool,
    /// Whether the pass has begun to change things outside, and so runs to its end even if the provider is stopping.
    pub(super) committed: bool,
    /// Whether the caches were still filling when it began.
    is_early: bool,
    locks: Vec<Lock>,
}

pub(super) async fn run(controller: &Controller, turn: &Turn<Key>, seen: &mut Seen) -> Done {
    let Some(object) = seen.object.clone() else { return Done::Forget };
    let shared = &controller.shared;
    let mut pass = Pass::new(controller, turn, object);
    let (result, done) = pass.complete().await;
    shared.metrics.count_pass(&controller.kind, result);
    pass.locks.clear();
    seen.secret = pass.secret_key().map(|key| (key, controller.secrets.version(pass.secret.as_deref())));
    (seen.object, seen.events) = (Some(pass.object), pass.events);
    done
}

impl<'a> Pass<'a> {
    pub(super) fn new(controller: &'a Controller, turn: &'a Turn<Key>, object: Arc<Object>) -> Self {
        // Asked first: what is read from the caches after they have filled is whole.
        let (is_early, options) = (controller.waiting.is_open(), &controller.shared.options);
        let (managed, traits) = object::interpret(controller, &object);
        let grace = if controller.connector.reads_may_lag() { options.creation_grace } else { Duration::ZERO };
        let waits = Timeouts { grace, window: options.search_window };
        let mut pass = Self {
            controller,
            turn,
            facts: Facts::new(managed, traits, options.management_policies, waits, Utc::now()),
            object,
            secret: None,
            session: None,
            events: Vec::new(),
            is_new: false,
            committed: false,
            is_early,
            locks: Vec::new(),
        };
        pass.facts.predecessor = pass.find_predecessor();
        pass.load_secrets();
        pass
    }

    /// The metric label for the pass, and what follows it.
    async fn complete(&mut self) -> (&'static str, Done) {
        let verdict = match self.steps().await {
            Ok(Outcome::Gone) => return ("success", Done::Forget),
            Ok(verdict) => self.report(&verdict).await.map(|()| verdict),
            Err(fault) => Err(fault),
        };
        let verdict = match verdict {
            Ok(verdict) => verdict,
            Err(Fault::Stopped) => return ("requeue", Done::Forget),
            Err(Fault::Early) => return ("requeue", self.controller.waiting.admit(self.turn)),
            Err(Fault::Race) => return ("requeue", self.start_again().await),
            Err(Fault::Problem(problem)) => {
                self.events.push(Event::warning(problem.stage.describe().0, problem.to_string()));
                self.facts.problems.push(problem);
                Outcome::Idle
            }
        };
        let due = self.next_due(&verdict);
        match self.facts.problem(&verdict) {
            Some(_) => ("error", Done::Unsettled(due)),
            None if self.facts.is_unready() || matches!(verdict, Outcome::Waiting(_)) => {
                ("requeue", Done::Unsettled(due))
            }
            None => ("success", Done::Settled(due)),
        }
    }

    pub(super) fn next_due(&self, verdict: &Outcome) -> Due {
        let (options, now) = (&self.controller.shared.options, Utc::now());
        let poll = poll_interval(&self.facts.object.meta).unwrap_or(options.poll);
        // Never longer than asked, so that the interval is a promise.
        let poll = poll.mul_f64(1.0 - fastrand::f64() / 10.0);
        let pace = Intervals { poll, retry: backoff(options.retry, self.turn.failures), sync: options.sync };
        let wake = plan::requeue(&self.facts, verdict, pace, now);
        let wait = (wake.at - now).to_std().unwrap_or_default();
        let is_poll = *verdict == Outcome::Idle && self.facts.problems.is_empty() && !self.facts.is_unready();
        if is_poll && !wake.urgent { Due::batched(wait) } else { Due::after(wait, wake.urgent) }
    }

    async fn start_again(&mut self) -> Done {
        // A failure here is met again, and reported, by the next pass.
        _ = self.controller.store.refresh(&self.turn.key).await;
        Done::Unsettled(Due::after(backoff(RACE_RETRY, self.turn.failures), true))
    }

    async fn steps(&mut self) -> Acted<Outcome> {
        let shared = &self.controller.shared;
        if self.facts.object.status.conditions.is_empty() {
            self.measure(Span::FirstReconcile, self.facts.object.meta.creation_timestamp);
        }
        for _ in 0..MAX_STEPS {
            if !shared.term.mandate.is_valid() || (shared.term.stopping.is_cancelled() && !self.committed) {
                return Err(Fault::Stopped);
            }
            if self.is_early && !self.committed && !self.facts.is_independent() {
                return Err(Fault::Early);
            }
            let step = plan::next(&self.facts, Utc::now());
            debug!(?step);
            self.facts.note_tried(&step);
            match self.perform(&step).await {
                Ok(Some(verdict)) => return Ok(verdict),
                Ok(None) => {}
                Err(Fault::Problem(problem)) => {
                    self.facts.problems.push(problem);
                    if !step.is_optional() {
                        return Ok(Outcome::Idle);
                    }
                }
                Err(fault) => return Err(fault),
            }
        }
        let why = format!("the object did not settle in {MAX_STEPS} steps");
        Ok(Outcome::Refused(Problem::new(Stage::Observe, ErrorClass::Unknown, why)))
    }

    async fn perform(&mut self, step: &Step) -> Acted<Option<Outcome>> {
        match step {
            Step::Finish(verdict) => return Ok(Some(verdict.clone())),
            Step::Finalize { keep_secret } => return self.release(*keep_secret).await.map(|()| Some(Outcome::Gone)),
            Step::ResolveReferences => self.resolve().await?,
            Step::Connect => self.connect().await?,
            Step::TrackUsage => self.track_usage().await?,
            Step::ReadSecret => self.read_secret().await?,
            Step::Observe(name) => self.observe(name).await?,
            Step::Search(queries) => self.search(queries).await?,
            Step::SetRecord(record) => self.facts.record = record.clone(),
            Step::SaveRecord if self.facts.record.deleted().is_some() => self.insist_on_record().await?,
            Step::SaveRecord => self.save_record().await?,
            Step::PatchMetadata(edit) => self.edit(edit).await?,
            Step::Adopt(made) => self.adopt(made).await?,
            Step::DeleteDuplicate(surplus) => self.discard(surplus).await?,
            Step::Create(vacant) => self.create(vacant).await?,
            Step::RotateToken(ours, why) => self.reissue(ours, *why).await?,
            Step::Publish(write) => self.publish(write).await?,
            Step::RemoveMarker => self.unmark().await?,
            Step::LateInitialize(values) => self.amend(json!({"spec": {"forProvider": values}}), Write::Plain).await?,
            Step::Update(ours) => self.update(ours).await?,
            Step::Delete(ours) => self.delete(ours).await?,
            Step::HandOver(handover) => self.hand_over(handover).await?,
            Step::TakeOver(handover) => self.take_over(handover).await?,
        }
        Ok(None)
    }

    async fn connect(&mut self) -> Acted {
        let (configs, object) = (&self.controller.configs, &self.facts.object);
        let key = ConfigKey::of(object).map_err(|error| Fault::new(Stage::Connect, error.to_string()))?;
        let session =
            self.unless_stopping(configs.session(&key)).await?.map_err(|why| Fault::new(Stage::Connect, why))?;
        if self.is_early {
            configs.refresh_usage(&session, &object.meta).await.map_err(|_| Fault::Early)?;
        }
        let key = self.unless_stopping(self.controller.shared.seal_key.key()).await?;
        self.join(session, key.map_err(|error| Fault::new(Stage::Connect, describe(&error, [])))?).await;
        Ok(())
    }

    pub(super) async fn join(&mut self, session: Arc<Session>, key: Arc<SealKey>) {
        let (configs, meta) = (&self.controller.configs, &self.facts.object.meta);
        self.facts.had_usage = configs.has_usage(&session, meta);
        self.facts.is_usage_tracked = configs.is_usage_tracked(&session, meta).await;
        let sealer = Sealer { key, kind: self.controller.kind.sealed_as.clone(), route: session.route.clone() };
        self.facts.note_connected(&session.server, sealer);
        self.session = Some(session);
    }

    async fn track_usage(&mut self) -> Acted {
        let (controller, session) = (self.controller, self.session()?);
        let is_usage_tracked =
            controller.configs.track_usage(&session, &controller.store.api.resource, &self.facts.object.meta);
        is_usage_tracked.await.map_err(|error| match error.downcast_ref::<ApiError>() {
            Some(error) if error.is_conflict() => Fault::Race,
            _ => Fault::new(Stage::Connect, describe(&error, [])),
        })?;
        self.facts.is_usage_tracked = true;
        Ok(())
    }

    pub(super) fn session(&self) -> Acted<Arc<Session>> {
        self.session.clone().ok_or_else(|| Fault::new(Stage::Connect, "not connected"))
    }

    /// Runs something that changes nothing, and so need not hold up a shutdown.
    pub(super) async fn unless_stopping<T>(&self, read: impl Future<Output = T>) -> Acted<T> {
        match self.committed {
            true => Ok(read.await),
            false => self.controller.shared.term.stopping.run_until_cancelled(read).await.ok_or(Fault::Stopped),
        }
    }

    /// Keeps other objects away from `name` until the pass ends.
    pub(super) fn lock(&mut self, name: String) -> Acted {
        if !self.locks.iter().any(|lock| lock.name == name) {
            self.locks.push(self.controller.shared.directory.try_lock(&name).ok_or(Fault::Race)?);
        }
        Ok(())
    }

    pub(super) fn measure(&self, span: Span, since: Time) {
        let took = (Utc::now() - since).to_std().unwrap_or_default();
        self.controller.shared.metrics.measure(&self.controller.kind, span, took);
    }
}

/// The interval that the object asks for. Like Crossplane, this ignores one that is malformed or not positive.
fn poll_interval(meta: &Meta) -> Option<Duration> {
    let asked: kube::core::Duration = meta.annotation(keys::POLL_INTERVAL)?.parse().ok()?;
    let interval = Some(Duration::from(asked)).filter(|interval| !asked.is_negative() && !interval.is_zero())?;
    Some(interval.clamp(FASTEST_POLL, Duration::from_secs(u32::MAX.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_positive_poll_interval_counts() {
        let cases =
            [("90s", Some(90)), ("1h1m", Some(3660)), ("1ms", Some(1)), ("-5s", None), ("0", None), ("1d", None)];
        for (text, seconds) in cases {
            let meta = Meta { annotations: [(keys::POLL_INTERVAL, text)].into_iter().collect(), ..Meta::default() };
            assert_eq!(poll_interval(&meta), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
