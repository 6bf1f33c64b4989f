//! Handles one request: applies any fault, routes it and logs it.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::Value;

use crate::{
    auth, queue, service,
    wire::{Handled, Reply, Request, refuse},
    world::{LoggedRequest, Shared},
};

pub(crate) async fn serve(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    let (request, path) = (Request { method: method.to_string(), query, headers, body }, uri.path());
    let latency = shared.world.lock().settings.latency;
    if !latency.is_zero() && !path.starts_with("/-/") {
        tokio::time::sleep(latency).await;
    }
    let (fault, retry_after) = {
        let mut world = shared.world.lock();
        let mut active = world.faults.iter_mut().filter(|it| it.remaining != Some(0));
        let fault = active.find(|it| it.method == request.method && format!("{path}$").contains(&it.text));
        let effects = fault.map(|fault| {
            fault.remaining = fault.remaining.map(|times| times - 1);
            ((fault.status, fault.commits), fault.retry_after)
        });
        effects.unzip()
    };
    let Reply(status, body) = match fault {
        Some((status, false)) => Reply(status, Value::Null),
        _ => {
            let real = route(&shared, path, &request).await.unwrap_or_else(|refusal| refusal);
            fault.map_or(real, |(status, _)| Reply(status, Value::Null))
        }
    };
    if !path.starts_with("/-/") {
        shared.world.lock().log.push(LoggedRequest { method: request.method, path: path.into(), status });
    }
    if method != Method::GET && !(status == 204 && path.ends_with("/take")) {
        shared.changed.notify_waiters();
    }
    let mark = if path.starts_with("/service/") || path.starts_with("/queue/") { "\u{feff}" } else { "" };
    let body = if body.is_null() { String::new() } else { format!("{mark}{body}") };
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after = retry_after.flatten().map(|seconds| [("retry-after", seconds.to_string())]);
    (status, [("content-type", "application/json")], retry_after, body).into_response()
}

async fn route(shared: &Shared, path: &str, request: &Request) -> Handled {
    let segments: Vec<_> = path.split('/').skip(1).collect();
    if let ("GET", ["queue", set]) = (request.method.as_str(), &segments[..]) {
        return queue::poll(shared, set, request).await;
    }
    let world = &mut *shared.world.lock();
    match (request.method.as_str(), &segments[..]) {
        ("POST", ["api", "v3", rest @ ..]) => auth::handle(world, rest, request),
        (_, ["service", "_apis", rest @ ..]) => service::handle(world, rest, request),
        ("DELETE", ["queue", set, message]) => queue::acknowledge(world, set, message, request),
        ("POST", ["-", "agent", action]) => service::for_agent(world, action, request),
        _ => Err(refuse(404, "Not Found")),
    }
}
