//! The part of GitLab's GraphQL API that reads runners.
//!
//! A query is checked against the [`schema`] and flattened into a [`plan`], priced by [`cost`], and only then run.

mod connection;
mod cost;
mod execute;
mod input;
mod plan;
mod runners;
mod schema;

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::{Reply, Request};
use crate::world::{Scope, Viewer, World};
use execute::Executor;
use plan::Query;
use schema::Checked;

const MAX_QUERY_CHARS: usize = 10_000;

#[derive(Deserialize)]
#[serde(untagged)]
enum Body {
    Multiplex(Vec<Query>),
    Single(Query),
}

pub(crate) fn handle(world: &World, request: &Request) -> Reply {
    if !world.settings.graphql || request.method != Method::POST {
        return Reply::no_such_page();
    }
    let Some(viewer) = authenticate(world, request) else { return Reply::json(401, &failure("Invalid token")) };
    let body = serde_json::from_slice(&request.body).ok().filter(|_| request.media_type() == "application/json");
    let (queries, multiplex) = match body {
        Some(Body::Multiplex(queries)) => (queries, true),
        Some(Body::Single(query)) => (vec![query], false),
        None => return Reply::json(400, &failure("The body must be JSON with a query")),
    };
    if queries.iter().map(|each| each.query.chars().count()).sum::<usize>() > MAX_QUERY_CHARS {
        return Reply::json(422, &failure("Query too large"));
    }
    let mut results = run(viewer, &queries);
    Reply::json(200, &if multiplex { results.into() } else { results.pop().unwrap_or_default() })
}

/// No credential at all is the anonymous user. Only `Authorization: Bearer` is known to work, so others are refused.
fn authenticate<'a>(world: &'a World, request: &Request) -> Option<Viewer<'a>> {
    if ["authorization", "private-token", "job-token"].iter().all(|name| request.header(name).is_none()) {
        return Some(Viewer::new(world, None));
    }
    let token = world.accounts.token(request.bearer_token()?)?;
    let is_live = !token.revoked && !token.has_expired(world.now());
    (is_live && token.has_any(&[Scope::Api, Scope::ReadApi])).then(|| Viewer::new(world, token))
}

/// The queries of one request share one allowance of complexity.
fn run(viewer: Viewer<'_>, queries: &[Query]) -> Vec<Value> {
    let behaviour = &viewer.world.behaviour;
    let plans: Vec<_> = queries.iter().map(|query| plan::plan(query, behaviour)).collect();
    let total = plans.iter().flatten().map(|fields| cost::of(fields, behaviour)).sum::<usize>();
    let limit = cost::limit(viewer);
    let result = |plan: Checked<Vec<plan::Field>>| match plan {
        Err(message) => failure(message),
        Ok(_) if total > limit => {
            failure(format!("Query has complexity of {total}, which exceeds max complexity of {limit}"))
        }
        Ok(fields) => Executor::run(viewer, &fields),
    };
    plans.into_iter().map(result).collect()
}

fn failure(message: impl Into<String>) -> Value {
    json!({"errors": [{"message": message.into()}]})
}
