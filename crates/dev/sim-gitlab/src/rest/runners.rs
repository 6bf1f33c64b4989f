//! Endpoints under `/runners/:id`.
//!
//! Each looks the runner up on whichever database the request reads, and then writes to the primary.

use std::collections::BTreeMap;

use chrono::DateTime;
use serde_json::json;

use super::call::{Call, Handled, internal_error, missing_or_hidden};
use super::changes::Changes;
use super::entities;
use crate::wire::Reply;
use crate::world::validation::{self, Violation};
use crate::world::{Runner, Viewer, World};

pub(super) fn show(world: &mut World, call: &mut Call<'_>) -> Handled {
    let include_projects =
        !world.behaviour.projects_are_optional || call.params.boolean("include_projects").flatten().unwrap_or(true);
    let viewer = Viewer::new(world, &call.token);
    let runner = find(viewer, call, Viewer::can_read)?;
    Ok(Reply::json(200, &entities::details(viewer, runner, include_projects)))
}

pub(super) fn managers(world: &mut World, call: &mut Call<'_>) -> Handled {
    let runner = find(Viewer::new(world, &call.token), call, Viewer::can_read)?;
    Ok(Reply::json(200, &runner.managers.iter().map(|manager| entities::manager(world, runner, manager)).collect()))
}

pub(super) fn update(world: &mut World, call: &mut Call<'_>) -> Handled {
    let changes = Changes::for_update(&mut call.params);
    let echo_tags = changes.sets_tags();
    let viewer = Viewer::new(world, &call.token);
    let former = find(viewer, call, Viewer::can_update)?.clone();

    let mut runner = Runner { updated_at: world.now(), ..former.clone() };
    changes.apply(&mut runner);
    let mut violations = validation::violations(&runner, &former.tags);
    // The assignments are read inside the transaction, so a runner that only a replica still has is unassigned.
    if world.is_ownerless(&runner) || world.runners.on_primary(runner.id).is_none() {
        violations.extend(validation::unassigned(&runner));
    }
    refuse(violations)?;

    let mut details = entities::details(viewer, &runner, !world.behaviour.projects_are_optional);
    if echo_tags {
        details["tag_list"] = json!(runner.tags);
    }
    world.runners.edit(runner.id, |stored| stored.save_changes(&former, &runner));
    Ok(Reply::json(200, &details))
}

/// Unlike create, update answers with an object of messages by field.
fn refuse(violations: Vec<Violation>) -> Result<(), Reply> {
    let mut by_field = BTreeMap::<_, Vec<_>>::new();
    for Violation { field, message } in violations {
        by_field.entry(field).or_default().push(message);
    }
    if by_field.is_empty() { Ok(()) } else { Err(Reply::json(400, &json!({"message": by_field}))) }
}

/// Succeeds also for a runner that only a replica still has.
pub(super) fn delete(world: &mut World, call: &mut Call<'_>) -> Handled {
    let viewer = Viewer::new(world, &call.token);
    let runner = find(viewer, call, Viewer::can_update)?;
    if !runner.shared_with.is_empty() && !viewer.is_admin() {
        return Err(Reply::message(403, "Forbidden - Runner associated with more than one project"));
    }
    let since = call.request.header("if-unmodified-since").and_then(|text| DateTime::parse_from_rfc2822(text).ok());
    if since.is_some_and(|since| runner.updated_at > since) {
        return Err(Reply::message(412, "Precondition Failed"));
    }
    let id = runner.id;
    world.runners.remove(id);
    Ok(Reply::no_content())
}

pub(super) fn reset(world: &mut World, call: &mut Call<'_>) -> Handled {
    let id = find(Viewer::new(world, &call.token), call, Viewer::can_update)?.id;
    reset_token(world, id)
}

/// What both reset endpoints do once the caller is authorised. Expiry is no obstacle here.
///
/// For a runner that only a replica still has, the reply holds a token that is stored nowhere.
pub(super) fn reset_token(world: &mut World, id: u64) -> Handled {
    let runner = world.runners.get(id).ok_or_else(|| not_found(world))?;
    if runner.token_rotation_deadline.is_some_and(|deadline| deadline < world.now()) {
        return Err(Reply::error(403, "Token rotation deadline has passed"));
    }
    let unassigned = validation::unassigned(runner).filter(|_| world.is_ownerless(runner));
    match validation::violations(runner, &runner.tags).first().copied().or(unassigned) {
        None => Ok(Reply::json(201, &entities::token(&world.reset_token(id).ok_or_else(|| not_found(world))?))),
        Some(violation) if world.behaviour.explains_failed_reset => {
            Err(Reply::error(422, format!("Validation failed: {}", violation.sentence())))
        }
        Some(_) => Err(internal_error()),
    }
}

/// Checks the parameters read so far, that the runner exists, and that the caller is `allowed`.
fn find<'a>(
    viewer: Viewer<'a>,
    call: &mut Call<'_>,
    allowed: fn(Viewer<'a>, &Runner) -> bool,
) -> Result<&'a Runner, Reply> {
    let id = call.id.parse::<i128>().ok();
    if id.is_none() {
        call.params.add_error("id is invalid");
    }
    call.params.check()?;
    let runner = id.and_then(|id| viewer.world.runners.get(id.try_into().ok()?));
    if viewer.is_fine_grained && !runner.is_some_and(|runner| viewer.token_reaches(runner.owner)) {
        return Err(missing_or_hidden());
    }
    let runner = runner.ok_or_else(|| not_found(viewer.world))?;
    if allowed(viewer, runner) { Ok(runner) } else { Err(Reply::message(403, "Forbidden - No access granted")) }
}

fn not_found(world: &World) -> Reply {
    Reply::message(404, world.behaviour.missing_runner)
}
