//! CI/CD variables (`lib/api/group_variables.rb`, `lib/api/ci/variables.rb` and `lib/api/admin/ci/variables.rb`).

use serde_json::{Value, json};

use super::call::{Call, Handled, forbidden};
use super::{lookup, paging::Paging};
use crate::wire::Reply;
use crate::world::{Owner, Variable, Viewer, World};

pub(super) fn list(world: &mut World, call: &mut Call<'_>) -> Handled {
    let (paging, owner) = (Paging::read(&mut call.params), owner(world, call)?);
    Ok(paging.reply(call.request, world.variables.read().of(owner), |variable| present(world, owner, variable)))
}

pub(super) fn show(world: &mut World, call: &mut Call<'_>) -> Handled {
    let owner = owner(world, call)?;
    Ok(Reply::json(200, &present(world, owner, &find(world, owner, call)?)))
}

pub(super) fn create(world: &mut World, call: &mut Call<'_>) -> Handled {
    ["key", "value"].into_iter().for_each(|name| call.params.require(name));
    let hidden = world.behaviour.hides_variables && call.params.boolean("masked_and_hidden").flatten() == Some(true);
    let new = Variable {
        key: call.params.string("key").flatten().unwrap_or_default(),
        value: None,
        environment_scope: "*".into(),
        description: None,
        variable_type: "env_var",
        masked: hidden,
        hidden,
        protected: false,
        raw: false,
    };
    let owner = owner(world, call)?;
    let new = changed(world, owner, call, new)?;
    world.use_primary();
    if world.variables.read().of(owner).iter().any(|other| is_same(other, &new)) {
        return Err(Reply::invalid("key", &format!("({}) has already been taken", new.key)));
    }
    world.edit_variables(owner, |all| all.push(new.clone()));
    Ok(Reply::json(201, &present(world, owner, &new)))
}

pub(super) fn update(world: &mut World, call: &mut Call<'_>) -> Handled {
    let owner = owner(world, call)?;
    // If a group's filter matches nothing, the key alone decides (`app/services/ci/change_variable_service.rb`).
    let by_key = || world.variables.read().of(owner).iter().find(|it| it.key == call.item && call.is_about_groups());
    let old = find(world, owner, call).or_else(|missing| by_key().cloned().ok_or(missing))?;
    let new = changed(world, owner, call, old.clone())?;
    if old.hidden && !new.masked {
        return Err(Reply::invalid(
            "base",
            "The visibility setting cannot be changed for masked and hidden variables.",
        ));
    }
    world.edit_variables(owner, |all| all.iter_mut().filter(|it| is_same(it, &old)).for_each(|it| *it = new.clone()));
    Ok(Reply::json(200, &present(world, owner, &new)))
}

pub(super) fn delete(world: &mut World, call: &mut Call<'_>) -> Handled {
    let owner = owner(world, call)?;
    let old = find(world, owner, call)?;
    world.edit_variables(owner, |all| all.retain(|it| !is_same(it, &old)));
    Ok(Reply::no_content())
}

/// `None` is the instance.
fn owner(world: &World, call: &Call<'_>) -> Result<Option<Owner>, Reply> {
    let viewer = Viewer::new(world, &call.token);
    match call.request.path.starts_with("/api/v4/admin/") {
        true => viewer.is_admin().then_some(None).ok_or_else(forbidden),
        false => lookup::find_managed(viewer, call).map(Some),
    }
}

fn is_same(one: &Variable, other: &Variable) -> bool {
    (&one.key, &one.environment_scope) == (&other.key, &other.environment_scope)
}

/// With no filter, the only variable of that key is taken, whatever its scope.
fn find(world: &World, owner: Option<Owner>, call: &Call<'_>) -> Result<Variable, Reply> {
    let in_body = call.params.raw("filter").and_then(|filter| filter.get("environment_scope"));
    let scope = in_body.or(call.params.raw("filter[environment_scope]")).filter(|_| owner.is_some());
    let is_match = |it: &&Variable| it.key == call.item && scope.is_none_or(|scope| *scope == it.environment_scope);
    let noun = match owner {
        Some(Owner::Group(_)) => "GroupVariable",
        Some(Owner::Project(_)) => "Variable",
        None => "InstanceVariable",
    };
    match world.variables.read().of(owner).iter().filter(is_match).collect::<Vec<_>>()[..] {
        [] => Err(Reply::message(404, format!("{noun} Not Found"))),
        [found] => Ok(found.clone()),
        _ => Err(Reply::refusal(
            409,
            "There are multiple variables with provided parameters. Please use 'filter[environment_scope]'",
        )),
    }
}

fn changed(world: &World, owner: Option<Owner>, call: &mut Call<'_>, old: Variable) -> Result<Variable, Reply> {
    let params = &mut call.params;
    // Without a licence, a group's scope is dropped in silence (`ee/lib/ee/api/helpers/variables_helpers.rb`).
    let has_scopes = owner.is_some_and(|owner| matches!(owner, Owner::Project(_)) || world.settings.licensed);
    let types = [("env_var", "env_var"), ("file", "file")];
    let new = Variable {
        value: params.string("value").unwrap_or(old.value),
        environment_scope: params
            .string("environment_scope")
            .flatten()
            .filter(|_| has_scopes)
            .unwrap_or(old.environment_scope),
        description: params.string("description").unwrap_or(old.description),
        variable_type: params.choice("variable_type", &types).flatten().unwrap_or(old.variable_type),
        masked: params.boolean("masked").flatten().unwrap_or(old.masked),
        protected: params.boolean("protected").flatten().unwrap_or(old.protected),
        raw: params.boolean("raw").flatten().unwrap_or(old.raw),
        ..old
    };
    params.check()?;
    let value = new.value.as_deref().unwrap_or_default();
    let is_allowed =
        |c: char| if new.raw { !c.is_ascii_whitespace() } else { c.is_ascii_alphanumeric() || "_+=/@:.~-".contains(c) };
    if new.masked && (value.chars().count() < 8 || !value.chars().all(is_allowed)) {
        return Err(Reply::invalid("value", "is invalid"));
    }
    if new.description.as_ref().is_some_and(|text| text.chars().count() > 255) {
        return Err(Reply::invalid("description", "is too long (maximum is 255 characters)"));
    }
    Ok(new)
}

fn present(world: &World, owner: Option<Owner>, variable: &Variable) -> Value {
    let mut shown = json!(Variable { value: variable.value.clone().filter(|_| !variable.hidden), ..variable.clone() });
    let has_hidden = world.behaviour.hides_variables && owner.is_some();
    let is_shown = |name: &str| (name != "hidden" || has_hidden) && (name != "environment_scope" || owner.is_some());
    shown.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| is_shown(name)));
    shown
}
