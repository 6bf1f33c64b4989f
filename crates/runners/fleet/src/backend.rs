//! What a CI server's back end implements.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use async_trait::async_trait;
use prometheus_client::registry::Registry;
use runners_api_types::fleet::FleetSpec;
use serde_json::Value;

use crate::{Fleet, Leftover, Listener, Vacated};

/// The content of a member's Secret. It is never logged.
pub type Data = BTreeMap<String, String>;

/// One kind of CI server.
pub trait Backend: Send + Sync + 'static {
    /// The pool for a fleet, if its spec is for this server. It is kept for as long as the fleet and the process live.
    fn pool(&self, spec: &FleetSpec) -> Option<Box<dyn Pool>>;

    /// Adds its own metrics. Called once, at start.
    fn register_metrics(&self, _registry: &mut Registry) {}
}

/// One fleet's place in the CI server.
///
/// Each pass calls [`connect`](Self::connect) and then, unless the fleet is being deleted, [`ensure`](Self::ensure).
/// Members are removed even when those fail. The process may die after any call, so each must be safe to repeat.
///
/// A `seat` is a name for one member that no other ever has.
#[async_trait]
pub trait Pool: Send + Sync {
    /// Reads what the spec names, such as credentials. It changes nothing in the CI server.
    async fn connect(&mut self, fleet: &mut Fleet<'_>) -> Result<()>;

    /// Makes the CI server ready for pods, and describes them. After an error none is started.
    async fn ensure(&mut self, fleet: &mut Fleet<'_>) -> Result<Blueprint>;

    /// The latest that are known, even after a failure. There must be some once [`ensure`](Self::ensure) has succeeded.
    fn keys(&self) -> Option<Keys>;

    /// Whether the CI server has said that what the listener serves is gone. Its ID may be someone else's by now.
    fn is_vacant(&self) -> bool {
        false
    }

    /// Whether a pod is available only once a [`Census`] lists it.
    fn lists_agents(&self) -> bool {
        false
    }

    /// What reads demand, if this fleet needs that. Called after [`ensure`](Self::ensure) has succeeded.
    fn listener(&self, fleet: &Fleet<'_>) -> Result<Option<Box<dyn Listener>>>;

    /// What the CI server calls the agent in a seat.
    fn agent(&self, seat: &str) -> String {
        seat.into()
    }

    /// Asks about the fleet's agents. `None` if there is no asking.
    async fn census(&self) -> Result<Option<Census>> {
        Ok(None)
    }

    /// Every agent of this fleet that the CI server has a record of, if a restore may have lost some of their members.
    ///
    /// It is asked until it has answered once, and again before [`teardown`](Self::teardown).
    async fn agents_after_restore(&self, fleet: &Fleet<'_>) -> Result<BTreeSet<String>>;

    /// Deletes the record of an agent that has no member, unless it has a job that this would end.
    async fn remove(&self, fleet: &Fleet<'_>, leftover: &Leftover) -> Result<()>;

    /// Registers a member, and returns its Secret's content. `None` if the seat was registered before.
    async fn enroll(&self, seat: &str) -> Result<Option<Data>>;

    /// Gives an earlier template's Secret the present [credential](Keys::credential).
    fn rekey(&self, data: Data) -> Result<Data> {
        Ok(data)
    }

    /// Comes before a pod is deleted, which waits for [`Release::Done`]. The seat may never have been registered.
    async fn release(&self, _fleet: &Fleet<'_>, _seat: &str) -> Result<Release> {
        Ok(Release::Done)
    }

    /// Tidies up once the pod has gone. It is given up after a few failures, so nothing may depend on it.
    async fn forget(&self, _seat: &str, _data: &Data) -> Result<()> {
        Ok(())
    }

    /// Removes what [`ensure`](Self::ensure) made, once no member is left. Returns why it has to wait, if it does.
    async fn teardown(&mut self, _fleet: &mut Fleet<'_>, _: &Vacated) -> Result<Option<String>> {
        Ok(None)
    }
}

/// Where pods sign in, and with what. Only digests of them are kept.
pub struct Keys {
    /// The server, and the runner or scale set there. A change is a rollout.
    pub identity: String,
    /// What all pods share, if anything. A change locks the old ones out, so they go at once.
    pub credential: String,
}

/// What a fleet's pods are made from.
pub struct Blueprint {
    /// Whatever goes into members' Secrets besides the [`Keys`]. A change is a rollout. Only its digest is kept.
    pub settings: String,
    /// The default pod spec, given the name of the member's Secret. It has the container [`RUNNER`](crate::RUNNER).
    pub pod: Box<dyn Fn(&str) -> Value + Send + Sync>,
    /// The rules of the pods' Role. With `None` it starts empty, and others may add to it.
    pub rules: Option<Value>,
    /// Whether a pod exits after one job.
    pub one_job: bool,
    /// Whether the listener hears of every job. If so, a pod that exits without one has failed.
    pub reports_jobs: bool,
    /// An exit code that no new pod of this revision would avoid, and what to tell the user.
    pub fatal_exit: Option<(i64, &'static str)>,
    /// Why pods get no jobs however well they run: a condition's reason, and its message.
    pub hindrance: Option<(&'static str, &'static str)>,
}

/// What the CI server says about a fleet's [agents](Pool::agent).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Census {
    /// Those that have made contact.
    pub listed: BTreeSet<String>,
    /// Those that have a job.
    pub busy: BTreeSet<String>,
    /// Those that have lately finished their one job.
    pub done: BTreeSet<String>,
}

/// Whether a pod may be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// It may: it gets no more jobs, or finishes the one that it has before it exits.
    Done,
    /// It has a job, which deleting it would kill.
    Busy,
}
