//! Turns what a reconcile found into counts, a phase and conditions. No I/O, no clock.

use longeron_core::{Time, wire::Condition};
use runners_api_types::status::{FleetStatus, Phase};

use crate::plan::{ReplicaState, Stage};

/// How many replicas there are of each sort.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    /// Each replica is in one of these four.
    pub(crate) starting: usize,
    pub(crate) idle: usize,
    pub(crate) busy: usize,
    pub(crate) draining: usize,
    /// The counts from here on leave out terminating replicas.
    pub(crate) active: usize,
    pub(crate) updated: usize,
    pub(crate) available: usize,
    updated_and_available: usize,
    updated_without_pod: usize,
}

impl Counts {
    /// `running` is how many jobs run. After a restart, it may not be known which pods they run on.
    pub(crate) fn of(replicas: &[ReplicaState], running: usize) -> Self {
        let mut counts = Self::default();
        for replica in replicas {
            let is_available = replica.stage == Stage::Available && !replica.token_revoked;
            let is_terminating = replica.terminating || (replica.outdated && replica.stage == Stage::Finished);
            *match replica {
                ReplicaState { busy: true, .. } => &mut counts.busy,
                _ if is_terminating => &mut counts.draining,
                _ if is_available => &mut counts.idle,
                _ => &mut counts.starting,
            } += 1;
            if !is_terminating {
                counts.active += 1;
                counts.updated += usize::from(replica.is_current());
                counts.available += usize::from(is_available);
                counts.updated_without_pod += usize::from(replica.is_current() && replica.stage == Stage::NoPod);
                counts.updated_and_available += usize::from(is_available && replica.is_current());
            }
        }
        let unassigned = running.saturating_sub(counts.busy).min(counts.idle);
        Self { busy: counts.busy + unassigned, idle: counts.idle - unassigned, ..counts }
    }
}

/// The state of a fleet at the end of a reconcile.
#[derive(Debug, Default)]
pub(crate) struct Summary {
    pub(crate) counts: Counts,
    /// How many replicas there are in all.
    pub(crate) replicas: usize,
    pub(crate) wanted: usize,
    /// How many pods must be available for the fleet to be Ready.
    pub(crate) needed: usize,
    /// Whether the size is fixed. If so, the fleet is Ready only once no outdated pod is active.
    pub(crate) is_fixed: bool,
    /// Whether there was a template to make pods from.
    pub(crate) can_start: bool,
    /// Why no pod gets a job, with a condition's reason.
    pub(crate) not_ready: Option<(&'static str, String)>,
    /// The settings that have no effect, each with why.
    pub(crate) ignored: Vec<String>,
    /// What is wrong with a pod that is up to date.
    pub(crate) failing_pod: Option<String>,
    /// If the fleet has a listener: how many jobs wait, or why that is not known.
    pub(crate) demand: Option<Result<usize, String>>,
    /// What a deleted fleet waits for.
    pub(crate) deleting: Option<String>,
    /// What went wrong in the reconcile.
    pub(crate) error: Option<String>,
    /// How many terminating replicas have no pod, and wait only for their records in the CI server to be removed.
    pub(crate) cleaning_up: usize,
    /// Why such a record is still there. That has its own retries, and does not fail the reconcile.
    pub(crate) cleanup_error: Option<String>,
}

impl Summary {
    /// Why the fleet is not Running.
    fn not_ready_reason(&self) -> Option<(&'static str, String)> {
        let Self { counts, needed, .. } = self;
        let available = if self.is_fixed { counts.updated_and_available } else { counts.available };
        let is_short_of_pods = counts.updated_without_pod > 0
            || counts.active < self.wanted
            || (self.is_fixed && counts.updated < self.wanted);
        Some(match (&self.deleting, &self.error, &self.demand, &self.failing_pod) {
            (Some(why), ..) => ("Deleting", why.clone()),
            (_, Some(why), ..) if !self.can_start || is_short_of_pods => ("CannotStartPods", why.clone()),
            _ if !self.can_start => ("Preparing", "no pod can be made yet".into()),
            (_, _, Some(Err(why)), _) => ("NotListening", why.clone()),
            (.., Some(why)) => ("PodFailing", why.clone()),
            _ if available < *needed || (self.is_fixed && counts.active > counts.updated) => {
                let reason = if counts.active > counts.updated { "RollingOut" } else { "Starting" };
                (reason, format!("{available} of {needed} pods are up to date and available"))
            }
            _ => self.not_ready.clone()?,
        })
    }

    pub(crate) fn write(&self, status: &mut FleetStatus, generation: i64, now: Time) {
        let (counts, not_ready, number) = (&self.counts, self.not_ready_reason(), |count| u32::try_from(count).ok());
        status.observed_generation = Some(generation);
        status.phase = Some(match (&self.deleting, &not_ready) {
            (Some(_), _) => Phase::Terminating,
            (_, Some(_)) => Phase::Pending,
            _ => Phase::Running,
        });
        (status.desired_replicas, status.replicas) = (number(self.wanted), number(counts.active));
        (status.updated_replicas, status.available_replicas) = (number(counts.updated), number(counts.available));
        status.draining_replicas = number(self.replicas - counts.active);
        status.busy_replicas = self.demand.as_ref().and_then(|_| number(counts.busy));
        status.queued_jobs = self.demand.as_ref().and_then(|demand| number(*demand.as_ref().ok()?));

        let too_few = format!("{} of {} pods are available", counts.available, self.needed);
        let mut set = |type_, good, error| status.conditions.set(condition(type_, good, error), generation, now);
        set("Ready", "Running", not_ready);
        set("Available", "EnoughPods", (counts.available < self.needed).then_some(("TooFewPods", too_few)));
        let error = self.error.clone().or_else(|| self.cleanup_error.clone());
        let ignored = || summarize(&self.ignored).map(|why| ("SettingsIgnored", why));
        set("Synced", "ReconcileSuccess", error.map(|why| ("ReconcileError", why)).or_else(ignored));
        match &self.demand {
            Some(demand) => set("Listening", "DemandKnown", demand.clone().err().map(|why| ("DemandUnknown", why))),
            None => status.conditions.retain(|type_| type_ != "Listening"),
        }
    }
}

/// Sets `Ready` and `type_` to false for a fleet that is not being reconciled, such as a paused one.
pub(crate) fn set_not_ready(status: &mut FleetStatus, type_: &str, why: (&str, &str), generation: i64, now: Time) {
    status.phase = status.phase.filter(|phase| *phase == Phase::Terminating).or(Some(Phase::Pending));
    for type_ in ["Ready", type_] {
        status.conditions.set(Condition::new(type_, false, why.0).because(why.1), generation, now);
    }
    if type_ == "Synced" {
        status.observed_generation = Some(generation);
        status.conditions.set_progress(true, generation, now);
    }
}

/// The first few `messages` as one, unless there are none.
fn summarize(messages: &[String]) -> Option<String> {
    const SHOWN: usize = 5;
    let more = messages.len().checked_sub(SHOWN).filter(|count| *count > 0).map(|count| format!("and {count} more"));
    let shown: Vec<_> = messages.iter().take(SHOWN).cloned().chain(more).collect();
    (!shown.is_empty()).then(|| shown.join("; "))
}

fn condition(type_: &str, good: &str, error: Option<(&str, String)>) -> Condition {
    match error {
        Some((reason, why)) => Condition::new(type_, false, reason).because(why),
        None => Condition::new(type_, true, good),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_gives_the_most_pressing_reason() {
        let counts = Counts { active: 1, updated: 1, available: 1, updated_and_available: 1, ..Counts::default() };
        let ready = || Summary { counts, wanted: 1, needed: 1, is_fixed: true, can_start: true, ..Summary::default() };
        let (why, not_ready) = (|| Some("why".to_owned()), || Some(("RunnerPaused", "why".to_owned())));
        let (surged, starting) = (Counts { active: 2, ..counts }, Counts { updated_and_available: 0, ..counts });
        for (rule, summary, reason) in [
            ("all pods are available", ready(), None),
            ("an error that costs no pod is not shown", Summary { error: why(), ..ready() }, None),
            ("an error that costs a pod is", Summary { error: why(), wanted: 2, ..ready() }, Some("CannotStartPods")),
            ("deletion comes first", Summary { deleting: why(), can_start: false, ..ready() }, Some("Deleting")),
            ("there is no template yet", Summary { can_start: false, ..ready() }, Some("Preparing")),
            ("demand is unknown", Summary { demand: why().map(Err), ..ready() }, Some("NotListening")),
            ("a pod fails", Summary { failing_pod: why(), ..ready() }, Some("PodFailing")),
            ("an old pod is left", Summary { counts: surged, ..ready() }, Some("RollingOut")),
            ("an autoscaler may keep old pods", Summary { counts: surged, is_fixed: false, ..ready() }, None),
            (
                "a pod is not available yet",
                Summary { counts: starting, not_ready: not_ready(), ..ready() },
                Some("Starting"),
            ),
            ("the back end's reason comes last", Summary { not_ready: not_ready(), ..ready() }, Some("RunnerPaused")),
        ] {
            assert_eq!(summary.not_ready_reason().map(|(reason, _)| reason), reason, "{rule}");
        }
    }
}
