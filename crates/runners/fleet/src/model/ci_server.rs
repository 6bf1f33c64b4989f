//! A CI server, and the back end that speaks to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use runners_api_types::fleet::FleetSpec;
use serde_json::json;

use super::{
    invariants,
    world::{CREDENTIAL, FLEET, Group, World},
};
use crate::{
    Agents, Backend, Data, Demand, Drained, Fleet, Leftover, Listener, Login, PodTemplate, Pool, Release, Removal,
    Reporter, pod::RUNNER,
};

/// The key of a replica's Secret that names its agent.
pub(super) const AGENT: &str = "agent";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flavor {
    /// An agent is registered before its pod starts, for one job. Deleting the pod kills that job.
    GitHub,
    /// An agent makes its own record. A pod that is deleted finishes its job first.
    GitLab,
}

#[derive(Default)]
pub(super) struct CiServer {
    /// Each agent on record, and whether it has a job.
    pub(super) agents: BTreeMap<String, bool>,
    /// The agents that the controller has been allowed to stop.
    pub(super) released: BTreeSet<String>,
    /// The agents that have finished their one job.
    pub(super) done: BTreeSet<String>,
    pub(super) queued: usize,
    pub(super) token: u32,
    /// Whether the fleet has ended in the proper way since it was last created.
    pub(super) is_torn_down: bool,
    pub(super) reporter: Option<Arc<Reporter>>,
}

impl CiServer {
    fn agents_with(&self, prefix: &str) -> Agents {
        let ours = || self.agents.iter().filter(|(name, _)| name.starts_with(prefix));
        let busy = ours().filter(|(_, is_busy)| **is_busy).map(|(name, _)| name.clone()).collect();
        Agents { listed: ours().map(|(name, _)| name.clone()).collect(), busy, done: BTreeSet::new() }
    }

    pub(super) fn demand(&self) -> Demand {
        let agents = Agents { done: self.done.clone(), ..self.agents_with("") };
        Demand { jobs: self.queued + agents.busy.len(), queued: self.queued, queued_at: Vec::new(), agents }
    }
}

#[derive(Clone)]
pub(super) struct Client {
    world: Arc<Mutex<World>>,
    flavor: Flavor,
    /// What the fleet's agents' names start with.
    prefix: String,
    token: Option<u32>,
}

impl Client {
    pub(super) fn new(world: &Arc<Mutex<World>>) -> Self {
        Self { world: world.clone(), flavor: world.lock().flavor, prefix: String::new(), token: None }
    }

    fn call<T>(&self, is_write: bool, request: impl FnOnce(&mut World) -> T) -> Result<T> {
        self.world.lock().call(is_write, request)
    }

    fn unregister(&self, agent: &str) -> Result<Release> {
        self.call(true, |world| {
            if world.flavor == Flavor::GitHub && world.ci.agents.get(agent) == Some(&true) {
                return Release::Busy;
            }
            world.ci.agents.remove(agent);
            world.ci.released.insert(agent.into());
            Release::Done
        })
    }
}

impl Backend for Client {
    fn pool(&self, _: &FleetSpec) -> Option<Box<dyn Pool>> {
        Some(Box::new(self.clone()))
    }
}

#[async_trait]
impl Pool for Client {
    async fn connect(&mut self, fleet: &mut Fleet<'_>) -> Result<()> {
        self.prefix = format!("{}/", fleet.first_uid());
        ensure!(self.world.lock().unserved != Some(Group::Runners), "the Runner's kind is not served");
        let credential = fleet.input("Secret", &fleet.key_for(CREDENTIAL)).await?;
        self.token = Some(self.world.lock().ci.token);
        if self.flavor == Flavor::GitHub { fleet.mark_in_use(&[("Secret", &credential)]).await } else { Ok(()) }
    }

    async fn ensure(&mut self, fleet: &mut Fleet<'_>) -> Result<PodTemplate> {
        let reports_jobs = self.flavor == Flavor::GitHub;
        let template = PodTemplate::new(|_| json!({"containers": [{"name": RUNNER}]}));
        Ok(PodTemplate { one_job: reports_jobs || fleet.is_autoscaled(), reports_jobs, ..template })
    }

    fn login(&self) -> Option<Login> {
        let credential = self.token.map(|token| if self.flavor == Flavor::GitLab { token } else { 0 })?;
        Some(Login { identity: String::new(), credential: credential.to_string() })
    }

    fn lists_agents(&self) -> bool {
        self.flavor == Flavor::GitLab
    }

    fn listener(&self, fleet: &Fleet<'_>) -> Result<Option<Box<dyn Listener>>> {
        let is_needed = fleet.meta().name == FLEET && (self.flavor == Flavor::GitHub || fleet.is_autoscaled());
        Ok(is_needed.then(|| Box::new(self.clone()) as _))
    }

    fn agent(&self, registration: &str) -> String {
        format!("{}{registration}", self.prefix)
    }

    async fn agents(&self) -> Result<Option<Agents>> {
        self.lists_agents().then(|| self.call(false, |world| world.ci.agents_with(&self.prefix))).transpose()
    }

    async fn agents_after_restore(&self, fleet: &Fleet<'_>) -> Result<BTreeSet<String>> {
        if !fleet.is_restored() {
            return Ok(BTreeSet::new());
        }
        self.call(false, |world| world.ci.agents_with(&self.prefix).listed)
    }

    fn remove(&self, leftover: &Leftover) -> Result<Removal> {
        let (client, agent) = (self.clone(), leftover.agent().to_owned());
        Ok(Box::pin(async move {
            client.call(false, |world| invariants::before_removing_a_record(world, &agent))?;
            client.unregister(&agent).map(drop)
        }))
    }

    async fn register(&self, _pod: &str, registration: &str) -> Result<Option<Data>> {
        let agent = self.agent(registration);
        let register = |world: &mut World| {
            world.ci.released.remove(&agent);
            !world.ci.agents.contains_key(&agent) && world.ci.agents.insert(agent.clone(), false).is_none()
        };
        let is_new = self.flavor == Flavor::GitLab || self.call(true, register)?;
        Ok(is_new.then(|| [(AGENT.into(), agent)].into()))
    }

    async fn release(&self, _: &Fleet<'_>, registration: &str) -> Result<Release> {
        if self.flavor == Flavor::GitHub {
            return self.unregister(&self.agent(registration));
        }
        self.world.lock().ci.released.insert(self.agent(registration));
        Ok(Release::Done)
    }

    fn clean_up(&self, registration: &str, _: &Data) -> Option<Removal> {
        let (client, agent) = (self.clone(), self.agent(registration));
        (self.flavor == Flavor::GitLab).then(|| Box::pin(async move { client.unregister(&agent).map(drop) }) as _)
    }

    async fn teardown(&mut self, fleet: &mut Fleet<'_>, _: &Drained) -> Result<Option<String>> {
        self.call(true, |world| {
            if fleet.meta().name == FLEET {
                invariants::before_teardown(world);
                world.ci.is_torn_down = true;
            }
            None
        })
    }
}

#[async_trait]
impl Listener for Client {
    fn depends_on(&self) -> String {
        String::new()
    }

    /// The history decides when demand is reported.
    async fn run(self: Box<Self>, reporter: Reporter) {
        let stop = reporter.stop.clone();
        self.world.lock().ci.reporter = Some(Arc::new(reporter));
        stop.cancelled().await;
    }
}
