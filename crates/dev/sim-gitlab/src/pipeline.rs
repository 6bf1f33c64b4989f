//! Handles one request: logs it, then applies the latency, any fault and the rate limit, and calls the API.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;

use crate::fault::{Answer, Commit, Fault};
use crate::state::{Shared, State};
use crate::wire::{Reply, Request};
use crate::world::World;
use crate::{bucket, control, git, graphql, rest};

enum Outcome {
    Reply(Reply),
    Drop,
    Hang,
}

/// An error makes hyper close the connection with no reply.
pub(crate) async fn serve(
    shared: Arc<Shared>,
    raw: http::Request<Incoming>,
) -> io::Result<http::Response<Full<Bytes>>> {
    let reply = answer(&shared, raw).await?;
    Ok(reply.into_response(shared.lock().world.now()))
}

async fn answer(shared: &Arc<Shared>, raw: http::Request<Incoming>) -> io::Result<Reply> {
    let request = match Request::read(raw, &shared.site).await {
        Ok(request) => request,
        Err(refusal) => return Ok(refusal),
    };
    if let Some(command) = request.path.strip_prefix("/-/sim/") {
        return Ok(control::handle(&mut shared.lock(), command, &request));
    }
    // Hyper cancels this future when the client leaves, but a real backend would carry on.
    match tokio::spawn(process(shared.clone(), request)).await? {
        Outcome::Reply(reply) => Ok(reply),
        Outcome::Drop => Err(io::ErrorKind::ConnectionAborted.into()),
        Outcome::Hang => std::future::pending().await,
    }
}

async fn process(shared: Arc<Shared>, request: Request) -> Outcome {
    let (ticket, fault, latency) = {
        let mut state = shared.lock();
        let (method, user) = (request.method.as_str(), sender(&state.world, &request));
        (state.log.arrived(method, &request.path, user), state.faults.take(method, &request.path, user), state.latency)
    };
    wait(latency).await;
    let outcome = match fault {
        None => Outcome::Reply(commit(&shared, &request)),
        Some(fault) => apply_fault(&shared, request, fault).await,
    };
    if let Outcome::Reply(reply) = &outcome {
        shared.lock().log.answered(ticket, reply.status);
    }
    outcome
}

async fn apply_fault(shared: &Arc<Shared>, request: Request, fault: Fault) -> Outcome {
    let real = match fault.commit {
        Commit::Never => None,
        Commit::First(delay) => Some(commit_after(delay, shared.clone(), request).await),
        Commit::Late(delay) => {
            tokio::spawn(commit_after(delay, shared.clone(), request));
            None
        }
    };
    match (fault.answer, real) {
        (Answer::Canned(reply), _) | (Answer::Real, Some(reply)) => {
            Outcome::Reply(fault.headers.into_iter().fold(reply, |reply, (name, value)| reply.header(name, value)))
        }
        (Answer::Hang, _) => Outcome::Hang,
        (Answer::Drop | Answer::Real, _) => Outcome::Drop,
    }
}

async fn commit_after(delay: Duration, shared: Arc<Shared>, request: Request) -> Reply {
    wait(delay).await;
    commit(&shared, &request)
}

/// Even a sleep of zero would last until the timer's next tick.
async fn wait(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

fn commit(shared: &Shared, request: &Request) -> Reply {
    let State { world, throttle, .. } = &mut *shared.lock();
    match throttle {
        Some(throttle) => throttle.guard(sender(world, request), world.now(), || dispatch(world, request)),
        None => dispatch(world, request),
    }
}

fn dispatch(world: &mut World, request: &Request) -> Reply {
    if let Some(key) = request.path.strip_prefix(&format!("/{}/", bucket::BUCKET)) {
        return bucket::handle(world, key, request);
    }
    match request.path.strip_prefix("/api/v4/") {
        _ if !request.under_sub_path => Reply::no_such_page(),
        Some(path) => rest::handle(world, path, request),
        None if request.path == "/api/graphql" => world.load_balanced(|world| graphql::handle(world, request)),
        None => git::handle(world, request).unwrap_or_else(Reply::no_such_page),
    }
}

/// The ID of the user whose token the request carries, whether or not the token will be accepted.
fn sender(world: &World, request: &Request) -> Option<u64> {
    let secret = request.private_token().or(request.bearer_token())?;
    world.accounts.token(secret).map(|token| token.user)
}
