//! Decides whether to refresh, rotate or leave a token. It does no I/O and reads no clock.
//!
//! As in Cluster API, a token is checked after a third of its TTL, and refreshed once at most five sixths remain. So
//! every scheduled check refreshes it, a failed check leaves time for another, and an early reconcile writes nothing.

use chrono::{SubsecRound, TimeDelta};
use longeron::Time;

use crate::settings::Settings;
use crate::token::{Expiry, rfc3339};

/// Checks must run well within the hour after which Kubernetes deletes a certificate request, the proof of a join.
const MAX_CHECK_INTERVAL: TimeDelta = TimeDelta::minutes(20);

/// What is known of the current token.
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    /// `None` if the token's Secret is gone.
    pub(crate) expiry: Option<Expiry>,
    pub(crate) issued_at: Time,
    /// Whether the expected nodes have joined. `None` if the provider cannot tell.
    pub(crate) consumed: Option<bool>,
    pub(crate) has_drifted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    None,
    /// Set the token's expiry, and change nothing else.
    SetExpiry(Time),
    /// Create or update the Secret from the spec, with the same token and this expiry.
    Write(Time),
    /// Create a token with a new ID, and let the current token expire.
    Rotate,
}

impl Facts {
    /// True once the node of a `Single` token has joined. Such a token is never extended or created again.
    pub(crate) fn is_finished(&self, settings: &Settings) -> bool {
        self.consumed == Some(true) && !settings.is_pool
    }
}

/// The expiry that a token gets when it is issued or refreshed at `now`.
pub(crate) fn new_expiry(settings: &Settings, issued_at: Time, now: Time) -> Time {
    // Round up to a whole second. Rounding down could make a token with a short TTL due again at once.
    let full = (now + settings.ttl + TimeDelta::nanoseconds(999_999_999)).trunc_subsecs(0);
    max_expiry(settings, issued_at).map_or(full, |max| full.min(max))
}

fn max_expiry(settings: &Settings, issued_at: Time) -> Option<Time> {
    Some(issued_at.checked_add_signed(settings.max_lifetime?)?.trunc_subsecs(0))
}

pub(crate) fn next(settings: &Settings, facts: Facts, now: Time) -> Action {
    let fresh = new_expiry(settings, facts.issued_at, now);
    let exceeds_max = |expiry| max_expiry(settings, facts.issued_at).is_some_and(|max| expiry > max);
    let (consumed, expiry) = match (facts.consumed, facts.expiry) {
        (_, Some(Expiry::Missing)) => return Action::SetExpiry(fresh),
        (_, Some(Expiry::At(expiry))) if expiry > now && exceeds_max(expiry) => return Action::SetExpiry(fresh),
        (None, _) | (_, Some(Expiry::Unparsable)) => return Action::None,
        _ if facts.is_finished(settings) => return Action::None,
        (_, None) if settings.is_pool => return Action::Rotate,
        (_, None) => return if fresh > now { Action::Write(fresh) } else { Action::None },
        (Some(consumed), Some(Expiry::At(expiry))) => (consumed, expiry),
    };
    let is_due = !consumed && expiry - now <= settings.ttl * 5 / 6 && fresh > now;
    let wanted = if is_due { expiry.max(fresh) } else { expiry };
    if settings.is_pool && wanted - now < settings.ttl / 2 {
        Action::Rotate
    } else if wanted != expiry || facts.has_drifted {
        Action::Write(wanted)
    } else {
        Action::None
    }
}

/// Why no node can join with the token, for the `Ready` condition.
pub(crate) fn unavailable_reason(settings: &Settings, facts: Facts, now: Time) -> Option<String> {
    let what = match facts.expiry {
        _ if facts.is_finished(settings) => return None,
        None => "the token's Secret is gone".into(),
        Some(Expiry::Unparsable) => "the token does not work".into(),
        Some(Expiry::At(expiry)) if expiry <= now => format!("the token expired at {}", rfc3339(expiry)),
        Some(_) => return None,
    };
    Some(match !settings.is_pool && new_expiry(settings, facts.issued_at, now) <= now {
        true => "the token has reached spec.forProvider.maxLifetime: raise that, or make a new BootstrapToken".into(),
        false => what,
    })
}

/// When to reconcile again: at the next check, or at the expiry if that is sooner, so that `Ready` turns false on time.
pub(crate) fn requeue_at(settings: &Settings, facts: Facts, now: Time) -> Option<Time> {
    let check = now + (settings.ttl / 3).min(MAX_CHECK_INTERVAL);
    match facts.expiry {
        _ if facts.is_finished(settings) => None,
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
            ("an expired token is extended", &single, left(-5), waiting, Write(at(900))),
            ("a deleted Secret is created again", &single, gone, waiting, Write(at(900))),
            ("a consumed token is left to expire", &single, left(1), joined, None),
            ("a consumed token is not created again", &single, gone, joined, None),
            ("a pool that is filling refreshes", &pool, left(10), waiting, Write(at(900))),
            ("a full pool with half left", &pool, left(450), joined, None),
            ("a full pool with less", &pool, left(449), joined, Rotate),
            ("a pool replaces a deleted token", &pool, gone, waiting, Rotate),
            ("a missing expiry is set", &single, Some(Expiry::Missing), joined, SetExpiry(at(900))),
            (
                "a missing expiry is set while joins are unknown",
                &pool,
                Some(Expiry::Missing),
                unknown,
                SetExpiry(at(900)),
            ),
            ("an unparsable expiry is left", &pool, Some(Expiry::Unparsable), joined, None),
            ("nothing is extended while joins are unknown", &single, left(1), unknown, None),
            ("nothing is created while joins are unknown", &pool, gone, unknown, None),
            ("maxLifetime shortens a refresh", &capped("Single", "1200s"), left(100), waiting, Write(at(200))),
            ("maxLifetime ends refreshing", &capped("Single", "1200s"), left(200), waiting, None),
            (
                "a lower maxLifetime shortens a valid token",
                &capped("Single", "1200s"),
                left(800),
                joined,
                SetExpiry(at(200)),
            ),
            ("past maxLifetime nothing is restored", &capped("Single", "1000s"), gone, waiting, None),
            ("near maxLifetime a pool rotates", &capped("Pool", "1200s"), left(100), waiting, Rotate),
        ] {
            assert_eq!(decide(spec, expiry, consumed), action, "{rule}");
        }
    }

    #[test]
    fn a_check_refreshes_and_a_reconcile_straight_after_does_not() {
        for ttl in ["3s", "7s", "15m", "1h"] {
            let (spec, now) = (from_value(json!({"ttl": ttl})).unwrap(), at(0) + TimeDelta::milliseconds(900));
            let settings = Settings::parse(&spec).unwrap();
            let expiry = Some(Expiry::At(new_expiry(&settings, now, now)));
            let facts = Facts { expiry, issued_at: now, consumed: Some(false), has_drifted: false };
            assert_eq!(next(&settings, facts, now), None, "{ttl}");
            assert!(matches!(next(&settings, facts, requeue_at(&settings, facts, now).unwrap()), Write(_)), "{ttl}");
        }
    }

    #[test]
    fn readiness_and_the_next_reconcile_follow_the_expiry() {
        let (single, long, capped) = (json!({}), json!({"ttl": "24h"}), json!({"maxLifetime": "1000s"}));
        let left = |seconds| Some(Expiry::At(at(seconds)));
        for (rule, spec, expiry, consumed, reason, requeue) in [
            ("a third of the TTL", &single, left(900), false, "", Some(300)),
            ("at most 20 minutes", &long, left(9000), false, "", Some(1200)),
            ("the expiry is sooner", &single, left(10), false, "", Some(10)),
            ("expired", &single, left(0), false, "expired at 1970-01-01T00:00:00Z", Some(300)),
            ("deleted", &single, Option::None, false, "Secret is gone", Some(300)),
            ("unparsable", &single, Some(Expiry::Unparsable), false, "does not work", Some(300)),
            ("past maxLifetime", &capped, left(0), false, "maxLifetime", Some(300)),
            ("consumed", &single, Option::None, true, "", Option::None),
        ] {
            let spec = from_value(spec.clone()).unwrap();
            let settings = Settings::parse(&spec).unwrap();
            let facts = Facts { expiry, issued_at: at(-1000), consumed: Some(consumed), has_drifted: false };
            let found = unavailable_reason(&settings, facts, at(0)).unwrap_or_default();
            assert!(found.contains(reason) && found.is_empty() == reason.is_empty(), "{rule}: {found}");
            assert_eq!(requeue_at(&settings, facts, at(0)), requeue.map(at), "{rule}");
        }
    }
}
