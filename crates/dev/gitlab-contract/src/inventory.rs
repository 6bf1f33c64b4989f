//! The record of what a run has made and not yet removed.
//!
//! A create is recorded before it is sent, so that the cleanup looks for its result even if no reply ever comes.

use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::Cleanup;

/// What has become of the scratch project or the scratch subgroup.
#[derive(Clone, Default)]
pub(crate) enum ScratchState {
    /// It was never made, or it is gone.
    #[default]
    Absent,
    /// A create for this path was sent, and its result is not known.
    InDoubt {
        path: String,
    },
    Exists {
        id: u64,
        path: String,
    },
    /// GitLab will delete it later, and refuses to do so now for this reason.
    Scheduled {
        id: u64,
        path: String,
        refusal: String,
    },
}

/// A runner that has not been seen to go.
#[derive(Clone)]
pub(crate) struct LiveRunner {
    /// The last token that GitLab gave for it, which can delete it even when it has no owner.
    pub(crate) token: Option<String>,
    pub(crate) known_since: Instant,
}

#[derive(Default)]
pub(crate) struct Inventory {
    pub(crate) project: ScratchState,
    pub(crate) group: ScratchState,
    pub(crate) runners: BTreeMap<u64, LiveRunner>,
    /// Every runner that the run is known to have made, in order.
    pub(crate) runner_ids: Vec<u64>,
    /// How many creates of runners were sent and have no known result.
    pub(crate) runners_in_doubt: usize,
}

/// One of the two things that a run makes in the user's group.
#[derive(Clone, Copy)]
pub(crate) enum Scratch {
    Project,
    Group,
}

impl Scratch {
    /// Where the API has it.
    pub(crate) fn url(self, name: impl std::fmt::Display) -> String {
        match self {
            Self::Project => format!("projects/{name}"),
            Self::Group => format!("groups/{name}"),
        }
    }
}

impl Inventory {
    pub(crate) fn state(&mut self, scratch: Scratch) -> &mut ScratchState {
        match scratch {
            Scratch::Project => &mut self.project,
            Scratch::Group => &mut self.group,
        }
    }

    /// Records the result of one of the creates that are in doubt.
    pub(crate) fn add_runner(&mut self, id: u64, token: Option<String>) {
        self.resolve_create();
        self.runner_ids.push(id);
        self.track(id, token);
    }

    /// Records that a runner of this run may exist.
    pub(crate) fn track(&mut self, id: u64, token: Option<String>) {
        self.runners.insert(id, LiveRunner { token, known_since: Instant::now() });
    }

    /// Records that one of the creates is no longer in doubt.
    pub(crate) fn resolve_create(&mut self) {
        self.runners_in_doubt = self.runners_in_doubt.saturating_sub(1);
    }

    /// Describes what is left. `description` is the one that every runner was created with.
    pub(crate) fn leftovers(&self, description: &str) -> Cleanup {
        let mut cleanup = Cleanup::default();
        cleanup.left.extend(self.runners.keys().map(|id| format!("runner {id}")));
        if self.runners_in_doubt > 0 {
            let count = self.runners_in_doubt;
            cleanup.left.push(format!("up to {count} runner(s) of unknown ID, with the description {description}"));
        }
        let order = if cleanup.left.is_empty() { "" } else { ", to be deleted after its runners" };
        for (noun, state, order) in [("project", &self.project, order), ("group", &self.group, "")] {
            match state {
                ScratchState::Absent => {}
                ScratchState::InDoubt { path } => cleanup.left.push(format!("{noun} {path}, if GitLab made it")),
                ScratchState::Exists { id, path } => cleanup.left.push(format!("{noun} {path} (ID {id}){order}")),
                ScratchState::Scheduled { id, path, refusal } => {
                    let earlier = cleanup.scheduled.take().map(|it| it + "; ").unwrap_or_default();
                    cleanup.scheduled = Some(format!("{earlier}{noun} {path} (ID {id}), since {refusal}"));
                }
            }
        }
        cleanup
    }
}
