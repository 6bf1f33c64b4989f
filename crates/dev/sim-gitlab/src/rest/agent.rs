//! Endpoints for the holder of a runner's token.

use super::call::{Handled, forbidden};
use super::{entities, runners};
use crate::wire::{Params, Reply, Request};
use crate::world::World;

/// Why an agent uses its token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Verify,
    Reset,
    Poll,
}

pub(super) fn verify(world: &mut World, request: &Request) -> Handled {
    let (id, _) = make_contact(world, request, Purpose::Verify)?;
    Ok(Reply::json(200, &entities::registration(world.runners.get(id).ok_or_else(forbidden)?)))
}

pub(super) fn reset(world: &mut World, request: &Request) -> Handled {
    let (id, _) = make_contact(world, request, Purpose::Reset)?;
    runners::reset_token(world, id)
}

/// Deletes the runner, whether or not it still has an owner.
pub(super) fn unregister(world: &mut World, request: &Request) -> Handled {
    let (id, _) = authenticate(world, request, &["token"])?;
    world.runners.remove(id);
    Ok(Reply::no_content())
}

pub(super) fn unregister_manager(world: &mut World, request: &Request) -> Handled {
    let (id, system_id) = authenticate(world, request, &["token", "system_id"])?;
    let mut found = false;
    world.runners.edit(id, |runner| found = runner.managers.extract_if(.., |it| it.system_id == system_id).count() > 0);
    if found { Ok(Reply::no_content()) } else { Err(Reply::message(404, "Runner manager not found Not Found")) }
}

/// The runner's ID, and the agent's system ID.
pub(super) fn make_contact(world: &mut World, request: &Request, purpose: Purpose) -> Result<(u64, String), Reply> {
    let (id, system_id) = authenticate(world, request, &["token"])?;
    let now = world.now();
    world.runners.ensure_manager(id, &system_id, now);
    if purpose != Purpose::Verify || world.behaviour.verify_is_contact {
        world.runners.record_contact(id, &system_id, purpose == Purpose::Poll, now);
    }
    Ok((id, system_id))
}

fn authenticate(world: &World, request: &Request, required: &[&str]) -> Result<(u64, String), Reply> {
    let mut params = Params::of(request)?;
    required.iter().for_each(|name| params.require(name));
    let token = params.string("token").flatten().unwrap_or_default();
    let system_id = params.string("system_id").flatten().filter(|id| !id.is_empty());
    params.check()?;
    let runner = world.runners.authenticate(&token, world.now()).ok_or_else(forbidden)?;
    Ok((runner.id, system_id.unwrap_or_else(|| "<legacy>".into())))
}
