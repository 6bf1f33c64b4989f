//! When a token expires.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{SubsecRound, TimeDelta};
use gitlab_api_types::team::Lifespan;
use longeron::{Diff, Time};

use crate::json::start_of;

/// A century. A longer period is a mistake, and could overflow a date.
const MAX_DAYS: i64 = 36_500;

/// How exactly GitLab keeps an expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The token stops as its date begins, in UTC.
    Day,
    /// The token stops at its time.
    Second,
}

impl Precision {
    fn round(self, time: Time) -> Time {
        match self {
            Self::Day => start_of(time.date_naive()),
            Self::Second => time.trunc_subsecs(0),
        }
    }
}

pub(super) fn validate(spec: &Lifespan) -> Result<()> {
    let (period, window) = (spec.renewal_period_days, spec.renew_before_days);
    ensure!(
        spec.expires_at.is_none() || period.is_none(),
        "set spec.forProvider.expiresAt or renewalPeriodDays, not both"
    );
    ensure!(
        period.is_none_or(|days| (1..=MAX_DAYS).contains(&days)),
        "set spec.forProvider.renewalPeriodDays to between 1 and {MAX_DAYS}"
    );
    ensure!(window.is_none() || window < period, "make spec.forProvider.renewBeforeDays less than renewalPeriodDays");
    Ok(())
}

/// The expiry of a token that is created at `now`, by the server's clock.
pub(super) fn expiry(spec: &Lifespan, precision: Precision, now: Time) -> Result<Option<Time>> {
    validate(spec)?;
    if let Some(fixed) = spec.expires_at.map(|time| precision.round(time)) {
        ensure!(
            fixed > now,
            "spec.forProvider.expiresAt has passed: set a later time, or renewalPeriodDays in its place"
        );
        return Ok(Some(fixed));
    }
    let Some(period) = spec.renewal_period_days.map(TimeDelta::days) else { return Ok(None) };
    // Rounded down to a date, a period of one day would give each successor the expiry of the token that it replaces.
    let period = if precision == Precision::Day { period.max(TimeDelta::hours(36)) } else { period };
    now.checked_add_signed(period).map(|time| Some(precision.round(time))).context("the server's clock is wrong")
}

/// Adds to `diff` if a token that expires at `seen` is not one that the spec could have given.
pub(super) fn compare(diff: Diff, spec: &Lifespan, precision: Precision, seen: Option<Time>, now: Time) -> Diff {
    let (fixed, seen) = (spec.expires_at.map(|time| Some(precision.round(time))), seen.map(|it| precision.round(it)));
    // The margin allows for rounding, and for a token that another clock dated.
    let lives_too_long = |days: i64| seen.is_none_or(|seen| (seen - now).num_days() > days.saturating_add(1));
    diff.compare("expiresAt", fixed.as_ref(), &seen)
        .changed_if("renewalPeriodDays", spec.renewal_period_days.is_some_and(lives_too_long))
}

pub(super) fn renew_before(spec: &Lifespan) -> Option<Duration> {
    TimeDelta::try_days(spec.renew_before_days?)?.to_std().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_successor_outlives_its_predecessor_and_matches_the_spec() {
        for (days, first_hour) in (1..=4).flat_map(|days| (0..24).map(move |hour| (days, hour))) {
            let spec = Lifespan { renewal_period_days: Some(days), ..Lifespan::default() };
            let (mut now, mut last) = (Time::UNIX_EPOCH + TimeDelta::hours(first_hour), Time::UNIX_EPOCH);
            for _ in 0..20 {
                let expires_at = expiry(&spec, Precision::Day, now).unwrap().unwrap();
                assert!(expires_at > last && expires_at - now >= TimeDelta::hours(12), "{days} days at {now}");
                assert!(compare(Diff::new(), &spec, Precision::Day, Some(expires_at), now).is_empty());
                (now, last) = (expires_at - (expires_at - now) / 3, expires_at);
            }
        }
    }

    #[test]
    fn a_token_that_would_never_be_renewed_differs_from_a_period() {
        let (spec, now) = (Lifespan { renewal_period_days: Some(30), ..Lifespan::default() }, Time::UNIX_EPOCH);
        for seen in [None, Some(now + TimeDelta::days(365))] {
            assert!(compare(Diff::new(), &spec, Precision::Second, seen, now).contains("renewalPeriodDays"));
        }
    }
}
