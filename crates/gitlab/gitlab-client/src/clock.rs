//! Translates the server's times to this machine's clock.

use chrono::{DateTime, TimeDelta};
use http::HeaderMap;
use longeron_core::Time;

/// A smaller difference may come from the `Date` header alone, which has whole seconds and is often cached for one.
const TOLERANCE: TimeDelta = TimeDelta::seconds(2);

/// How far the server's clock is ahead of ours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Skew(TimeDelta);

impl Skew {
    /// Judges by the `Date` header of a reply, which the server wrote between `sent` and `received`.
    pub(crate) fn measure(date: Option<&str>, sent: Time, received: Time) -> Option<Self> {
        let date = http_date(date?)?;
        let (least, most) = (date - received, date - sent + TimeDelta::seconds(1));
        // Taking the most makes an expiry look early rather than late.
        Some(if least > TOLERANCE || most < -TOLERANCE { Self(most) } else { Self::default() })
    }

    /// What our clock shows when the server's shows `time`.
    pub(crate) fn to_local(self, time: Time) -> Time {
        time.checked_sub_signed(self.0).unwrap_or(time)
    }

    /// What the server's clock shows when ours shows `time`.
    pub(crate) fn to_server(self, time: Time) -> Time {
        time.checked_add_signed(self.0).unwrap_or(time)
    }
}

pub(crate) fn http_date(text: &str) -> Option<Time> {
    DateTime::parse_from_rfc2822(text).ok().map(|time| time.to_utc())
}

/// The value of a header, if it is text.
pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATE: Option<&str> = Some("Thu, 01 Jan 1970 01:00:00 GMT");

    fn at(millis: i64) -> Time {
        Time::from_timestamp_millis(3_600_000 + millis).unwrap()
    }

    #[test]
    fn rounding_and_slow_replies_are_not_skew() {
        for (sent, received) in [(0, 10), (990, 999), (1_900, 1_950), (-15_000, 0), (0, 15_000)] {
            assert_eq!(Skew::measure(DATE, at(sent), at(received)), Some(Skew::default()), "{sent}..{received}");
        }
        assert_eq!(Skew::measure(Some("yesterday"), at(0), at(0)), None);
    }

    #[test]
    fn real_skew_is_corrected_to_the_early_side() {
        for ours in [-600_000, 600_000] {
            let skew = Skew::measure(DATE, at(ours), at(ours + 50)).unwrap();
            assert_eq!(skew.to_local(at(30_000)), at(ours + 29_000));
        }
    }
}
