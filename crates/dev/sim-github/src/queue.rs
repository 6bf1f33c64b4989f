//! Message sessions.

use std::time::Instant;

use serde_json::{Value, json};
use tokio::time::timeout_at;

use crate::{
    wire::{Handled, Reply, Request, exception, refuse, scale_set_not_found},
    world::{JobState, Session, Shared, World, secret},
};

const MAX_ITEMS: usize = 50;

/// Opens, refreshes or closes the session of a scale set that exists.
pub(crate) fn session(world: &mut World, set: u64, id: Option<&str>, request: &Request) -> Handled {
    let (statistics, settings) = (world.statistics(set), &world.settings);
    let slot = &mut world.sets.get_mut(&set).ok_or_else(scale_set_not_found)?.session;
    slot.take_if(|session| session.polls == 0 && session.used_at.elapsed() > settings.session_lingers);
    let session = match (request.method.as_str(), id, &mut *slot) {
        ("POST", None, Some(_)) => {
            return Err(exception(409, "RunnerScaleSetSessionConflict", "The scale set already has an active session"));
        }
        ("POST", None, None) if request.json()?["ownerName"].is_string() => slot.insert(Session {
            id: secret("5e55-"),
            capacity: None,
            token: String::new(),
            polls: 0,
            used_at: Instant::now(),
        }),
        ("PATCH", Some(id), Some(session)) if session.id == id => session,
        ("DELETE", Some(id), Some(session)) if session.id == id => {
            *slot = None;
            return Ok(Reply(204, Value::Null));
        }
        _ => return Err(exception(404, "RunnerScaleSetSessionNotFound", "No session was found")),
    };
    session.token = secret("queue_");
    let url = format!("{}/queue/{set}?sessionId={}", settings.public_url, session.id);
    let body = json!({
        "sessionId": session.id,
        "messageQueueUrl": url,
        "messageQueueAccessToken": session.token,
        "statistics": statistics,
    });
    Ok(Reply(200, body))
}

/// The scale set's ID, and its session if the request has that session's token.
fn authenticate<'a>(world: &'a mut World, set: &str, request: &Request) -> Result<(u64, &'a mut Session), Reply> {
    let set = set.parse().ok().and_then(|id| world.sets.get_mut(&id)).ok_or_else(scale_set_not_found)?;
    let session = set.session.as_mut().filter(|session| session.token == request.token("Bearer"));
    Ok((set.id, session.ok_or_else(|| refuse(401, "The message queue token is not valid"))?))
}

/// Keeps a session from lapsing while a client waits on it.
struct Polling<'a>(&'a Shared, u64, String);

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        let mut world = self.0.world.lock();
        if let Some(session) =
            world.sets.get_mut(&self.1).and_then(|set| set.session.as_mut()).filter(|it| it.id == self.2)
        {
            (session.polls, session.used_at) = (session.polls - 1, Instant::now());
        }
    }
}

pub(crate) async fn poll(shared: &Shared, set: &str, request: &Request) -> Handled {
    let (_polling, deadline) = {
        let world = &mut *shared.world.lock();
        let deadline = tokio::time::Instant::now() + world.settings.poll_for;
        let (set, session) = authenticate(world, set, request)?;
        session.capacity = request.header("x-scalesetmaxcapacity").and_then(|it| it.parse().ok());
        let accepts = request.header("accept") == Some("application/json; api-version=6.0-preview");
        if session.capacity.is_none() || !accepts || request.query.get("sessionId") != Some(&session.id) {
            return Err(refuse(400, "The capacity, the Accept header or the session's ID is missing"));
        }
        session.polls += 1;
        (Polling(shared, set, session.id.clone()), deadline)
    };
    loop {
        let changed = shared.changed.notified();
        if let Some(message) = next_message(&mut shared.world.lock(), set, request)? {
            return Ok(Reply(200, message));
        }
        if timeout_at(deadline, changed).await.is_err() {
            return Ok(Reply(202, Value::Null));
        }
    }
}

fn next_message(world: &mut World, set: &str, request: &Request) -> Result<Option<Value>, Reply> {
    let (set, _) = authenticate(world, set, request)?;
    let (statistics, id) = (world.statistics(set), world.next_id());
    let set = world.sets.get_mut(&set).ok_or_else(scale_set_not_found)?;
    if set.delivered.is_none() && !set.items.is_empty() {
        let body = set.items.drain(..set.items.len().min(MAX_ITEMS)).collect::<Value>().to_string();
        set.delivered = Some(json!({
            "messageId": id,
            "messageType": "RunnerScaleSetJobMessages",
            "statistics": statistics,
            "body": body,
        }));
    }
    Ok(set.delivered.clone())
}

pub(crate) fn acknowledge(world: &mut World, set: &str, message: &str, request: &Request) -> Handled {
    let (set, session) = authenticate(world, set, request)?;
    if request.query.get("sessionId") != Some(&session.id) {
        return Err(refuse(400, "The session's ID is missing"));
    }
    world
        .sets
        .entry(set)
        .and_modify(|set| _ = set.delivered.take_if(|it| it["messageId"].as_u64() == message.parse().ok()));
    Ok(Reply(204, Value::Null))
}

pub(crate) fn acquire(world: &mut World, set: &str, request: &Request) -> Handled {
    let (set, _) = authenticate(world, set, request)?;
    let mut ids: Vec<u64> =
        serde_json::from_value(request.json()?).map_err(|_| refuse(400, "Expected an array of request IDs"))?;
    ids.retain(|id| world.jobs.iter().any(|job| job.id == *id && job.set == set && job.state == JobState::Available));
    ids.iter().for_each(|id| world.set_job_state(*id, JobState::Assigned));
    Ok(Reply(200, json!({"count": ids.len(), "value": ids})))
}
