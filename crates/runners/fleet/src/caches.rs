//! The caches, queues and settings that reconciles share.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use k8s_openapi::api::{
    core::v1::{Pod, Secret, ServiceAccount},
    policy::v1::PodDisruptionBudget,
    rbac::v1::{Role, RoleBinding},
};
use kube::core::ApiResource;
use longeron_core::wire::{Meta, keys as crossplane};
use longeron_kube::internal::{
    children::Children,
    cluster::{Api, Change, DependencyWatch, Filter, Key, Object, Store},
    controller::{Context, enqueue},
    flags::duration,
    queue::{Due, Queue},
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{identity::is_abandoned, in_use::InUseObjects, keys, kind::Kind, metrics::Metrics};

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
    /// How long an idle GitHub pod whose image has the tag `latest` lives, before a new one pulls that tag again
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = duration)]
    pub(crate) max_idle_age: Duration,
}

/// Converts `duration`, saturating at the longest `TimeDelta`.
pub(crate) fn span(duration: Duration) -> TimeDelta {
    TimeDelta::from_std(duration).unwrap_or(TimeDelta::MAX)
}

/// What both kinds of fleet share.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) metrics: Metrics,
    /// Secrets and ConfigMaps.
    pub(crate) in_use: [Arc<InUseObjects>; 2],
    /// The caches of both kinds of fleet.
    pub(crate) fleets: [Arc<Store>; 2],
    /// The pods that agents have made for jobs, by the key of the agent's pod.
    pub(crate) job_pods: Children,
    pub(crate) watches: Mutex<Vec<(Arc<DependencyWatch>, AbortOnDropHandle<()>)>>,
}

impl Shared {
    /// The watch on a kind that fleets read. It starts on first use, so a back end that nobody uses costs nothing.
    pub(crate) fn watch(&self, context: &Context, kind: &ApiResource) -> Arc<DependencyWatch> {
        let mut started = self.watches.lock();
        let running = started.iter().map(|(watch, _)| watch);
        if let Some(watch) = running.chain([&context.secrets]).find(|watch| *watch.api.resource == *kind) {
            return watch.clone();
        }
        let watch = DependencyWatch::new(Api::new(&context.client, kind.clone()), &context.flags.share);
        started.push((watch.clone(), AbortOnDropHandle::new(tokio::spawn(watch.clone().run()))));
        watch
    }

    /// Stops watching the objects that the fleet's last reconcile read.
    pub(crate) fn clear_watches(&self, Caches { context, queue, .. }: &Caches, fleet: &Key) {
        context.secrets.clear(queue, fleet);
        self.watches.lock().iter().for_each(|(watch, _)| watch.clear(queue, fleet));
    }
}

/// The fleets of one kind, and their children.
pub(crate) struct Caches {
    pub(crate) context: Arc<Context>,
    pub(crate) kind: Kind,
    pub(crate) store: Arc<Store>,
    pub(crate) queue: Arc<Queue<Key>>,
    pub(crate) pods: Children,
    pub(crate) secrets: Children,
    /// ServiceAccounts, Roles and RoleBindings.
    pub(crate) rbac: [Children; 3],
    pub(crate) budgets: Children,
}

impl Caches {
    pub(crate) fn new(context: &Arc<Context>, kind: Kind, in_use: [Arc<InUseObjects>; 2]) -> Self {
        let (client, share, queue) = (&context.client, &context.flags.share, context.queue());
        // The selector does not apply to children: a fleet that moves must find them all before it has relabelled any.
        let children = |api| {
            let (queue, filter) =
                (queue.clone(), Filter::Label(keys::KIND, kind.resource().kind).within(share.namespaces()));
            let fleet_of = |it: &Object| Some(Key::new(it.meta.namespace.as_deref(), it.meta.labels.get(keys::NAME)?));
            Children::new(api, filter, fleet_of, move |fleet, _| queue.push(fleet, Due::now(true)))
        };
        let [pods, secrets, budgets] =
            [Api::of::<Pod>(client), Api::of::<Secret>(client), Api::of::<PodDisruptionBudget>(client)].map(children);
        let rbac = [Api::of::<ServiceAccount>(client), Api::of::<Role>(client), Api::of::<RoleBinding>(client)];
        let (rbac, changed) = (rbac.map(children), queue.clone());
        let store = Store::new(Api::new(client, kind.resource()), share.objects(), move |change| {
            if !is_attempt(&change) {
                enqueue(&changed, &change);
            }
            let live = change.new.filter(|new| !is_abandoned(new));
            if change.old.is_some_and(|old| live.is_none_or(|new| new.meta.uid != old.meta.uid)) {
                in_use.iter().for_each(|objects| objects.enqueue_for(change.key));
            }
        });
        Self { context: context.clone(), kind, store, queue, pods, secrets, rbac, budgets }
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Children> {
        [&self.pods, &self.secrets, &self.budgets].into_iter().chain(&self.rbac)
    }

    pub(crate) fn resource(&self) -> &ApiResource {
        &self.store.api.resource
    }
}

/// Whether a change only records an attempt to create a scale set. If that queued the fleet, a create that is refused
/// would never back off.
fn is_attempt(change: &Change<'_>) -> bool {
    let rest = |object: &Object| {
        let mut meta = Meta { resource_version: String::new(), ..object.meta.clone() };
        for key in [crossplane::CREATE_PENDING, crossplane::CREATE_FAILED, crossplane::ATTEMPT] {
            meta.annotations.set(key, None);
        }
        meta
    };
    change.old.zip(change.new).is_some_and(|(old, new)| new.is_edit_of(old) && rest(old) == rest(new))
}
