//! Derives a runner's `status` and `online` from the time of its last contact.

use chrono::{DateTime, DurationRound, TimeDelta, Utc};

use super::{Manager, Runner, Status, World};

const ONLINE_FOR: TimeDelta = TimeDelta::hours(2);
const STALE_AFTER: TimeDelta = TimeDelta::days(7);

/// The contacts of a runner or a manager. GitLab caches them, so they are fresh even if the runner is from a replica.
#[derive(Clone, Copy)]
pub(crate) struct LastContact {
    now: DateTime<Utc>,
    created_at: DateTime<Utc>,
    pub(crate) contacted_at: Option<DateTime<Utc>>,
}

/// Whether an agent has asked for a job.
pub(crate) fn has_polled(world: &World, runner: &Runner) -> bool {
    world.settings.online || latest(world, runner).polled
}

fn latest<'a>(world: &'a World, runner: &'a Runner) -> &'a Runner {
    world.runners.on_primary(runner.id).unwrap_or(runner)
}

impl LastContact {
    pub(crate) fn of_runner(world: &World, runner: &Runner) -> Self {
        let now = world.now();
        let stepped = || now.duration_trunc(TimeDelta::from_std(world.settings.contact_step).ok()?).ok();
        let contacted_at =
            if world.settings.online { Some(stepped().unwrap_or(now)) } else { latest(world, runner).contacted_at };
        Self { now, created_at: runner.created_at, contacted_at }
    }

    pub(crate) fn of_manager(world: &World, runner: &Runner, manager: &Manager) -> Self {
        let latest = latest(world, runner).managers.iter().find(|latest| latest.id == manager.id).unwrap_or(manager);
        Self { now: world.now(), created_at: manager.created_at, contacted_at: latest.contacted_at }
    }

    /// `None` before the first contact.
    pub(crate) fn online(self) -> Option<bool> {
        self.contacted_at.map(|contact| self.now - contact < ONLINE_FOR)
    }

    pub(crate) fn status(self) -> Status {
        let last_sign_of_life = self.contacted_at.map_or(self.created_at, |contact| contact.max(self.created_at));
        match self.online() {
            _ if self.now - last_sign_of_life >= STALE_AFTER => Status::Stale,
            None => Status::NeverContacted,
            Some(true) => Status::Online,
            Some(false) => Status::Offline,
        }
    }
}
