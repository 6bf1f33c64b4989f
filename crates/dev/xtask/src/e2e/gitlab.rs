//! A simulated GitLab that speaks TLS, under a CA of its own.

use std::net::IpAddr;

use anyhow::Result;
use longeron_testkit::that;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use sim_gitlab::{Config, Sim, Tls};

use crate::e2e::kubectl::until;

pub(crate) struct GitLab {
    pub(crate) sim: Sim,
    pub(crate) url: String,
    /// The CA's certificate, in PEM.
    pub(crate) authority: String,
}

impl GitLab {
    /// Listens on `address`, with a certificate for `host` alone.
    pub(crate) async fn start(address: IpAddr, host: &str) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Simulated GitLab CA");
        let (authority, key) = (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
        let certificate = CertificateParams::new([host.into()])?.signed_by(&key, &authority)?;
        let tls = Some(Tls { cert_pem: certificate.pem(), key_pem: key.serialize_pem() });
        let sim = Sim::start_with(Config { listen: (address, 0).into(), tls, ..Config::default() }).await?;
        let url = format!("https://{host}:{}", sim.url().rsplit(':').next().unwrap_or_default());
        Ok(Self { sim, url, authority: authority.pem() })
    }

    /// How many requests could have changed something.
    pub(crate) fn writes(&self) -> usize {
        self.sim.requests().iter().filter(|it| it.method != "GET" && !it.path.ends_with("/graphql")).count()
    }

    /// Waits until several more batches have been read.
    pub(crate) async fn await_polls(&self) -> Result<()> {
        let batches = || self.sim.requests().iter().filter(|it| it.path.ends_with("/graphql")).count();
        let enough = batches() + 3 * self.sim.runner_count();
        until("every runner is polled", async || that(batches() >= enough)).await
    }
}
