//! Runs the simulator until it is interrupted.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;
use sim_gitlab::{ADMIN_TOKEN, Config, Sim, Tls};

/// A strict simulator of GitLab's runner API. The first line of output is its URL.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Address to bind; port 0 picks a free one. The control API has no authentication.
    #[arg(long, default_value = "127.0.0.1:8929")]
    listen: SocketAddr,
    /// Serve under this path, such as /gitlab.
    #[arg(long)]
    sub_path: Option<String>,
    /// Wait this long before handling each request, such as 50ms.
    #[arg(long, default_value = "0", value_parser = duration)]
    latency: Duration,
    /// Let runner tokens expire after this long, such as 30s or 2h.
    #[arg(long, value_parser = duration)]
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
            sub_path: self.sub_path.clone().unwrap_or_default(),
            latency: self.latency,
            tls,
        })
    }
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("read {}", path.display()))
}

fn duration(text: &str) -> Result<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.parse().context("expected a number and a unit, such as 50ms")?;
    let seconds = match unit {
        "" if number == 0.0 => 0.0,
        "ms" => number / 1000.0,
        "s" => number,
        "m" => number * 60.0,
        "h" => number * 3600.0,
        "d" => number * 86_400.0,
        _ => bail!("the unit must be ms, s, m, h or d"),
    };
    Ok(Duration::try_from_secs_f64(seconds)?)
}
