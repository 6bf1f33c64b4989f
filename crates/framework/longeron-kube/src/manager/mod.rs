//! Runs controllers that are not Crossplane providers.

mod context;
mod flags;

use std::{process::ExitCode, sync::Arc};

use anyhow::Result;
use chrono::Utc;
pub use context::{Context, Next, Reconciler, is_stale, wake};
pub use flags::Flags;
use futures::future::{BoxFuture, join_all};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_core::Time;
use prometheus_client::{metrics::family::Family, registry::Registry};
use tokio::task::JoinSet;

use crate::{
    cluster::{Api, Store, Tripwires, events::Recorder, lease::Lease},
    endpoint::Endpoint,
    leadership::Term,
    process,
};

/// Something for a [`Manager`] to run. Other Longeron crates make these.
pub struct Controller {
    crds: Box<dyn Fn() -> Result<Vec<CustomResourceDefinition>> + Send>,
    prepare: Box<Prepare>,
}

type Prepare = dyn FnOnce(&Arc<Context>, &mut Registry) -> Prepared + Send;

/// A controller's caches, and what it does once they are filled.
pub struct Prepared {
    pub stores: Vec<Arc<Store>>,
    pub work: BoxFuture<'static, ()>,
}

impl Controller {
    #[doc(hidden)]
    pub fn new(
        crds: impl Fn() -> Result<Vec<CustomResourceDefinition>> + Send + 'static,
        prepare: impl FnOnce(&Arc<Context>, &mut Registry) -> Prepared + Send + 'static,
    ) -> Self {
        Self { crds: Box::new(crds), prepare: Box::new(prepare) }
    }
}

/// Controllers that share a process: its flags, leader election, log, metrics and health checks.
#[must_use]
pub struct Manager {
    name: &'static str,
    flags: Flags,
    controllers: Vec<Controller>,
    clock: context::Clock,
}

impl Manager {
    /// `name` is the source of its Events, and the name of its Lease.
    pub fn new(name: &'static str, flags: Flags) -> Self {
        Self { name, flags, controllers: Vec::new(), clock: Box::new(Utc::now) }
    }

    /// Replaces the system's clock, for a simulation.
    #[doc(hidden)]
    pub fn with_clock(self, clock: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    /// Adds a controller.
    pub fn with(mut self, controller: Controller) -> Self {
        self.controllers.push(controller);
        self
    }

    /// The CRDs that its controllers need.
    pub fn crds(&self) -> Result<Vec<CustomResourceDefinition>> {
        Ok(self.controllers.iter().map(|it| (it.crds)()).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Is the whole of `main`: sets up logs, finds the cluster, and runs until SIGTERM or Ctrl-C.
    ///
    /// The subcommand `crds` prints or writes the CRDs instead.
    pub fn main(self) -> ExitCode {
        match &self.flags.command {
            Some(flags::Command::Crds { output }) => process::emit(self.crds(), output.as_deref()),
            None => process::run(self.flags.debug, async |client, shutdown| self.run(client, shutdown).await),
        }
    }

    /// Reconciles until `shutdown` completes, then finishes the passes in flight.
    ///
    /// # Errors
    ///
    /// If the metrics address cannot be bound, or the leader election lease is lost. All else is retried.
    pub async fn run(self, client: kube::Client, shutdown: impl Future<Output = ()>) -> Result<()> {
        let Self { name, flags, controllers, clock } = self;
        let (term, mut registry, passes) = (Term::default(), Registry::default(), Family::default());
        registry.register("longeron_reconciles", "Passes over objects", passes.clone());
        let lease =
            flags.leader_election.then(|| Lease::new(&client, name, flags.lease_duration, term.mandate.clone()));
        let (recorder, secrets) = (Recorder::new(&client, name.into()), Tripwires::new(Api::core(&client, "Secret")));
        let context = Arc::new(Context { client, recorder, term: term.clone(), secrets, flags, clock, passes });
        let prepared = controllers.into_iter().map(|it| (it.prepare)(&context, &mut registry));
        let (stores, work): (Vec<_>, Vec<_>) = prepared.map(|it| (it.stores, it.work)).unzip();
        let endpoint = Endpoint { registry, ready: term.ready.clone(), refresh: Box::new(|| {}) };
        let _servers = endpoint.serve(context.flags.metrics_bind_address).await?;
        let stores = stores.concat();
        let work = term.with_caches(&stores, async {
            let _watch = JoinSet::from_iter([context.secrets.clone().run()]);
            term.announce();
            join_all(work).await;
        });
        term.serve(lease, work, shutdown).await
    }
}
