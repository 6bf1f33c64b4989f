//! Follows one watch request to its end.
//!
//! A quiet watch and a dead connection look alike, since the server sends a bookmark only if the version has moved. But
//! the server always ends a watch on time. So watches are short, and one that overruns has a dead connection.

use std::{io, ops::RangeInclusive, pin::pin, time::Duration};

use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::core::{Status, params::ListParams};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Api, ApiError, Object, jitter, request::retry_after};

/// The length of a watch, in seconds. With [`OVERRUN`] and a purge of dead connections, it must stay under 45 s.
const LENGTH: RangeInclusive<u64> = 30..=34;
/// How long past its end a watch may stay silent.
const OVERRUN: Duration = Duration::from_secs(3);
/// Allows for a server whose clock runs faster than ours.
const UNDERRUN: Duration = Duration::from_millis(250);

/// One watch request.
pub(super) struct Watch<'a> {
    pub(super) api: &'a Api,
    pub(super) namespace: Option<&'a str>,
    pub(super) selector: &'a ListParams,
    pub(super) length: Duration,
    /// How long the reply may take to begin.
    pub(super) deadline: Duration,
}

/// What a watch reports.
#[expect(clippy::large_enum_variant, reason = "an event is never stored")]
pub(super) enum Event {
    /// An object, and whether it still exists.
    Change(Object, bool),
    Bookmark,
}

/// How a watch that the server had accepted came to end.
pub(super) enum End {
    OnTime,
    /// The server or a proxy closed it, at another time than was asked.
    Untimely,
    /// The connection broke or went silent, or the server is overloaded.
    Cut(ApiError),
    /// It cannot go on from its version.
    Failed(ApiError),
}

impl<'a> Watch<'a> {
    pub(super) fn new(api: &'a Api, namespace: Option<&'a str>, selector: &'a ListParams) -> Self {
        let length = Duration::from_secs(fastrand::u64(LENGTH));
        // Some proxies keep back the start of a reply until its first event, or its end.
        Self { api, namespace, selector, length, deadline: length + OVERRUN }
    }

    /// Reports the events after `version`, and moves `version` along. An error means that the watch never began.
    pub(super) async fn follow(self, version: &mut String, mut report: impl FnMut(Event)) -> Result<End, ApiError> {
        let Self { api, namespace, selector, length, deadline } = self;
        let earliest = Instant::now() + length - UNDERRUN;
        let body = api.with_deadline(deadline).watch(namespace, selector, version, length).await?;
        let latest = Instant::now() + length + OVERRUN;
        let mut lines = pin!(body.into_data_stream().map_err(io::Error::other).into_async_read().lines());
        loop {
            // A backlog may keep a watch busy past its end.
            let line = match timeout_at(latest.max(Instant::now() + OVERRUN), lines.next()).await {
                Ok(Some(Ok(line))) => line,
                Ok(Some(Err(error))) => return Ok(End::cut(&error)),
                Ok(None) if (earliest..latest).contains(&Instant::now()) => return Ok(End::OnTime),
                Ok(None) => return Ok(End::Untimely),
                Err(_) => return Ok(End::cut(&"its connection went silent")),
            };
            match decode(&line, version) {
                Ok(Ok(event)) => report(event),
                Ok(Err(status)) => return Ok(End::with_status(*status).await),
                Err(error) if error.is_eof() => return Ok(End::cut(&"its last event is incomplete")),
                Err(error) => return Ok(End::Failed(ApiError::undecodable(error))),
            }
        }
    }
}

impl End {
    fn cut(why: &impl std::fmt::Display) -> Self {
        Self::Cut(ApiError::unanswered(format!("the watch was cut: {why}")))
    }

    async fn with_status(status: Status) -> Self {
        if let Some(wait) = retry_after(&status, None) {
            sleep(jitter(wait)).await;
        }
        let error = ApiError::new(status.code, status.message);
        if status.code == 429 { Self::Cut(error) } else { Self::Failed(error) }
    }
}

/// Decodes one line of a watch, and sets `version` to the event's. The inner error is one that the server reports.
fn decode(line: &str, version: &mut String) -> serde_json::Result<Result<Event, Box<Status>>> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(rename = "type")]
        type_: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let Line { type_, object } = serde_json::from_str(line)?;
    if type_ == "ERROR" {
        return serde_json::from_str(object.get()).map(Err);
    }
    let object = Object::parse(object.get())?;
    version.clone_from(&object.meta.resource_version);
    Ok(Ok(if type_ == "BOOKMARK" { Event::Bookmark } else { Event::Change(object, type_ != "DELETED") }))
}
