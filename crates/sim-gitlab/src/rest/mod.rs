//! The REST API under `/api/v4`.
//!
//! Every endpoint checks in GitLab's order: token, parameter types, existence, permission, validation.

mod agent;
mod auth;
mod changes;
mod create;
mod entities;
mod jobs;
mod lists;
mod lookup;
mod paging;
mod runners;

use crate::Scope::{CreateRunner, ManageRunner, ReadUser};
use crate::wire::{Params, Reply, Request};
use crate::world::{Scope, Token, World};

/// A refusal is a reply too; the split only lets handlers use `?`.
type Handled = Result<Reply, Reply>;
type Handler = fn(&mut World, &mut Call<'_>) -> Handled;

/// An authenticated request.
struct Call<'a> {
    request: &'a Request,
    token: Token,
    params: Params,
    /// The path's `:id`, still percent-encoded. Empty if the route has none.
    id: &'a str,
}

pub(crate) fn handle(world: &mut World, path: &str, request: &Request) -> Reply {
    let segments: Vec<&str> = path.strip_suffix('/').unwrap_or(path).split('/').collect();
    let handled = match (request.method.as_str(), segments.as_slice()) {
        ("POST", ["runners", "verify"]) => agent::verify(world, request),
        ("POST", ["runners", "reset_authentication_token"]) => agent::reset(world, request),
        ("DELETE", ["runners", "managers"]) => agent::unregister_manager(world, request),
        ("POST", ["jobs", "request"]) => jobs::request(world, request),
        ("PUT", ["jobs", id]) => jobs::update(world, id, request),
        ("PATCH", ["jobs", id, "trace"]) => jobs::append_log(world, id, request),
        _ => handle_for_user(world, &segments, request),
    };
    handled.unwrap_or_else(|refusal| refusal)
}

fn handle_for_user(world: &mut World, segments: &[&str], request: &Request) -> Handled {
    let Some((handler, narrow_scope)) = route(request.method.as_str(), segments) else {
        let known = ["GET", "POST"].iter().any(|method| route(method, segments).is_some());
        return Err(if known { Reply::error(405, "405 Not Allowed") } else { Reply::error(404, "404 Not Found") });
    };
    let token = auth::authenticate(world, request, narrow_scope)?;
    let id = segments.get(1).copied().unwrap_or_default();
    handler(world, &mut Call { request, token, params: Params::of(request)?, id })
}

/// The handler, and the scope that opens it besides `api` and, for a GET, `read_api`.
fn route(method: &str, segments: &[&str]) -> Option<(Handler, Option<Scope>)> {
    Some(match (method, segments) {
        ("POST", ["user", "runners"]) => (create::create, Some(CreateRunner)),
        ("GET", ["runners"]) => (lists::own, None),
        ("GET", ["runners", "all"]) => (lists::all, None),
        ("GET", ["runners", _]) => (runners::show, Some(ManageRunner)),
        ("PUT", ["runners", _]) => (runners::update, Some(ManageRunner)),
        ("DELETE", ["runners", _]) => (runners::delete, Some(ManageRunner)),
        ("POST", ["runners", _, "reset_authentication_token"]) => (runners::reset, Some(ManageRunner)),
        ("GET", ["runners", _, "managers"]) => (runners::managers, Some(ManageRunner)),
        ("GET", ["projects", _]) => (lookup::project, None),
        ("GET", ["projects", _, "runners"]) => (lists::of_project, None),
        ("GET", ["projects", _, "jobs"]) => (jobs::of_project, None),
        ("GET", ["groups", _, "projects"]) => (jobs::projects_of_group, None),
        ("GET", ["groups", _]) => (lookup::group, None),
        ("GET", ["groups", _, "runners"]) => (lists::of_group, None),
        ("GET", ["user"]) => (lookup::user, Some(ReadUser)),
        ("GET", ["version" | "metadata"]) => (lookup::version, Some(ReadUser)),
        _ => return None,
    })
}

/// A 403 that gives no reason.
fn forbidden() -> Reply {
    Reply::message(403, "Forbidden")
}
