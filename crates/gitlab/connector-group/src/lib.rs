//! The connector for GitLab's group runners.

use anyhow::Result;
use connector_runner::{Runners, Scope, Target};
use gitlab_api_types::{
    RunnerSettings, RunnerState,
    groups::{self, Group, Parameters, State},
};
use gitlab_client::{Owner, OwnerPath, PathKind, Runner, RunnerList, Server};

/// Manages runners that a group owns. Build it with `default`.
pub type GroupRunners = Runners<GroupScope>;

/// What sets group runners apart.
#[derive(Debug)]
pub struct GroupScope;

impl Scope for GroupScope {
    type Kind = groups::Runner;

    const RUNNER_TYPE: &str = "group_type";
    const OWNER: Option<PathKind> = Some(PathKind::Group);

    fn owner(parameters: &Parameters) -> Result<Target> {
        Target::from_spec(PathKind::Group, parameters.group_id, parameters.group_path.as_deref())
    }

    fn owner_from_details(runner: &Runner) -> Option<Owner> {
        runner.groups.first().map(|group| Owner::Group(group.id))
    }

    fn last_owner(state: &State) -> Option<Owner> {
        state.groups.as_ref()?.first()?.id?.try_into().ok().map(|id| PathKind::Group.with_id(id))
    }

    fn runner_list(state: &State, server: &Server) -> Option<RunnerList> {
        OwnerPath::of_group(state.groups.as_ref()?.first()?.web_url.as_deref()?, server).map(RunnerList::At)
    }

    fn settings(parameters: &Parameters) -> &RunnerSettings {
        &parameters.settings
    }

    fn state(shared: RunnerState, runner: Option<&Runner>) -> State {
        State { runner: shared, groups: runner.map(|runner| runner.groups.iter().map(group).collect()) }
    }

    fn shared_state(state: &State) -> &RunnerState {
        &state.runner
    }
}

fn group(group: &gitlab_client::Group) -> Group {
    Group { id: group.id.0.try_into().ok(), name: group.name.clone(), web_url: group.web_url.clone() }
}
