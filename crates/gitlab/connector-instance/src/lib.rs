//! The connector for GitLab's instance runners.

use anyhow::Result;
use connector_runner::{Runners, Scope, Target};
use gitlab_api_types::{RunnerSettings, RunnerState, instance};
use gitlab_client::{Owner, PathKind, Runner, RunnerList, Server};

/// Manages runners that serve the whole server. Build it with `default`.
pub type InstanceRunners = Runners<InstanceScope>;

/// What sets instance runners apart: they have only what all runners have.
#[derive(Debug)]
pub struct InstanceScope;

impl Scope for InstanceScope {
    type Kind = instance::Runner;

    const RUNNER_TYPE: &str = "instance_type";
    const OWNER: Option<PathKind> = None;

    fn owner(_parameters: &RunnerSettings) -> Result<Target> {
        Ok(Target::Known(Owner::Instance))
    }

    fn owner_from_details(_runner: &Runner) -> Option<Owner> {
        Some(Owner::Instance)
    }

    fn last_owner(_state: &RunnerState) -> Option<Owner> {
        None
    }

    fn runner_list(_state: &RunnerState, _server: &Server) -> Option<RunnerList> {
        Some(RunnerList::Instance)
    }

    fn settings(parameters: &RunnerSettings) -> &RunnerSettings {
        parameters
    }

    fn state(shared: RunnerState, _runner: Option<&Runner>) -> RunnerState {
        shared
    }

    fn shared_state(state: &RunnerState) -> &RunnerState {
        state
    }
}
