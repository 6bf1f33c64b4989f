//! Starts etcd and kube-apiserver.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::admin::Admin;
use crate::pki::{Authority, new_key};
use crate::scratch::Scratch;
use crate::{Process, audit};

/// Generous, since a test run may start several clusters on a machine that is also compiling.
const START_DEADLINE: Duration = Duration::from_secs(120);
const START_POLL: Duration = Duration::from_millis(50);

/// The name, in the cluster's directory, of the certificate that signs all others.
pub(crate) const AUTHORITY: &str = "ca.crt";

/// The name, in the cluster's directory, of etcd's data directory.
pub(crate) const ETCD_DATA: &str = "etcd";

#[derive(Clone, Copy)]
pub(crate) struct Ports {
    pub(crate) api: u16,
    etcd: u16,
    etcd_peer: u16,
}

impl Ports {
    /// Picks ports that are free now. Something else may take one before the servers do.
    pub(crate) fn pick() -> Result<Self> {
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot find a free loopback port");
        let (api, etcd, peer) = (bind()?, bind()?, bind()?);
        Ok(Self {
            api: api.local_addr()?.port(),
            etcd: etcd.local_addr()?.port(),
            etcd_peer: peer.local_addr()?.port(),
        })
    }

    pub(crate) fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.etcd)
    }
}

/// Whether a failure to start was only a lost race for a port.
pub(crate) fn is_port_race(error: &anyhow::Error) -> bool {
    error.to_string().contains("address already in use")
}

/// Keeps the servers running until it is dropped.
pub(crate) struct ControlPlane {
    api_server: Mutex<Process>,
    etcd: Mutex<Process>,
    assets: PathBuf,
    ports: Ports,
    flags: Vec<String>,
}

impl ControlPlane {
    pub(crate) async fn start(
        assets: &Path,
        dir: &Scratch,
        ports: &Ports,
        admin: &Admin,
        flags: &[&str],
    ) -> Result<Self> {
        let etcd = dir.spawn(etcd(assets, dir, ports))?;
        // Wait for etcd first. Otherwise the API server fails to connect, and backs off for longer than this wait.
        await_ready(&[&etcd], etcd_listens(ports)).await?;
        let flags: Vec<_> = flags.iter().map(|flag| (*flag).to_owned()).collect();
        let api_server = dir.spawn(api_server(assets, dir, ports, &flags))?;
        await_ready(&[&etcd, &api_server], api_server_serves(admin)).await?;
        Ok(Self { api_server: api_server.into(), etcd: etcd.into(), assets: assets.into(), ports: *ports, flags })
    }

    pub(crate) async fn with_etcd_frozen(&self, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let process = self.etcd.lock().await;
        process.pause()?;
        act().and(process.resume())
    }

    /// Kills etcd, runs `meanwhile`, and starts etcd again.
    pub(crate) async fn restart_etcd(&self, dir: &Scratch, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut process = self.etcd.lock().await;
        process.kill()?;
        meanwhile()?;
        *process = dir.spawn(etcd(&self.assets, dir, &self.ports))?;
        await_ready(&[&process], etcd_listens(&self.ports)).await
    }

    pub(crate) async fn restart_api_server(&self, dir: &Scratch, admin: &Admin) -> Result<()> {
        let mut process = self.api_server.lock().await;
        process.kill()?;
        *process = dir.spawn(api_server(&self.assets, dir, &self.ports, &self.flags))?;
        await_ready(&[&process], api_server_serves(admin)).await
    }
}

/// Writes the files that the API server's flags name.
pub(crate) fn write_configuration(dir: &Scratch, authority: &Authority) -> Result<()> {
    let (server, signer) = (authority.issue_server()?, new_key()?);
    dir.write(AUTHORITY, &authority.certificate().pem())?;
    dir.write("server.crt", &server.certificate)?;
    dir.write("server.key", &server.key)?;
    dir.write("tokens.key", &signer.serialize_pem())?;
    dir.write("tokens.pub", &signer.public_key_pem())?;
    dir.write("audit.yaml", audit::POLICY)?;
    Ok(())
}

fn server(program: &Path) -> Command {
    let mut command = Command::new(program);
    // Collecting garbage less often trades a little memory for a cheaper start.
    command.env("GOGC", "200");
    command
}

fn etcd(assets: &Path, dir: &Scratch, ports: &Ports) -> Command {
    let (client, peer) = (ports.etcd_url(), format!("http://127.0.0.1:{}", ports.etcd_peer));
    let mut command = server(&assets.join("etcd"));
    command
        .arg("--data-dir")
        .arg(dir.path().join(ETCD_DATA))
        .args(["--listen-client-urls", &client, "--advertise-client-urls", &client])
        .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
        .args(["--initial-cluster", &format!("default={peer}")])
        .args(["--unsafe-no-fsync", "--election-timeout=500", "--logger=zap", "--log-level=warn"]);
    if cfg!(target_arch = "aarch64") {
        // Before 3.5, etcd refuses to start on Arm without this.
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    command
}

fn api_server(assets: &Path, dir: &Scratch, ports: &Ports, flags: &[String]) -> Command {
    let mut command = server(&assets.join("kube-apiserver"));
    command
        .arg(format!("--etcd-servers={}", ports.etcd_url()))
        .arg(format!("--secure-port={}", ports.api))
        .arg(format!("--client-ca-file={AUTHORITY}"))
        .arg("--audit-log-path")
        .arg(dir.path().join(audit::LOG))
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // A loopback address is not a valid endpoint for the `kubernetes` Service.
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/16",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-signing-key-file=tokens.key",
            "--service-account-key-file=tokens.pub",
            "--enable-bootstrap-token-auth",
            "--allow-privileged=true",
            "--authorization-mode=RBAC",
            // It would refuse every Pod, since no controller makes the `default` service accounts.
            "--disable-admission-plugins=ServiceAccount",
            "--audit-policy-file=audit.yaml",
            // In megabytes. Rotation would lose requests.
            "--audit-log-maxsize=100000",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
        ])
        .args(flags);
    if crate::assets::has_beta_admission_policies() {
        command.args([
            "--feature-gates=ValidatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ]);
    }
    command
}

async fn etcd_listens(ports: &Ports) {
    while TcpStream::connect((Ipv4Addr::LOCALHOST, ports.etcd)).await.is_err() {
        sleep(START_POLL).await;
    }
}

async fn api_server_serves(admin: &Admin) {
    // The built-in namespaces may appear a moment after the server calls itself ready.
    for path in ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"] {
        while !admin.is_ok(path).await {
            sleep(START_POLL).await;
        }
    }
}

/// Waits for `ready`, but fails at once if a server exits.
async fn await_ready(servers: &[&Process], ready: impl Future<Output = ()>) -> Result<()> {
    tokio::select! {
        biased;
        server = first_exit(servers) => bail!("the cluster did not start: a server exited\n{}", server.tail()),
        () = ready => Ok(()),
        () = sleep(START_DEADLINE) => {
            let tails: Vec<_> = servers.iter().map(|server| server.tail()).collect();
            bail!("the cluster did not start within {START_DEADLINE:?}\n{}", tails.join("\n"))
        }
    }
}

async fn first_exit<'a>(servers: &[&'a Process]) -> &'a Process {
    loop {
        if let Some(server) = servers.iter().find(|server| !server.is_running()) {
            return server;
        }
        sleep(START_POLL).await;
    }
}
