fn main() {
use std::process::Command;

use anyhow::{Context, ensure};
use longeron_testkit::{Cluster, Process, eventually};

async fn example() -> anyhow::Result<()> {
let (crds, manifest) = (vec![], "");
let cluster = Cluster::start().await?;
cluster.install_crds(&crds).await?;

// Run the provider with the rights that Crossplane would give it, and no more.
let identity = cluster.provider_identity("provider-example", &crds).await?;
let mut command = Command::new("provider-example");
command.env("KUBECONFIG", identity.kubeconfig());
let provider = Process::spawn(command)?;

cluster.apply(manifest).await?;
eventually("the bucket has an ID", async || {
    let bucket = cluster.get("example.org/v1", "Bucket", None, "logs").await?.context("no bucket")?;
    ensure!(bucket["status"]["atProvider"]["id"].is_string(), "status is {}", bucket["status"]);
    Ok(())
})
.await?;

ensure!(provider.terminate().await?.success());
Ok(())
}
}
