//! Endpoints under `/runners/:id`.

use std::collections::BTreeMap;

use chrono::DateTime;
use serde_json::json;

use super::changes::Changes;
use super::{Call, Handled, entities};
use crate::wire::Reply;
use crate::world::validation::{self, Violation};
use crate::world::{Runner, TokenKind, Viewer, World, now};

pub(super) fn show(world: &mut World, call: &mut Call<'_>) -> Handled {
    let include_projects = call.params.boolean("include_projects").flatten().unwrap_or(true);
    let viewer = world.seen_by(call.token.user);
    let runner = find(viewer, call, Viewer::can_read)?;
    Ok(Reply::json(200, &entities::details(viewer, runner, include_projects)))
}

pub(super) fn managers(world: &mut World, call: &mut Call<'_>) -> Handled {
    let runner = find(world.seen_by(call.token.user), call, Viewer::can_read)?;
    let shown = runner.managers.iter().map(|it| entities::manager(it, world.is_busy(runner.id, Some(&it.system_id))));
    Ok(Reply::json(200, &shown.collect()))
}

pub(super) fn update(world: &mut World, call: &mut Call<'_>) -> Handled {
    let changes = Changes::for_update(&mut call.params);
    let echo_tags = changes.sets_tags();
    let viewer = world.seen_by(call.token.user);
    let former = find(viewer, call, Viewer::can_update)?;

    let mut runner = Runner { updated_at: now(), ..former.clone() };
    changes.apply(&mut runner);
    refuse(validation::violations(&runner, &former.tags))?;

    let mut details = entities::details(viewer, &runner, false);
    if echo_tags {
        details["tag_list"] = json!(runner.tags);
    }
    world.runners.put(runner);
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

pub(super) fn delete(world: &mut World, call: &mut Call<'_>) -> Handled {
    let viewer = world.seen_by(call.token.user);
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
    let id = find(world.seen_by(call.token.user), call, Viewer::can_update)?.id;
    reset_token(world, id)
}

/// What both reset endpoints do once the caller is authorised. Expiry is no obstacle here.
pub(super) fn reset_token(world: &mut World, id: u64) -> Handled {
    let runner = world.runners.get(id).ok_or_else(not_found)?;
    if runner.token_rotation_deadline.is_some_and(|deadline| deadline < now()) {
        return Err(Reply::error(403, "Token rotation deadline has passed"));
    }
    if let Some(violation) = validation::violations(runner, &runner.tags).first() {
        return Err(Reply::error(422, format!("Validation failed: {}", violation.sentence())));
    }
    Ok(Reply::json(201, &entities::token(world.reset_token(id).ok_or_else(not_found)?)))
}

/// Checks the parameters read so far, that the runner exists, and that the caller is `allowed`.
fn find<'a>(
    viewer: Viewer<'a>,
    call: &mut Call<'_>,
    allowed: fn(Viewer<'a>, &Runner) -> bool,
) -> Result<&'a Runner, Reply> {
    let id = call.id.parse::<i128>().ok();
    if id.is_none() {
        call.params.complain("id is invalid");
    }
    call.params.check()?;
    let runner = id.and_then(|id| viewer.world.runners.get(id.try_into().ok()?));
    let visible = |runner: &Runner| runner.assignments().any(|owner| owner.is_none_or(|owner| viewer.can_see(owner)));
    if call.token.kind == TokenKind::FineGrained && !runner.is_some_and(visible) {
        return Err(Reply::message(404, "Not Found"));
    }
    let runner = runner.ok_or_else(not_found)?;
    if allowed(viewer, runner) { Ok(runner) } else { Err(Reply::message(403, "Forbidden - No access granted")) }
}

fn not_found() -> Reply {
    Reply::message(404, "Runner Not Found")
}
