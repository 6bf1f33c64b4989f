//! The caches and queues of both kinds of fleet.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Result;
use futures::future::join_all;
use kube::core::ApiResource;
use longeron_core::wire::{Meta, keys as crossplane};
use longeron_kube::{
    Controller,
    cluster::{Api, Change, Filter, Key, Object, Store, Tripwires, resource},
    flags::duration,
    manager::{Context, Next, Prepared, Reconciler, wake},
    queue::Queue,
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{Backend, children::Children, definition::Kind, memory::Memory, metrics::Metrics, pass};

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
    Controller::new(crds, move |context, registry| {
        backends.iter().for_each(|backend| backend.register_metrics(registry));
        let (context, metrics) = (context.clone(), Metrics::register(registry));
        let shared =
            Arc::new(Shared { context, settings, backends, metrics, wires: Mutex::default(), stores: OnceLock::new() });
        let kinds = Kind::ALL.map(|kind| Fleets::new(&shared, kind));
        shared.stores.get_or_init(|| kinds.each_ref().map(|fleets| fleets.store.clone()));
        let children = kinds.iter().flat_map(|fleets| fleets.children().map(|children| children.store.clone()));
        let stores = kinds.iter().map(|fleets| fleets.store.clone()).chain(children).collect();
        Prepared { stores, work: Box::pin(async move { _ = join_all(kinds.map(Fleets::work)).await }) }
    })
}

pub(crate) struct Shared {
    pub(crate) context: Arc<Context>,
    pub(crate) settings: Settings,
    pub(crate) backends: Vec<Box<dyn Backend>>,
    pub(crate) metrics: Metrics,
    /// The fleets of both kinds.
    pub(crate) stores: OnceLock<[Arc<Store>; 2]>,
    wires: Mutex<Vec<(Arc<Tripwires>, AbortOnDropHandle<()>)>>,
}

impl Shared {
    /// The watch on a kind that fleets read. It starts on first use, so a back end that nobody uses costs nothing.
    pub(crate) fn wires(&self, kind: &ApiResource) -> Arc<Tripwires> {
        if kind == &*self.context.secrets.api.resource {
            return self.context.secrets.clone();
        }
        let mut all = self.wires.lock();
        if let Some((wires, _)) = all.iter().find(|(wires, _)| *wires.api.resource == *kind) {
            return wires.clone();
        }
        let wires = Tripwires::new(Api::new(&self.context.client, kind.clone()));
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
}

impl Fleets {
    fn new(shared: &Arc<Shared>, kind: Kind) -> Arc<Self> {
        let (client, queue, fleets) = (&shared.context.client, shared.context.queue(), kind.resource());
        let core = |kind| Children::new(Api::core(client, kind), &fleets.kind, &queue);
        let rbac = |kind, plural| {
            let api = Api::new(client, resource("rbac.authorization.k8s.io", "v1", kind, plural));
            Children::new(api, &fleets.kind, &queue)
        };
        let (pods, secrets) = (core("Pod"), core("Secret"));
        let access = [core("ServiceAccount"), rbac("Role", "roles"), rbac("RoleBinding", "rolebindings")];
        let changed = queue.clone();
        let store = Store::new(Api::new(client, fleets), Filter::All, move |change| {
            if !is_attempt(&change) {
                wake(&changed, &change);
            }
        });
        Arc::new(Self { shared: shared.clone(), kind, store, queue, pods, secrets, access, memories: Mutex::default() })
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Children> {
        [&self.pods, &self.secrets].into_iter().chain(&self.access)
    }

    /// Forgets what the fleet's last pass read.
    pub(crate) fn clear_wires(&self, fleet: &Key) {
        self.shared.context.secrets.clear(&self.queue, fleet);
        self.shared.wires.lock().iter().for_each(|(wires, _)| wires.clear(&self.queue, fleet));
    }

    async fn work(self: Arc<Self>) {
        let context = &self.shared.context;
        context.reconcile(&context.term, self.clone()).await;
        let memories = std::mem::take(&mut *self.memories.lock());
        join_all(memories.into_iter().map(|(key, memory)| pass::hang_up(&self, key, memory))).await;
    }
}

impl Reconciler for Fleets {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.store, &self.queue)
    }

    async fn pass(&self, key: &Key) -> Result<Next> {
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
