//! The connector for GitLab's project runners.

use anyhow::Result;
use connector_runner::{Runners, Scope, Target};
use gitlab_api_types::{
    RunnerSettings, RunnerState,
    projects::{self, Parameters, Project, State},
};
use gitlab_client::{Owner, OwnerPath, PathKind, Runner, RunnerList, Server};

/// Manages runners that a project owns. Build it with `default`.
pub type ProjectRunners = Runners<ProjectScope>;

/// What sets project runners apart.
#[derive(Debug)]
pub struct ProjectScope;

impl Scope for ProjectScope {
    type Kind = projects::Runner;

    const RUNNER_TYPE: &str = "project_type";
    const OWNER: Option<PathKind> = Some(PathKind::Project);

    fn owner(parameters: &Parameters) -> Result<Target> {
        Target::from_spec(PathKind::Project, parameters.project_id, parameters.project_path.as_deref())
    }

    fn owner_from_details(runner: &Runner) -> Option<Owner> {
        // The details list the projects that share a runner, without saying which one owns it.
        match runner.projects.as_slice() {
            [only] => Some(Owner::Project(only.id)),
            _ => None,
        }
    }

    fn last_owner(state: &State) -> Option<Owner> {
        let [only] = state.projects.as_deref()? else { return None };
        only.id?.try_into().ok().map(|id| PathKind::Project.with_id(id))
    }

    fn runner_list(state: &State, _server: &Server) -> Option<RunnerList> {
        let path = state.projects.as_ref()?.first()?.path_with_namespace.as_deref()?;
        OwnerPath::parse(PathKind::Project, path).ok().map(RunnerList::At)
    }

    fn settings(parameters: &Parameters) -> &RunnerSettings {
        &parameters.settings
    }

    fn state(shared: RunnerState, runner: Option<&Runner>) -> State {
        let mut projects: Vec<_> = runner.iter().flat_map(|runner| &runner.projects).map(project).collect();
        projects.sort_by_key(|project| project.id);
        // Present even when empty, since the Go provider's CRD requires it and may be installed again.
        State { runner: shared, projects: Some(projects) }
    }

    fn shared_state(state: &State) -> &RunnerState {
        &state.runner
    }
}

fn project(project: &gitlab_client::Project) -> Project {
    Project {
        id: project.id.0.try_into().ok(),
        name: project.name.clone(),
        name_with_namespace: project.name_with_namespace.clone(),
        path: project.path.clone(),
        path_with_namespace: project.path_with_namespace.clone(),
    }
}
