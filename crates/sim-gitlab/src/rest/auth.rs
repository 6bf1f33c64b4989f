//! Checks a user's token and its scopes.

use http::Method;
use serde_json::json;

use crate::wire::{Reply, Request};
use crate::world::{Scope, Token, TokenKind, World};

pub(super) fn authenticate(world: &World, request: &Request, narrow_scope: Option<Scope>) -> Result<Token, Reply> {
    let token = presented(world, request).ok_or_else(|| Reply::message(401, "Unauthorized"))?;
    if token.revoked {
        return Err(revoked());
    }
    let read = (request.method == Method::GET).then_some(Scope::ReadApi);
    let sufficient: Vec<Scope> = [narrow_scope, Some(Scope::Api), read].into_iter().flatten().collect();
    if token.has_any(&sufficient) { Ok(token.clone()) } else { Err(insufficient(&sufficient)) }
}

/// `Job-Token` is never consulted: no runner endpoint takes one.
fn presented<'a>(world: &'a World, request: &Request) -> Option<&'a Token> {
    match request.private_token() {
        Some(secret) => world.accounts.token(secret).filter(|token| token.kind != TokenKind::OAuth),
        None => world.accounts.token(request.bearer_token()?),
    }
}

fn revoked() -> Reply {
    Reply::json(401, &json!({"error": "invalid_token", "error_description": "Token was revoked."}))
}

fn insufficient(sufficient: &[Scope]) -> Reply {
    let body = json!({
        "error": "insufficient_scope",
        "error_description": "The request needs a token with more privileges.",
        "scope": sufficient.iter().map(|scope| scope.name()).collect::<Vec<_>>().join(" "),
    });
    Reply::json(403, &body)
}
