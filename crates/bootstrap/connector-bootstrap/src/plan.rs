//! Decides what becomes of a token. No I/O, no clock.

use chrono::{SubsecRound, TimeDelta};
use longeron::Time;

use crate::{
    settings::Settings,
    token::{Expiry, show},
};

// Shares of the TTL, as in Cluster API. A check comes after a third of it, by when less than five sixths remain: so
// every check refreshes, one that fails leaves another before the expiry, and those that come sooner write nothing.
const CHECK_EVERY: Share = Share(1, 3);
const REFRESH_AT: Share = Share(5, 6);
const ROTATE_BELOW: Share = Share(1, 2);

/// Kubernetes collects a certificate request an hour after it was issued, and with it the proof of a join.
const LONGEST_WAIT: TimeDelta = TimeDelta::minutes(20);

struct Share(i32, i32);

impl Share {
    fn of(&self, settings: &Settings) -> TimeDelta {
        settings.ttl * self.0 / self.1
    }
}

/// What is known of the current token.
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    /// `None` if its Secret is gone.
    pub(crate) expiry: Option<Expiry>,
    pub(crate) issued_at: Time,
    /// Whether the expected nodes have joined. `None` if there is no telling.
    pub(crate) consumed: Option<bool>,
    pub(crate) has_drifted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    None,
    /// Give it this expiry, and change nothing else.
    Limit(Time),
    /// Write its Secret as the spec says, with the same value and this expiry.
    Write(Time),
    /// Make another, and leave this one to lapse.
    Rotate,
}

impl Facts {
    /// Whether it has done its job, for good.
    pub(crate) fn is_spent(&self, settings: &Settings) -> bool {
        self.consumed == Some(true) && !settings.is_pool()
    }
}

/// The expiry that a token gets when it is issued or refreshed at `now`.
pub(crate) fn fresh_expiry(settings: &Settings, issued_at: Time, now: Time) -> Time {
    // Up to a whole second, since rounding down could leave a short TTL due again at once.
    let full = (now + settings.ttl + TimeDelta::nanoseconds(999_999_999)).trunc_subsecs(0);
    cap(settings, issued_at).map_or(full, |cap| full.min(cap))
}

fn cap(settings: &Settings, issued_at: Time) -> Option<Time> {
    Some(issued_at.checked_add_signed(settings.max_lifetime?)?.trunc_subsecs(0))
}

pub(crate) fn next(settings: &Settings, facts: Facts, now: Time) -> Action {
    let fresh = fresh_expiry(settings, facts.issued_at, now);
    let (consumed, expiry) = match (facts.consumed, facts.expiry) {
        (_, Some(Expiry::Missing)) => return Action::Limit(fresh),
        (_, Some(Expiry::At(expiry)))
            if expiry > now && cap(settings, facts.issued_at).is_some_and(|cap| expiry > cap) =>
        {
            return Action::Limit(fresh);
        }
        (None, _) | (_, Some(Expiry::Unparsable)) => return Action::None,
        _ if facts.is_spent(settings) => return Action::None,
        (_, None) if settings.is_pool() => return Action::Rotate,
        (_, None) => return if fresh > now { Action::Write(fresh) } else { Action::None },
        (Some(consumed), Some(Expiry::At(expiry))) => (consumed, expiry),
    };
    let is_due = !consumed && expiry - now <= REFRESH_AT.of(settings) && fresh > now;
    let wanted = if is_due { expiry.max(fresh) } else { expiry };
    if settings.is_pool() && wanted - now < ROTATE_BELOW.of(settings) {
        Action::Rotate
    } else if wanted != expiry || facts.has_drifted {
        Action::Write(wanted)
    } else {
        Action::None
    }
}

/// Why no node could join with it.
pub(crate) fn fault(settings: &Settings, facts: Facts, now: Time) -> Option<String> {
    let what = match facts.expiry {
        _ if facts.is_spent(settings) => return None,
        None => "the token's Secret is gone".into(),
        Some(Expiry::Unparsable) => "the token does not work".into(),
        Some(Expiry::At(expiry)) if expiry <= now => format!("the token expired at {}", show(expiry)),
        Some(_) => return None,
    };
    Some(match !settings.is_pool() && fresh_expiry(settings, facts.issued_at, now) <= now {
        true => "the token has reached spec.forProvider.maxLifetime: raise that, or make a new BootstrapToken".into(),
        false => what,
    })
}

/// The next check, or the expiry if that is to be reported sooner.
pub(crate) fn again_at(settings: &Settings, facts: Facts, now: Time) -> Option<Time> {
    let check = now + CHECK_EVERY.of(settings).min(LONGEST_WAIT);
    match facts.expiry {
        _ if facts.is_spent(settings) => None,
        Some(Expiry::At(expiry)) if expiry > now => Some(check.min(expiry)),
        _ => Some(check),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::{Action::*, *};

    fn at(seconds: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::seconds(seconds)
    }

    /// At time 0, for a token that was issued at -1000. The TTL is 900 s.
    fn decide(spec: &Value, expiry: Option<Expiry>, consumed: Option<bool>) -> Action {
        let (spec, facts) =
            (from_value(spec.clone()).unwrap(), Facts { expiry, issued_at: at(-1000), consumed, has_drifted: false });
        next(&Settings::parse(&spec).unwrap(), facts, at(0))
    }

    #[test]
    fn each_state_has_its_rule() {
        let (single, pool, left) = (json!({}), json!({"mode": "Pool"}), |seconds| Some(Expiry::At(at(seconds))));
        let capped = |mode, longest| json!({"mode": mode, "maxLifetime": longest});
        let (waiting, joined, unknown, gone) = (Some(false), Some(true), Option::None, Option::None);
        for (rule, spec, expiry, consumed, action) in [
            ("more than 5/6 left", &single, left(751), waiting, None),
            ("5/6 left", &single, left(750), waiting, Write(at(900))),
            ("an expired one is revived", &single, left(-5), waiting, Write(at(900))),
            ("a deleted one is restored", &single, gone, waiting, Write(at(900))),
            ("a spent one lapses", &single, left(1), joined, None),
            ("a spent one stays gone", &single, gone, joined, None),
            ("a pool that is filling refreshes", &pool, left(10), waiting, Write(at(900))),
            ("a full pool with half left", &pool, left(450), joined, None),
            ("a full pool with less", &pool, left(449), joined, Rotate),
            ("a pool replaces a deleted one", &pool, gone, waiting, Rotate),
            ("none is immortal", &single, Some(Expiry::Missing), joined, Limit(at(900))),
            ("not even while joins are unknown", &pool, Some(Expiry::Missing), unknown, Limit(at(900))),
            ("an unparsable expiry is left", &pool, Some(Expiry::Unparsable), joined, None),
            ("nothing is extended blindly", &single, left(1), unknown, None),
            ("nothing is minted blindly", &pool, gone, unknown, None),
            ("the cap shortens a refresh", &capped("Single", "1200s"), left(100), waiting, Write(at(200))),
            ("the cap ends refreshing", &capped("Single", "1200s"), left(200), waiting, None),
            ("a lowered cap shortens a live one", &capped("Single", "1200s"), left(800), joined, Limit(at(200))),
            ("past the cap nothing is restored", &capped("Single", "1000s"), gone, waiting, None),
            ("near the cap a pool rotates", &capped("Pool", "1200s"), left(100), waiting, Rotate),
        ] {
            assert_eq!(decide(spec, expiry, consumed), action, "{rule}");
        }
    }

    #[test]
    fn a_check_refreshes_and_a_look_straight_after_does_not() {
        for ttl in ["3s", "7s", "15m", "1h"] {
            let (spec, now) = (from_value(json!({"ttl": ttl})).unwrap(), at(0) + TimeDelta::milliseconds(900));
            let settings = Settings::parse(&spec).unwrap();
            let expiry = Some(Expiry::At(fresh_expiry(&settings, now, now)));
            let facts = Facts { expiry, issued_at: now, consumed: Some(false), has_drifted: false };
            assert_eq!(next(&settings, facts, now), None, "{ttl}");
            assert!(matches!(next(&settings, facts, again_at(&settings, facts, now).unwrap()), Write(_)), "{ttl}");
        }
    }
}
