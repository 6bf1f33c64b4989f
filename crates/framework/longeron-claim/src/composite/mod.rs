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
        share::Share,
    },
};

use self::{children::ChildCaches, reconcile::Composer};
use crate::keys;

/// The controller that reconciles XRs with `composite`.
///
/// Their connection Secrets go in `secret_namespace`, or else in the namespace that the process runs in.
pub fn composite<C: Composite>(composite: C, secret_namespace: Option<String>) -> Controller {
    controller::new(definition::crds::<C>, move |context, _| {
        let (context, kind, queue) = (context.clone(), definition::kind::<C>(), context.queue());
        let share = &context.flags.share;
        let children = ChildCaches::new(&context.client, share, &kind, composite.child_kinds(), &queue);
        let (changed, filter) = (queue.clone(), in_share(share, Filter::All));
        let store = Store::new(Api::new(&context.client, kind), filter, move |change| enqueue(&changed, &change));
        let stores = children.stores().chain([store.clone()]).collect();
        let secret_namespace = secret_namespace.unwrap_or_else(|| own_namespace(&context.client));
        let composer = Composer { context: context.clone(), composite, secret_namespace, queue, store, children };
        Prepared {
            stores,
            work: async move { context.reconcile(&context.lifecycle, Arc::new(composer)).await }.boxed(),
        }
    })
}

/// Narrows `filter` to the share's XRs, or to their children. An XR is in the share of its claim's namespace.
fn in_share(share: &Share, filter: Filter) -> Filter {
    share.if_allowed(share.labelled(filter, keys::CLAIM_NAMESPACE))
}
