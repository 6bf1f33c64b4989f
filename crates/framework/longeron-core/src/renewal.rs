use std::time::Duration;

use chrono::TimeDelta;

use crate::Time;

/// A renewal window must leave a credential at least this long in use. Anything shorter is within the error of the
/// clocks.
const MIN_USE: TimeDelta = TimeDelta::seconds(2);
/// How long a credential that arrived already expired is kept, so that a broken issuer is not asked in a loop.
const EXPIRED_RETRY: TimeDelta = TimeDelta::minutes(1);

/// When an expiring credential was issued and when it stops working.
///
/// ```
/// use longeron_core::{Lifetime, Time};
///
/// let hour = |n: i64| Time::from_timestamp(n * 3600, 0).unwrap();
/// assert_eq!(Lifetime::new(hour(0), hour(3)).renewal(None).at, hour(2));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime {
    issued_at: Time,
    expires_at: Time,
}

/// When to replace a credential, and why then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Renewal {
    /// The moment from which it is due.
    pub at: Time,
    /// The rule that chose it.
    pub rule: RenewalRule,
}

/// The rule behind a [`Renewal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RenewalRule {
    /// No window was given, so the credential is renewed after two thirds of its life.
    TwoThirds,
    /// The credential is renewed when the given window before its expiry begins.
    Window,
    /// The window is as long as the credential's life, so it is renewed after two thirds of its life. Callers should
    /// warn.
    WindowTooLong,
    /// The credential had expired when it was issued, and is renewed a minute later. Callers should warn.
    NoLife,
}

impl Lifetime {
    /// Any two times are accepted.
    pub fn new(issued_at: Time, expires_at: Time) -> Self {
        Self { issued_at, expires_at }
    }

    /// When to renew: `window` before expiry if that leaves the credential some use, else at two thirds of its life.
    pub fn renewal(&self, window: Option<Duration>) -> Renewal {
        let life = self.expires_at - self.issued_at;
        if life <= TimeDelta::zero() {
            let at = self.issued_at.checked_add_signed(EXPIRED_RETRY).unwrap_or(Time::MAX_UTC);
            return Renewal { at, rule: RenewalRule::NoLife };
        }
        let two_thirds = |rule| Renewal { at: self.expires_at - life / 3, rule };
        let Some(window) = window.filter(|window| !window.is_zero()) else {
            return two_thirds(RenewalRule::TwoThirds);
        };
        match TimeDelta::from_std(window) {
            Ok(window) if window <= life - MIN_USE => {
                Renewal { at: self.expires_at - window, rule: RenewalRule::Window }
            }
            _ => two_thirds(RenewalRule::WindowTooLong),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const DAY: u64 = 86_400;

    fn at(seconds: u64) -> Time {
        Time::from_timestamp(seconds as i64, 0).unwrap()
    }

    #[test]
    fn each_rule_gives_its_time() {
        for (life, window, due, rule) in [
            (6, None, 4, RenewalRule::TwoThirds),
            (9 * DAY, Some(0), 6 * DAY, RenewalRule::TwoThirds),
            (9 * DAY, Some(DAY), 8 * DAY, RenewalRule::Window),
            (3 * DAY, Some(3 * DAY), 2 * DAY, RenewalRule::WindowTooLong),
            (3 * DAY, Some(3 * DAY - 1), 2 * DAY, RenewalRule::WindowTooLong),
            (3 * DAY, Some(u64::MAX), 2 * DAY, RenewalRule::WindowTooLong),
            (0, None, 60, RenewalRule::NoLife),
        ] {
            let renewal = Lifetime::new(at(0), at(life)).renewal(window.map(Duration::from_secs));
            assert_eq!(renewal, Renewal { at: at(due), rule }, "life {life}, window {window:?}");
        }
    }

    fn time() -> impl Strategy<Value = Time> {
        let all = Time::MIN_UTC.timestamp_millis()..Time::MAX_UTC.timestamp_millis();
        prop_oneof![all, 0..20_000_i64].prop_map(|millis| Time::from_timestamp_millis(millis).unwrap())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn renewal_falls_after_some_use_and_before_expiry(
            issued in time(),
            expires in time(),
            window in prop::option::of(prop_oneof![any::<u64>(), 0..20_u64]),
        ) {
            let renewal = Lifetime::new(issued, expires).renewal(window.map(Duration::from_secs));
            prop_assert!(renewal.at > issued);
            if expires > issued {
                prop_assert!(renewal.at < expires);
                prop_assert!(renewal.at - issued >= MIN_USE.min((expires - issued) / 2));
            }
        }
    }
}
