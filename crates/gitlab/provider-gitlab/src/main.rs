//! A Crossplane provider for GitLab's groups, projects, members, variables, tokens and runners.

use std::process::ExitCode;

use connector_group::GroupRunners;
use connector_instance::InstanceRunners;
use connector_project::ProjectRunners;
use connector_team::{AccessTokens, DeployTokens, Groups, Members, Projects, Variables};
use gitlab_api_types::team::{InGroup, InInstance, InProject, InProjectOrPath, Scoped};
use gitlab_config::GitLab;
use longeron::Provider;

fn main() -> ExitCode {
    Provider::new("gitlab", "crossplane.io", GitLab::default())
        .version(env!("CARGO_PKG_VERSION"))
        .serve(ProjectRunners::default())
        .serve(GroupRunners::default())
        .serve(InstanceRunners::default())
        .serve(Groups::default())
        .serve(Projects::default())
        .serve(Members::<InGroup>::default())
        .serve(Members::<InProject>::default())
        .serve(Variables::<Scoped<InGroup>>::default())
        .serve(Variables::<Scoped<InProject>>::default())
        .serve(Variables::<InInstance>::default())
        .serve(AccessTokens::<InGroup>::default())
        .serve(AccessTokens::<InProjectOrPath>::default())
        .serve(DeployTokens::<InGroup>::default())
        .serve(DeployTokens::<InProject>::default())
        .main()
}
