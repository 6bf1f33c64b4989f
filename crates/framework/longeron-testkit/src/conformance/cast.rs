//! The controllers of one run: a proxy before the API server for each, and its processes.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{
    Controller,
    dialect::Dialect,
    proxy::{Proxy, Route, Socket, Tap},
    trial::{Side, Writer},
};
use crate::{Identity, Process, control_plane::AUTHORITY, eventually};

/// A client for each identity, kept from run to run since TLS handshakes are dear.
#[derive(Default)]
pub(super) struct Upstreams(Mutex<HashMap<PathBuf, kube::Client>>);

impl Upstreams {
    fn of(&self, identity: &Identity) -> Result<kube::Client> {
        Ok(match self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(identity.kubeconfig().into()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(identity.client()?).clone(),
        })
    }
}

pub(super) struct Cast(Vec<Part>);

struct Part {
    writer: Writer,
    at_work: &'static str,
    /// The dead ones too, for their logs.
    processes: Mutex<Vec<Process>>,
    kubeconfig: NamedTempFile,
    authority: PathBuf,
    _proxy: Proxy,
}

impl Cast {
    /// Starts no process yet.
    pub(super) async fn new(controllers: &[Controller<'_>], upstreams: &Upstreams, tap: &Arc<Tap>) -> Result<Self> {
        let mut parts = Vec::new();
        for (index, &Controller { name, identity, at_work, .. }) in controllers.iter().enumerate() {
            let (writer, socket) = (Writer { index, name, alone: controllers.len() == 1 }, Socket::bind().await?);
            let directory = identity.kubeconfig().parent().context("the cluster has no directory")?;
            let (kubeconfig, authority) = (NamedTempFile::new_in(directory)?, directory.join(AUTHORITY));
            let contents = json!({
                "current-context": "proxy",
                "clusters": [{"name": "proxy", "cluster": {"server": socket.url}}],
                "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "namespace": identity.namespace()}}],
            });
            std::fs::write(&kubeconfig, contents.to_string())?;
            let (upstream, dialect) = (upstreams.of(identity)?, Dialect::Kubernetes);
            let proxy = socket.serve(Route { writer, side: Side::Kubernetes, upstream, dialect, tap: tap.clone() });
            parts.push(Part { writer, at_work, processes: Mutex::default(), kubeconfig, authority, _proxy: proxy });
        }
        Ok(Self(parts))
    }

    pub(super) fn writers(&self) -> impl Iterator<Item = Writer> {
        self.0.iter().map(|part| part.writer)
    }

    pub(super) fn first(&self) -> Result<Writer> {
        self.writers().next().context("the scenario has no controller")
    }

    /// Starts one more process of `writer`, which is one of `controllers`.
    pub(super) fn start(&self, writer: Writer, controllers: Vec<Controller<'_>>) -> Result<()> {
        let mut command = controllers.into_iter().nth(writer.index).context("the controllers have changed")?.command;
        let part = &self.0[writer.index];
        command.env("KUBECONFIG", part.kubeconfig.path()).env("NO_PROXY", "127.0.0.1");
        // The proxies speak plain HTTP, and loading the system's roots is much of what a debug build does at start.
        command.env("SSL_CERT_FILE", &part.authority).env_remove("SSL_CERT_DIR");
        Process::spawn(command).map(|process| part.processes().push(process))
    }

    pub(super) fn kill(&self, writer: Writer) -> Result<()> {
        self.0[writer.index].processes().iter().try_for_each(Process::kill)
    }

    pub(super) async fn await_at_work(&self) -> Result<()> {
        eventually("every process is at work", async || {
            for part in &self.0 {
                let at_work = part.processes().iter().all(|process| process.output().contains(part.at_work));
                ensure!(at_work, "the {} has not logged {:?}", part.writer, part.at_work);
            }
            Ok(())
        })
        .await
    }

    pub(super) fn log(&self, writer: Writer) -> String {
        self.0[writer.index].processes().iter().map(Process::output).collect()
    }

    pub(super) fn tails(&self) -> String {
        let tails = |part: &Part| part.processes().iter().map(Process::tail).collect::<Vec<_>>();
        self.0.iter().flat_map(tails).collect::<Vec<_>>().join("\n")
    }
}

impl Part {
    fn processes(&self) -> MutexGuard<'_, Vec<Process>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
