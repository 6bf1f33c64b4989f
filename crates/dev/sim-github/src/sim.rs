//! The handle that tests hold.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use aws_lc_rs::encoding::AsDer;
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::Utc;
use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::Notify, task::JoinSet};

use crate::{
    Job, JobState, LoggedRequest, Runner, ScaleSet, Settings,
    auth::APP_KEY,
    http::serve,
    world::{Fault, Grant, Shared, World, secret},
};

/// How many bytes of a PKCS#8 key of this size come before the PKCS#1 key in it.
const PKCS8_HEADER: usize = 26;

/// A running simulator. Clones share it, and it takes no more connections once the last one is dropped.
///
/// Its methods bypass the API, and log no request.
#[derive(Clone)]
pub struct Sim {
    url: String,
    shared: Arc<Shared>,
    _server: Arc<JoinSet<()>>,
}

impl Sim {
    /// Starts on a free loopback port, in the current Tokio runtime.
    pub async fn start() -> Result<Self> {
        Self::start_on(Ipv4Addr::LOCALHOST.into()).await
    }

    /// Starts on a free port of this address.
    pub async fn start_on(address: IpAddr) -> Result<Self> {
        let listener = TcpListener::bind((address, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let shared = Arc::new(Shared { world: Mutex::new(World::new(url.clone())), changed: Notify::new() });
        let (router, mut server) = (axum::Router::new().fallback(serve).with_state(shared.clone()), JoinSet::new());
        server.spawn(async move { _ = axum::serve(listener, router).await });
        Ok(Self { url, shared, _server: Arc::new(server) })
    }

    /// Where it listens, with no final slash. A config URL is this and a path such as `/acme`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The App's private key as PEM: PKCS#1, as GitHub gives it, and PKCS#8.
    pub fn app_key() -> Result<[String; 2]> {
        let der = APP_KEY.as_ref().and_then(|key| key.as_der().ok()).context("cannot make an RSA key")?;
        let pem = |label, der: &[u8]| {
            format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
        };
        Ok([pem("RSA PRIVATE KEY", &der.as_ref()[PKCS8_HEADER..]), pem("PRIVATE KEY", der.as_ref())])
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut World) -> T) -> T {
        let value = edit(&mut self.shared.world.lock());
        self.shared.changed.notify_waiters();
        value
    }

    /// Changes how it behaves.
    pub fn configure(&self, edit: impl FnOnce(&mut Settings)) {
        self.edit(|world| edit(&mut world.settings));
    }

    /// Issues another personal access token.
    pub fn add_token(&self) -> String {
        let token = secret("ghp_");
        self.edit(|world| world.tokens.insert(token.clone(), Grant::Personal));
        token
    }

    /// Ends the life of every administrator's token and every queue token.
    pub fn expire_tokens(&self) {
        self.edit(|world| {
            world.tokens.retain(|_, grant| !matches!(grant, Grant::Admin { .. }));
            world.sets.values_mut().flat_map(|set| &mut set.session).for_each(|it| it.token = secret("expired_"));
        });
    }

    /// Adds a runner group, and returns its ID.
    pub fn add_group(&self, name: &str) -> u64 {
        self.edit(|world| {
            world.groups.push(name.into());
            world.groups.len() as u64
        })
    }

    /// Adds a scale set to the default group of a scope such as `orgs/acme`, and returns its ID.
    pub fn add_set(&self, scope: &str, name: &str) -> u64 {
        self.edit(|world| world.add_set(scope, 1, name, vec![name.into()]))
    }

    /// Drops a scale set, as GitHub has been known to.
    pub fn delete_set(&self, id: u64) {
        self.edit(|world| world.sets.remove(&id));
    }

    /// Drops a scale set and gives its ID to a new one of this name, as a server may after a restore from a backup.
    pub fn reuse_set_id(&self, id: u64, name: &str) {
        self.edit(|world| {
            let Some(old) = world.sets.remove(&id) else { return };
            let new = world.add_set(&old.scope, 1, name, vec![name.into()]);
            let new = world.sets.remove(&new).map(|set| (id, ScaleSet { id, ..set }));
            world.sets.extend(new);
        });
    }

    /// Ends a scale set's session.
    pub fn end_session(&self, set: u64) {
        self.edit(|world| _ = world.sets.entry(set).and_modify(|set| set.session = None));
    }

    /// Queues a job for a scale set, and returns its ID.
    pub fn add_job(&self, set: u64, duration: Duration) -> u64 {
        self.edit(|world| {
            let (id, state) = ((1 << 40) + world.next_id(), JobState::Available);
            world.jobs.push(Job { id, set, duration, state, queued_at: Utc::now(), runner: None });
            world.set_job_state(id, state);
            id
        })
    }

    /// The scale set that a job with this `runs-on` goes to: the first that has all of its labels.
    pub fn set_for(&self, runs_on: &[&str]) -> Option<u64> {
        let has = |set: &ScaleSet, wanted: &str| set.labels.iter().any(|label| label.eq_ignore_ascii_case(wanted));
        self.sets().iter().find(|set| runs_on.iter().all(|label| has(set, label))).map(|set| set.id)
    }

    /// Assigns a queued job to its scale set, as if a listener had acquired it.
    pub fn assign_job(&self, id: u64) {
        self.edit(|world| world.set_job_state(id, JobState::Assigned));
    }

    /// Ends a job now, as if it had run its course or been canceled. Its agent exits when it next checks.
    pub fn end_job(&self, id: u64, state: JobState) {
        self.edit(|world| world.set_job_state(id, state));
    }

    /// Answers `status`, with no body, to requests with this method whose path has `text`. They are not carried out.
    ///
    /// A final `$` in `text` stands for the end of the path.
    pub fn fail(&self, method: &str, text: &str, status: u16) {
        self.inject(Fault::new(method, text, status));
    }

    /// As [`fail`](Self::fail), for the next `times` such requests.
    pub fn fail_times(&self, times: u32, method: &str, text: &str, status: u16) {
        self.inject(Fault { remaining: Some(times), ..Fault::new(method, text, status) });
    }

    /// As [`fail`](Self::fail), for the next such request, with a `Retry-After` of so many seconds.
    pub fn throttle(&self, method: &str, text: &str, status: u16, seconds: u64) {
        self.inject(Fault { remaining: Some(1), retry_after: Some(seconds), ..Fault::new(method, text, status) });
    }

    /// As [`fail`](Self::fail), but they are carried out first.
    pub fn commit_then_fail(&self, method: &str, text: &str, status: u16) {
        self.inject(Fault { commits: true, ..Fault::new(method, text, status) });
    }

    fn inject(&self, fault: Fault) {
        self.edit(|world| world.faults.push(fault));
    }

    /// Removes every fault.
    pub fn clear_faults(&self) {
        self.edit(|world| world.faults.clear());
    }

    /// Every scale set, oldest first.
    pub fn sets(&self) -> Vec<ScaleSet> {
        self.shared.world.lock().sets.values().cloned().collect()
    }

    /// Every registered runner, oldest first.
    pub fn runners(&self) -> Vec<Runner> {
        self.shared.world.lock().runners.values().cloned().collect()
    }

    /// Every job, oldest first.
    pub fn jobs(&self) -> Vec<Job> {
        self.shared.world.lock().jobs.clone()
    }

    /// The requests so far, in the order in which they were answered.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.shared.world.lock().log.clone()
    }
}
