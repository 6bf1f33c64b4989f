//! One life of the controller's process: the real reconcilers and caches, on a client that calls the world directly.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use longeron_kube::internal::{
    cluster::{Key, Store},
    controller::{Context, Reconciler},
};
use parking_lot::Mutex;

use super::{
    api_server::Request,
    ci_server::Client,
    world::{CREDENTIAL, World},
};
use crate::{Backend, Settings, controller::Reconcilers, in_use::StaleFinalizers, keys, reconcile::FleetReconciler};

fn client(world: Arc<Mutex<World>>) -> kube::Client {
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let (world, (head, body)) = (world.clone(), request.into_parts());
        async move {
            let request = Request::new(head.method, &head.uri, &body.collect().await.unwrap().to_bytes());
            let (code, reply) = world.lock().serve(&request);
            let reply = Full::new(Bytes::from(serde_json::to_vec(&reply).unwrap()));
            Ok::<_, Infallible>(http::Response::builder().status(code).body(reply).unwrap())
        }
    });
    kube::Client::new(service, "ci")
}

/// Which caches catch up. The others stay stale, as behind a slow watch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Caches {
    All,
    None,
    Fleets,
    Children,
    Pods,
}

pub(super) struct Controller {
    world: Arc<Mutex<World>>,
    fleets: Arc<FleetReconciler>,
    stale_finalizers: Arc<StaleFinalizers>,
}

impl Controller {
    /// Like the real one, it lists every kind that is served before it reconciles.
    pub(super) async fn start(world: &Arc<Mutex<World>>) -> Self {
        let clock = world.clone();
        let context = Context::simulated(client(world.clone()), Duration::from_secs(300), move || clock.lock().api.now);
        let backend: Box<dyn Backend> = Box::new(Client::new(world));
        let [scale_down_delay, pod_backoff, max_idle_age] = [60, 5, 86_400].map(Duration::from_secs);
        let settings = Settings { scale_down_delay, pod_backoff, max_idle_age };
        let Reconcilers { fleets, stale_finalizers: [stale_finalizers, _] } =
            Reconcilers::new(&context.into(), settings, [backend].into(), &mut Default::default());
        let fleets = fleets.into_iter().find(|it| it.caches.kind == world.lock().kind).unwrap();
        (world.lock().is_killed, world.lock().ci.reporter) = (false, None);
        let controller = Self { world: world.clone(), fleets, stale_finalizers };
        controller.catch_up(Caches::All).await;
        controller
    }

    pub(super) async fn catch_up(&self, caches: Caches) {
        if matches!(caches, Caches::All | Caches::Fleets) {
            self.refresh(&self.fleets.caches.store, None).await;
        }
        for children in self.fleets.caches.children() {
            if matches!((caches, children.kind()), (Caches::All | Caches::Children, _) | (Caches::Pods, "Pod")) {
                self.refresh(&children.store, Some(keys::KIND)).await;
            }
        }
        if matches!(caches, Caches::All | Caches::Children) {
            self.refresh(&self.stale_finalizers.objects.store, Some(keys::IN_USE_LABEL)).await;
        }
    }

    /// Reads whatever a watch on `label` would have reported.
    async fn refresh(&self, store: &Store, label: Option<&str>) {
        let mut cached: Vec<_> = store.all().iter().map(|it| (it.key(), it.meta.resource_version.clone())).collect();
        let mut changed = Vec::new();
        for ((_, name), object) in self.world.lock().api.all(&store.api.resource.plural) {
            let (key, metadata) = (Key::new(Some("ci"), name), &object["metadata"]);
            let same = cached.iter().position(|(own, version)| *own == key && metadata["resourceVersion"] == *version);
            match same {
                Some(index) => _ = cached.swap_remove(index),
                None => changed.extend(label.is_none_or(|it| metadata["labels"][it].is_string()).then_some(key)),
            }
        }
        changed.extend(cached.into_iter().map(|(key, _)| key));
        changed.sort();
        changed.dedup();
        for key in changed {
            // It fails only while the kind is not served.
            _ = store.refresh(&key).await;
        }
    }

    /// Reconciles these fleets, and their credential. The invariants judge the result, and errors are only retried.
    pub(super) async fn reconcile(&self, fleets: &[&str]) {
        for fleet in fleets {
            _ = self.fleets.reconcile(&Key::new(Some("ci"), fleet)).await;
        }
        _ = self.stale_finalizers.reconcile(&Key::new(Some("ci"), CREDENTIAL)).await;
        // A new listener starts, and the clean-up runs.
        tokio::task::yield_now().await;
    }
}
