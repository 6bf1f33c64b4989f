//! `POST /user/runners`.

use super::call::{Call, Handled, missing_or_hidden};
use super::changes::Changes;
use super::entities;
use crate::wire::{Params, Reply};
use crate::world::validation::{self, Violation};
use crate::world::{Owner, Runner, RunnerType, Viewer, World};

pub(super) fn create(world: &mut World, call: &mut Call<'_>) -> Handled {
    world.use_primary();
    let owner = read_owner(&mut call.params);
    let changes = Changes::for_create(&mut call.params);
    let mut date =
        |name| if world.behaviour.create_takes_token_dates { call.params.time(name).flatten() } else { None };
    let (expiry, deadline) = (date("token_expires_at"), date("token_rotation_deadline"));
    call.params.check()?;
    authorise(Viewer::new(world, &call.token), owner)?;

    let mut runner = world.new_runner(owner, call.token.user);
    if let Some(reason) = validation::bad_token_dates(expiry, deadline, runner.token_expires_at, world.now()) {
        return Err(bad_request(reason));
    }
    runner.token_expires_at = expiry.or(runner.token_expires_at);
    runner.token_rotation_deadline = deadline;
    changes.apply(&mut runner);
    validate(world, &runner)?;
    Ok(Reply::json(201, &entities::registration(world.runners.add(runner))))
}

/// `None` means the instance, unless an error was recorded in `params`.
fn read_owner(params: &mut Params) -> Option<Owner> {
    params.require("runner_type");
    let (name, owner): (_, fn(u64) -> Owner) = match params.choice("runner_type", &RunnerType::choices())? {
        Some(RunnerType::Instance) => return None,
        Some(RunnerType::Group) => ("group_id", Owner::Group),
        Some(RunnerType::Project) => ("project_id", Owner::Project),
        None => {
            params.add_error("runner_type does not have a valid value");
            return None;
        }
    };
    params.require(name);
    // A null or negative ID is well-typed and names nothing, like 0.
    let id: Option<i64> = params.integer(name)?;
    Some(owner(id.and_then(|id| id.try_into().ok()).unwrap_or(0)))
}

fn authorise(viewer: Viewer<'_>, owner: Option<Owner>) -> Result<(), Reply> {
    match owner.filter(|owner| viewer.world.namespaces.get(*owner).is_none()) {
        _ if !viewer.token_reaches(owner) => Err(missing_or_hidden()),
        Some(Owner::Group(_)) => Err(bad_request("Missing/invalid group")),
        Some(Owner::Project(_)) => Err(bad_request("Missing/invalid project")),
        None if viewer.can_manage(owner) => Ok(()),
        None => Err(Reply::message(403, "Forbidden - Insufficient permissions")),
    }
}

fn validate(world: &World, runner: &Runner) -> Result<(), Reply> {
    let mut reasons: Vec<_> = validation::violations(runner, &[]).into_iter().map(Violation::sentence).collect();
    reasons.extend(runner.owner.and_then(|owner| validation::over_limit(world, owner)));
    if reasons.is_empty() { Ok(()) } else { Err(bad_request(&reasons.join(", "))) }
}

fn bad_request(reason: &str) -> Reply {
    Reply::message(400, format!("Bad request - {reason}"))
}
