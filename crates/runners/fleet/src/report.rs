//! Turns what a pass found into counts, a phase and conditions. No I/O, no clock.

use longeron_core::{Time, wire::Condition};
use runners_api_types::status::{FleetStatus, Phase};

use crate::plan::{Stage, Standing};

/// How many members there are of each sort.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    /// Each member is in one of these four.
    pub(crate) starting: usize,
    pub(crate) idle: usize,
    pub(crate) busy: usize,
    pub(crate) draining: usize,
    /// These three leave out the ones that are leaving.
    pub(crate) staying: usize,
    pub(crate) updated: usize,
    pub(crate) available: usize,
    updated_and_available: usize,
    updated_without_pod: usize,
}

impl Counts {
    /// `running` jobs are known of, though not always on which pod, as after a restart.
    pub(crate) fn of(members: &[Standing], running: usize) -> Self {
        let mut counts = Self::default();
        for member in members {
            let is_available = member.stage == Stage::Available && !member.locked_out;
            let is_leaving = member.leaving || (member.outdated && member.stage == Stage::Finished);
            *match member {
                Standing { busy: true, .. } => &mut counts.busy,
                _ if is_leaving => &mut counts.draining,
                _ if is_available => &mut counts.idle,
                _ => &mut counts.starting,
            } += 1;
            if !is_leaving {
                counts.staying += 1;
                counts.updated += usize::from(member.is_current());
                counts.available += usize::from(is_available);
                counts.updated_without_pod += usize::from(member.is_current() && member.stage == Stage::Unborn);
                counts.updated_and_available += usize::from(is_available && member.is_current());
            }
        }
        let unnamed = running.saturating_sub(counts.busy).min(counts.idle);
        Self { busy: counts.busy + unnamed, idle: counts.idle - unnamed, ..counts }
    }
}

/// How a pass left a fleet.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub(crate) counts: Counts,
    /// How many members there are in all.
    pub(crate) members: usize,
    pub(crate) wanted: usize,
    /// How many pods must be available for the fleet to be as its spec says, and whether no old one may be left.
    pub(crate) needed: usize,
    pub(crate) is_fixed: bool,
    /// Whether there was anything to make a pod from.
    pub(crate) can_start: bool,
    /// Why no pod gets a job, with a condition's reason.
    pub(crate) hindrance: Option<(&'static str, &'static str)>,
    /// What is wrong with a pod that is up to date.
    pub(crate) failing_pod: Option<String>,
    /// If the fleet has a listener: how many jobs wait, or why that is not known.
    pub(crate) demand: Option<Result<usize, String>>,
    /// What a deleted fleet waits for.
    pub(crate) ending: Option<String>,
    /// What went wrong in the pass.
    pub(crate) error: Option<String>,
}

impl Outcome {
    /// Why the fleet is not Running.
    fn shortfall(&self) -> Option<(&'static str, String)> {
        let Self { counts, needed, .. } = self;
        let available = if self.is_fixed { counts.updated_and_available } else { counts.available };
        let is_short_of_pods = counts.updated_without_pod > 0
            || counts.staying < self.wanted
            || (self.is_fixed && counts.updated < self.wanted);
        Some(match (&self.ending, &self.error, &self.demand, &self.failing_pod) {
            (Some(why), ..) => ("Deleting", why.clone()),
            (_, Some(why), ..) if !self.can_start || is_short_of_pods => ("CannotStartPods", why.clone()),
            _ if !self.can_start => ("Preparing", "no pod can be made yet".into()),
            (_, _, Some(Err(why)), _) => ("NotListening", why.clone()),
            (.., Some(why)) => ("PodFailing", why.clone()),
            _ if available < *needed || (self.is_fixed && counts.staying > counts.updated) => {
                let reason = if counts.staying > counts.updated { "RollingOut" } else { "Starting" };
                (reason, format!("{available} of {needed} pods are up to date and available"))
            }
            _ => self.hindrance.map(|(reason, why)| (reason, why.into()))?,
        })
    }

    pub(crate) fn write(&self, status: &mut FleetStatus, generation: i64, now: Time) {
        let (counts, shortfall, number) = (&self.counts, self.shortfall(), |count| u32::try_from(count).ok());
        status.observed_generation = Some(generation);
        status.phase = Some(match (&self.ending, &shortfall) {
            (Some(_), _) => Phase::Terminating,
            (_, Some(_)) => Phase::Pending,
            _ => Phase::Running,
        });
        (status.desired_replicas, status.replicas) = (number(self.wanted), number(counts.staying));
        (status.updated_replicas, status.available_replicas) = (number(counts.updated), number(counts.available));
        status.draining_replicas = number(self.members - counts.staying);
        status.busy_replicas = self.demand.as_ref().and_then(|_| number(counts.busy));
        status.queued_jobs = self.demand.as_ref().and_then(|demand| number(*demand.as_ref().ok()?));

        let too_few = counts.available < self.needed;
        let too_few =
            too_few.then(|| ("TooFewPods", format!("{} of {} pods are available", counts.available, self.needed)));
        let mut set = |type_, good, trouble| status.conditions.set(condition(type_, good, trouble), generation, now);
        set("Ready", "Running", shortfall);
        set("Available", "EnoughPods", too_few);
        set("Synced", "ReconcileSuccess", self.error.clone().map(|why| ("ReconcileError", why)));
        match &self.demand {
            Some(demand) => set("Listening", "DemandKnown", demand.clone().err().map(|why| ("DemandUnknown", why))),
            None => status.conditions.retain(|type_| type_ != "Listening"),
        }
    }
}

/// The status of a fleet about which nothing more can be said than that it is not being looked after.
pub(crate) fn unattended(
    status: &mut FleetStatus,
    type_: &str,
    reason: &'static str,
    why: &str,
    generation: i64,
    now: Time,
) {
    status.phase = status.phase.filter(|phase| *phase == Phase::Terminating).or(Some(Phase::Pending));
    for type_ in ["Ready", type_] {
        status.conditions.set(condition(type_, "", Some((reason, why.into()))), generation, now);
    }
}

fn condition(type_: &str, good: &str, trouble: Option<(&str, String)>) -> Condition {
    match trouble {
        Some((reason, why)) => Condition::new(type_, false, reason).because(why),
        None => Condition::new(type_, true, good),
    }
}
