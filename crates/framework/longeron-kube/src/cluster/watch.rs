//! Keeps a [`Store`] current, and waits quietly for a kind that is not installed.
//!
//! This stands in for kube's `watcher`, which has no deadline on its list and does not list again after a watch is
//! refused, so it cannot follow a CRD that comes and goes.

use std::{collections::HashSet, pin::pin, sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, StreamExt};
use longeron_core::plan::backoff;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use super::{
    Api, ApiError, Filter, Key, Object, Store,
    api::{PAGE, is_name},
    object::version,
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// How long past its end a watch may stay open before the connection is taken to be dead.
const OVERRUN: Duration = Duration::from_secs(15);
/// How long a kind that has a CRD, but is not served, may hold up the start of a process.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a watch feeds.
pub(super) trait Follower: Sync {
    fn source(&self) -> (&Api, &Filter);

    /// Catches up, and returns the version to watch from.
    fn list(&self) -> impl Future<Output = Result<String, ApiError>> + Send;

    fn on_event(&self, object: Object, exists: bool);

    /// The kind has no CRD.
    fn on_absence(&self);

    /// The kind is not served, and waiting is of no use. Its objects may all still exist.
    fn on_outage(&self);
}

impl Store {
    /// Lists and watches until dropped.
    pub async fn run(self: Arc<Self>) {
        // The read of such a name reports it.
        if !matches!(&self.filter, Filter::Named(key) if !is_name(&key.name)) {
            follow(&*self).await;
        }
    }

    /// Until the kind has been listed, takes in the objects that a field selector matches, however late in the list
    /// they come. It is only a short cut, so it looks at one page of those that exist, and gives up at the first error.
    pub async fn run_ahead(&self, fields: &str) {
        let (api, selector) = (&self.api, ("fieldSelector", fields));
        // A watch from version 0 would need no list, but Kubernetes 1.34 refuses one on an older etcd.
        let feed = async {
            let mut page = api.cached_page(selector).await?;
            page.items.into_iter().for_each(|object| drop(self.offer(object)));
            events(api, None, selector, &mut page.version, |object, exists| drop(exists.then(|| self.offer(object))))
                .await
        };
        tokio::select! {
            biased;
            () = self.settled() => {}
            Err(error) = feed => debug!(resource = api.crd_name(), %error, "Cannot look ahead of the list"),
        }
    }
}

impl Follower for Store {
    fn source(&self) -> (&Api, &Filter) {
        (&self.api, &self.filter)
    }

    async fn list(&self) -> Result<String, ApiError> {
        let (field, selector) = self.filter.selector();
        let (mut keys, mut next) = (HashSet::new(), None);
        self.list_begins();
        loop {
            let page = self.api.page(self.filter.namespace(), (field, &selector), PAGE, next.as_deref()).await?;
            for object in page.items {
                keys.insert(object.key());
                self.listed(object);
            }
            next = page.next;
            if next.is_none() {
                self.list_ended(&keys, version(&page.version));
                return Ok(page.version);
            }
        }
    }

    fn on_event(&self, object: Object, exists: bool) {
        self.watched(object, exists);
    }

    fn on_absence(&self) {
        self.list_ended(&HashSet::new(), u64::MAX);
    }

    fn on_outage(&self) {
        self.settle();
    }
}

pub(super) async fn follow(follower: &impl Follower) {
    let (api, filter) = follower.source();
    let (field, selector) = filter.selector();
    let (started, mut position, mut failures) = (Instant::now(), None::<String>, 0);
    loop {
        let began = Instant::now();
        let result = match &mut position {
            Some(position) => {
                let on_event = |object, exists| follower.on_event(object, exists);
                events(api, filter.namespace(), (field, &selector), position, on_event).await
            }
            None => match follower.list().await {
                Ok(version) => {
                    position = Some(version);
                    continue;
                }
                Err(error) => await_installation(follower, error, started).await,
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
            // Only a broken connection leaves the position good.
            position = position.filter(|_| error.code.is_none());
        }
        failures = if began.elapsed() > Duration::from_secs(1) { 0 } else { failures + 1 };
        sleep(backoff(FIRST_RETRY, failures)).await;
    }
}

/// Returns once a list is worth another try. A role may lack an inactive kind, so 403 can mean "not installed" too.
///
/// Only the absence of its CRD empties a kind's cache.
async fn await_installation(follower: &impl Follower, error: ApiError, started: Instant) -> Result<(), ApiError> {
    let (api, _) = follower.source();
    if api.resource.group.is_empty() || !(error.is_not_served() || error.is_forbidden()) {
        return Err(error);
    }
    let mut page = match api.own_crd().await {
        Ok(page) if page.items.is_empty() => page,
        crd => {
            // Without the right to list CRDs, a kind that was never installed looks the same.
            if error.is_not_served() && (crd.is_err_and(|it| it.is_forbidden()) || started.elapsed() >= PATIENCE) {
                follower.on_outage();
            }
            return Err(error);
        }
    };
    follower.on_absence();
    let (crds, filter) = (Api::crds(api.client()).metadata_only(), Filter::Named(Key::new(None, &api.crd_name())));
    let (field, selector) = filter.selector();
    info!(resource = api.crd_name(), "Waiting for the CRD to be installed");
    let installed = tokio::sync::Notify::new();
    tokio::select! {
        result = events(&crds, None, (field, &selector), &mut page.version, |_, _| installed.notify_one()) => result,
        () = installed.notified() => Ok(()),
    }
}

/// Follows one watch to its end, moving `position` along.
async fn events(
    api: &Api,
    namespace: Option<&str>,
    selector: (&str, &str),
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
            let event: Event = serde_json::from_str(&line).map_err(ApiError::garbled)?;
            if event.type_ == "ERROR" {
                let status: kube::core::Status = serde_json::from_str(event.object.get()).map_err(ApiError::garbled)?;
                return Err(ApiError::new(status.code, status.message));
            }
            let object = Object::parse(event.object.get()).map_err(ApiError::garbled)?;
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
