//! Serves the kinds of `runners.longeron.dev`.

mod webhook;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, error::ErrorKind};
use fleet::Backend;
use fleet_github::{GitHub, GitHubFlags};
use fleet_gitlab::{GitLab, GitLabFlags};
use longeron_kube::{Flags, Manager, internal::flags::domain};
use runner_controller::pool::RunnerPools;

/// Turns runner pools into GitLab runners, and keeps fleets of runner pods for GitLab and GitHub.
///
/// The cluster is the one that KUBECONFIG names, or else the one that this runs in.
#[derive(Parser)]
#[command(version, args_override_self = true)]
struct Cli {
    /// Where composites' connection Secrets go [default: the namespace that this runs in]
    #[arg(long, value_name = "NAMESPACE", value_parser = domain)]
    connection_secret_namespace: Option<String>,
    /// The pod that this runs in. While it leads and takes job events, it has the label longeron.dev/leader=true
    #[arg(long, value_name = "NAME", env = "POD_NAME")]
    pod_name: Option<String>,
    #[command(flatten)]
    fleets: fleet::Settings,
    #[command(flatten)]
    gitlab: GitLabFlags,
    #[command(flatten)]
    github: GitHubFlags,
    #[command(flatten)]
    flags: Flags,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let pools =
        longeron_claim::composite(RunnerPools::new(&cli.gitlab.gitlab_api_domain), cli.connection_secret_namespace);
    let (gitlab, mut manager) = (GitLab::new(cli.gitlab), Manager::new("runner-controller", cli.flags).with(pools));
    match gitlab.webhook() {
        Ok(Some(server)) => manager = manager.with(webhook::controller(server, cli.pod_name)),
        Ok(None) => {}
        Err(error) => Cli::command().error(ErrorKind::Io, format!("{error:#}")).exit(),
    }
    let backends: Vec<Box<dyn Backend>> = vec![Box::new(gitlab), Box::new(GitHub::new(cli.github))];
    manager.with(fleet::controller(cli.fleets, backends)).main()
}
