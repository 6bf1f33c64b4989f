//! What the time of last contact says about a runner.

use chrono::{DateTime, DurationRound, TimeDelta, Utc};

use super::{Manager, Runner, World, now};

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

#[derive(Clone, Copy)]
pub(crate) struct Presence {
    created_at: DateTime<Utc>,
    pub(crate) contacted_at: Option<DateTime<Utc>>,
}

impl World {
    pub(crate) fn presence(&self, runner: &Runner) -> Presence {
        let stepped = || now().duration_trunc(TimeDelta::from_std(self.settings.contact_step).ok()?).ok();
        let contacted_at = if self.settings.online { Some(stepped().unwrap_or_else(now)) } else { runner.contacted_at };
        Presence { created_at: runner.created_at, contacted_at }
    }
}

impl Manager {
    pub(crate) fn presence(&self) -> Presence {
        Presence { created_at: self.created_at, contacted_at: Some(self.contacted_at) }
    }
}

impl Presence {
    /// `None` before the first contact.
    pub(crate) fn online(self) -> Option<bool> {
        self.contacted_at.map(|contact| now() - contact < ONLINE_FOR)
    }

    pub(crate) fn status(self) -> Status {
        let last_sign_of_life = self.contacted_at.map_or(self.created_at, |contact| contact.max(self.created_at));
        match self.online() {
            _ if now() - last_sign_of_life >= STALE_AFTER => Status::Stale,
            None => Status::NeverContacted,
            Some(true) => Status::Online,
            Some(false) => Status::Offline,
        }
    }
}
