//! Decides which replicas start and which drain. No I/O, no clock.

mod steps;
#[cfg(test)]
mod tests;
mod types;

use longeron_core::Time;
use steps::Planner;
pub(crate) use types::{Desired, DrainReason, Plan, ReplicaState, Size, Stage};

/// The whole policy. Each step sees only the replicas that earlier steps have not drained.
pub(crate) fn plan(desired: &Desired, replicas: &[ReplicaState], now: Time) -> Plan {
    let mut planner = Planner::new(desired, replicas, now);
    planner.choose_fallback();
    planner.drain_unusable();
    match desired.size {
        // Old replicas serve until all the new ones are stable, so the fleet may surge to twice its size.
        Size::Fixed(wanted) => {
            planner.drain(DrainReason::TokenRevoked, |it| it.token_revoked && !it.outdated);
            planner.scale_current_revision(wanted);
            if planner.is_rollout_complete() {
                planner.drain(DrainReason::Superseded, |it| it.outdated);
            } else {
                planner.keep_old_replicas_serving();
                planner.replace_finished_from_fallback();
            }
        }
        // A busy replica is never drained.
        Size::Autoscaled { min, max } => {
            planner.follow_demand(min, max);
            planner.drain(DrainReason::TokenRevoked, |it| it.token_revoked && !it.busy);
            // While demand is unknown, a replica that looks idle may have a job.
            planner.drain(DrainReason::Superseded, |it| it.outdated && !it.busy && desired.jobs.is_some());
            planner.scale_up(max);
            planner.scale_down(max);
        }
    }
    planner.finish()
}
