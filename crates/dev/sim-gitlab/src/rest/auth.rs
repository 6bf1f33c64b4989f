//! Checks a user's token and its scopes, and describes the token to its holder.

use http::Method;
use serde_json::json;

use super::call::{Call, Handled, internal_error};
use super::entities;
use crate::wire::{Reply, Request};
use crate::world::{Scope, Token, TokenKind, World};

/// Which scopes open an endpoint, besides `api` and, for a GET, `read_api`.
#[derive(Clone, Copy)]
pub(super) enum Access {
    ApiOnly,
    Also(Scope),
    /// Every scope of a classic token. A fine-grained token still needs the permission.
    AnyScope,
}

pub(super) fn authenticate(world: &World, request: &Request, access: Access) -> Result<Token, Reply> {
    let token = presented(world, request).ok_or_else(|| Reply::message(401, "Unauthorized"))?;
    if token.has_expired(world.now()) {
        return Err(invalid("Token is expired."));
    }
    if token.revoked {
        return Err(invalid("Token was revoked."));
    }
    let is_fine_grained = token.kind == TokenKind::FineGrained;
    let narrow = match access {
        Access::AnyScope if !is_fine_grained => return Ok(token.clone()),
        // GitLab matches this scope against the start of the whole path (`lib/api/ci/runners.rb`).
        Access::Also(Scope::ManageRunner) if world.is_under_sub_path && !is_fine_grained => None,
        Access::Also(scope) => Some(scope),
        Access::ApiOnly | Access::AnyScope => None,
    };
    let read = (request.method == Method::GET).then_some(Scope::ReadApi);
    let sufficient: Vec<Scope> = [narrow, Some(Scope::Api), read].into_iter().flatten().collect();
    match token.has_any(&sufficient) {
        true => Ok(token.clone()),
        false if is_fine_grained => Err(missing_permission(request)),
        false => Err(insufficient(&sufficient)),
    }
}

/// `Job-Token` is never consulted: no runner endpoint takes one.
fn presented<'a>(world: &'a World, request: &Request) -> Option<&'a Token> {
    match request.private_token() {
        Some(secret) => world.accounts.token(secret).filter(|token| token.kind != TokenKind::OAuth),
        None => world.accounts.token(request.bearer_token()?),
    }
}

fn invalid(description: &str) -> Reply {
    Reply::json(401, &json!({"error": "invalid_token", "error_description": description}))
}

fn insufficient(sufficient: &[Scope]) -> Reply {
    let body = json!({
        "error": "insufficient_scope",
        "error_description": "The request needs a token with more privileges.",
        "scope": sufficient.iter().map(|scope| scope.name()).collect::<Vec<_>>().join(" "),
    });
    Reply::json(403, &body)
}

/// The description names the permission, such as `[Runner: Update]`.
fn missing_permission(request: &Request) -> Reply {
    let resources = [
        ("/runners", "Runner"),
        ("/jobs", "Job"),
        ("/variables", "Variable"),
        ("/members", "Member"),
        ("/projects", "Project"),
        ("/groups", "Group"),
        ("/personal_access_tokens", "Personal Access Token"),
        ("/user", "User"),
    ];
    let resource = resources.iter().find(|(part, _)| request.path.contains(part)).map_or("Metadata", |(_, name)| name);
    let action = match request.method {
        Method::GET => "Read",
        Method::DELETE => "Delete",
        Method::POST if !request.path.ends_with("/reset_authentication_token") => "Create",
        _ => "Update",
    };
    let description = format!("Access denied: the fine-grained token lacks these permissions: [{resource}: {action}].");
    Reply::json(403, &json!({"error": "insufficient_granular_scope", "error_description": description}))
}

/// `GET /personal_access_tokens/self`.
pub(super) fn describe(world: &mut World, call: &mut Call<'_>) -> Handled {
    match call.token.kind {
        TokenKind::Classic | TokenKind::FineGrained => Ok(Reply::json(200, &entities::access_token(&call.token))),
        TokenKind::OAuth if world.behaviour.explains_wrong_token_kind => {
            Err(Reply::message(400, "Bad request - This endpoint requires token type to be a personal access token"))
        }
        TokenKind::OAuth => Err(internal_error()),
    }
}
