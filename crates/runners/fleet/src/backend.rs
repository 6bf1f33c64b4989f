//! What a CI server's back end implements.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::BoxFuture;
use k8s_openapi::api::rbac::v1::PolicyRule;
use prometheus_client::registry::Registry;
use runners_api_types::fleet::FleetSpec;
use serde_json::Value;

use crate::{Agents, Data, Drained, Fleet, Leftover, Listener, Login, Release};

/// A request to delete a record in the CI server. It borrows nothing, so that it can run between reconciles.
pub type Removal = BoxFuture<'static, Result<()>>;

/// One kind of CI server.
pub trait Backend: Send + Sync + 'static {
    /// The pool for a fleet, if its spec is for this server. It is kept for as long as the fleet and the process live.
    fn pool(&self, spec: &FleetSpec) -> Option<Box<dyn Pool>>;

    /// Adds its own metrics. Called once, at start.
    fn register_metrics(&self, _registry: &mut Registry) {}
}

/// One fleet's client of the CI server.
///
/// Each reconcile calls [`connect`](Self::connect) and then, unless the fleet is being deleted,
/// [`ensure`](Self::ensure). Replicas are drained even if those fail. The process may die after any call, so each must
/// be safe to repeat.
///
/// A `registration` is the name that a replica is registered under. Unlike a pod's name, it is never used again.
#[async_trait]
pub trait Pool: Send + Sync {
    /// Reads what the spec names, such as credentials. It changes nothing in the CI server.
    async fn connect(&mut self, fleet: &mut Fleet<'_>) -> Result<()>;

    /// Makes the CI server ready for pods, and describes them. After an error none is started.
    async fn ensure(&mut self, fleet: &mut Fleet<'_>) -> Result<PodTemplate>;

    /// The last known login, even after a failure. There must be one once [`ensure`](Self::ensure) has succeeded.
    fn login(&self) -> Option<Login>;

    /// Whether the CI server has said that the scale set is gone. The listener then stops, since the ID may be reused.
    fn is_gone(&self) -> bool {
        false
    }

    /// Whether a pod counts as available only once [`agents`](Self::agents) lists its agent.
    fn lists_agents(&self) -> bool {
        false
    }

    /// The listener that reports demand, if this fleet needs one. Called after [`ensure`](Self::ensure) has succeeded.
    fn listener(&self, fleet: &Fleet<'_>) -> Result<Option<Box<dyn Listener>>>;

    /// The CI server's name for the agent of a replica.
    fn agent(&self, registration: &str) -> String {
        registration.into()
    }

    /// Lists the fleet's agents. Returns `None` if the CI server or the credential does not allow that.
    async fn agents(&self) -> Result<Option<Agents>> {
        Ok(None)
    }

    /// Every agent of this fleet that the CI server has a record of, if a restore may have lost some of their replicas.
    ///
    /// It is called until it has succeeded once, and again before [`teardown`](Self::teardown).
    async fn agents_after_restore(&self, fleet: &Fleet<'_>) -> Result<BTreeSet<String>>;

    /// Deletes the record of an agent that has no replica, unless it has a job that this would end.
    fn remove(&self, leftover: &Leftover) -> Result<Removal>;

    /// Registers the replica whose pod is named `pod`, and returns its Secret's content. Returns `None` if the
    /// registration exists.
    async fn register(&self, pod: &str, registration: &str) -> Result<Option<Data>>;

    /// Puts the current [credential](Login::credential) into the Secret content of an old replica.
    fn update_token(&self, data: Data) -> Result<Data> {
        Ok(data)
    }

    /// Asks whether a pod may be deleted, which needs [`Release::Done`]. The name may never have been registered.
    async fn release(&self, _fleet: &Fleet<'_>, _registration: &str) -> Result<Release> {
        Ok(Release::Done)
    }

    /// Cleans up after a pod has gone, if that is needed. It is given up in the end, so nothing may depend on it.
    fn clean_up(&self, _registration: &str, _data: &Data) -> Option<Removal> {
        None
    }

    /// Removes what [`ensure`](Self::ensure) made, once no replica is left. Returns why it has to wait, if it does.
    async fn teardown(&mut self, _fleet: &mut Fleet<'_>, _: &Drained) -> Result<Option<String>> {
        Ok(None)
    }
}

/// What a fleet's pods are made from.
pub struct PodTemplate {
    /// Whatever goes into replicas' Secrets besides the [`Login`]. A change is a rollout. Only its digest is kept.
    pub settings: String,
    /// The default `PodSpec` as JSON, given the name of the replica's Secret. It has the container
    /// [`RUNNER`](crate::pod::RUNNER).
    pub pod: Box<dyn Fn(&str) -> Value + Send + Sync>,
    /// The rules of the pods' Role.
    pub rules: Rules,
    /// Whether a pod exits after one job.
    pub one_job: bool,
    /// Whether the listener reports every job. If so, a pod that exits without one has failed.
    pub reports_jobs: bool,
    /// An exit code that no new pod of this revision would avoid, and what to tell the user.
    pub fatal_exit: Option<(i64, &'static str)>,
    /// Why pods get no jobs however well they run: a condition's reason, and its message.
    pub not_ready: Option<(&'static str, &'static str)>,
    /// Whether each new pod pulls the newest release of the agent. If so, no exit is fatal, and old idle pods are replaced.
    pub follows_releases: bool,
    /// What the agent makes for a job, if that is known.
    pub job_pod: Option<JobPod>,
}

impl PodTemplate {
    /// Long-lived pods that need no rights, and make nothing for their jobs.
    pub fn new(pod: impl Fn(&str) -> Value + Send + Sync + 'static) -> Self {
        Self {
            settings: String::new(),
            pod: Box::new(pod),
            rules: Rules::ForJobObjects { rules: Vec::new(), are_needed: false },
            one_job: false,
            reports_jobs: false,
            fatal_exit: None,
            not_ready: None,
            follows_releases: false,
            job_pod: None,
        }
    }
}

/// What the pods' Role allows.
pub enum Rules {
    /// These rules, and no others.
    Exactly(Vec<PolicyRule>),
    /// Whatever rules users have added, and `rules` too while any pod makes [`JobObjects`](crate::JobObjects).
    ForJobObjects {
        /// What such a pod needs.
        rules: Vec<PolicyRule>,
        /// Whether new pods make them.
        are_needed: bool,
    },
}

/// A job's pod, as far as Pod Security admission looks at it.
pub struct JobPod {
    /// Its `PodSpec`.
    pub spec: Value,
    /// What to tell the user if the namespace refuses it.
    pub fix: &'static str,
}
