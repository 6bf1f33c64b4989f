//! What the engine needs to know to put faults in the way of any controller.

use std::{process::Command, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{dialect::Dialect, proxy::Tap};
use crate::{Identity, eventually_within};

/// One run of one story: the controllers to fault, what happens to them, and what must come of it.
///
/// [`Faults`](super::Faults) makes a fresh one for every run. It starts the controllers, calls
/// [`prepare`](Self::prepare), sets the fault, calls [`begin`](Self::begin) and waits for the [`ending`](Self::ending).
/// Controllers that are not to be faulted belong to the lane.
#[expect(async_fn_in_trait, reason = "all runs share one task, so their futures need not be Send")]
pub trait Scenario {
    /// The controllers to fault, always in the same order. Called again whenever one of them is to be started.
    fn controllers(&self, stage: &Stage) -> Vec<Controller<'_>>;

    /// The service that the first controller calls, if its writes are to be faulted too.
    fn external(&self) -> Result<Option<External>> {
        Ok(None)
    }

    /// Brings things to where the story begins. Writes made until it returns are not faulted.
    async fn prepare(&mut self, stage: &Stage) -> Result<()>;

    /// Sets the story going, without waiting for the controllers.
    async fn begin(&self) -> Result<()>;

    /// Fails until the story has ended well, and then describes the end.
    ///
    /// Every run must end in the same shape as the clean one, so leave out names, IDs and times. This is polled.
    async fn ending(&self) -> Result<Value>;

    /// Called once, after the end. Returns what users can read, such as Events and status, each with a name for it.
    ///
    /// An error fails the run at once, so this is also the place for checks that no waiting could mend.
    async fn review(&self) -> Result<Vec<(&'static str, String)>>;

    /// Text that must show neither in the controllers' logs nor in what [`review`](Self::review) returns.
    fn secrets(&self) -> Vec<String>;

    /// Clears the lane for the next run. The controllers have been killed by then.
    async fn clean_up(&self) -> Result<()>;
}

/// How to run a controller.
#[derive(Debug)]
pub struct Controller<'a> {
    pub(super) name: &'static str,
    pub(super) identity: &'a Identity,
    pub(super) command: Command,
    pub(super) at_work: &'static str,
}

impl<'a> Controller<'a> {
    /// `command` is given a `KUBECONFIG` that leads through the proxy, and acts there as `identity`. Its
    /// `SSL_CERT_FILE` holds only the cluster's authority.
    pub fn new(name: &'static str, identity: &'a Identity, command: Command) -> Self {
        Self { name, identity, command, at_work: "Reconciling" }
    }

    /// Text that it logs once it is at work. The default is `Reconciling`, as Longeron's controllers say.
    #[must_use]
    pub fn at_work_on(self, at_work: &'static str) -> Self {
        Self { at_work, ..self }
    }
}

/// A service outside the cluster. The controller must reach it at [`Stage::external_url`].
pub struct External {
    pub(super) upstream: kube::Client,
    pub(super) dialect: Dialect,
}

impl External {
    /// The server at an `http://` address with no path. `is_write` is given each request's method and path.
    pub fn http(url: &str, is_write: fn(&str, &str) -> bool) -> Result<Self> {
        let mut config = kube::Config::new(url.parse()?);
        config.default_retry = false;
        // It needs none, and the system's are slow to load.
        config.root_cert = Some(Vec::new());
        Ok(Self { upstream: config.try_into()?, dialect: Dialect::Http { is_write } })
    }

    /// Another cluster, in which the controller acts as `identity` and needs no credentials of its own.
    pub fn kubernetes(identity: &Identity) -> Result<Self> {
        Ok(Self { upstream: identity.client()?, dialect: Dialect::Kubernetes })
    }
}

/// The surroundings of one run.
pub struct Stage {
    pub(super) tap: Arc<Tap>,
    pub(super) external_url: Option<String>,
    pub(super) troubles_watches: bool,
    pub(super) patience: Duration,
}

impl Stage {
    /// The `http://` address that stands for the [external service](Scenario::external), if there is one.
    pub fn external_url(&self) -> Option<&str> {
        self.external_url.as_deref()
    }

    /// Whether this run troubles watches. If so, turn polling off: it would make up for a lost wake-up.
    pub fn troubles_watches(&self) -> bool {
        self.troubles_watches
    }

    /// Waits until `check` passes both before and after a `period` in which the controllers write nothing.
    pub async fn await_quiet<T>(&self, period: Duration, check: impl AsyncFn() -> Result<T>) -> Result<T> {
        eventually_within(self.patience, "a good end", async || {
            let since = Instant::now();
            check().await?;
            sleep(period).await;
            if let Some(writer) = self.tap.writer_since(since) {
                bail!("the {writer} keeps writing");
            }
            check().await
        })
        .await
    }
}
