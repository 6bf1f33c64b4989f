//! The REST API under `/api/v4`.
//!
//! Every endpoint checks in GitLab's order: token, parameter types, existence, permission, validation.

mod agent;
mod auth;
mod builds;
mod call;
mod changes;
mod create;
mod entities;
mod jobs;
mod lists;
mod lookup;
mod members;
mod namespaces;
mod owned_tokens;
mod paging;
mod runners;
mod settings;
mod variables;

use crate::Scope::{CreateRunner, ManageRunner, ReadUser};
use crate::wire::{Params, Reply, Request};
use crate::world::World;
use auth::Access::{self, Also, AnyScope, ApiOnly};
use call::{Call, Handled};

type Handler = fn(&mut World, &mut Call<'_>) -> Handled;

pub(crate) fn handle(world: &mut World, path: &str, request: &Request) -> Reply {
    let segments: Vec<&str> = path.strip_suffix('/').unwrap_or(path).split('/').collect();
    let handled = match (request.method.as_str(), segments.as_slice()) {
        ("POST", ["runners", "verify"]) => agent::verify(world, request),
        ("POST", ["runners", "reset_authentication_token"]) => agent::reset(world, request),
        ("DELETE", ["runners"]) => agent::unregister(world, request),
        ("DELETE", ["runners", "managers"]) => agent::unregister_manager(world, request),
        ("POST", ["jobs", "request"]) => builds::request(world, request),
        ("PUT", ["jobs", id]) => builds::update(world, id, request),
        ("PATCH", ["jobs", id, "trace"]) => builds::append_log(world, id, request),
        ("POST", ["jobs", id, "artifacts"]) => builds::upload_artifacts(world, id, request),
        ("GET", ["jobs", id, "artifacts"]) => builds::download_artifacts(world, id, request),
        _ => handle_for_user(world, &segments, request),
    };
    handled.unwrap_or_else(|refusal| refusal)
}

fn handle_for_user(world: &mut World, segments: &[&str], request: &Request) -> Handled {
    let Some((handler, access)) = route(request.method.as_str(), segments) else {
        let known = ["GET", "POST"].iter().any(|method| route(method, segments).is_some());
        return Err(if known { Reply::error(405, "405 Not Allowed") } else { Reply::error(404, "404 Not Found") });
    };
    let token = auth::authenticate(world, request, access)?;
    let id = segments.get(1).copied().unwrap_or_default();
    let mut call =
        Call { request, token, params: Params::of(request)?, id, item: segments.last().copied().unwrap_or_default() };
    world.load_balanced(|world| handler(world, &mut call))
}

fn route(method: &str, segments: &[&str]) -> Option<(Handler, Access)> {
    Some(match (method, segments) {
        ("POST", ["user", "runners"]) => (create::create, Also(CreateRunner)),
        ("GET", ["runners"]) => (lists::own, ApiOnly),
        ("GET", ["runners", "all"]) => (lists::all, ApiOnly),
        ("GET", ["runners", _]) => (runners::show, Also(ManageRunner)),
        ("PUT", ["runners", _]) => (runners::update, Also(ManageRunner)),
        ("DELETE", ["runners", _]) => (runners::delete, Also(ManageRunner)),
        ("POST", ["runners", _, "reset_authentication_token"]) => (runners::reset, Also(ManageRunner)),
        ("GET", ["runners", _, "managers"]) => (runners::managers, Also(ManageRunner)),
        ("GET", ["projects", _]) => (lookup::project, ApiOnly),
        ("GET", ["projects", _, "runners"]) => (lists::of_project, ApiOnly),
        ("GET", ["projects", _, "jobs"]) => (jobs::of_project, ApiOnly),
        ("GET", ["groups", _]) => (lookup::group, ApiOnly),
        ("GET", ["groups", _, "runners"]) => (lists::of_group, ApiOnly),
        ("GET", ["personal_access_tokens", "self"]) => (auth::describe, AnyScope),
        ("GET", ["user"]) => (lookup::user, Also(ReadUser)),
        ("GET", ["version" | "metadata"]) => (lookup::version, Also(ReadUser)),
        _ => (team_route(method, segments)?, ApiOnly),
    })
}

fn team_route(method: &str, segments: &[&str]) -> Option<Handler> {
    Some(match (method, segments) {
        ("GET", ["users"]) => members::users,
        ("POST", ["groups"]) => namespaces::create_group,
        ("POST", ["projects"]) => namespaces::create_project,
        ("GET", ["groups" | "projects"]) => namespaces::all,
        ("PUT", ["groups" | "projects", _]) => namespaces::update,
        ("DELETE", ["groups" | "projects", _]) => namespaces::delete,
        ("GET", ["groups", _, "projects"]) => namespaces::projects_of_group,
        ("GET", ["groups", _, "subgroups"]) => namespaces::subgroups,
        ("POST", ["groups", _, "share"]) => namespaces::share,
        ("DELETE", ["groups", _, "share", _]) => namespaces::unshare,
        ("GET" | "POST" | "PUT", ["projects", _, "push_rule"]) => namespaces::push_rule,
        (_, ["groups" | "projects", _, rest @ ..]) | (_, ["admin", "ci", rest @ ..]) => match (method, rest) {
            ("GET", ["variables"]) => variables::list,
            ("POST", ["variables"]) => variables::create,
            ("GET", ["variables", _]) => variables::show,
            ("PUT", ["variables", _]) => variables::update,
            ("DELETE", ["variables", _]) => variables::delete,
            _ if segments[0] == "admin" => return None,
            ("GET", ["members"]) => members::list,
            ("POST", ["members"]) => members::add,
            ("GET", ["members", _]) => members::show,
            ("PUT", ["members", _]) => members::update,
            ("DELETE", ["members", _]) => members::remove,
            ("GET", ["access_tokens" | "deploy_tokens"]) => owned_tokens::list,
            ("POST", ["access_tokens" | "deploy_tokens"]) => owned_tokens::create,
            ("GET", ["access_tokens" | "deploy_tokens", _]) => owned_tokens::show,
            ("DELETE", ["access_tokens" | "deploy_tokens", _]) => owned_tokens::revoke,
            _ => return None,
        },
        _ => return None,
    })
}
