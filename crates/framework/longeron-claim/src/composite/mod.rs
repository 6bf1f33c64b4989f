//! Reconciles one kind of typed composite.

mod contract;
mod definition;
mod evidence;
mod pass;
mod plan;
mod report;
mod survey;

use std::sync::Arc;

use anyhow::{Context as _, Result};
pub use contract::{Child, Children, Composite, Desired, Observed, Xr};
use futures::FutureExt;
use kube::core::ApiResource;
use longeron_kube::{
    Controller,
    internal::{
        cluster::{Api, Filter, Index, Key, Object, Store, own_namespace},
        controller::{Context, Next, Prepared, Reconciler, enqueue},
        queue::{Due, Queue},
    },
};

use crate::{
    keys,
    reference::{ObjectRef, is_kind},
};

/// The controller that reconciles XRs with `composite`.
///
/// Their connection Secrets go in `secret_namespace`, or else in the namespace that the process runs in.
pub fn composite<C: Composite>(composite: C, secret_namespace: Option<String>) -> Controller {
    longeron_kube::internal::controller::new(definition::crds::<C>, move |context, _| {
        let composer = Composer::new(context, composite, secret_namespace);
        let stores = composer.families.iter().map(|it| it.store.clone()).chain([composer.store.clone()]).collect();
        let context = context.clone();
        Prepared { stores, work: async move { context.reconcile(&context.lifecycle, composer).await }.boxed() }
    })
}

struct Composer<C> {
    context: Arc<Context>,
    composite: C,
    secret_namespace: String,
    queue: Arc<Queue<Key>>,
    store: Arc<Store>,
    families: Vec<Family>,
}

/// The children of one kind.
struct Family {
    store: Arc<Store>,
    by_parent: Arc<Index>,
}

impl Family {
    fn new(context: &Context, parent: &ApiResource, kind: ApiResource, queue: &Arc<Queue<Key>>) -> Self {
        let by_parent = Arc::<Index>::default();
        let (index, queue, parent) = (by_parent.clone(), queue.clone(), parent.clone());
        let filter = Filter::Label(keys::COMPOSED_BY, parent.kind.clone());
        let store = Store::new(Api::new(&context.client, kind), filter, move |change| {
            let [old, new] = [change.old, change.new].map(|child| parent_of(child?, &parent));
            index.update(change.key, &old, &new);
            old.iter().chain(&new).for_each(|xr| queue.push(xr, Due::now(change.old.is_some())));
        });
        Self { store, by_parent }
    }

    fn kind(&self) -> &ApiResource {
        &self.store.api.resource
    }

    /// The cached children that name this XR, whatever its UID.
    fn cached(&self, parent: &Key) -> Vec<Arc<Object>> {
        self.by_parent.referrers(parent).iter().filter_map(|key| self.store.get(key)).collect()
    }

    async fn live(&self, parent: &Key) -> Result<Vec<Arc<Object>>> {
        match self.store.api.list(None, &format!("{}={}", keys::COMPOSITE, parent.name)).await {
            Ok(children) => Ok(children.into_iter().map(|child| self.store.offer(child)).collect()),
            Err(error) if self.store.api.is_uninstalled(&error).await? => Ok(Vec::new()),
            Err(error) => Err(error).with_context(|| format!("cannot list {}", self.kind().plural)),
        }
    }
}

/// The XR that controls `child`, or that the label names if a restore has left it with no controller.
fn parent_of(child: &Object, kind: &ApiResource) -> Option<Key> {
    let name = match child.meta.controller() {
        Some(it) => is_kind(&it.api_version, &it.kind, kind).then_some(it.name.as_str()),
        None => child.meta.labels.get(keys::COMPOSITE),
    };
    name.map(|name| Key::new(None, name))
}

impl<C: Composite> Composer<C> {
    fn new(context: &Arc<Context>, composite: C, secret_namespace: Option<String>) -> Arc<Self> {
        let (kind, queue) = (definition::kind::<C>(), context.queue());
        let families = composite.child_kinds().into_iter().map(|it| Family::new(context, &kind, it, &queue)).collect();
        let changed = queue.clone();
        Arc::new(Self {
            secret_namespace: secret_namespace.unwrap_or_else(|| own_namespace(&context.client)),
            store: Store::new(Api::new(&context.client, kind), Filter::All, move |change| enqueue(&changed, &change)),
            context: context.clone(),
            composite,
            queue,
            families,
        })
    }

    fn family(&self, child: &ObjectRef) -> Result<&Family> {
        let found = self.families.iter().find(|it| child.is_a(it.kind()));
        found.with_context(|| {
            format!("{} in {} is not a kind that this controller composes", child.kind, child.api_version)
        })
    }
}

impl<C: Composite> Reconciler for Composer<C> {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.store, &self.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        let next = pass::run(self, key).await?;
        // A child that has lost our label is not watched, and its end would go unnoticed.
        Ok(if self.store.get(key).is_some_and(|xr| xr.meta.is_deleting()) { Next::Poll } else { next })
    }
}
