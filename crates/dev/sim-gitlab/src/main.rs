//! Runs the simulator until it is interrupted.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use sim_gitlab::{ADMIN_TOKEN, Config, Profile, Sim, Tls, parse_duration};

/// A strict simulator of GitLab's runner API. The first line of output is its URL.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Address to bind; port 0 picks a free one. The control API has no authentication.
    #[arg(long, default_value = "127.0.0.1:8929")]
    listen: SocketAddr,
    /// Which GitLab to be: 17.1, 18.3 or newest, and any of replicas (or replicas=3s), fine-grained and sub-path,
    /// with commas between them.
    #[arg(long, default_value_t)]
    profile: Profile,
    /// Serve under this path, such as /gitlab.
    #[arg(long)]
    sub_path: Option<String>,
    /// Wait this long before handling each request, such as 50ms.
    #[arg(long, default_value = "0", value_parser = parse_duration)]
    latency: Duration,
    /// Let runner tokens expire after this long, such as 30s or 2h.
    #[arg(long, value_parser = parse_duration)]
    token_lifetime: Option<Duration>,
    /// Have projects with IDs 1 to N: acme/app, then acme/app-2 and so on.
    #[arg(long, value_name = "N", default_value_t = 1)]
    projects: u64,
    /// Serve HTTPS with this PEM certificate chain.
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key.
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let sim = Sim::start_with(args.config()?).await?;
    sim.set_token_lifetime(args.token_lifetime);
    for n in 2..=args.projects {
        sim.add_project(format!("acme/app-{n}"));
    }
    println!("{}", sim.url());
    eprintln!("The administrator's token is {ADMIN_TOKEN}");
    tokio::signal::ctrl_c().await.context("wait for an interrupt")
}

impl Args {
    fn config(&self) -> Result<Config> {
        let tls = match (&self.tls_cert, &self.tls_key) {
            (Some(cert), Some(key)) => Some(Tls { cert_pem: read(cert)?, key_pem: read(key)? }),
            _ => None,
        };
        Ok(Config {
            listen: self.listen,
            profile: self.profile.clone(),
            sub_path: self.sub_path.clone().unwrap_or_default(),
            latency: self.latency,
            tls,
        })
    }
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("read {}", path.display()))
}
