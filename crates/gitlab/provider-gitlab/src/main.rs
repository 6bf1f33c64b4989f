//! A Crossplane provider for GitLab's project, group and instance runners.

use std::process::ExitCode;

use connector_group::GroupRunners;
use connector_instance::InstanceRunners;
use connector_project::ProjectRunners;
use gitlab_config::GitLab;
use longeron::Provider;

fn main() -> ExitCode {
    Provider::new("gitlab", "crossplane.io", GitLab::default())
        .version(env!("CARGO_PKG_VERSION"))
        .serve(ProjectRunners::default())
        .serve(GroupRunners::default())
        .serve(InstanceRunners::default())
        .main()
}
