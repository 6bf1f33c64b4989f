//! Everything outside the controller, and what can go wrong on the way to it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    api_server::{Address, ApiServer, Request, address, is_deleting, refusal},
    ci_server::{AGENT, CiServer, Flavor},
    invariants,
};
use crate::{kind::Kind, pod::RUNNER};

pub(super) const FLEET: &str = "build";
/// The object that owns the fleet, as a pool or a composite does.
pub(super) const OWNER: &str = "owner";
pub(super) const CREDENTIAL: &str = "credential";
/// The name of a pod, a Secret and an agent that are no fleet's.
pub(super) const BYSTANDER: &str = "build-00000000-0";

/// A label on restored objects, with a prefix that children do not inherit.
pub(super) const RESTORED: &str = "longeron.dev/restored";

/// An API group that can stop being served.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Group {
    Fleets,
    Runners,
    Rbac,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Refused,
    ReplyLost,
    KilledBefore,
    KilledAfter,
}

pub(super) struct World {
    pub(super) flavor: Flavor,
    pub(super) kind: Kind,
    /// Whether its owner wants the fleet to exist.
    pub(super) is_wanted: bool,
    pub(super) api: ApiServer,
    pub(super) ci: CiServer,
    /// The agent that each running pod started as, by the pod's UID.
    running: BTreeMap<String, String>,
    /// What happens to the controller's write after so many more.
    pub(super) fault: Option<(u8, Fault)>,
    pub(super) unserved: Option<Group>,
    pub(super) is_killed: bool,
    /// How many writes the controller has sent.
    pub(super) writes: usize,
    pub(super) violation: Option<String>,
}

impl World {
    pub(super) fn new(flavor: Flavor, kind: Kind) -> Self {
        let (mut api, mut ci) = (ApiServer::default(), CiServer::default());
        for (plural, name) in [("owners", OWNER), ("secrets", CREDENTIAL), ("secrets", BYSTANDER), ("pods", BYSTANDER)]
        {
            api.create(&address(plural, name), &json!({}));
        }
        ci.agents.insert(BYSTANDER.into(), false);
        let (running, fault, unserved, is_killed, writes, violation) = Default::default();
        Self { flavor, kind, is_wanted: true, api, ci, running, fault, unserved, is_killed, writes, violation }
    }

    pub(super) fn address_of(&self, fleet: &str) -> Address {
        address(&self.kind.resource().plural, fleet)
    }

    pub(super) fn fleet(&self) -> Option<&Value> {
        self.api.objects.get(&self.address_of(FLEET))
    }

    pub(super) fn size_field(&self) -> &'static str {
        if self.kind == Kind::Deployment { "replicas" } else { "minRunners" }
    }

    /// The owner takes its fleet back after a restore, and makes another if it has none.
    pub(super) fn run_owner(&mut self) {
        let Some(owner) = self.api.objects.get(&address("owners", OWNER)).filter(|_| self.is_wanted) else { return };
        let reference = json!({"kind": "Owner", "name": OWNER, "uid": owner["metadata"]["uid"], "controller": true});
        let (at, mut fleet) = (self.address_of(FLEET), json!({"metadata": {"ownerReferences": [reference]}}));
        match self.fleet().map(is_deleting) {
            Some(true) => {}
            Some(false) => _ = self.api.patch(&at, &fleet),
            None => {
                fleet["spec"] = json!({self.size_field(): 1, "gitlab": {"runnerRef": {"name": "runner"}}});
                self.api.create(&at, &fleet);
                self.ci.is_torn_down = false;
            }
        }
    }

    /// Changes with every write by the controller, even one that fails, and with every change in the cluster.
    pub(super) fn activity(&self) -> (usize, u64) {
        (self.writes, self.api.version)
    }

    /// One request by the controller, to either server.
    pub(super) fn call<T>(&mut self, is_write: bool, request: impl FnOnce(&mut Self) -> T) -> Result<T> {
        ensure!(!self.is_killed, "the process is dead");
        let fault = self.fault.take_if(|(after, _)| is_write && *after == 0).map(|(_, fault)| fault);
        self.fault.iter_mut().for_each(|(after, _)| *after -= u8::from(is_write));
        self.writes += usize::from(is_write);
        self.is_killed = matches!(fault, Some(Fault::KilledBefore | Fault::KilledAfter));
        ensure!(!matches!(fault, Some(Fault::Refused | Fault::KilledBefore)), "the request failed");
        let reply = request(self);
        ensure!(fault.is_none(), "the reply was lost");
        Ok(reply)
    }

    pub(super) fn serve(&mut self, request: &Request) -> (u16, Value) {
        let group = match request.group.as_str() {
            "" => None,
            runners_api_types::GROUP => Some(Group::Fleets),
            _ => Some(Group::Rbac),
        };
        if group.is_some() && group == self.unserved {
            return refusal(404, "NotFound", json!({}));
        }
        let reply = self.call(request.is_write(), |world| {
            let before = world.api.objects.get(&request.address).filter(|_| request.is_write()).cloned();
            let agent = before.as_ref().and_then(|pod| world.agent_of(pod)).cloned();
            let reply = world.api.handle(request);
            if let Some(before) = before.filter(|_| reply.0 == 200) {
                invariants::after_a_write(world, request, &before, agent.as_deref());
            }
            reply
        });
        reply.unwrap_or_else(|_| refusal(504, "Timeout", json!({})))
    }

    /// The agent in a pod that runs.
    pub(super) fn agent_of(&self, pod: &Value) -> Option<&String> {
        self.running.get(pod["metadata"]["uid"].as_str()?).filter(|_| pod["status"]["phase"] == "Running")
    }

    /// The pods that run, and their agents.
    pub(super) fn agents_in_pods(&self) -> Vec<(Address, String)> {
        self.api.all("pods").filter_map(|(at, pod)| Some((at.clone(), self.agent_of(pod)?.clone()))).collect()
    }

    /// Starts the pods whose Secrets are there, and stops those that were told to and may.
    pub(super) fn run_kubelet(&mut self) {
        for (at, agent) in self.agents_in_pods() {
            let (record, is_told) = (self.ci.agents.get(&agent), is_deleting(&self.api.objects[&at]));
            match self.flavor {
                Flavor::GitHub if is_told || record.is_none() => self.exit(&at, 1),
                Flavor::GitLab if is_told && record != Some(&true) => self.exit(&at, 0),
                _ => {}
            }
        }
        let pending = self.api.all("pods").filter(|(_, pod)| pod["status"].is_null()).map(|(at, _)| at.clone());
        for at in pending.collect::<Vec<_>>() {
            let secret = self.api.objects.get(&address("secrets", &at.1));
            let Some(agent) = secret.and_then(|it| it["data"][AGENT].as_str()) else { continue };
            self.start(&at, String::from_utf8(BASE64_STANDARD.decode(agent).unwrap()).unwrap());
        }
    }

    fn start(&mut self, pod: &Address, agent: String) {
        match self.flavor {
            Flavor::GitHub if self.ci.agents.get(&agent) != Some(&false) => return self.exit(pod, 1),
            _ => self.ci.agents.entry(agent.clone()).or_default(),
        };
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        self.running.insert(self.api.patch(pod, &ready)["metadata"]["uid"].as_str().unwrap().into(), agent);
    }

    fn exit(&mut self, pod: &Address, code: u8) {
        let container = json!({"name": RUNNER, "state": {"terminated": {"exitCode": code, "finishedAt": "later"}}});
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        self.api.patch(pod, &json!({"status": {"phase": phase, "conditions": null, "containerStatuses": [container]}}));
    }

    /// Gives a job to every idle agent, for as long as there are jobs.
    pub(super) fn start_jobs(&mut self) {
        for (pod, agent) in self.agents_in_pods() {
            let may_take = self.ci.queued > 0 && !is_deleting(&self.api.objects[&pod]);
            if let Some(is_busy) = self.ci.agents.get_mut(&agent).filter(|is_busy| may_take && !**is_busy) {
                (*is_busy, self.ci.queued) = (true, self.ci.queued - 1);
            }
        }
    }

    /// Ends every job, including those whose pods were lost.
    pub(super) fn end_jobs(&mut self) {
        for (pod, agent) in self.agents_in_pods() {
            if self.ci.agents.get(&agent) == Some(&true) && self.api.objects[&pod]["spec"]["restartPolicy"] == "Never" {
                self.exit(&pod, 0);
            }
        }
        match self.flavor {
            Flavor::GitHub => self.ci.done.extend(self.ci.agents.extract_if(.., |_, it| *it).map(|(agent, _)| agent)),
            Flavor::GitLab => self.ci.agents.values_mut().for_each(|is_busy| *is_busy = false),
        }
    }
}
