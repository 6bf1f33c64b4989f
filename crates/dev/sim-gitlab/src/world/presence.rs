//! What the time of last contact says about a runner.

use chrono::{DateTime, DurationRound, TimeDelta, Utc};

use super::{Manager, Runner, World};

const ONLINE_FOR: TimeDelta = TimeDelta::hours(2);
const STALE_AFTER: TimeDelta = TimeDelta::days(7);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Stale,
    NeverContacted,
    Online,
    Offline,
}

impl Status {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stale => "stale",
            Self::NeverContacted => "never_contacted",
            Self::Online => "online",
            Self::Offline => "offline",
        }
    }
}

/// The contacts of a runner or a manager. GitLab caches them, so they are fresh even if the runner is from a replica.
#[derive(Clone, Copy)]
pub(crate) struct Presence {
    now: DateTime<Utc>,
    created_at: DateTime<Utc>,
    pub(crate) contacted_at: Option<DateTime<Utc>>,
}

impl World {
    pub(crate) fn presence(&self, runner: &Runner) -> Presence {
        let now = self.now();
        let stepped = || now.duration_trunc(TimeDelta::from_std(self.settings.contact_step).ok()?).ok();
        let contacted_at =
            if self.settings.online { Some(stepped().unwrap_or(now)) } else { self.latest(runner).contacted_at };
        Presence { now, created_at: runner.created_at, contacted_at }
    }

    pub(crate) fn manager_presence(&self, runner: &Runner, manager: &Manager) -> Presence {
        let latest = self.latest(runner).managers.iter().find(|latest| latest.id == manager.id).unwrap_or(manager);
        Presence { now: self.now(), created_at: manager.created_at, contacted_at: latest.contacted_at }
    }

    /// Whether an agent has asked for a job.
    pub(crate) fn has_polled(&self, runner: &Runner) -> bool {
        self.settings.online || self.latest(runner).polled
    }

    fn latest<'a>(&'a self, runner: &'a Runner) -> &'a Runner {
        self.runners.on_primary(runner.id).unwrap_or(runner)
    }
}

impl Presence {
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
