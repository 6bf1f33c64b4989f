//! Starts and kills the controllers of one run. Each controller reaches the API server through its own proxy.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{
    disruption::{Server, Writer},
    protocol::Protocol,
    proxy::{Interceptor, Proxy, Route, Socket},
    scenario::Controller,
};
use crate::{Identity, Process, control_plane::AUTHORITY, eventually, forwarding::kubeconfig_for};

/// A client for each identity, reused between runs because TLS handshakes are slow.
#[derive(Default)]
pub(super) struct ClientCache(Mutex<HashMap<PathBuf, kube::Client>>);

impl ClientCache {
    fn of(&self, identity: &Identity) -> Result<kube::Client> {
        Ok(match self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(identity.kubeconfig().into()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(identity.client()?).clone(),
        })
    }
}

pub(super) struct Processes(Vec<ControllerProcesses>);

struct ControllerProcesses {
    writer: Writer,
    ready_message: &'static str,
    /// Killed processes stay in this list, so that their logs can be checked.
    processes: Mutex<Vec<Process>>,
    kubeconfig: NamedTempFile,
    authority: PathBuf,
    _proxy: Proxy,
}

impl Processes {
    /// Starts the proxies, but no process yet.
    pub(super) async fn new(
        controllers: &[Controller<'_>],
        clients: &ClientCache,
        interceptor: &Arc<Interceptor>,
    ) -> Result<Self> {
        let mut all = Vec::new();
        for (index, &Controller { name, identity, ready_message, .. }) in controllers.iter().enumerate() {
            let (writer, socket) =
                (Writer { index, name, is_only_controller: controllers.len() == 1 }, Socket::bind().await?);
            let directory = identity.kubeconfig().parent().context("the cluster has no directory")?;
            let (kubeconfig, authority) = (NamedTempFile::new_in(directory)?, directory.join(AUTHORITY));
            std::fs::write(&kubeconfig, kubeconfig_for(&socket.url, identity))?;
            let (upstream, protocol) = (clients.of(identity)?, Protocol::Kubernetes);
            let proxy = socket.serve(Route {
                writer,
                server: Server::Kubernetes,
                upstream,
                protocol,
                interceptor: interceptor.clone(),
            });
            all.push(ControllerProcesses {
                writer,
                ready_message,
                processes: Mutex::default(),
                kubeconfig,
                authority,
                _proxy: proxy,
            });
        }
        Ok(Self(all))
    }

    pub(super) fn writers(&self) -> impl Iterator<Item = Writer> {
        self.0.iter().map(|controller| controller.writer)
    }

    pub(super) fn first(&self) -> Result<Writer> {
        self.writers().next().context("the scenario has no controller")
    }

    /// Starts one more process of `writer`, which is one of `controllers`.
    pub(super) fn start(&self, writer: Writer, controllers: Vec<Controller<'_>>) -> Result<()> {
        let mut command = controllers.into_iter().nth(writer.index).context("the controllers have changed")?.command;
        let controller = &self.0[writer.index];
        command.env("KUBECONFIG", controller.kubeconfig.path()).env("NO_PROXY", "127.0.0.1");
        // The proxies use plain HTTP, and a debug build spends much of its startup loading the system's CAs.
        command.env("SSL_CERT_FILE", &controller.authority).env_remove("SSL_CERT_DIR");
        Process::spawn(command).map(|process| controller.processes().push(process))
    }

    pub(super) fn kill(&self, writer: Writer) -> Result<()> {
        self.0[writer.index].processes().iter().try_for_each(Process::kill)
    }

    pub(super) async fn await_ready(&self) -> Result<()> {
        eventually("every process is ready", async || {
            for controller in &self.0 {
                let is_ready =
                    controller.processes().iter().all(|process| process.output().contains(controller.ready_message));
                ensure!(is_ready, "the {} has not logged {:?}", controller.writer, controller.ready_message);
            }
            Ok(())
        })
        .await
    }

    pub(super) fn log(&self, writer: Writer) -> String {
        self.0[writer.index].processes().iter().map(Process::output).collect()
    }

    pub(super) fn tails(&self) -> String {
        let tails =
            |controller: &ControllerProcesses| controller.processes().iter().map(Process::tail).collect::<Vec<_>>();
        self.0.iter().flat_map(tails).collect::<Vec<_>>().join("\n")
    }
}

impl ControllerProcesses {
    fn processes(&self) -> MutexGuard<'_, Vec<Process>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
