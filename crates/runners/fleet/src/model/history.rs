//! The steps that a history is made of, and how one is played.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use chrono::TimeDelta;
use parking_lot::Mutex;
use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use super::{
    api_server::{Address, is_deleting},
    ci_server::Flavor,
    controller::{Caches, Controller},
    invariants,
    world::{BYSTANDER, FLEET, Fault, Group, RESTORED, World},
};
use crate::{evidence::RESTORE_WINDOW, keys, kind::Kind};

/// The name of a fleet that is made from the first one's manifest.
const COPY: &str = "copy";
/// How many rounds it may take to converge.
const MAX_ROUNDS: usize = 30;
/// Velero's order for the children. The fleet comes after these.
const RESTORE_ORDER: [&str; 6] = ["owners", "roles", "serviceaccounts", "rolebindings", "secrets", "pods"];

#[derive(Clone, Debug)]
pub(super) enum Step {
    /// The caches catch up, and the controller reconciles. A fault may hit its write after so many.
    Reconcile(Caches, Option<(u8, Fault)>),
    /// The controller, the garbage collector, the fleet's owner and the kubelet each have two undisturbed turns.
    Progress,
    Restart,
    Unserve(Group),
    Serve,
    Wait(u16),
    Kubelet,
    CollectGarbage,
    QueueJob,
    EndJobs,
    Resize(u8),
    NewTemplate,
    NewToken,
    /// A person deletes the child at this index in the list.
    DeleteChild(u8),
    /// As `kubectl replace` does, which drops annotations and finalizers.
    Replace,
    /// The fleet's manifest is applied under another name.
    Copy,
    Delete,
    /// A person removes the fleet's finalizer, and deletes it.
    Abandon,
    BackUp,
    /// The namespace is lost, and the last backup is restored: at once, or the first half until `FinishRestore`.
    Restore(Restore),
    FinishRestore,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Restore {
    keeps_owners: bool,
    is_fleet_first: bool,
    lacks: Option<&'static str>,
    is_slow: bool,
}

pub(super) fn any_step() -> impl Strategy<Value = Step> {
    use Step::*;
    let caches = select(&[Caches::All, Caches::All, Caches::None, Caches::Fleets, Caches::Children, Caches::Pods][..]);
    let fault = (0..8_u8, select(&[Fault::Refused, Fault::ReplyLost, Fault::KilledBefore, Fault::KilledAfter][..]));
    let restore = (any::<[bool; 3]>(), select(&[None, None, Some("pods"), Some("secrets"), Some("roles")][..]));
    prop_oneof![
        12 => (caches, prop::option::weighted(0.4, fault)).prop_map(|(caches, fault)| Reconcile(caches, fault)),
        4 => Just(Progress),
        10 => select(vec![Kubelet, Kubelet, QueueJob, QueueJob, EndJobs, CollectGarbage, Restart, Serve, FinishRestore, BackUp]),
        2 => select(&[Group::Fleets, Group::Fleets, Group::Runners, Group::Rbac][..]).prop_map(Unserve),
        2 => select(&[1, 15, 90, 700][..]).prop_map(Wait),
        2 => (0..4_u8).prop_map(Resize),
        1 => (0..12_u8).prop_map(DeleteChild),
        4 => select(vec![NewTemplate, NewTemplate, NewToken, Replace, Copy, Delete, Abandon]),
        3 => restore.prop_map(|([keeps_owners, is_fleet_first, is_slow], lacks)| {
            Restore(self::Restore { keeps_owners, is_fleet_first, lacks, is_slow })
        }),
    ]
}

pub(super) struct Run {
    world: Arc<Mutex<World>>,
    backup: Vec<(Address, Value)>,
    /// What a restore has yet to create.
    restoring: Vec<(Address, Value)>,
}

impl Run {
    pub(super) fn new(flavor: Flavor, kind: Kind) -> Self {
        let mut world = World::new(flavor, kind);
        world.run_owner();
        Self { world: Arc::new(Mutex::new(world)), backup: Vec::new(), restoring: Vec::new() }
    }

    /// Every history starts with a fleet that has one pod, and a backup of that.
    pub(super) async fn play(mut self, steps: &[Step]) -> Result<()> {
        let mut controller = Controller::start(&self.world).await;
        for step in [Step::Progress, Step::BackUp].iter().chain(steps).chain(&[Step::Serve, Step::FinishRestore]) {
            match step {
                Step::Reconcile(caches, fault) => {
                    controller.catch_up(*caches).await;
                    self.world.lock().fault = *fault;
                    controller.reconcile(&[COPY, FLEET]).await;
                    self.world.lock().fault = None;
                }
                Step::Progress => _ = [self.round(&controller).await, self.round(&controller).await],
                step => self.change(step),
            }
            if self.world.lock().is_killed {
                controller = Controller::start(&self.world).await;
            }
            self.check_invariants()?;
        }
        self.converge(&controller).await?;
        let fleet = self.world.lock().fleet().cloned();
        fleet.map_or(Ok(()), |fleet| invariants::check_converged(&self.world.lock(), &fleet))?;
        self.world.lock().is_wanted = false;
        for name in [FLEET, COPY] {
            let mut world = self.world.lock();
            let address = world.address_of(name);
            world.api.delete(&address);
        }
        self.converge(&controller).await?;
        invariants::check_gone(&self.world.lock())
    }

    fn check_invariants(&self) -> Result<()> {
        self.world.lock().violation.take().map_or(Ok(()), |why| bail!(why))
    }

    /// Returns whether anything was written.
    async fn round(&self, controller: &Controller) -> bool {
        let before = self.world.lock().activity();
        let (reporter, now, demand) = {
            let world = self.world.lock();
            (world.ci.reporter.clone(), world.api.now, world.ci.demand())
        };
        reporter.iter().for_each(|reporter| reporter.report(now, demand.clone()));
        controller.catch_up(Caches::All).await;
        controller.reconcile(&[COPY, FLEET]).await;
        let mut world = self.world.lock();
        world.api.collect_garbage();
        // The restore has the fleet, so the owner waits for it.
        if self.restoring.is_empty() {
            world.run_owner();
        }
        world.run_kubelet();
        world.api.now += TimeDelta::seconds(1);
        world.activity() != before
    }

    /// Ends all jobs, and goes on until a reconcile writes nothing, even after every delay has passed.
    async fn converge(&self, controller: &Controller) -> Result<()> {
        self.world.lock().ci.queued = 0;
        self.world.lock().end_jobs();
        let mut quiet = 0;
        for _ in 0..MAX_ROUNDS {
            quiet = if self.round(controller).await { 0 } else { quiet + 1 };
            self.check_invariants()?;
            match quiet {
                0 | 1 => {}
                2 => self.world.lock().api.now += RESTORE_WINDOW,
                _ => break,
            }
        }
        ensure!(quiet > 2, "the controller never stops writing");
        Ok(())
    }

    fn change(&mut self, step: &Step) {
        let shared = self.world.clone();
        let world = &mut *shared.lock();
        let (at, fleet) = (world.address_of(FLEET), world.fleet().cloned().unwrap_or_default());
        let is_identified = fleet["metadata"]["annotations"][keys::FIRST_UID].is_string() && !is_deleting(&fleet);
        let edit = |world: &mut World, patch| _ = world.api.patch(&at, &patch);
        world.is_wanted &= !matches!(step, Step::Delete | Step::Abandon);
        match step {
            Step::Reconcile(..) | Step::Progress => {}
            Step::Restart => world.is_killed = true,
            Step::Unserve(group) => world.unserved = Some(*group),
            Step::Serve => world.unserved = None,
            Step::Wait(seconds) => world.api.now += TimeDelta::seconds((*seconds).into()),
            Step::Kubelet => world.run_kubelet(),
            Step::CollectGarbage => world.api.collect_garbage(),
            Step::QueueJob => world.ci.queued += 1,
            Step::EndJobs => world.end_jobs(),
            Step::Resize(size) => edit(world, json!({"spec": {world.size_field(): size}})),
            Step::NewTemplate => edit(world, json!({"spec": {"template": {"spec": {"hostname": world.writes}}}})),
            Step::NewToken => world.ci.token += 1,
            Step::DeleteChild(index) => {
                let children =
                    world.api.objects.iter().filter(|(_, it)| it["metadata"]["labels"][keys::UID].is_string());
                let child = children.map(|(at, _)| at.clone()).cycle().nth((*index).into());
                child.iter().for_each(|child| world.api.delete(child));
            }
            // Until a restored fleet has a status, its annotations are all that says who it is.
            Step::Replace if is_identified && fleet["status"].is_object() => {
                edit(world, json!({"metadata": {"annotations": null, "finalizers": null}}));
            }
            Step::Copy if is_identified && !world.api.objects.contains_key(&world.address_of(COPY)) => {
                let mut copy = fleet;
                copy["metadata"]["ownerReferences"].take();
                copy["spec"][world.size_field()] = json!(0);
                world.api.create(&world.address_of(COPY), &copy);
            }
            Step::Delete => world.api.delete(&at),
            Step::Abandon => {
                edit(world, json!({"metadata": {"finalizers": null}}));
                world.api.delete(&at);
            }
            Step::BackUp if is_identified && self.restoring.is_empty() => {
                let kept = world
                    .api
                    .objects
                    .iter()
                    .filter(|((_, name), it)| !name.starts_with(COPY) && name != BYSTANDER && !is_deleting(it));
                self.backup = kept.map(|(at, it)| (at.clone(), it.clone())).collect();
            }
            Step::Replace | Step::Copy | Step::BackUp => {}
            Step::Restore(how) => self.lose_and_restore(world, *how),
            Step::FinishRestore => restore(world, std::mem::take(&mut self.restoring)),
        }
        world.start_jobs();
    }

    fn lose_and_restore(&mut self, world: &mut World, how: Restore) {
        world.api.objects.retain(|(_, name), _| name == BYSTANDER);
        (world.ci.is_torn_down, world.is_wanted) = (false, true);
        let mut objects = self.backup.clone();
        objects.retain(|((plural, _), it)| how.lacks != Some(plural) || it["metadata"]["labels"][keys::UID].is_null());
        objects.sort_by_key(|((plural, _), _)| RESTORE_ORDER.iter().position(|it| it == plural).unwrap_or(usize::MAX));
        for (_, object) in &mut objects {
            object["metadata"]["labels"][RESTORED] = json!("true");
            if !how.keeps_owners {
                object["metadata"]["ownerReferences"].take();
            }
        }
        if how.is_fleet_first {
            objects.reverse();
        }
        let first_half = if how.is_fleet_first { 1 } else { objects.len() - 1 };
        self.restoring = if how.is_slow { objects.split_off(first_half) } else { Vec::new() };
        restore(world, objects);
    }
}

/// An object whose name is taken is left out.
fn restore(world: &mut World, objects: Vec<(Address, Value)>) {
    for (at, object) in objects {
        if !world.api.objects.contains_key(&at) {
            world.api.create(&at, &object);
        }
    }
}
