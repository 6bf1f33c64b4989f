//! The status and Events that describe a reconcile.

use serde_json::Value;

use super::{
    facts::Facts,
    observation::{Observation, SearchResult},
    problem::{Problem, Stage},
    step::{Outcome, RotationReason},
    token::Token,
    verb::Verb,
};
use crate::{
    OperationKind, RenewalRule, Time,
    wire::{Condition, Conditions, Status, TokenInfo, digest, keys, seconds},
};

const READY: &str = "Ready";
const SYNCED: &str = "Synced";
const UP_TO_DATE: &str = "UpToDate";
const TOKEN: &str = "TokenPublished";

/// The most conditions, and the most Events, that a connector may give for one observation.
const MAX_OWN: usize = 16;

/// An Event to record.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Whether its type is `Warning`.
    pub warning: bool,
    /// Its reason.
    pub reason: &'static str,
    /// Its message.
    pub message: String,
}

impl Event {
    /// A `Normal` Event.
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: false, reason, message: message.into() }
    }

    /// A `Warning` Event.
    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: true, reason, message: message.into() }
    }
}

impl Facts {
    /// The problem to show: the first that arose.
    pub fn problem<'a>(&'a self, outcome: &'a Outcome) -> Option<&'a Problem> {
        match outcome {
            Outcome::Refused(problem) => self.problems.first().or(Some(problem)),
            _ => self.problems.first(),
        }
    }
}

/// The status after a reconcile, and Events for what is new in it. A reconcile that changes nothing has no Events.
pub fn report(facts: &Facts, outcome: &Outcome, now: Time) -> (Status, Vec<Event>) {
    let (meta, old) = (&facts.object.meta, &facts.object.status);
    let mut status =
        Status { external: facts.record.clone(), observed_generation: Some(meta.generation), ..old.clone() };
    status.last_handled_rotate_at = facts.handled_rotation().map(Into::into);
    let mut events = Vec::new();
    for (condition, event) in conditions(facts, outcome, now) {
        let known = old.conditions.get(&condition.type_);
        let new = known.is_none_or(|known| known.reason != condition.reason || known.message != condition.message);
        events.extend(event.filter(|_| new));
        status.conditions.set(condition, meta.generation, now);
    }
    status.conditions.set_progress(facts.problem(outcome).is_some_and(Problem::is_stalled), meta.generation, now);
    if matches!(outcome, Outcome::Paused(_)) {
        return (status, events);
    }
    // If observing failed, `UpToDate` stays as it was, unless the resource is gone or a pause has ended.
    if facts.is_absent() || status.conditions.get(UP_TO_DATE).is_some_and(|it| it.reason == "ReconcilePaused") {
        status.conditions.remove(UP_TO_DATE);
    }
    if facts.spec_info.token.is_none() && facts.spec_info.undecodable.is_none() {
        status.conditions.remove(TOKEN);
    }
    events.extend(report_own(facts, &mut status, now));
    describe_state(facts, &mut status, now);
    if let Some(request) = meta.annotation(keys::RECONCILE_REQUESTED)
        && status.last_handled_reconcile_at.replace(request.into()).as_deref() != Some(request)
    {
        events.push(Event::normal("ReconcileRequestHandled", format!("Handled the request {request}")));
    }
    if let Some(SearchResult::Impossible(why)) = &facts.search
        && facts.record.unsettled.is_empty()
    {
        let message = format!("An earlier create may have left something behind, and that cannot be checked: {why}");
        events.push(Event::warning("CannotSearchForExternalResource", message));
    }
    if let Some((before, name)) = old.external.name.as_ref().zip(facts.record.name.as_ref())
        && before != name
        && !facts.has_created(name)
    {
        let message = format!("Now managing {name}, as the external name asks; {before} was left as it is");
        events.push(Event::warning("SwitchedExternalResource", message));
    }
    if let Some(name) = old.external.name.as_ref().filter(|name| facts.is_reused(name) && !facts.has_verified(name)) {
        let message = format!("The server has given the ID {name} to another resource, which was left as it is");
        events.push(Event::warning("ExternalNameReused", message));
    }
    for name in facts.abandoned_tokens() {
        let why = "the provider config's address, proxy or CA has changed, or the seal key has";
        events.push(Event::warning(
            "CannotRevokeToken",
            format!("Revoke the replaced token {name} yourself, because {why}"),
        ));
    }
    (status, events)
}

/// Stores the connector's own conditions, and returns those of its Events that the last observation did not have.
///
/// `status.reported` lists both, so that a condition which the connector no longer gives can be removed.
fn report_own(facts: &Facts, status: &mut Status, now: Time) -> Vec<Event> {
    let (conditions, events) = match facts.present() {
        Some(_) if facts.name().is_some_and(|name| facts.refusal_reason(name).is_some()) => (&[][..], &[][..]),
        Some(present) => (&present.conditions[..], &present.events[..]),
        None if facts.is_absent() => (&[][..], &[][..]),
        None => return Vec::new(),
    };
    let is_own = |type_: &str| ![READY, SYNCED, UP_TO_DATE, TOKEN].contains(&type_) && !Conditions::is_progress(type_);
    let before = std::mem::take(&mut status.reported);
    for condition in conditions.iter().filter(|it| is_own(&it.type_)).take(MAX_OWN) {
        status.reported.push(condition.type_.clone());
        status.conditions.set(condition.clone(), facts.object.meta.generation, now);
    }
    let is_dropped = |type_: &&String| is_own(type_) && !status.reported.contains(type_);
    before.iter().filter(is_dropped).for_each(|type_| status.conditions.remove(type_));
    let key = |event: &Event| format!("{}/{}", event.reason, digest(event.message.as_bytes()));
    status.reported.extend(events.iter().take(MAX_OWN).map(key));
    events.iter().take(MAX_OWN).filter(|event| !before.contains(&key(event))).cloned().collect()
}

/// A condition, and the Event to record when it first appears.
type ConditionUpdate = (Condition, Option<Event>);

fn conditions(facts: &Facts, outcome: &Outcome, now: Time) -> Vec<ConditionUpdate> {
    if let Outcome::Paused(why) = outcome {
        let event = Event::normal("ReconciliationPaused", format!("Paused, because {why}"));
        return vec![
            (Condition::new(SYNCED, false, "ReconcilePaused").because(*why), Some(event)),
            (Condition::new(UP_TO_DATE, None, "ReconcilePaused"), None),
        ];
    }
    let synced = match facts.problem(outcome) {
        Some(problem) => (
            Condition::new(SYNCED, false, "ReconcileError").because(problem.to_string()),
            Some(Event::warning(problem.stage.describe().0, problem.to_string())),
        ),
        None => {
            let warning = &facts.spec_info.warning;
            let synced = Condition { message: warning.clone(), ..Condition::new(SYNCED, true, "ReconcileSuccess") };
            (synced, warning.as_ref().map(|why| Event::warning("InvalidAnnotation", why)))
        }
    };
    let up_to_date = up_to_date(facts).map(|condition| (condition, None));
    [ready(facts, outcome, now), Some(synced), up_to_date, token(facts, now)].into_iter().flatten().collect()
}

/// The `Ready` condition. `None` leaves it as it was, because a failed observation says nothing about the resource.
fn ready(facts: &Facts, outcome: &Outcome, now: Time) -> Option<ConditionUpdate> {
    let not = |reason| Condition::new(READY, false, reason);
    let in_progress = |reason| match outcome {
        Outcome::Waiting(why) => (not(reason).because(why), Some(Event::normal("PendingExternalResource", why))),
        _ => (not(reason), None),
    };
    if facts.object.meta.is_deleting() {
        return Some(in_progress("Deleting"));
    }
    if facts.is_absent() || facts.record.unseen || is_being_created(facts) {
        return Some(if facts.allowed().create { in_progress("Creating") } else { (not("Unavailable"), None) });
    }
    let name = facts.name()?;
    let condition = if matches!(facts.observations.get(name), Some(Observation::Lagging(_))) {
        return None;
    } else if let Some(why) = facts.refusal_reason(name) {
        not("Unavailable").because(why)
    } else if let Outcome::Refused(Problem { stage: Stage::Authorize, message, .. }) = outcome
        && facts.is_import(name)
    {
        not("Unavailable").because(message)
    } else if let Some((reason, why)) = token_problem(facts, now) {
        not(reason).because(why)
    } else {
        match &facts.present()?.unavailable {
            Some(why) => not("Unavailable").because(why),
            None => Condition::new(READY, true, "Available"),
        }
    };
    Some((condition, None))
}

/// Whether an operation is creating the object's resource, as opposed to a successor.
fn is_being_created(facts: &Facts) -> bool {
    facts.is_running(OperationKind::Create) && !(facts.has_successors() && facts.record.name.is_some())
}

fn up_to_date(facts: &Facts) -> Option<Condition> {
    let present = facts.present().filter(|_| facts.name().and_then(|name| facts.refusal_reason(name)).is_none())?;
    let not = |reason, why: String| Some(Condition::new(UP_TO_DATE, false, reason).because(why));
    match &present.misplaced {
        Some(why) => not("UpdateFailed", why.clone()),
        None if present.diff.is_empty() => Some(Condition::new(UP_TO_DATE, true, "ObserveMatched")),
        None if !facts.allowed().update => not("UpdateRestricted", present.diff.to_string()),
        None if facts.is_running(OperationKind::Update) => not("UpdateRequested", present.diff.to_string()),
        None if facts.has_tried(Verb::Update) && facts.has_failed(Stage::Update).is_none() => {
            not("UpdateRequested", present.diff.to_string())
        }
        None => not("UpdateFailed", present.diff.to_string()),
    }
}

/// Whether the token's state can be reported. A Secret that is missing from the cache may still exist.
fn token_is_known(facts: &Facts) -> bool {
    let secret_known = facts.secret.is_some() || !facts.wants_secret() || facts.has_tried(Verb::ReadSecret);
    let ours = facts.name().is_some_and(|name| facts.refusal_reason(name).is_none()) && !is_being_created(facts);
    secret_known && ours && facts.has_failed(Stage::Publish).is_none_or(|_| facts.present().is_some())
}

/// Why there is no token that works, though there should be.
fn token_problem(facts: &Facts, now: Time) -> Option<(&'static str, String)> {
    let (reason, what) = match token_is_known(facts).then(|| facts.token(now))? {
        Token::Owed => return Some(("Creating", RotationReason::NeverPublished.describe().1.into())),
        Token::Lost => ("TokenLost", "the connection Secret does not hold the current token".into()),
        Token::Published { revoked: true, .. } => ("TokenRevoked", "the token was reset by someone else".into()),
        Token::Published { token_info: TokenInfo { expires_at: Some(at), .. }, .. } if at <= now => {
            ("TokenExpired", format!("the token expired at {}", seconds(at)))
        }
        _ => {
            let at = seconds(facts.unpublished_expiry(now).filter(|at| *at <= now)?);
            let fix = "allow Update, name a connection Secret and set the annotation";
            return Some((
                "TokenExpired",
                format!("the token expired at {at}. To replace it, {fix} {}", keys::ROTATE_REQUESTED),
            ));
        }
    };
    let obstacle = match facts.allowed().update {
        true => "it could not be replaced yet: see the Synced condition",
        false => "spec.managementPolicies does not allow Update, so it is not replaced",
    };
    Some((reason, format!("{what}, and {obstacle}")))
}

/// Whether the stored `TokenPublished` condition still has the right reason at `now`.
pub(super) fn is_token_reported(facts: &Facts, now: Time) -> bool {
    let stored = facts.object.status.conditions.get(TOKEN);
    token(facts, now).is_none_or(|(current, _)| stored.is_some_and(|stored| stored.reason == current.reason))
}

fn token(facts: &Facts, now: Time) -> Option<ConditionUpdate> {
    let warn = |is_true, reason, why: String| {
        Some((Condition::new(TOKEN, is_true, reason).because(&why), Some(Event::warning(reason, why))))
    };
    let none = |why: String| Some((Condition::new(TOKEN, false, "NotPublished").because(why), None));
    if facts.object.meta.is_deleting() {
        return None;
    }
    match token_problem(facts, now) {
        Some(("Creating", why)) => return none(why),
        Some((reason, why)) => return warn(false, reason, why),
        None => {}
    }
    let token_info = match token_is_known(facts).then(|| facts.token(now))? {
        Token::Published { token_info, .. } => token_info,
        Token::NoSecretRef => return none("no token is published: spec.writeConnectionSecretToRef is not set".into()),
        Token::Imported if facts.awaits_secret_until().is_some() => {
            return none("no token is published: waiting for the connection Secret to be restored".into());
        }
        Token::Imported => {
            return none(format!(
                "no token is published: the token of an imported resource cannot be read. To replace it with a new \
                 one, which stops whatever uses it now, allow Update and set the annotation {}",
                keys::ROTATE_REQUESTED
            ));
        }
        _ => return None,
    };
    if let Some(why) = facts.rotation_reason(now).filter(|_| !facts.allowed().update) {
        let why = format!("{}, but spec.managementPolicies does not allow Update", why.describe().1);
        return warn(true, "RenewalRestricted", why);
    }
    match facts.renewal(&token_info).map(|renewal| renewal.rule) {
        Some(RenewalRule::WindowTooLong) => {
            let why = "the renewal window in the spec is as long as the token's life, so the token is replaced at two \
                       thirds of its life instead: shorten the window";
            warn(true, "RenewalWindowTooLong", why.into())
        }
        _ => Some((Condition::new(TOKEN, true, "Current"), None)),
    }
}

fn describe_state(facts: &Facts, status: &mut Status, now: Time) {
    status.at_provider = facts.state.clone().filter(|_| !facts.is_absent() || facts.record.unseen);
    let is_refused = facts.name().is_some_and(|name| facts.refusal_reason(name).is_some());
    let token_info = match facts.token(now) {
        Token::Published { token_info, .. } if !is_refused => Some(token_info),
        Token::NoSecretRef | Token::Imported if token_is_known(facts) => None,
        Token::NotApplicable if facts.spec_info.token.is_some() => None,
        _ => return keep_dates(&facts.object.status, status),
    };
    let token_info = token_info.as_ref();
    status.token_renew_at =
        token_info.and_then(|token_info| facts.renewal(token_info)).map(|renewal| seconds(renewal.at));
    status.renew_at = status.token_renew_at.clone().filter(|_| facts.spec_info.token.is_some_and(|it| it.has_renew_at));
    status.last_handled_rotate_at =
        token_info.and_then(|token_info| token_info.rotation.clone()).or(status.last_handled_rotate_at.take());
    let expires_at = token_info.map_or_else(|| facts.present()?.token_expires_at, |token_info| token_info.expires_at);
    set_date(status, Status::TOKEN_CREATED_AT, token_info.map(|token_info| seconds(token_info.issued_at).into()));
    set_date(status, Status::TOKEN_EXPIRES_AT, expires_at.map(|at| seconds(at).into()));
}

/// Keeps the dates of a lost token in status. They still say when agents that have a copy will stop working.
fn keep_dates(old: &Status, status: &mut Status) {
    for field in [Status::TOKEN_CREATED_AT, Status::TOKEN_EXPIRES_AT] {
        if let Some(date) = old.at_provider.as_ref().and_then(|state| state.get(field)) {
            set_date(status, field, Some(date.clone()));
        }
    }
}

fn set_date(status: &mut Status, field: &str, date: Option<Value>) {
    if let Some(Value::Object(state)) = &mut status.at_provider {
        match date {
            Some(date) => state.insert(field.into(), date),
            None => state.remove(field),
        };
    }
}
