//! What the engine needs to know to inject faults into any controller.

use std::{net::SocketAddr, process::Command, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{protocol::Protocol, proxy::Interceptor, tcp::WriteLabel};
use crate::{Identity, eventually_within};

/// One run of one story: the controllers to fault, what happens to them, and how it must end.
///
/// [`Faults`](super::Faults) makes a fresh one for every run. It starts the controllers, calls
/// [`prepare`](Self::prepare), sets the fault, calls [`begin`](Self::begin) and waits for the
/// [`ending`](Self::ending). Run controllers that should not be faulted as part of the environment.
#[expect(async_fn_in_trait, reason = "all runs share one task, so their futures need not be Send")]
pub trait Scenario {
    /// The controllers to fault, always in the same order. Called again whenever one of them is to be started.
    fn controllers(&self, context: &Stage) -> Vec<Controller<'_>>;

    /// The service that the first controller calls, if its writes are to be faulted too.
    fn external(&self) -> Result<Option<External>> {
        Ok(None)
    }

    /// As [`Faults::writes_vary`](super::Faults::writes_vary), for this story alone.
    fn writes_vary(&self) -> bool {
        false
    }

    /// Sets up what must exist before the story begins. Writes made until it returns are not faulted.
    async fn prepare(&mut self, context: &Stage) -> Result<()>;

    /// Makes the change that starts the story, without waiting for the controllers.
    async fn begin(&self) -> Result<()>;

    /// Fails until the story has ended as it should, and then describes the end state.
    ///
    /// Every run must return the same value as the clean run, so leave out names, IDs and times. This is polled.
    async fn ending(&self) -> Result<Value>;

    /// Called once, after the end. Returns what users can read, such as Events and status, each with a name for it.
    ///
    /// An error fails the run at once, so this is also the place for checks that should not be retried.
    async fn review(&self) -> Result<Vec<(&'static str, String)>>;

    /// Text that must show neither in the controllers' logs nor in what [`review`](Self::review) returns.
    fn secrets(&self) -> Vec<String>;

    /// Clears the environment for the next run. The controllers have been killed by then.
    async fn clean_up(&self) -> Result<()>;
}

/// How to run a controller.
#[derive(Debug)]
pub struct Controller<'a> {
    pub(super) name: &'static str,
    pub(super) identity: &'a Identity,
    pub(super) command: Command,
    pub(super) ready_message: &'static str,
}

impl<'a> Controller<'a> {
    /// `command` is given a `KUBECONFIG` that leads through the proxy, and acts there as `identity`. Its
    /// `SSL_CERT_FILE` holds only the cluster's authority.
    pub fn new(name: &'static str, identity: &'a Identity, command: Command) -> Self {
        Self { name, identity, command, ready_message: "Reconciling" }
    }

    /// Text that the controller logs once it is ready. The default is `Reconciling`, which Longeron's controllers log.
    #[must_use]
    pub fn at_work_on(self, ready_message: &'static str) -> Self {
        Self { ready_message, ..self }
    }
}

/// A service outside the cluster. The controller must reach it at [`Stage::external_url`].
pub struct External(pub(super) Upstream);

pub(super) enum Upstream {
    Http(kube::Client, Protocol),
    Tcp(SocketAddr, WriteLabel),
}

impl External {
    /// The server at an `http://` address with no path. `is_write` is given each request's method and path.
    pub fn http(url: &str, is_write: fn(&str, &str) -> bool) -> Result<Self> {
        let mut config = kube::Config::new(url.parse()?);
        config.default_retry = false;
        // Plain HTTP needs no CAs, and the system's are slow to load.
        config.root_cert = Some(Vec::new());
        Ok(Self(Upstream::Http(config.try_into()?, Protocol::Http { is_write })))
    }

    /// A server that speaks any protocol in which the client sends a request and waits for the reply, without TLS.
    ///
    /// `write_label` is given each request. For one that changes something it returns a name, such as `CREATE ROLE`,
    /// which must be the same in every run. A write is refused by closing its connection.
    pub fn tcp(address: SocketAddr, write_label: fn(&[u8]) -> Option<String>) -> Self {
        Self(Upstream::Tcp(address, write_label))
    }

    /// Another cluster, in which the controller acts as `identity` and needs no credentials of its own.
    pub fn kubernetes(identity: &Identity) -> Result<Self> {
        Ok(Self(Upstream::Http(identity.client()?, Protocol::Kubernetes)))
    }
}

/// What a [`Scenario`] can learn about the run that it is part of.
pub struct Stage {
    pub(super) interceptor: Arc<Interceptor>,
    pub(super) external_url: Option<String>,
    pub(super) has_watch_fault: bool,
    pub(super) timeout: Duration,
}

impl Stage {
    /// The `http://` or `tcp://` address of the proxy for the [external service](Scenario::external), if there is one.
    pub fn external_url(&self) -> Option<&str> {
        self.external_url.as_deref()
    }

    /// Whether this run delays, cuts or expires watches. If so, turn polling off, since it would hide a lost event.
    pub fn troubles_watches(&self) -> bool {
        self.has_watch_fault
    }

    /// Waits until `check` passes both before and after a `period` in which the controllers write nothing.
    pub async fn await_quiet<T>(&self, period: Duration, check: impl AsyncFn() -> Result<T>) -> Result<T> {
        eventually_within(self.timeout, "the story ends as it should", async || {
            let since = Instant::now();
            check().await?;
            sleep(period).await;
            if let Some(writer) = self.interceptor.writer_since(since) {
                bail!("the {writer} keeps writing");
            }
            check().await
        })
        .await
    }
}
