//! Lists and watches a kind, and waits quietly while its CRD is not installed.
//!
//! This stands in for kube's `watcher`, which has no deadline on its list and does not list again after a watch is
//! refused, so it cannot follow a CRD that comes and goes.

use std::{pin::pin, time::Duration};

use futures::{AsyncBufReadExt, StreamExt};
use kube::core::params::ListParams;
use longeron_core::plan::backoff;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::{Api, ApiError, Filter, Key, Object};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// How long past its end a watch may stay open before the connection is taken to be dead.
const OVERRUN: Duration = Duration::from_secs(15);
/// How long a kind that has a CRD, but is not served, may hold up the start of a process.
const STARTUP_WAIT: Duration = Duration::from_secs(10);

/// Receives what a list and a watch report.
pub(super) trait Handler: Sync {
    fn source(&self) -> (&Api, &Filter);

    /// Lists the kind, and returns the version to watch from.
    fn list(&self) -> impl Future<Output = Result<String, ApiError>> + Send;

    fn on_event(&self, object: Object, exists: bool);

    /// The kind has no CRD.
    fn on_crd_missing(&self);

    /// The kind is not served, and the process should start without it. Its objects may all still exist.
    fn on_not_served(&self);
}

pub(super) async fn list_and_watch(handler: &impl Handler) {
    let (api, filter) = handler.source();
    let selector = filter.selector();
    let (started, mut position, mut failures) = (Instant::now(), None::<String>, 0);
    loop {
        let began = Instant::now();
        let result = match &mut position {
            Some(position) => {
                let on_event = |object, exists| handler.on_event(object, exists);
                events(api, filter.namespace(), &selector, position, on_event).await
            }
            None => match handler.list().await {
                Ok(version) => {
                    position = Some(version);
                    continue;
                }
                Err(error) => await_installation(handler, error, started).await,
            },
        };
        if let Err(error) = result {
            match error.code {
                Some(404 | 410) => {}
                // The API server's answer for a moment after a CRD is installed.
                Some(429) if error.message.contains("initializing") => {
                    info!(resource = api.crd_name(), %error, "Waiting for the API server's cache");
                }
                _ => warn!(resource = api.crd_name(), %error, "Cannot watch"),
            }
            // The version can be watched from again only if the connection broke without a reply.
            position = position.filter(|_| error.code.is_none());
        }
        failures = if began.elapsed() > Duration::from_secs(1) { 0 } else { failures + 1 };
        sleep(backoff(FIRST_RETRY, failures)).await;
    }
}

/// Returns once a list is worth another try. A role may lack an inactive kind, so 403 can mean "not installed" too.
///
/// Only the absence of its CRD empties a kind's cache.
async fn await_installation(handler: &impl Handler, error: ApiError, started: Instant) -> Result<(), ApiError> {
    let (api, _) = handler.source();
    if api.resource.group.is_empty() || !(error.is_not_served() || error.is_forbidden()) {
        return Err(error);
    }
    let mut page = match api.own_crd().await {
        Ok(page) if page.items.is_empty() => page,
        crd => {
            // Without the right to list CRDs, a kind that was never installed looks the same.
            if error.is_not_served() && (crd.is_err_and(|it| it.is_forbidden()) || started.elapsed() >= STARTUP_WAIT) {
                handler.on_not_served();
            }
            return Err(error);
        }
    };
    handler.on_crd_missing();
    let (crds, filter) = (Api::crds(api.client()).metadata_only(), Filter::Named(Key::new(None, &api.crd_name())));
    let selector = filter.selector();
    info!(resource = api.crd_name(), "Waiting for the CRD to be installed");
    let installed = tokio::sync::Notify::new();
    tokio::select! {
        result = events(&crds, None, &selector, &mut page.version, |_, _| installed.notify_one()) => result,
        () = installed.notified() => Ok(()),
    }
}

/// Follows one watch to its end, moving `position` along.
pub(super) async fn events(
    api: &Api,
    namespace: Option<&str>,
    selector: &ListParams,
    position: &mut String,
    mut on_event: impl FnMut(Object, bool),
) -> Result<(), ApiError> {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(rename = "type")]
        type_: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let (began, length) = (Instant::now(), Duration::from_secs(fastrand::u64(240..290)));
    let stream = api.watch(namespace, selector, position, length).await?;
    let mut lines = pin!(stream.lines());
    let follow = async {
        while let Some(line) = lines.next().await {
            let line = line.map_err(|error| ApiError::unanswered(format!("the watch was cut: {error}")))?;
            let event: Event = serde_json::from_str(&line).map_err(ApiError::undecodable)?;
            if event.type_ == "ERROR" {
                let status: kube::core::Status =
                    serde_json::from_str(event.object.get()).map_err(ApiError::undecodable)?;
                return Err(ApiError::new(status.code, status.message));
            }
            let object = Object::parse(event.object.get()).map_err(ApiError::undecodable)?;
            position.clone_from(&object.meta.resource_version);
            if event.type_ != "BOOKMARK" {
                on_event(object, event.type_ != "DELETED");
            }
        }
        Ok(())
    };
    timeout(length + OVERRUN, follow).await.unwrap_or(Ok(()))?;
    // When a CRD changes, its watches go on for a moment with the old schema, dropping new fields, and are then ended.
    if began.elapsed() < length - OVERRUN && !api.resource.group.is_empty() {
        return Err(ApiError::new(410, "the watch ended early"));
    }
    Ok(())
}
