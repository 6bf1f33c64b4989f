//! A runner's plain fields, and the filters and orders of the `runners` connections.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::Value;

use super::connection::Position;
use super::plan::Field;
use super::schema::{global_id, parse_global_id};
use crate::world::{LastContact, Manager, Owner, Runner, Status, Viewer, World, has_polled, token};

/// Shorter words of a search are ignored, unless there are no others.
const MIN_WORD_CHARS: usize = 3;

pub(super) fn scalar(viewer: Viewer<'_>, runner: &Runner, name: &str) -> Value {
    match name {
        "id" => global_id("Ci::Runner", runner.id),
        "description" => runner.description.as_deref().into(),
        "paused" => runner.paused.into(),
        "locked" => runner.locked.into(),
        "runUntagged" => runner.run_untagged.into(),
        "tagList" => runner.tags_as_read().into(),
        "accessLevel" => runner.access_level.as_str().to_uppercase().into(),
        "maximumTimeout" => runner.maximum_timeout.into(),
        "maintenanceNote" => viewer.maintenance_note(runner).into(),
        "runnerType" => runner.runner_type.as_str().to_uppercase().into(),
        "status" => status(viewer.world, runner).name().to_uppercase().into(),
        "contactedAt" => time(LastContact::of_runner(viewer.world, runner).contacted_at),
        "createdAt" => time(Some(runner.created_at)),
        "tokenExpiresAt" => time(runner.token_expires_at.filter(|_| viewer.can_read_expiry(runner))),
        "shortSha" => token::short_sha(&runner.token, viewer.world.behaviour.short_sha_chars).into(),
        "jobExecutionStatus" => execution(viewer.world.jobs.is_busy(runner.id, None)),
        "ephemeralAuthenticationToken" => ephemeral_token(viewer, runner).into(),
        _ => Value::Null,
    }
}

pub(super) fn manager_scalar(world: &World, runner: &Runner, manager: &Manager, name: &str) -> Value {
    match name {
        "id" => global_id("Ci::RunnerManager", manager.id),
        "systemId" => manager.system_id.as_str().into(),
        "createdAt" => time(Some(manager.created_at)),
        "contactedAt" => time(LastContact::of_manager(world, runner, manager).contacted_at),
        "status" => LastContact::of_manager(world, runner, manager).status().name().to_uppercase().into(),
        "jobExecutionStatus" => execution(world.jobs.is_busy(runner.id, Some(&manager.system_id))),
        _ => Value::Null,
    }
}

fn execution(is_busy: bool) -> Value {
    if is_busy { "ACTIVE" } else { "IDLE" }.into()
}

pub(super) fn time(time: Option<DateTime<Utc>>) -> Value {
    time.map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true)).into()
}

/// Unlike in REST, some versions want a request for a job before they call a runner online.
fn status(world: &World, runner: &Runner) -> Status {
    match (LastContact::of_runner(world, runner).status(), world.behaviour.status_before_first_poll) {
        (Status::Online | Status::Offline, Some(status)) if !has_polled(world, runner) => status,
        (status, _) => status,
    }
}

fn ephemeral_token<'a>(viewer: Viewer<'_>, runner: &'a Runner) -> Option<&'a str> {
    let fresh = viewer.world.now() - runner.created_at < TimeDelta::hours(1) && !has_polled(viewer.world, runner);
    (fresh && viewer.user?.id == runner.created_by).then_some(&runner.token)
}

/// The runners of a connection on a project, a group or, with `None`, the query. Forbidden is `None`.
pub(super) fn list<'a>(viewer: Viewer<'a>, of: Option<Owner>, field: &Field) -> Option<Vec<&'a Runner>> {
    let world = viewer.world;
    let mut runners = match of {
        _ if !viewer.can_manage(of) => return None,
        None => world.runners.all().collect(),
        Some(project @ Owner::Project(_)) => world.runners_available_to(project),
        Some(_) if field.text("membership") == Some("DIRECT") => world.runners.assigned_to([of]),
        Some(group) => {
            let owners = world.namespaces.all().map(|namespace| namespace.key);
            world.runners.assigned_to(owners.filter(|owner| world.namespaces.contains(group, *owner)).map(Some))
        }
    };
    runners.retain(|runner| {
        viewer.can_query(runner)
            && field.arguments.iter().all(|(name, wanted)| matches_filter(world, runner, name, wanted))
    });
    Some(runners)
}

fn matches_filter(world: &World, runner: &Runner, filter: &str, wanted: &Value) -> bool {
    let text = wanted.as_str().unwrap_or_default();
    match filter {
        "type" => runner.runner_type.as_str().eq_ignore_ascii_case(text),
        "status" => LastContact::of_runner(world, runner).status().name().eq_ignore_ascii_case(text),
        "paused" => *wanted == runner.paused,
        "tagList" => wanted.as_array().into_iter().flatten().all(|wanted| runner.tags.iter().any(|tag| wanted == tag)),
        "search" => mentions(runner.description.as_deref().unwrap_or_default(), text),
        "creatorId" => parse_global_id("User", text) == Some(runner.created_by),
        "creatorUsername" => world.accounts.user(runner.created_by).is_some_and(|creator| creator.name == text),
        // No simulated agent reports a version.
        "versionPrefix" => text.is_empty(),
        _ => true,
    }
}

fn mentions(description: &str, search: &str) -> bool {
    let (description, search) = (description.to_lowercase(), search.trim().to_lowercase());
    let mut words = search.split_whitespace().filter(|word| word.chars().count() >= MIN_WORD_CHARS).peekable();
    match words.peek() {
        Some(_) => words.all(|word| description.contains(word)),
        None => search.is_empty() || description == search,
    }
}

/// Newest first unless the field says otherwise. Runners without the time sorted by come last.
pub(super) fn position(runner: &Runner, field: &Field) -> Position {
    let (by, direction) = field.text("sort").and_then(|sort| sort.rsplit_once('_')).unwrap_or(("CREATED", "DESC"));
    let sign = if direction == "DESC" { -1 } else { 1 };
    let time = match by {
        "CONTACTED" => runner.contacted_at,
        "TOKEN_EXPIRES_AT" => runner.token_expires_at,
        _ => Some(runner.created_at),
    };
    (time.map_or(i128::MAX, |time| sign * i128::from(time.timestamp_millis())), sign * i128::from(runner.id))
}
