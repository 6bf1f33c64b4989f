//! What the planner is given, and what it returns.

use chrono::TimeDelta;
use longeron_core::Time;

/// A registration that no pod has used for this long is made afresh, since it may have lapsed.
const REGISTRATION_TTL: TimeDelta = TimeDelta::minutes(10);

/// How many pods the spec asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Fixed(usize),
    Autoscaled { min: usize, max: usize },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Desired {
    pub(crate) size: Size,
    /// Jobs that wait or run. `None` if that is not known, which never means none.
    pub(crate) jobs: Option<usize>,
    /// Whether a job has started since `jobs` was counted, and so may be missing from it.
    pub(crate) jobs_are_stale: bool,
    /// Whether there is a template to make pods from.
    pub(crate) can_start: bool,
    /// How long a new pod is spared when demand falls.
    pub(crate) scale_down_delay: TimeDelta,
    /// How long a new revision has to start a pod, before finished one-job pods are replaced from the old revision.
    pub(crate) progress_deadline: TimeDelta,
}

/// How far a replica has come. The stages are in the order in which replicas are drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Its one job is over.
    Finished,
    /// It has no pod.
    NoPod,
    /// Its pod failed, and is replaced at `retry_at`. With `None`, no more pods of its revision start.
    Failed {
        retry_at: Option<Time>,
    },
    Starting,
    Available,
}

/// What the plan needs to know of a replica.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReplicaState {
    pub(crate) stage: Stage,
    pub(crate) created_at: Time,
    pub(crate) busy: bool,
    /// When an available replica starts to count as stable, like `minReadySeconds`. `None` means at once.
    pub(crate) stable_at: Option<Time>,
    /// Whether it was made from another template.
    pub(crate) outdated: bool,
    /// Whether its token has been replaced, so that it gets no more jobs.
    pub(crate) token_revoked: bool,
    /// Whether it is being drained, which cannot be undone.
    pub(crate) terminating: bool,
    /// The same for all replicas of one revision.
    pub(crate) revision_index: usize,
    /// Whether it is an outdated one-job replica, and more like it could be made.
    pub(crate) can_be_copied: bool,
}

impl ReplicaState {
    pub(crate) fn is_current(&self) -> bool {
        !self.outdated && !self.token_revoked
    }

    /// True once this replica is healthy enough to drain old ones.
    pub(super) fn is_stable(&self, now: Time) -> bool {
        self.stage == Stage::Available && !self.terminating && (self.busy || self.stable_at.is_none_or(|at| at <= now))
    }

    pub(super) fn blocks_revision(&self) -> bool {
        self.stage == Stage::Failed { retry_at: None } && self.is_current()
    }

    pub(super) fn is_unusable(&self, fallback: Option<&Self>, now: Time) -> bool {
        let is_wanted =
            self.is_current() || fallback.is_some_and(|fallback| fallback.revision_index == self.revision_index);
        match self.stage {
            Stage::Finished => true,
            Stage::NoPod => !is_wanted || now - self.created_at > REGISTRATION_TTL,
            Stage::Failed { retry_at } => !is_wanted || retry_at.is_some_and(|at| at <= now),
            // A replica of neither the current nor the fallback revision is not waited for.
            Stage::Starting if fallback.is_some() => !is_wanted && !self.busy,
            Stage::Starting | Stage::Available => false,
        }
    }

    /// Whether it counts against the maximum. An idle agent with a dead token can take minutes to notice a signal.
    pub(super) fn takes_room(&self) -> bool {
        !self.terminating || self.busy || !(self.stage == Stage::NoPod || self.token_revoked)
    }
}

/// Why a replica is drained. `Unusable` means that it has finished, failed, or can no longer get a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DrainReason {
    Unusable,
    Surplus,
    Superseded,
    TokenRevoked,
}

/// What to do. Replicas are given by their index in the list.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Plan {
    /// How many replicas there should be.
    pub(crate) wanted: usize,
    pub(crate) start: usize,
    /// The old replica that is copied while the current revision does not serve, and how many copies to start.
    pub(crate) fallback: Option<usize>,
    pub(crate) copy: usize,
    /// The fallback, if its pod is of no more use. The pod is deleted, and the Secret stays to be copied from.
    pub(crate) retain: Option<usize>,
    pub(crate) drain: Vec<(usize, DrainReason)>,
    /// Old replicas that must go on serving, and so need the new token.
    pub(crate) update_token: Vec<usize>,
    /// When the passing of time alone changes the plan.
    pub(crate) requeue_at: Option<Time>,
}
