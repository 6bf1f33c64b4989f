//! Plays a history.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Result, ensure};
use bytes::Bytes;
use clap::Parser;
use longeron_claim::{Flags, Manager};

use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout_at},
};

use super::{
    cluster::{
        CLAIMS, COMPOSITES, CRDS, Change, Cluster, FLEETS, Kind, OFFERS, PARTS, POOLS, Place, RUNNERS, is_deleting,
        items, text,
    },
    history::{Controller, Edit, Fault, Loss, Step, Tool},
    invariants::{self, Allowed, FOREIGN},
    network::{self, Call, Network},
    other_controllers::{self, Provider, TYPO},
};
use crate::pool::RunnerPools;

pub(crate) const TEAM: &str = "team";
pub(crate) const INTRUDER: &str = "intruder";
const RESOURCE_REFS: &str = "longeron.dev/resource-refs";
const CONTROLLERS: [Controller; 2] = [Controller::Claims, Controller::Composites];
/// Longer than the API server lets a request take.
const LATEST: Duration = Duration::from_secs(60);
/// From a loss to the start of its restore.
const DOWNTIME: Duration = Duration::from_secs(180);
/// The longest that a restore takes. It fits in the controllers' default window.
const RESTORE: Duration = Duration::from_secs(240);
/// Long enough for a restore window to close, and for the longest backoff after it.
const SETTLING: Duration = Duration::from_secs(480);

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    flags: Flags,
}

fn manager(controller: Controller) -> Manager {
    Manager::new("model", Cli::parse_from(["model", "--metrics-bind-address=0"]).flags).with(match controller {
        Controller::Claims => longeron_claim::offers(),
        Controller::Composites => longeron_claim::composite(RunnerPools::new("crossplane.io"), None),
    })
}

pub(crate) fn claim() -> Place {
    Place::new(CLAIMS, TEAM, "pool")
}

fn intruder() -> Place {
    Place::new(CLAIMS, INTRUDER, "pool")
}

/// A controller that runs. Once this is dropped, none of its requests reaches the cluster.
struct Process {
    id: usize,
    fault: Option<Fault>,
    _shutdown: oneshot::Sender<()>,
}

pub(crate) struct World {
    cluster: Cluster,
    network: Network,
    provider: Provider,
    allowed: Allowed,
    processes: [Option<Process>; 2],
    starts: usize,
    calls: (mpsc::UnboundedSender<Call>, mpsc::UnboundedReceiver<Call>),
    /// Writes whose senders have given up, and when they land at the latest.
    late: VecDeque<(Instant, http::Request<Bytes>)>,
    provider_runs: bool,
    collector_runs: bool,
    /// What is still to be restored.
    backup: VecDeque<(Place, Value)>,
    /// When that must be done, once it has begun.
    restore_ends: Option<Instant>,
    /// Whether there has been a loss since all was last done.
    is_recovering: bool,
    /// What was lost last.
    last_loss: Option<Loss>,
    /// How much of the cluster's log the other_controllers have acted on.
    seen: usize,
}

impl World {
    /// A cluster with both controllers running, and a new claim.
    pub(crate) fn new() -> Result<Self> {
        let mut world = Self {
            cluster: Cluster::new(),
            network: Network::default(),
            provider: Provider::default(),
            allowed: Allowed::default(),
            processes: [None, None],
            starts: 0,
            calls: mpsc::unbounded_channel(),
            late: VecDeque::new(),
            provider_runs: true,
            collector_runs: true,
            backup: VecDeque::new(),
            restore_ends: None,
            is_recovering: false,
            last_loss: None,
            seen: 0,
        };
        let name = |kind: Kind| json!({"metadata": {"name": format!("{}.{}", kind.2, kind.group())}});
        for crd in manager(Controller::Composites).crds()?.iter().map(|it| json!(it)).chain([RUNNERS, FLEETS].map(name))
        {
            let place = Place::new(CRDS, "", text(&crd["metadata"]["name"]));
            _ = world.cluster.create(&place, crd);
            _ = world
                .cluster
                .patch(&place, &json!({"status": {"conditions": [{"type": "Established", "status": "True"}]}}));
        }
        let offer = json!({
            "compositeRef": {"apiVersion": POOLS, "kind": COMPOSITES.1},
            "claimNames": {"kind": CLAIMS.1, "plural": CLAIMS.2},
        });
        _ = world.cluster.create(&Place::new(OFFERS, "", CLAIMS.2), json!({"spec": offer}));
        world.create_claim();
        CONTROLLERS.into_iter().for_each(|controller| world.start(controller));
        Ok(world)
    }

    pub(crate) async fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Answer(count) => {
                for _ in 0..count {
                    self.answer_one(Instant::now() + Duration::from_millis(200)).await?;
                }
            }
            Step::Wait(seconds) => self.wait(Duration::from_secs(seconds.into())).await?,
            Step::Settle => self.settle().await?,
            Step::Edit(edit) => self.edit(edit).await?,
            Step::Break(controller, fault) => {
                self.processes[controller as usize].iter_mut().for_each(|process| process.fault = Some(fault));
            }
            Step::Toggle(controller) => {
                if self.processes[controller as usize].take().is_none() {
                    self.start(controller);
                }
            }
            Step::ToggleProvider => self.provider_runs ^= true,
            Step::ToggleCollector => self.collector_runs ^= true,
            Step::Lag(kind) => toggle(&mut self.network.lagging, kind),
            Step::Hide(kind) => toggle(&mut self.network.hidden, kind),
            Step::Lose(loss, tool, order) => self.lose(loss, tool, order).await?,
            Step::Restore => self.restore_one(),
            Step::Squat => self.squat(),
            Step::Intrude(names_composite) => self.intrude(names_composite),
        }
        self.seen = 0;
        self.react()
    }

    /// Once all is done, a restart writes nothing, and deleting the claim leaves nothing.
    pub(crate) async fn finish(&mut self) -> Result<()> {
        self.settle().await?;
        let before = self.cluster.log.len();
        CONTROLLERS.into_iter().for_each(|controller| self.start(controller));
        self.wait(Duration::from_secs(5)).await?;
        let written: Vec<_> = self.cluster.log[before..].iter().map(|change| &change.place).collect();
        ensure!(written.is_empty(), "one more reconcile wrote {written:?}");

        self.allowed.runner = true;
        _ = self.cluster.delete(&claim(), &Value::Null);
        self.wait(Duration::from_secs(20)).await?;
        invariants::settled(&self.cluster, &self.provider)
    }

    /// A line for each write so far, to explain a failure.
    pub(crate) fn trace(&self) -> String {
        let line = |Change { place: Place { kind, namespace, name }, old, new }: &Change| {
            let change = match (old.as_deref(), new.as_deref()) {
                (Some(old), Some(new)) => {
                    json_patch::diff(old, new).iter().map(|it| format!(" {}", it.path())).collect()
                }
                (None, _) => " created".into(),
                (_, None) => " gone".to_owned(),
            };
            format!("\n{kind:?} {namespace}/{name}:{}", change.replace(" /metadata/resourceVersion", ""))
        };
        self.cluster.log.iter().filter(|change| PARTS.contains(&change.place.kind)).map(line).collect()
    }

    fn start(&mut self, controller: Controller) {
        self.starts += 1;
        let ((shutdown, stopped), clock) = (oneshot::channel::<()>(), self.cluster.clock);
        let client = network::client(self.starts, self.calls.0.clone());
        tokio::spawn(manager(controller).with_clock(move || clock.now()).run(client, async { _ = stopped.await }));
        self.processes[controller as usize] = Some(Process { id: self.starts, fault: None, _shutdown: shutdown });
    }

    async fn wait(&mut self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while Instant::now() < end {
            let due = [self.late.front().map(|(at, _)| *at), self.restore_ends].into_iter().flatten();
            self.answer_one(due.fold(end, Instant::min)).await?;
        }
        Ok(())
    }

    /// Answers the next request, if one comes before `deadline`.
    async fn answer_one(&mut self, deadline: Instant) -> Result<()> {
        self.react()?;
        // Every task runs until it waits, so the order of requests depends on the history alone.
        sleep(Duration::from_millis(1)).await;
        if let Ok(Some(call)) = timeout_at(deadline, self.calls.1.recv()).await {
            self.answer(call)?;
        }
        if let Some((_, request)) = self.late.pop_front_if(|(at, _)| *at <= Instant::now()) {
            self.serve(&request)?;
        }
        while self.restore_ends.is_some_and(|at| at <= Instant::now()) {
            self.restore_one();
        }
        Ok(())
    }

    fn answer(&mut self, Call { process, request, reply }: Call) -> Result<()> {
        let is_sender = |it: &&mut Option<Process>| it.as_ref().is_some_and(|it| it.id == process);
        let Some(sender) = self.processes.iter_mut().find(is_sender) else { return Ok(()) };
        match sender.as_mut().and_then(|it| it.fault.take_if(|_| network::is_write(&request))) {
            None => _ = reply.send(self.serve(&request)?),
            Some(Fault::Refused) => {}
            Some(Fault::ReplyLost) => _ = self.serve(&request)?,
            Some(Fault::Late) => self.late.push_back((Instant::now() + LATEST / 2, request)),
            Some(Fault::CrashAfter) => {
                *sender = None;
                self.serve(&request)?;
            }
        }
        Ok(())
    }

    fn serve(&mut self, request: &http::Request<Bytes>) -> Result<network::Reply> {
        let before = self.cluster.log.len();
        let reply = self.network.answer(&mut self.cluster, request)?;
        self.cluster.log[before..]
            .iter()
            .try_for_each(|change| invariants::write(&self.cluster, change, &self.allowed))?;
        Ok(reply)
    }

    /// Lets the other controllers act on what has changed, and the watches report it.
    fn react(&mut self) -> Result<()> {
        while self.seen < self.cluster.log.len() {
            self.seen = self.cluster.log.len();
            if self.collector_runs {
                other_controllers::collect_garbage(&mut self.cluster);
            }
            if self.provider_runs {
                let before = self.provider.runners.keys().copied().collect();
                self.provider.run(&mut self.cluster);
                other_controllers::run_fleets(&mut self.cluster);
                invariants::gitlab(&before, &self.provider, &self.allowed)?;
            }
            invariants::tokens(&self.cluster, self.backup.iter().map(|(_, object)| object), &self.provider)?;
        }
        self.network.deliver(&self.cluster);
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        (self.provider_runs, self.collector_runs, self.seen) = (true, true, 0);
        self.network.lagging.clear();
        self.network.hidden.clear();
        for controller in CONTROLLERS {
            match &mut self.processes[controller as usize] {
                Some(process) => process.fault = None,
                None => self.start(controller),
            }
        }
        while !self.backup.is_empty() {
            self.restore_one();
            self.wait(Duration::from_secs(1)).await?;
        }
        if self.cluster.delete(&intruder(), &Value::Null).is_ok() {
            // Its composite may be new, and the garbage of that takes a moment.
            self.wait(LATEST).await?;
        }
        self.wait(SETTLING).await?;
        invariants::settled(&self.cluster, &self.provider)?;
        let is_blocked = self
            .cluster
            .get(&claim())
            .is_some_and(|it| !it["spec"]["deep"].is_null() || it["spec"]["projectId"] == TYPO);
        // An edit that the user must still correct may block an earlier one.
        if !is_blocked {
            self.allowed = Allowed::default();
        }
        self.is_recovering = false;
        Ok(())
    }

    fn create_claim(&mut self) {
        let spec = json!({"projectId": 1, "replicas": 1, "writeConnectionSecretToRef": {"name": "token"}});
        _ = self.cluster.create(&claim(), json!({"spec": spec}));
    }

    async fn edit(&mut self, edit: Edit) -> Result<()> {
        let is_mild = matches!(edit, Edit::Tags | Edit::Replicas);
        // A claim whose composite outlived the loss can be deleted as soon as the last object is back.
        let is_prompt = edit == Edit::Claim && self.last_loss == Some(Loss::Namespace);
        while is_prompt && !self.backup.is_empty() {
            self.restore_one();
        }
        // Otherwise the restore window must close first. Another claim would take a deleted composite's name.
        if !is_mild && ((self.is_recovering && !is_prompt) || self.cluster.get(&intruder()).is_some()) {
            self.settle().await?;
        }
        let Some(current) = self.cluster.get(&claim()) else {
            if edit == Edit::Claim {
                self.create_claim();
            }
            return Ok(());
        };
        let (spec, fresh) = (&current["spec"], self.cluster.log.len() + 1000);
        let unless = |field: &str, value: Value| json!({"spec": {field: spec[field].is_null().then_some(value)}});
        let patch = match edit {
            _ if is_deleting(&current) => return Ok(()),
            Edit::Tags => json!({"spec": {"tagList": [fresh.to_string()]}}),
            Edit::Replicas => unless("replicas", json!(1)),
            Edit::OtherProject => json!({"spec": {"projectId": fresh}}),
            Edit::Typo if spec["projectId"] == TYPO => {
                json!({"spec": {"projectId": self.provider.runners.values().next().unwrap_or(&1)}})
            }
            Edit::Typo => json!({"spec": {"projectId": TYPO}}),
            Edit::Deep => unless("deep", (0..130).fold(json!(0), |inner, _| Value::Array(vec![inner]))),
            Edit::Replace => {
                json!({"metadata": {"annotations": null, "finalizers": null}, "spec": {"resourceRef": null}})
            }
            Edit::Claim | Edit::DeleteComposite | Edit::DeleteRunner => {
                let kind = if edit == Edit::Claim {
                    CLAIMS
                } else if edit == Edit::DeleteRunner {
                    RUNNERS
                } else {
                    COMPOSITES
                };
                // Admission refuses to delete a claim that has lost its finalizer.
                let may = |it: &Value| !items(&it["metadata"]["finalizers"]).is_empty();
                if let Some((place, _)) = self.cluster.list(&[kind]).into_iter().find(|(_, it)| may(it)) {
                    self.allowed.runner = true;
                    _ = self.cluster.delete(&place, &Value::Null);
                }
                return Ok(());
            }
        };
        self.allowed.runner |= edit == Edit::OtherProject;
        self.allowed.pods |= edit == Edit::Replicas;
        _ = self.cluster.patch(&claim(), &patch);
        Ok(())
    }

    async fn lose(&mut self, loss: Loss, tool: Tool, order: u8) -> Result<()> {
        let is_recorded = self.cluster.get(&claim()).is_some_and(|claim| {
            let recorded = serde_json::from_str(text(&claim["metadata"]["annotations"][RESOURCE_REFS]));
            let lists_children = recorded.is_ok_and(|it: Vec<Value>| it == self.saved_children());
            claim["spec"]["resourceRef"].is_object() && (lists_children || loss != Loss::Composite)
        });
        // docs/claims.md gives these limits: a backup must show a pool that is not being made, replaced or deleted.
        if self.is_recovering || self.allowed.runner || !is_recorded || self.cluster.get(&intruder()).is_some() {
            self.settle().await?;
        }
        let is_typo = self.cluster.list(&[CLAIMS, COMPOSITES]).iter().any(|(_, it)| it["spec"]["projectId"] == TYPO);
        let is_deep = self.cluster.get(&claim()).is_some_and(|it| !it["spec"]["deep"].is_null());
        let may_be_collected = tool == Tool::Apply && loss != Loss::Namespace;
        if self.allowed.runner || (is_typo && may_be_collected) || (is_deep && loss == Loss::Composite) {
            return Ok(());
        }
        let mut backup = Vec::new();
        for (place, object) in self.cluster.list(&PARTS) {
            let in_namespace = place.namespace == TEAM;
            if !object["metadata"]["labels"][FOREIGN].is_null() || (loss == Loss::Namespace && !in_namespace) {
                continue;
            }
            self.cluster.remove(&place);
            let mut object = (*object).clone();
            if tool == Tool::Velero {
                json_patch::merge(&mut object, &json!({"metadata": {"ownerReferences": null}}));
            }
            if (loss == Loss::Everything || in_namespace) && !is_deleting(&object) {
                backup.push((place, object));
            }
        }
        fastrand::Rng::with_seed(order.into()).shuffle(&mut backup);
        (self.backup, self.is_recovering, self.last_loss) = (backup.into(), true, Some(loss));
        self.wait(DOWNTIME).await
    }

    /// As both tools do, it leaves out an object whose name has been taken.
    fn restore_one(&mut self) {
        if let Some((place, object)) = self.backup.pop_front() {
            _ = self.cluster.create(&place, object);
        }
        let ends = self.restore_ends.unwrap_or_else(|| Instant::now() + RESTORE);
        self.restore_ends = (!self.backup.is_empty()).then_some(ends);
    }

    fn saved_children(&self) -> Vec<Value> {
        let ours =
            self.cluster.list(&[COMPOSITES]).into_iter().filter(|(_, it)| it["spec"]["claimRef"]["namespace"] == TEAM);
        ours.flat_map(|(_, it)| items(&it["spec"]["resourceRefs"]).to_vec()).collect()
    }

    fn squat(&mut self) {
        for child in self.saved_children().iter().filter(|it| it["kind"] == RUNNERS.1 && !self.is_recovering) {
            let theirs = json!({"metadata": {"labels": {FOREIGN: "true"}}, "spec": {}});
            _ = self.cluster.create(&Place::new(RUNNERS, TEAM, text(&child["name"])), theirs);
        }
    }

    fn intrude(&mut self, names_composite: bool) {
        let own = self
            .cluster
            .list(&[COMPOSITES])
            .pop()
            .filter(|_| names_composite && !self.is_recovering && !self.allowed.runner);
        let name = own.map_or("chosen".into(), |(place, _)| place.name);
        let spec = json!({
            "projectId": TYPO,
            "resourceRef": {"apiVersion": POOLS, "kind": COMPOSITES.1, "name": name},
            "writeConnectionSecretToRef": {"name": "token"},
        });
        let lost = self.backup.iter().flat_map(|(_, it)| items(&it["spec"]["resourceRefs"]).to_vec());
        let children: Value = self.saved_children().into_iter().chain(lost).collect();
        let metadata = json!({"annotations": {RESOURCE_REFS: children.to_string()}});
        _ = self.cluster.create(&intruder(), json!({"metadata": metadata, "spec": spec}));
    }
}

fn toggle(kinds: &mut Vec<Kind>, kind: Kind) {
    match kinds.iter().position(|it| *it == kind) {
        Some(index) => _ = kinds.remove(index),
        None => kinds.push(kind),
    }
}
