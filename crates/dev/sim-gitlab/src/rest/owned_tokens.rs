//! Access tokens and deploy tokens (`lib/api/resource_access_tokens.rb`, `lib/api/deploy_tokens.rb`).

use chrono::{NaiveTime, TimeDelta};
use serde_json::{Value, json};

use super::call::{Call, Handled, forbidden};
use super::{entities, lookup, paging::Paging};
use crate::wire::Reply;
use crate::world::{OwnedToken, Owner, Role, Scope, TokenKind, Viewer, World, token};

const ACCESS_SCOPES: &str = "api read_api create_runner manage_runner k8s_proxy read_repository write_repository \
                             read_registry write_registry ai_features self_rotate";
const DEPLOY_SCOPES: &str = "read_repository read_registry write_registry read_package_registry write_package_registry";
const LONGEST_LIFE: TimeDelta = TimeDelta::days(365);

fn is_access(call: &Call<'_>) -> bool {
    call.request.path.contains("/access_tokens")
}

/// A caller who lacks the role gets a 401 for access tokens, as if the credential were wrong.
fn owner(world: &World, call: &Call<'_>) -> Result<Owner, Reply> {
    let viewer = Viewer::new(world, &call.token);
    let owner = lookup::find(viewer, call)?.key;
    match (viewer.can_manage(Some(owner)), call.request.method.as_str()) {
        (true, _) => Ok(owner),
        (false, _) if !is_access(call) => Err(forbidden()),
        (false, "GET") => Err(Reply::message(401, "Unauthorized")),
        (false, _) => Err(Reply::message(400, "Bad request - User does not have permission")),
    }
}

/// A revoked access token is still shown. A deploy token is deleted.
fn shown<'a>(world: &'a World, call: &Call<'_>) -> Result<impl Iterator<Item = &'a OwnedToken> + use<'a>, Reply> {
    let (owner, is_access) = (owner(world, call)?, is_access(call));
    Ok(world
        .owned_tokens
        .iter()
        .filter(move |it| it.owner == owner && it.bot.is_some() == is_access && (is_access || !it.revoked)))
}

fn find<'a>(world: &'a World, call: &Call<'_>) -> Result<&'a OwnedToken, Reply> {
    let noun = if call.is_about_groups() { "group" } else { "project" };
    let message = match (is_access(call), world.behaviour.names_missing_access_token) {
        (false, _) => "Not found".into(),
        (true, false) => format!("{noun} Access Token Not Found"),
        (true, true) => format!("Could not find {noun} access token with token_id: {} Not Found", call.item),
    };
    shown(world, call)?.find(|token| token.id.to_string() == call.item).ok_or_else(|| Reply::message(404, message))
}

pub(super) fn list(world: &mut World, call: &mut Call<'_>) -> Handled {
    let only_active = match is_access(call) {
        true => {
            world.behaviour.describes_access_tokens
                && call.params.string("state").flatten().as_deref() == Some("active")
        }
        false => call.params.boolean("active").flatten() == Some(true),
    };
    let tokens: Vec<_> = shown(world, call)?.filter(|token| !only_active || token.is_active(world.now())).collect();
    Ok(Paging::read(&mut call.params).reply(call.request, &tokens, |token| present(world, token)))
}

pub(super) fn show(world: &mut World, call: &mut Call<'_>) -> Handled {
    Ok(Reply::json(200, &present(world, find(world, call)?)))
}

pub(super) fn revoke(world: &mut World, call: &mut Call<'_>) -> Handled {
    let id = find(world, call)?.id;
    world.revoke_owned_token(id);
    Ok(Reply::no_content())
}

pub(super) fn create(world: &mut World, call: &mut Call<'_>) -> Handled {
    ["name", "scopes"].into_iter().for_each(|name| call.params.require(name));
    let (name, scopes) =
        (call.params.string("name").flatten(), call.params.list("scopes").flatten().unwrap_or_default());
    let known = if is_access(call) { ACCESS_SCOPES } else { DEPLOY_SCOPES };
    if !scopes.iter().all(|scope| known.split(' ').any(|known| known == scope)) {
        call.params.add_error("scopes does not have a valid value");
    }
    call.params.check()?;
    let new = OwnedToken {
        id: world.owned_tokens.len() as u64 + 1,
        owner: owner(world, call)?,
        secret: String::new(),
        name: name.unwrap_or_default(),
        bot: None,
        detail: None,
        scopes,
        created_at: world.now(),
        expires_at: None,
        revoked: false,
    };
    let new = if is_access(call) { for_access(world, call, new)? } else { for_deployment(call, new)? };
    let reply = Reply::json(201, &entities::merge(present(world, &new), json!({"token": new.secret})));
    world.owned_tokens.push(new);
    Ok(reply)
}

fn for_access(world: &mut World, call: &mut Call<'_>, new: OwnedToken) -> Result<OwnedToken, Reply> {
    // `project_bot` in `app/policies/project_policy.rb`, and the same for groups.
    if world.owned_tokens.iter().any(|token| token.bot == Some(call.token.user)) {
        return Err(Reply::message(400, "Bad request - User does not have permission"));
    }
    let latest = (world.now() + LONGEST_LIFE).date_naive();
    let day = call.params.date("expires_at").flatten().unwrap_or(latest);
    let role = Role::with_level(call.params.integer("access_level").flatten().unwrap_or(40));
    let detail = call.params.string("description").flatten().filter(|_| world.behaviour.describes_access_tokens);
    call.params.check()?;
    let role = role.ok_or_else(|| Reply::error(400, "access_level does not have a valid value"))?;
    if day > latest {
        return Err(Reply::message(400, format!("Bad request - Expiration date must be before {latest}")));
    }
    if [Some(&new.name), detail.as_ref()].into_iter().flatten().any(|text| text.chars().count() > 255) {
        return Err(Reply::message(400, "Bad request - is too long (maximum is 255 characters)"));
    }
    let noun = if matches!(new.owner, Owner::Group(_)) { "group" } else { "project" };
    let bot = world.accounts.add_user(&format!("{noun}_{}_bot_{:x}", new.owner.id(), new.id), false);
    world.accounts.set_role(bot, new.owner, role);
    let scopes = [Scope::Api, Scope::ReadApi, Scope::CreateRunner, Scope::ManageRunner];
    let scopes: Vec<_> =
        scopes.into_iter().filter(|scope| new.scopes.iter().any(|name| name == scope.name())).collect();
    let secret = world.accounts.issue(bot, TokenKind::Classic, &scopes, new.created_at);
    world.accounts.set_expiry(&secret, Some(day));
    Ok(OwnedToken { secret, bot: Some(bot), detail, expires_at: Some(day.and_time(NaiveTime::MIN).and_utc()), ..new })
}

fn for_deployment(call: &mut Call<'_>, new: OwnedToken) -> Result<OwnedToken, Reply> {
    let username = call.params.string("username").flatten().filter(|name| !name.is_empty());
    let expires_at = call.params.time("expires_at").flatten();
    call.params.check()?;
    if username.as_ref().is_some_and(|name| !name.chars().all(|c| c.is_ascii_alphanumeric() || ".+_-".contains(c))) {
        return Err(Reply::refusal(400, "Username can contain only letters, digits, '_', '-', '+', and '.'"));
    }
    let detail = Some(username.unwrap_or_else(|| format!("gitlab+deploy-token-{}", new.id)));
    Ok(OwnedToken { secret: token::for_deployment(), detail, expires_at, ..new })
}

fn present(world: &World, token: &OwnedToken) -> Value {
    let shared = json!({"id": token.id, "name": token.name, "scopes": token.scopes, "revoked": token.revoked});
    let Some(bot) = token.bot.and_then(|bot| world.accounts.user(bot)) else {
        let (expires_at, expired) = (entities::time(token.expires_at), !token.is_active(world.now()));
        return entities::merge(
            shared,
            json!({"username": token.detail, "expires_at": expires_at, "expired": expired}),
        );
    };
    let mut own = json!({
        "user_id": bot.id,
        "access_level": bot.roles.get(&token.owner).map(|it| it.role.level()),
        "active": token.is_active(world.now()),
        "created_at": entities::time(token.created_at),
        "expires_at": token.expires_at.map(|time| time.date_naive()),
    });
    if world.behaviour.describes_access_tokens {
        own["description"] = json!(token.detail);
    }
    entities::merge(shared, own)
}
