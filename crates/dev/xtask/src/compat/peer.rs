//! The Go provider: its CRDs and its process.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition as Crd, CustomResourceDefinitionNames as Names,
};
use longeron_testkit::{Cluster, Identity, Process};
use longeron_tests::Installation;

use crate::files;

/// The flag that both providers run with.
pub(crate) const POLL: &str = "--poll=2s";
pub(crate) const PROJECT_GROUP: &str = "projects.gitlab.m.crossplane.io";

pub(crate) struct Peer {
    binary: PathBuf,
    cluster: &'static Cluster,
    /// Upstream's versions of the CRDs that both providers serve.
    shared_crds: Vec<Crd>,
    identity: Identity,
    last: RefCell<Option<Rc<Process>>>,
}

/// Our CRDs, and stand-ins for `DeployKey`. Upstream's controller of project deploy tokens exits if it cannot list that kind.
pub(crate) fn with_deploy_keys(ours: &[Crd]) -> Vec<Crd> {
    let tokens =
        ours.iter().filter(|crd| crd.spec.names.kind == "DeployToken" && crd.spec.group.starts_with("projects."));
    let keys = tokens.cloned().map(|mut crd| {
        crd.metadata.name = Some(format!("deploykeys.{}", crd.spec.group));
        crd.spec.names = Names { kind: "DeployKey".into(), plural: "deploykeys".into(), ..Names::default() };
        crd
    });
    ours.iter().cloned().chain(keys).collect()
}

impl Peer {
    /// Installs the CRDs in `directory`, or else ours. Upstream starts only the controllers whose CRDs it finds.
    pub(crate) async fn install(binary: &Path, directory: Option<&Path>, ours: &Installation) -> Result<Self> {
        ensure!(binary.is_file(), "{} is not a file", binary.display());
        let mut crds = match directory {
            Some(path) => read_crds(path).with_context(|| format!("cannot read the CRDs in {}", path.display()))?,
            None => with_deploy_keys(&ours.crds),
        };
        let whose = if directory.is_some() { "its own" } else { "ours" };
        println!("It starts with {} CRDs: {whose}.", crds.len());
        let cluster = ours.cluster;
        cluster.install_crds(&crds).await?;
        let identity = cluster.provider_identity("upstream", &crds).await?;
        crds.retain(|crd| ours.crds.iter().any(|it| it.metadata.name == crd.metadata.name));
        Ok(Self { binary: binary.canonicalize()?, cluster, shared_crds: crds, identity, last: RefCell::default() })
    }

    /// Puts upstream's CRDs back in place of ours.
    pub(crate) async fn restore_crds(&self) -> Result<()> {
        self.cluster.install_crds(&self.shared_crds).await
    }

    pub(crate) fn start(&self, flags: &[&str]) -> Result<Rc<Process>> {
        let mut command = Command::new(&self.binary);
        command.args([POLL, "--debug"]).args(flags).env("KUBECONFIG", self.identity.kubeconfig());
        let process = Rc::new(Process::spawn(command)?);
        self.last.replace(Some(process.clone()));
        Ok(process)
    }

    /// What its latest process logged.
    pub(crate) fn log(&self) -> String {
        self.last.borrow().as_ref().map(|process| process.output()).unwrap_or_default()
    }
}

fn read_crds(directory: &Path) -> Result<Vec<Crd>> {
    let mut crds = Vec::new();
    for path in files::list(directory)? {
        if path.extension().is_some_and(|extension| extension == "yaml") {
            let found = serde_saphyr::from_multiple::<Crd>(&files::read(&path)?);
            crds.extend(found.with_context(|| path.display().to_string())?);
        }
    }
    ensure!(!crds.is_empty(), "there are none");
    Ok(crds)
}
