//! Direct members of groups and projects (`lib/api/members.rb`), and the lookup of a user by name.

use serde_json::{Value, json};

use super::call::{Call, Handled};
use super::{entities, lookup, paging::Paging};
use crate::wire::Reply;
use crate::world::{Membership, Owner, Role, User, Viewer, World};

pub(super) fn users(world: &mut World, call: &mut Call<'_>) -> Handled {
    let (paging, name) = (Paging::read(&mut call.params), call.params.string("username").flatten());
    let is_named = |user: &&User| name.as_ref().is_none_or(|name| user.name.eq_ignore_ascii_case(name));
    let users: Vec<_> = world.accounts.users().filter(is_named).collect();
    Ok(paging.reply(call.request, &users, |user| entities::user(world, user)))
}

pub(super) fn list(world: &mut World, call: &mut Call<'_>) -> Handled {
    let (paging, owner) = (Paging::read(&mut call.params), lookup::find(Viewer::new(world, &call.token), call)?.key);
    let ids = call.params.list("user_ids").flatten();
    let users = world.accounts.users().filter(|user| ids.as_ref().is_none_or(|ids| ids.contains(&user.id.to_string())));
    let members: Vec<_> = users.filter_map(|user| Some((user, user.roles.get(&owner)?))).collect();
    Ok(paging.reply(call.request, &members, |(user, membership)| present(world, user, membership)))
}

pub(super) fn show(world: &mut World, call: &mut Call<'_>) -> Handled {
    let (user, membership) = find(world, lookup::find(Viewer::new(world, &call.token), call)?.key, call)?;
    Ok(Reply::json(200, &present(world, user, membership)))
}

pub(super) fn add(world: &mut World, call: &mut Call<'_>) -> Handled {
    call.params.require("user_id");
    let id = call.params.integer("user_id").flatten().unwrap_or_default();
    let owner = lookup::find_managed(Viewer::new(world, &call.token), call)?;
    let user = world.accounts.user(id).ok_or_else(|| Reply::message(404, "User Not Found"))?;
    if user.roles.contains_key(&owner) {
        return Err(Reply::refusal(409, "Member already exists"));
    }
    let new =
        Membership { role: Role::Guest, created_at: world.now(), created_by: Some(call.token.user), expires_at: None };
    save(201, world, call, (id, owner), new)
}

pub(super) fn update(world: &mut World, call: &mut Call<'_>) -> Handled {
    let owner = lookup::find_managed(Viewer::new(world, &call.token), call)?;
    let (id, membership) = find(world, owner, call).map(|(user, membership)| (user.id, *membership))?;
    save(200, world, call, (id, owner), membership)
}

/// Unless it is told not to, this also removes the user from everything inside a group.
pub(super) fn remove(world: &mut World, call: &mut Call<'_>) -> Handled {
    let is_shallow = call.params.boolean("skip_subresources").flatten() == Some(true);
    let owner = lookup::find_managed(Viewer::new(world, &call.token), call)?;
    let user = find(world, owner, call)?.0;
    let is_ended = |on: &Owner| *on == owner || (!is_shallow && world.namespaces.contains(owner, *on));
    let (id, ended) = (user.id, user.roles.keys().copied().filter(is_ended).collect::<Vec<_>>());
    ended.into_iter().for_each(|on| world.accounts.set_membership(id, on, None));
    Ok(Reply::no_content())
}

fn save(status: u16, world: &mut World, call: &mut Call<'_>, (id, owner): (u64, Owner), old: Membership) -> Handled {
    call.params.require("access_level");
    let (level, expires_at) = (call.params.integer("access_level").flatten(), call.params.date("expires_at"));
    call.params.check()?;
    let role = level
        .and_then(Role::with_level)
        .ok_or_else(|| Reply::invalid("access_level", "is not included in the list"))?;
    let membership = Membership { role, expires_at: expires_at.unwrap_or(old.expires_at), ..old };
    if membership.expires_at.is_some_and(|day| day < world.now().date_naive()) {
        return Err(Reply::invalid("expires_at", "cannot be a date in the past"));
    }
    let user = world.accounts.user(id).ok_or_else(|| Reply::message(404, "User Not Found"))?;
    let mut inherited = world.namespaces.self_and_ancestors(owner).skip(1).filter_map(|above| user.roles.get(&above));
    if let Some(higher) = inherited.find(|above| above.role > role) {
        let why = format!("should be greater than or equal to {:?} inherited membership from group", higher.role);
        return Err(Reply::invalid("access_level", &why));
    }
    let reply = Reply::json(status, &present(world, user, &membership));
    world.accounts.set_membership(id, owner, Some(membership));
    Ok(reply)
}

fn find<'a>(world: &'a World, owner: Owner, call: &Call<'_>) -> Result<(&'a User, &'a Membership), Reply> {
    let user = call.item.parse().ok().and_then(|id| world.accounts.user(id));
    user.and_then(|user| Some((user, user.roles.get(&owner)?))).ok_or_else(|| Reply::message(404, "Not found"))
}

fn present(world: &World, user: &User, membership: &Membership) -> Value {
    let terms = json!({
        "access_level": membership.role.level(),
        "created_at": entities::time(membership.created_at),
        "expires_at": membership.expires_at,
    });
    let mut member = entities::merge(entities::user(world, user), terms);
    if let Some(creator) = membership.created_by.and_then(|id| world.accounts.user(id)) {
        member["created_by"] = entities::user(world, creator);
    }
    member
}
