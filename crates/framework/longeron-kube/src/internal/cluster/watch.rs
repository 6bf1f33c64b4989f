//! Lists and watches a kind, and waits quietly while its CRD is not installed.
//!
//! This stands in for kube's `watcher`, which has no deadline on its list, takes five minutes to notice a dead
//! connection, and cannot follow a CRD that comes and goes or an etcd that is restored.

use std::{future::pending, sync::Arc, time::Duration};

use kube::core::params::ListParams;
use longeron_core::plan::backoff;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::{
    Api, ApiError, Filter, Object,
    freshness::Freshness,
    jitter,
    position::{Crd, Doubt, Position, Schema, Witness},
    request::{DEADLINE, is_too_large},
    stream::{End, Event, Watch},
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Lets a watch's connection get back to the pool, so that the next watch need not open another.
const RENEWAL_PAUSE: Duration = Duration::from_millis(5);
/// The first deadline for a request that may meet a dead connection. It leaves time for a purge of the pool.
const FIRST_DEADLINE: Duration = Duration::from_secs(4);
/// The first delay before another list of objects that the process runs without.
const FORBIDDEN_RETRY: Duration = Duration::from_secs(1);
/// How long the start of a process waits for a kind that has a CRD but is not served, or for a namespace's Role.
const STARTUP_WAIT: Duration = Duration::from_secs(10);

/// Receives what a list and a watch report.
pub(super) trait Handler: Sync {
    fn source(&self) -> (&Api, &Filter);

    /// Lists the kind, and returns the version to watch from. After a restore of etcd, versions may be lower than
    /// before.
    fn list(&self) -> impl Future<Output = Result<String, ApiError>> + Send;

    /// The object with the highest version in the last list, if the handler keeps objects.
    fn newest(&self) -> Option<Arc<Object>> {
        None
    }

    fn on_event(&self, object: Object, exists: bool);

    /// The kind has no CRD.
    fn on_crd_missing(&self);

    /// The kind is not served, and the process should start without it. Its objects may all still exist.
    fn on_not_served(&self);

    /// The filter is optional and its list is forbidden, so the process should start without its objects.
    fn on_forbidden(&self) {}
}

/// Keeps `handler` up to date until dropped.
pub(super) async fn list_and_watch(handler: &impl Handler) {
    let (api, filter) = handler.source();
    Reflector::new(handler, api, filter).run().await;
}

/// One list, and the watches that follow from it.
struct Reflector<'a, H> {
    handler: &'a H,
    api: &'a Api,
    filter: &'a Filter,
    selector: ListParams,
    freshness: Arc<Freshness>,
    started: Instant,
    /// `None` if a list is needed.
    position: Option<Position>,
    /// How many attempts have failed since a watch last worked.
    failures: u32,
    /// How many lists of an optional filter have been forbidden.
    refusals: u32,
}

impl<'a, H: Handler> Reflector<'a, H> {
    fn new(handler: &'a H, api: &'a Api, filter: &'a Filter) -> Self {
        let (selector, freshness) = (filter.selector(), Freshness::register(api.name()));
        Self {
            handler,
            api,
            filter,
            selector,
            freshness,
            started: Instant::now(),
            position: None,
            failures: 0,
            refusals: 0,
        }
    }

    async fn run(mut self) {
        loop {
            match self.list_or_watch().await {
                Ok(End::OnTime) => {
                    sleep(RENEWAL_PAUSE).await;
                    continue;
                }
                Ok(End::Untimely) => {}
                Ok(End::Cut(error) | End::Failed(error)) | Err(error) => self.log(&error),
            }
            sleep(jitter(backoff(FIRST_RETRY, self.failures))).await;
            self.failures = self.failures.saturating_add(1);
        }
    }

    /// Runs one watch, after a check or a list if it needs one.
    async fn list_or_watch(&mut self) -> Result<End, ApiError> {
        // An interruption suggests dead connections, so deadlines start short. They grow, in case the server is slow.
        let deadline = Some(backoff(FIRST_DEADLINE, self.failures.saturating_sub(1))).filter(|it| *it < DEADLINE);
        let api = self.api.with_deadline(deadline.unwrap_or(DEADLINE));
        let mut deadline = deadline.filter(|_| self.position.as_ref().is_some_and(|it| it.doubt > Doubt::Events));
        if let Some(position) = self.position.as_mut().filter(|it| it.doubt > Doubt::Events) {
            match position.check(&api, self.filter).await {
                Ok(None) => position.doubt = Doubt::None,
                Ok(Some(reason)) => {
                    info!(resource = api.name(), reason, "Listing again");
                    (self.position, deadline) = (None, None);
                }
                Err(error) => return Err(self.on_refusal(error)),
            }
        }
        let mut position = match self.position.take() {
            Some(position) => position,
            None => self.list(&api).await?,
        };
        let end = self.watch(&mut position, deadline).await;
        // With no view of the CRD, an untimely end is the only sign of a new schema.
        let is_suspect = matches!(end, Ok(End::Untimely)) && position.crd.schema == Schema::Unknown;
        self.position = (!is_suspect && !matches!(end, Ok(End::Failed(_)))).then_some(position);
        end.map_err(|error| self.on_refusal(error))
    }

    /// Decides what a failed request means for the position.
    fn on_refusal(&mut self, error: ApiError) -> ApiError {
        match (&mut self.position, error.code) {
            (None, _) | (_, Some(401 | 429)) => {}
            (Some(position), _) if error.is_transient() && !is_too_large(&error.message) => {
                position.doubt = Doubt::Outage;
            }
            _ => self.position = None,
        }
        error
    }

    /// Lists the kind, once it is installed. `checks` is for the requests that come before the list.
    async fn list(&mut self, checks: &Api) -> Result<Position, ApiError> {
        loop {
            let crd = Crd::of(checks).await?;
            match self.handler.list().await {
                Ok(version) => {
                    self.freshness.confirm();
                    let witness = self.handler.newest().map(|object| Witness::of(&object, true));
                    return Ok(Position { version, crd, witness, doubt: Doubt::None });
                }
                Err(error) => match self.await_installation(error).await {
                    Err(error) if error.is_forbidden() && self.may_go_without() => self.go_without(&error).await,
                    result => result?,
                },
            }
            sleep(jitter(backoff(FIRST_RETRY, self.failures))).await;
            self.failures = self.failures.saturating_add(1);
        }
    }

    /// A namespace's Role may have been created together with the process, so it gets time to take effect.
    fn may_go_without(&self) -> bool {
        self.filter.is_optional() && (self.filter.namespace().is_none() || self.started.elapsed() >= STARTUP_WAIT)
    }

    /// Lets the process run without the objects, and waits before it asks for them again.
    async fn go_without(&mut self, error: &ApiError) {
        let resource = self.api.name();
        match self.filter.namespace() {
            Some(namespace) => warn!(resource, namespace, %error, "Cannot watch"),
            // A share that has only Roles is meant to lack this right, so its cache does not count as stale.
            None => {
                if self.refusals == 0 {
                    info!(resource, "Running without a kind that this share may not list in the whole cluster");
                }
                self.freshness.confirm();
            }
        }
        self.freshness.excuse();
        self.handler.on_forbidden();
        sleep(backoff(FORBIDDEN_RETRY, self.refusals)).await;
        self.refusals = self.refusals.saturating_add(1);
    }

    /// Follows one watch, which has until `deadline` to begin, and notes in `position` what its end leaves in doubt.
    async fn watch(&mut self, position: &mut Position, deadline: Option<Duration>) -> Result<End, ApiError> {
        let Position { version, crd, witness, doubt } = position;
        let (began, mut had_events) = (Instant::now(), false);
        let mut watch = Watch::new(self.api, self.filter.namespace(), &self.selector);
        watch.deadline = deadline.unwrap_or(watch.deadline);
        let events = watch.follow(version, |event| {
            self.freshness.confirm();
            if let Event::Change(object, exists) = event {
                (*witness, had_events) = (Some(Witness::of(&object, exists)), true);
                self.handler.on_event(object, exists);
            }
        });
        let crd_change = async {
            if *doubt != Doubt::Events || !crd.may_have_changed(self.api).await {
                pending::<()>().await;
            }
        };
        let end = tokio::select! {
            biased;
            end = events => end?,
            () = crd_change => End::Untimely,
        };
        if began.elapsed() > Duration::from_secs(1) {
            self.failures = 0;
        }
        *doubt = match end {
            End::OnTime if had_events => Doubt::Events,
            End::OnTime => Doubt::None,
            _ => Doubt::Interruption,
        };
        if matches!(end, End::OnTime) {
            self.freshness.confirm();
        }
        Ok(end)
    }

    /// Returns once a list is worth another try. A role may lack an inactive kind, so 403 can mean "not installed" too.
    ///
    /// Only the absence of its CRD empties a kind's cache.
    async fn await_installation(&mut self, error: ApiError) -> Result<(), ApiError> {
        if self.api.resource.group.is_empty() || !(error.is_not_served() || error.is_forbidden()) {
            return Err(error);
        }
        let mut version = match self.api.own_crd().await {
            Ok(page) if page.items.is_empty() => page.version,
            crd => {
                // Without the right to list CRDs, a kind that was never installed looks the same.
                let is_overdue = crd.is_err_and(|it| it.is_forbidden()) || self.started.elapsed() >= STARTUP_WAIT;
                if error.is_not_served() && is_overdue {
                    self.freshness.excuse();
                    self.handler.on_not_served();
                }
                return Err(error);
            }
        };
        self.handler.on_crd_missing();
        info!(resource = self.api.name(), "Waiting for the CRD to be installed");
        let (crds, selector) = self.api.own_crd_source();
        let installed = tokio::sync::Notify::new();
        loop {
            self.freshness.confirm();
            let (began, watch) = (Instant::now(), Watch::new(&crds, None, &selector));
            let events = watch.follow(&mut version, |event| {
                if matches!(event, Event::Change(..)) {
                    installed.notify_one();
                }
            });
            let end = tokio::select! {
                end = events => end?,
                () = installed.notified() => End::Untimely,
            };
            if began.elapsed() > Duration::from_secs(1) {
                self.failures = 0;
            }
            match end {
                End::OnTime => sleep(RENEWAL_PAUSE).await,
                End::Untimely => return Ok(()),
                End::Cut(error) | End::Failed(error) => return Err(error),
            }
        }
    }

    fn log(&self, error: &ApiError) {
        match error.code {
            Some(404 | 410) => {}
            // The API server's answer while it fills its cache, as after a CRD is installed.
            Some(429) if error.message.contains("initializing") => {
                info!(resource = self.api.name(), %error, "Waiting for the API server's cache");
            }
            _ => warn!(resource = self.api.name(), %error, "Cannot watch"),
        }
    }
}

#[cfg(test)]
mod tests;
