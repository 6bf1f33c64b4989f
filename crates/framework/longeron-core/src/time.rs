//! Reading, writing and adding to times.

use std::time::Duration;

use chrono::{SecondsFormat, TimeDelta};

/// A moment in UTC.
pub type Time = chrono::DateTime<chrono::Utc>;

/// How far this machine's clock may be from another's, where the difference is not measured.
pub(crate) const CLOCK_MARGIN: TimeDelta = TimeDelta::minutes(5);

/// RFC 3339 in whole seconds, as Kubernetes writes times.
pub fn seconds(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// RFC 3339 in milliseconds, for times that are compared or that order short-lived tokens.
pub fn millis(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Reads RFC 3339. Anything else counts as absent.
pub fn parse_time(text: &str) -> Option<Time> {
    chrono::DateTime::parse_from_rfc3339(text.trim()).ok().map(|time| time.to_utc())
}

/// `time + wait`, or the latest possible time if that overflows.
pub(crate) fn after(time: Time, wait: Duration) -> Time {
    TimeDelta::from_std(wait).ok().and_then(|wait| time.checked_add_signed(wait)).unwrap_or(Time::MAX_UTC)
}
