//! From a provider config to a client.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use longeron::{Check, Connect, Inputs, KeySelector, Source, async_trait};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_postgres::config::SslMode;

use crate::server::Server;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// The server's host name or IP address.
    host: String,
    /// The server's port. The default is 5432.
    port: Option<u16>,
    /// The database to connect to for work on roles and databases. The default is `postgres`.
    database: Option<String>,
    /// The role to sign in as. It needs `CREATEROLE` and `CREATEDB`.
    username: String,
    /// That role's password. If the same Secret has the key `ca.crt`, the server's certificate must come from that
    /// authority. Otherwise it must come from a public one.
    password_secret_ref: KeySelector,
    /// `VerifyFull`, the default, uses TLS and checks the server's certificate. `Disable` sends everything in the clear.
    #[serde(default)]
    tls: Tls,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
enum Tls {
    #[default]
    VerifyFull,
    Disable,
}

impl Config {
    fn password(&self) -> Source {
        Source::Secret(self.password_secret_ref.clone())
    }

    fn authority(&self) -> Source {
        let KeySelector { namespace, name, .. } = &self.password_secret_ref;
        Source::Secret(KeySelector::new(namespace, name, "ca.crt")).optional()
    }
}

pub struct Postgres;

#[async_trait]
impl Connect for Postgres {
    type Config = Config;
    type Client = Server;

    fn sources(&self, config: &Config) -> Result<Vec<Source>> {
        Ok(vec![config.password(), config.authority()])
    }

    async fn connect(&self, config: &Config, inputs: &Inputs) -> Result<Server> {
        let (host, port) = (config.host.trim().to_lowercase(), config.port.unwrap_or(5432));
        // A path would lead to a socket of the provider's own machine.
        let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
        ensure!(
            is_host && host.matches(':').count() != 1,
            "spec.host is not a host name or an IP address: give no scheme, port or path"
        );
        let mut settings = tokio_postgres::Config::new();
        settings.host(&host).port(port).user(&config.username).password(inputs.text(&config.password())?);
        settings.dbname(config.database.as_deref().unwrap_or("postgres")).application_name("provider-postgres");
        settings.connect_timeout(Duration::from_secs(10)).keepalives_idle(Duration::from_secs(30));
        settings.ssl_mode(if config.tls == Tls::Disable { SslMode::Disable } else { SslMode::Require });
        // No function or table of a database's owner may stand in for one of the system's.
        // A statement that waits for a lock must not outlive our call, or retries would use up the server's connections.
        settings.options("-c search_path=pg_catalog,pg_temp -c lock_timeout=5s");
        let roots = match inputs.optional_text(&config.authority())? {
            Some(pem) => roots_in(pem).with_context(|| format!("{} is not valid", config.authority()))?,
            None if config.tls == Tls::Disable => RootCertStore::empty(),
            None => public_roots(),
        };
        let tls = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        Ok(Server::new(host, port, settings, tls.with_root_certificates(roots).with_no_client_auth()))
    }

    async fn check(&self, server: &Server) -> Result<()> {
        server.query("SELECT 1", &[]).await.map(drop)
    }

    async fn diagnose(&self, config: &Config, server: &Server) -> Result<Vec<Check>> {
        let query = "SELECT current_setting('server_version'), rolsuper OR rolcreaterole, rolsuper OR rolcreatedb \
                     FROM pg_roles WHERE rolname = current_user";
        let row = server.query(query, &[]).await?.pop().context("the server does not show the config's role")?;
        let mut checks = vec![Check::ok(format!("PostgreSQL is version {}.", row.try_get::<_, &str>(0)?))];
        checks.push(match config.tls {
            Tls::VerifyFull => Check::ok("The certificate is trusted."),
            Tls::Disable => Check::warning("Passwords travel in the clear: set spec.tls to VerifyFull."),
        });
        for (column, right, kinds) in [(1, "CREATEROLE", "roles and grants"), (2, "CREATEDB", "databases")] {
            checks.push(match row.try_get(column)? {
                true => Check::ok(format!("The role can create {kinds}.")),
                false => Check::warning(format!("The role cannot create {kinds}: give it {right} with ALTER ROLE.")),
            });
        }
        Ok(checks)
    }

    fn server(&self, server: &Server) -> String {
        format!("{}:{}", server.host, server.port)
    }
}

fn roots_in(pem: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "it has no certificate in PEM form");
    Ok(roots)
}

fn public_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}
