//! Endpoints for the holder of a runner's token. Neither is a mere read: both count as contact.

use super::{Handled, entities, forbidden, runners};
use crate::wire::{Params, Reply, Request};
use crate::world::{Runner, World};

pub(super) fn verify(world: &mut World, request: &Request) -> Handled {
    Ok(Reply::json(200, &entities::registration(make_contact(world, request)?)))
}

pub(super) fn reset(world: &mut World, request: &Request) -> Handled {
    let id = make_contact(world, request)?.id;
    runners::reset_token(world, id)
}

fn make_contact<'a>(world: &'a mut World, request: &Request) -> Result<&'a Runner, Reply> {
    let mut params = Params::of(request)?;
    params.require("token");
    let token = params.string("token").flatten().unwrap_or_default();
    let system_id = params.string("system_id").flatten().filter(|id| !id.is_empty());
    params.check()?;
    let id = world.runners.authenticate(&token).ok_or_else(forbidden)?.id;
    world.runners.record_contact(id, system_id.as_deref().unwrap_or("<legacy>")).ok_or_else(forbidden)
}
