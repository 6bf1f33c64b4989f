//! The caches and queues of both kinds of fleet.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Result;
use chrono::TimeDelta;
use futures::future::{join, join_all};
use kube::core::ApiResource;
use longeron_core::wire::{Meta, Uid, keys as crossplane};
use longeron_kube::{
    Controller,
    internal::{
        cluster::{Api, Change, DependencyWatch, Filter, Key, Object, Store, resource},
        controller::{Context, Next, Prepared, Reconciler, enqueue},
        flags::duration,
        queue::Queue,
    },
};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Backend,
    children::Children,
    definition::Kind,
    holds::{Held, StaleHolds},
    host::Host,
    keys,
    memory::Memory,
    metrics::Metrics,
    pass,
};

/// The flags that apply to every fleet.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Settings {
    /// How long an autoscaled pod lives before a lack of jobs can remove it
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    pub(crate) scale_down_delay: Duration,
    /// How long a failed pod waits to be replaced. It doubles with each failure, to 16 times as long
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    pub(crate) pod_backoff: Duration,
}

/// Reconciles `RunnerDeployment`s and `AutoscalingRunnerSet`s with these back ends.
pub fn controller(settings: Settings, backends: Vec<Box<dyn Backend>>) -> Controller {
    let crds = || Kind::ALL.into_iter().map(Kind::crd).collect();
    longeron_kube::internal::controller::new(crds, move |context, registry| {
        let controllers = Controllers::new(context.clone(), settings, backends, registry);
        Prepared { stores: controllers.stores(), work: Box::pin(controllers.work(context.clone())) }
    })
}

/// The longest span that there is, if `duration` is longer.
pub(crate) fn span(duration: Duration) -> TimeDelta {
    TimeDelta::from_std(duration).unwrap_or(TimeDelta::MAX)
}

/// Whether the fleet is being deleted without our finalizer, so that nothing more is done for it.
pub(crate) fn is_given_up(fleet: &Object) -> bool {
    fleet.meta.is_deleting() && !fleet.meta.has_finalizer(keys::FINALIZER)
}

/// One for each kind of fleet, and one for each kind of object that they hold.
pub(crate) struct Controllers {
    pub(crate) fleets: [Arc<Fleets>; 2],
    pub(crate) stale_holds: [Arc<StaleHolds>; 2],
}

impl Controllers {
    pub(crate) fn new(
        host: Arc<dyn Host>,
        settings: Settings,
        backends: Vec<Box<dyn Backend>>,
        registry: &mut Registry,
    ) -> Self {
        backends.iter().for_each(|backend| backend.register_metrics(registry));
        let (held, metrics) =
            (["Secret", "ConfigMap"].map(|kind| Held::new(&*host, kind)), Metrics::register(registry));
        let (wires, stores) = Default::default();
        let shared = Arc::new(Shared { host, settings, backends, metrics, held, wires, stores });
        let fleets = Kind::ALL.map(|kind| Fleets::new(&shared, kind));
        shared.stores.get_or_init(|| fleets.each_ref().map(|fleets| fleets.store.clone()));
        let stale_holds = shared.held.clone().map(|held| Arc::new(StaleHolds { shared: shared.clone(), held }));
        Self { fleets, stale_holds }
    }

    pub(crate) fn stores(&self) -> Vec<Arc<Store>> {
        let children = self.fleets.iter().flat_map(|fleets| fleets.children().map(|children| &children.store));
        let held = self.stale_holds.iter().map(|it| &it.held.store);
        self.fleets.iter().map(|fleets| &fleets.store).chain(children).chain(held).cloned().collect()
    }

    async fn work(self, context: Arc<Context>) {
        let stale_holds = self.stale_holds.map(|it| context.reconcile(&context.lifecycle, it));
        join(join_all(self.fleets.map(|fleets| fleets.work(&context))), join_all(stale_holds)).await;
    }
}

pub(crate) struct Shared {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) settings: Settings,
    pub(crate) backends: Vec<Box<dyn Backend>>,
    pub(crate) metrics: Metrics,
    /// Secrets and ConfigMaps.
    pub(crate) held: [Arc<Held>; 2],
    stores: OnceLock<[Arc<Store>; 2]>,
    wires: Mutex<Vec<(Arc<DependencyWatch>, AbortOnDropHandle<()>)>>,
}

impl Shared {
    /// The caches of both kinds of fleet.
    pub(crate) fn fleet_stores(&self) -> impl Iterator<Item = &Arc<Store>> {
        self.stores.get().into_iter().flatten()
    }

    /// The watch on a kind that fleets read. It starts on first use, so a back end that nobody uses costs nothing.
    pub(crate) fn wires(&self, kind: &ApiResource) -> Arc<DependencyWatch> {
        if kind == &*self.host.secrets().api.resource {
            return self.host.secrets().clone();
        }
        let mut all = self.wires.lock();
        if let Some((wires, _)) = all.iter().find(|(wires, _)| *wires.api.resource == *kind) {
            return wires.clone();
        }
        let wires = DependencyWatch::new(Api::new(self.host.client(), kind.clone()));
        all.push((wires.clone(), AbortOnDropHandle::new(tokio::spawn(wires.clone().run()))));
        wires
    }
}

/// All fleets of one kind.
pub(crate) struct Fleets {
    pub(crate) shared: Arc<Shared>,
    pub(crate) kind: Kind,
    pub(crate) store: Arc<Store>,
    pub(crate) queue: Arc<Queue<Key>>,
    pub(crate) pods: Children,
    pub(crate) secrets: Children,
    /// ServiceAccounts, Roles and RoleBindings.
    pub(crate) access: [Children; 3],
    /// A pass takes its fleet's out, and puts it back.
    pub(crate) memories: Mutex<HashMap<Key, Memory>>,
    /// The UIDs of the children, other than pods, that each fleet was last seen with. They are kept until those have gone too.
    pub(crate) last_children: Mutex<HashMap<Key, HashSet<Uid>>>,
}

impl Fleets {
    fn new(shared: &Arc<Shared>, kind: Kind) -> Arc<Self> {
        let (client, queue, fleets) = (shared.host.client(), shared.host.queue(), kind.resource());
        let core = |kind| Children::new(Api::core(client, kind), &fleets.kind, &queue);
        let rbac = |kind, plural| {
            let api = Api::new(client, resource("rbac.authorization.k8s.io", "v1", kind, plural));
            Children::new(api, &fleets.kind, &queue)
        };
        let (pods, secrets) = (core("Pod"), core("Secret"));
        let access = [core("ServiceAccount"), rbac("Role", "roles"), rbac("RoleBinding", "rolebindings")];
        let (changed, held) = (queue.clone(), shared.held.clone());
        let store = Store::new(Api::new(client, fleets), Filter::All, move |change| {
            if !is_attempt(&change) {
                enqueue(&changed, &change);
            }
            if change
                .old
                .is_some_and(|old| change.new.is_none_or(|new| new.meta.uid != old.meta.uid || is_given_up(new)))
            {
                held.iter().for_each(|held| held.check_beside(change.key));
            }
        });
        let (memories, last_children) = Default::default();
        Arc::new(Self { shared: shared.clone(), kind, store, queue, pods, secrets, access, memories, last_children })
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Children> {
        [&self.pods, &self.secrets].into_iter().chain(&self.access)
    }

    /// The `kind` of its fleets.
    pub(crate) fn kind_name(&self) -> &str {
        &self.store.api.resource.kind
    }

    /// Forgets what the fleet's last pass read.
    pub(crate) fn clear_wires(&self, fleet: &Key) {
        self.shared.host.secrets().clear(&self.queue, fleet);
        self.shared.wires.lock().iter().for_each(|(wires, _)| wires.clear(&self.queue, fleet));
    }

    async fn work(self: Arc<Self>, context: &Arc<Context>) {
        context.reconcile(&context.lifecycle, self.clone()).await;
        let memories = std::mem::take(&mut *self.memories.lock());
        join_all(memories.into_iter().map(|(key, memory)| pass::hang_up(&self, &context.lifecycle, key, memory))).await;
    }
}

impl Reconciler for Fleets {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.store, &self.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        pass::run(self, key).await
    }
}

/// Whether a change only records an attempt at a create. If that woke the fleet, a refused one would never back off.
fn is_attempt(change: &Change<'_>) -> bool {
    let apart = |object: &Object| {
        let mut meta = Meta { resource_version: String::new(), ..object.meta.clone() };
        for key in [crossplane::CREATE_PENDING, crossplane::CREATE_FAILED, crossplane::ATTEMPT] {
            meta.annotations.set(key, None);
        }
        meta
    };
    change.old.zip(change.new).is_some_and(|(old, new)| new.is_edit_of(old) && apart(old) == apart(new))
}
