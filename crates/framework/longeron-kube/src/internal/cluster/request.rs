//! Sends one request, with a deadline, and obeys `Retry-After`.
//!
//! kube's own calls drop a failed reply's headers. Its retry layer also repeats writes that may have taken effect.

use std::time::Duration;

use http::{Method, Request, header::RETRY_AFTER};
use kube::{client::Body, core::Status};
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use super::ApiError;

/// The deadline of an ordinary request.
pub(super) const DEADLINE: Duration = Duration::from_secs(15);
/// Priority and fairness asks for 32 s at most. A proxy could ask for anything.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Sends `request`, and gives the body of a successful reply to `read`. Each attempt has until `deadline` for both.
///
/// It always waits for as long as a `Retry-After` says. It then repeats the request if that is safe, and if the first
/// attempt was less than [`DEADLINE`] ago. After that the refusal is returned, since the caller's decision is too old.
/// The outer error is a missed deadline.
pub(super) async fn send<T, F: Future<Output = kube::Result<T>>>(
    client: &kube::Client,
    request: Request<Vec<u8>>,
    deadline: Duration,
    read: fn(Body) -> F,
) -> Result<kube::Result<T>, ApiError> {
    let began = Instant::now();
    loop {
        let (status, wait) = match within(deadline, attempt(client, request.clone(), read)).await? {
            Err(Failure::Deferred(status, wait)) => (status, wait),
            Err(Failure::Final(error)) => return Ok(Err(error)),
            Ok(reply) => return Ok(Ok(reply)),
        };
        debug!(code = status.code, ?wait, "Waiting, as the API server asks");
        sleep(jitter(wait)).await;
        // A write that failed with a 5xx may have taken effect.
        let is_safe = status.code == 429 || (request.method() == Method::GET && !is_too_large(&status.message));
        if !is_safe || began.elapsed() >= DEADLINE {
            return Ok(Err(kube::Error::Api(status)));
        }
    }
}

enum Failure {
    /// The server asks for a wait.
    Deferred(Box<Status>, Duration),
    Final(kube::Error),
}

async fn attempt<T, F: Future<Output = kube::Result<T>>>(
    client: &kube::Client,
    request: Request<Vec<u8>>,
    read: fn(Body) -> F,
) -> Result<T, Failure> {
    let (head, body) = client.send(request.map(Body::from)).await.map_err(Failure::Final)?.into_parts();
    if head.status.as_u16() < 400 {
        return read(body).await.map_err(Failure::Final);
    }
    let body = body.collect_bytes().await.map_err(Failure::Final)?;
    // Priority and fairness answers in plain text, as proxies do.
    let plain = || Status::failure(String::from_utf8_lossy(&body).trim(), "");
    let status = serde_json::from_slice(&body).unwrap_or_else(|_| plain()).with_code(head.status.as_u16()).boxed();
    let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Err(match retry_after(&status, seconds) {
        Some(wait) => Failure::Deferred(status, wait),
        None => Failure::Final(kube::Error::Api(status)),
    })
}

/// How long a failure asks the client to wait, in its `Retry-After` header or else in its `Status`.
pub(super) fn retry_after(status: &Status, header: Option<u64>) -> Option<Duration> {
    let in_status = status.details.as_ref().map(|it| u64::from(it.retry_after_seconds)).filter(|seconds| *seconds > 0);
    let seconds = header.or(in_status).filter(|_| status.code == 429 || status.code >= 500)?;
    Some(Duration::from_secs(seconds).clamp(Duration::from_millis(500), LONGEST_WAIT))
}

/// Whether a failure's message says that the server has not reached the version that the request named.
pub(super) fn is_too_large(message: &str) -> bool {
    message.contains("Too large resource version")
}

/// Lengthens a wait by up to a quarter, so that clients that failed together do not come back together.
pub fn jitter(wait: Duration) -> Duration {
    wait.mul_f64(1.0 + fastrand::f64() / 4.0)
}

/// Runs a call with the deadline of an ordinary request.
pub async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(within(DEADLINE, call).await??)
}

/// Runs a call to the API server with a deadline.
pub async fn within<T>(deadline: Duration, call: impl Future<Output = T>) -> Result<T, ApiError> {
    let late = |_| ApiError::unanswered(format!("the API server did not answer within {deadline:.0?}"));
    timeout(deadline, call).await.map_err(late)
}
