//! What differs between project, group and instance runners.

use anyhow::Result;
use gitlab_api_types::{RunnerSettings, RunnerState};
use gitlab_client::{Owner, PathKind, Runner, RunnerList, Server};
use longeron::ManagedKind;

use crate::Target;

/// `spec.forProvider` in a scope.
pub type Parameters<S> = <<S as Scope>::Kind as ManagedKind>::Parameters;
/// `status.atProvider` in a scope.
pub type State<S> = <<S as Scope>::Kind as ManagedKind>::State;

/// One level at which GitLab has runners. Every method is pure.
pub trait Scope: Send + Sync + 'static {
    /// The scope's `Runner` kind.
    type Kind: ManagedKind;

    /// GitLab's `runner_type` for it.
    const RUNNER_TYPE: &str;

    /// What owns its runners, unless the instance does.
    const OWNER: Option<PathKind>;

    /// The owner that the spec names. An error says which field to set.
    fn owner(parameters: &Parameters<Self>) -> Result<Target>;

    /// The owner of a runner of this scope, if the REST details are enough to tell.
    fn owner_from_details(runner: &Runner) -> Option<Owner>;

    /// The only project or group that the runner had when it had this state.
    fn last_owner(state: &State<Self>) -> Option<Owner>;

    /// The list in which the runner appeared when it had this state.
    fn runner_list(state: &State<Self>, server: &Server) -> Option<RunnerList>;

    /// The part of the spec that all scopes have.
    fn settings(parameters: &Parameters<Self>) -> &RunnerSettings;

    /// Adds the scope's own fields to the state. `runner` is `None` until its details have been read.
    fn state(shared: RunnerState, runner: Option<&Runner>) -> State<Self>;

    /// The part of the state that all scopes have.
    fn shared_state(state: &State<Self>) -> &RunnerState;
}
