//! Reconciles one kind of typed composite.

mod children;
mod contract;
mod definition;
mod evidence;
mod plan;
mod reconcile;
mod status;

use std::sync::Arc;

pub use contract::{Child, Children, Composite, Desired, Observed, Xr};
use futures::FutureExt;
use longeron_kube::{
    Controller,
    internal::{
        cluster::{Api, Filter, Store, own_namespace},
        controller::{self, Prepared, enqueue},
    },
};

use self::{children::ChildCaches, reconcile::Composer};

/// The controller that reconciles XRs with `composite`.
///
/// Their connection Secrets go in `secret_namespace`, or else in the namespace that the process runs in.
pub fn composite<C: Composite>(composite: C, secret_namespace: Option<String>) -> Controller {
    controller::new(definition::crds::<C>, move |context, _| {
        let (context, kind, queue) = (context.clone(), definition::kind::<C>(), context.queue());
        let children = ChildCaches::new(&context.client, &kind, composite.child_kinds(), &queue);
        let changed = queue.clone();
        let store = Store::new(Api::new(&context.client, kind), Filter::All, move |change| enqueue(&changed, &change));
        let stores = children.stores().chain([store.clone()]).collect();
        let secret_namespace = secret_namespace.unwrap_or_else(|| own_namespace(&context.client));
        let composer = Composer { context: context.clone(), composite, secret_namespace, queue, store, children };
        Prepared {
            stores,
            work: async move { context.reconcile(&context.lifecycle, Arc::new(composer)).await }.boxed(),
        }
    })
}
