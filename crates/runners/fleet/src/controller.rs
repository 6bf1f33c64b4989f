//! Puts the reconcilers together.

use std::sync::Arc;

use futures::future::{join, join_all};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use longeron_kube::{
    Controller,
    internal::{
        cluster::{Api, Store},
        controller::{Context, Prepared},
    },
};
use prometheus_client::registry::Registry;

use crate::{
    Backend,
    caches::{Caches, Settings, Shared},
    in_use::{InUseObjects, StaleFinalizers},
    job_objects,
    kind::Kind,
    metrics::Metrics,
    reconcile::{Backends, FleetReconciler},
};

/// Reconciles `RunnerDeployment`s and `AutoscalingRunnerSet`s with these back ends.
pub fn controller(settings: Settings, backends: Vec<Box<dyn Backend>>) -> Controller {
    let crds = || Kind::ALL.into_iter().map(Kind::crd).collect();
    longeron_kube::internal::controller::new(crds, move |context, registry| {
        let reconcilers = Reconcilers::new(context, settings, backends.into(), registry);
        Prepared { stores: reconcilers.stores(), work: Box::pin(reconcilers.run(context.clone())) }
    })
}

/// One reconciler for each kind of fleet, and one for each kind of object that fleets put finalizers on.
pub(crate) struct Reconcilers {
    pub(crate) fleets: [Arc<FleetReconciler>; 2],
    pub(crate) stale_finalizers: [Arc<StaleFinalizers>; 2],
}

impl Reconcilers {
    pub(crate) fn new(context: &Arc<Context>, settings: Settings, backends: Backends, registry: &mut Registry) -> Self {
        backends.iter().for_each(|backend| backend.register_metrics(registry));
        let in_use = [Api::of::<Secret>(&context.client), Api::of::<ConfigMap>(&context.client)];
        let in_use = in_use.map(|api| InUseObjects::new(context, api));
        let caches = Kind::ALL.map(|kind| Caches::new(context, kind, in_use.clone()));
        let (fleets, metrics) = (caches.each_ref().map(|it| it.store.clone()), Metrics::register(registry));
        let stale_finalizers = in_use.clone().map(|objects| StaleFinalizers { objects, fleets: fleets.clone() }.into());
        let job_pods = job_objects::watch_pods(context, &caches);
        let shared = Arc::new(Shared { settings, metrics, in_use, fleets, job_pods, watches: Default::default() });
        Self { fleets: caches.map(|it| FleetReconciler::new(shared.clone(), it, backends.clone())), stale_finalizers }
    }

    fn stores(&self) -> Vec<Arc<Store>> {
        let children = self.fleets.iter().flat_map(|it| it.caches.children().map(|children| &children.store));
        let in_use = self.stale_finalizers.iter().map(|it| &it.objects.store);
        let fleets = self.fleets.iter().map(|it| &it.caches.store);
        fleets.chain(children).chain(in_use).chain([&self.fleets[0].shared.job_pods.store]).cloned().collect()
    }

    async fn run(self, context: Arc<Context>) {
        let stale_finalizers = self.stale_finalizers.map(|it| context.reconcile(&context.lifecycle, it));
        join(join_all(self.fleets.map(FleetReconciler::run)), join_all(stale_finalizers)).await;
    }
}
