//! A throwaway cluster, and clients for it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::access::Access;
use crate::admin::Admin;
use crate::assets;
use crate::control_plane::{ControlPlane, Ports, is_port_race, write_configuration};
use crate::pki::Authority;
use crate::scratch::Scratch;

const PORT_RETRIES: usize = 4;

/// A real etcd and kube-apiserver on loopback, stopped and removed when this is dropped.
///
/// RBAC and bootstrap tokens are on. There are no controllers and no nodes: Pods
/// never run and need no service account, nothing is garbage collected, and a deleted namespace stays `Terminating`.
///
/// It belongs to no runtime, so tests can share it. Its methods act as an administrator.
pub struct Cluster {
    pub(crate) admin: Admin,
    pub(crate) access: Access,
    pub(crate) etcd_url: String,
    assets: PathBuf,
    kubeconfig: PathBuf,
    // Fields drop in order: the servers stop before their directory is removed.
    pub(crate) control_plane: ControlPlane,
    pub(crate) dir: Scratch,
}

impl Cluster {
    /// Starts an empty cluster, which takes a few seconds.
    ///
    /// As on OpenShift, setting an owner reference takes permission. That check learns of new kinds only every 30
    /// seconds, so install CRDs before anything else.
    ///
    /// Fails, saying what to do, if the [programs it needs](crate#what-it-needs) are missing.
    pub async fn start() -> Result<Self> {
        Self::start_with(&["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]).await
    }

    async fn start_with(flags: &[&str]) -> Result<Self> {
        let assets = assets::find()?;
        for _ in 0..PORT_RETRIES {
            match Self::start_once(&assets, flags).await {
                Err(error) if is_port_race(&error) => {}
                outcome => return outcome,
            }
        }
        Self::start_once(&assets, flags).await
    }

    /// Returns the one cluster that all tests in this process share, starting it on first use.
    ///
    /// Keep tests apart with [`namespace`](Self::namespace), and with distinct names for cluster-scoped objects. It does
    /// not check permission for owner references, since tests install CRDs in it at any time.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        SHARED.get_or_try_init(|| Self::start_with(&[])).await
    }

    async fn start_once(assets: &Path, flags: &[&str]) -> Result<Self> {
        let (dir, authority, ports) = (Scratch::create()?, Authority::generate()?, Ports::pick()?);
        write_configuration(&dir, &authority)?;
        let access = Access::admin(ports.api, &authority)?;
        let kubeconfig = dir.write("admin.kubeconfig", &access.kubeconfig()?)?;
        let admin = Admin::new(&access)?;
        let control_plane = ControlPlane::start(assets, &dir, &ports, &admin, flags).await?;
        let (etcd_url, assets) = (ports.etcd_url(), assets.to_owned());
        Ok(Self { admin, access, etcd_url, assets, kubeconfig, control_plane, dir })
    }

    /// Makes an administrator's client that never retries. It works only as long as the calling runtime does.
    pub fn client(&self) -> Result<kube::Client> {
        self.access.client()
    }

    /// The path of a self-contained kubeconfig for an administrator.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A `kubectl` command that acts on this cluster as an administrator.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(self.assets.join("kubectl"));
        // Left to itself, kubectl would keep a cache for every cluster in the user's home.
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.dir.path().join("kubectl"));
        command
    }

    /// The API server's address, such as `https://127.0.0.1:40123`.
    pub fn url(&self) -> &str {
        &self.access.url
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("url", &self.url())
            .field("kubeconfig", &self.kubeconfig)
            .finish_non_exhaustive()
    }
}
