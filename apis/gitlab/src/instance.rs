//! `Runner` in the `instance` API groups.

use longeron_core::{ManagedKind, TokenSpec};

use crate::{RunnerSettings, RunnerState, runner};

/// A runner for the whole GitLab instance.
#[derive(Clone, Copy, Debug)]
pub struct Runner;

impl ManagedKind for Runner {
    type Parameters = RunnerSettings;
    type State = RunnerState;

    const KIND: &str = "Runner";
    const PLURAL: &str = "runners";
    const DESCRIPTION: &str = "A GitLab CI runner for every project on the server, which only an administrator can \
                               manage. Its connection Secret holds a token, which is replaced before it expires.";
    const GROUP: Option<&str> = Some("instance");
    const TOKEN: Option<TokenSpec> = Some(runner::TOKEN);
}
