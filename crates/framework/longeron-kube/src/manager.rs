//! Runs controllers that are not Crossplane providers.

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use chrono::Utc;
use futures::{FutureExt, future::join_all};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_core::Time;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;

use crate::internal::{
    controller::{Clock, Context, Controller},
    flags::{self, Command, CommonFlags},
    process,
    runtime::{Runtime, Workload},
    tracking::{self, TrackingKeys},
};

/// The command line that every [`Manager`] has. Flatten it into a `clap::Parser` of your own.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Flags {
    #[command(flatten)]
    common: CommonFlags,
    /// How long a claim or composite restored from a backup waits for the objects that it names, before it makes them
    /// again
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = flags::duration)]
    restore_window: Duration,
    /// Labels and annotations that are not copied to children, with commas between. * stands for any text
    #[arg(long, value_name = "KEYS", default_value = tracking::DEFAULT)]
    tracking_keys: TrackingKeys,
    #[command(subcommand)]
    command: Option<Command>,
}

impl Flags {
    /// A child is in its parent's share only if it gets the labels that the selector tests.
    fn check_selector(&self) -> Result<()> {
        for key in self.common.share.selector().keys() {
            let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
            let is_reserved = [".kubernetes.io", ".k8s.io", ".crossplane.io"].iter().any(|it| domain.ends_with(it));
            ensure!(
                !is_reserved && !self.tracking_keys.contains(key),
                "--selector tests the label {key}, which is not copied to children: use a label of your own, such as shard"
            );
        }
        Ok(())
    }
}

/// Controllers that share a process: its flags, leader election, log, metrics and health checks.
#[must_use]
pub struct Manager {
    name: &'static str,
    flags: Flags,
    controllers: Vec<Controller>,
    clock: Clock,
}

impl Manager {
    /// `name` is the source of its Events, and the name of its Lease.
    pub fn new(name: &'static str, flags: Flags) -> Self {
        Self { name, flags, controllers: Vec::new(), clock: Box::new(Utc::now) }
    }

    /// Replaces the system's clock, so that a test can control the time that controllers see.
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

    /// Does all the work of `main`: sets up logs, finds the cluster, and runs until SIGTERM or Ctrl-C.
    ///
    /// The subcommand `crds` prints or writes the CRDs instead.
    pub fn main(self) -> ExitCode {
        match &self.flags.command {
            Some(Command::Crds { output }) => process::emit(self.crds(), output.as_deref()),
            None => process::run(self.flags.common.debug, async |client, shutdown| self.run(client, shutdown).await),
        }
    }

    /// Reconciles until `shutdown` completes, then finishes the reconciles in flight.
    ///
    /// # Errors
    ///
    /// If `--selector` names a label that children do not get, the metrics address cannot be bound, or the leader
    /// election lease is lost. All else is retried.
    pub async fn run(self, client: kube::Client, shutdown: impl Future<Output = ()>) -> Result<()> {
        let Self { name, flags, controllers, clock } = self;
        flags.check_selector()?;
        let mut registry = Registry::default();
        let runtime = Runtime::new(client, name.into(), flags.common, &mut registry);
        let context = Arc::new(Context::new(runtime, flags.tracking_keys, flags.restore_window, clock));
        let prepared = controllers.into_iter().map(|it| (it.prepare)(&context, &mut registry));
        let (stores, work): (Vec<_>, Vec<_>) = prepared.map(|it| (it.stores, it.work)).unzip();
        let after_sync = async {
            let _watch = JoinSet::from_iter([context.secrets.clone().run()]);
            join_all(work).await;
        };
        let workload = Workload {
            lease: name,
            registry,
            before_scrape: Box::new(|| {}),
            stores: &stores.concat(),
            at_once: async {}.boxed(),
            after_sync: after_sync.boxed(),
        };
        context.run(workload, shutdown).await
    }
}
