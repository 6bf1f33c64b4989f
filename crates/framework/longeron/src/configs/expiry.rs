//! Warns that a provider config's credential is about to expire.

use chrono::TimeDelta;
use longeron_core::{
    Time,
    wire::{Condition, seconds},
};

/// The condition's type.
pub(super) const EXPIRING: &str = "CredentialExpiring";
pub(crate) const NOTICE: TimeDelta = TimeDelta::days(14);

/// The condition for a credential that expires at `expires_at`, if it is time to warn.
pub(super) fn warning(expires_at: Time, now: Time) -> Option<Condition> {
    let (reason, tense) = if expires_at <= now { ("Expired", "expired") } else { ("ExpiresSoon", "expires") };
    let message = format!(
        "the credential {tense} at {}, and without it no token is renewed and nothing is created or deleted: replace it",
        seconds(expires_at)
    );
    (expires_at - now <= NOTICE).then(|| Condition::new(EXPIRING, true, reason).because(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_begins_14_days_before_the_expiry() {
        let reason = |left| warning(Time::UNIX_EPOCH + left, Time::UNIX_EPOCH).map(|it| it.reason);
        assert_eq!(reason(TimeDelta::days(14) + TimeDelta::seconds(1)), None);
        assert_eq!(reason(TimeDelta::days(14)).as_deref(), Some("ExpiresSoon"));
        assert_eq!(reason(TimeDelta::zero()).as_deref(), Some("Expired"));
    }
}
