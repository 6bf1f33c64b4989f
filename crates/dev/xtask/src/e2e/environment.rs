//! Where the tests find the pushed images, and how pods reach this machine.

use std::net::IpAddr;

use anyhow::Result;
use clap::Args;

use crate::{e2e::gitlab::GitLab, package::Release};

#[derive(Args)]
pub(crate) struct Environment {
    #[command(flatten)]
    pub(crate) release: Release,
    /// An address of this machine that pods can reach, for the simulator to listen on
    #[arg(long, env = "HOST_IP")]
    pub(crate) host_ip: IpAddr,
    /// The name by which pods know that address
    #[arg(long, env = "HOST_NAME", default_value = "host.test")]
    host_name: String,
    /// A real gitlab-runner image, in place of the stand-in agent
    #[arg(long)]
    pub(crate) agent_image: Option<String>,
}

impl Environment {
    pub(crate) fn image(&self, name: &str) -> String {
        self.release.image(name)
    }

    pub(crate) async fn gitlab(&self) -> Result<GitLab> {
        GitLab::start(self.host_ip, &self.host_name).await
    }
}
