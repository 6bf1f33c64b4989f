//! Which membership an external name means, and whether it is the one that the spec describes.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail};
use chrono::NaiveDate;
use connector_runner::parse_id;
use gitlab_api_types::team::{MemberSettings, MemberState, OwnerRef};
use gitlab_client::Owner;
use longeron::Time;

use crate::{
    owner,
    report::{invalid, malformed},
};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Name {
    pub(super) owner: Owner,
    pub(super) user: User,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum User {
    Id(u64),
    /// In lower case, since GitLab ignores case.
    Named(String),
}

impl Name {
    pub(super) fn of(owner: OwnerRef<'_>, spec: &MemberSettings) -> Result<Self> {
        let name = spec.user_name.as_deref().map(|name| name.trim().trim_start_matches('@').to_lowercase());
        let user = match (spec.user_id.and_then(|id| u64::try_from(id).ok()).filter(|id| *id > 0), name) {
            (Some(id), _) => User::Id(id),
            (None, Some(name)) if is_username(&name) => User::Named(name),
            (None, Some(_)) => {
                return Err(invalid(anyhow!("spec.forProvider.userName is not a user's name: write it like alice")));
            }
            (None, None) => return Err(invalid(anyhow!("name the user: set spec.forProvider.userName or userID"))),
        };
        Ok(Self { owner: owner::known(owner)?, user })
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let parsed = owner::split(text).filter(|(owner, _)| *owner != Owner::Instance).and_then(|(owner, user)| {
            let named = user.strip_prefix('@').filter(|name| is_username(name)).map(|name| User::Named(name.into()));
            Some(Self { owner, user: named.or_else(|| parse_id(user).map(User::Id))? })
        });
        parsed.with_context(|| malformed(text, "one like group/7/42 or project/7/@alice"))
    }

    /// The user's ID, if that needs no lookup. A name stays with the user who had it when it was first seen.
    pub(super) fn user_id(&self, last: Option<&MemberState>) -> Option<u64> {
        match self.user {
            User::Id(id) => Some(id),
            User::Named(_) => last?.user_id?.try_into().ok(),
        }
    }

    /// Whether `desired` is another spelling of this name, which GitLab shows as `seen`.
    pub(super) fn is_same(&self, desired: &Self, seen: &MemberState) -> bool {
        let is_same_user = match &desired.user {
            User::Id(id) => seen.user_id.and_then(|id| id.try_into().ok()) == Some(*id),
            User::Named(name) => seen.username.as_ref().is_some_and(|seen| seen.eq_ignore_ascii_case(name)),
        };
        self == desired || (self.owner == desired.owner && is_same_user)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.user {
            User::Id(id) => write!(f, "{}/{id}", owner::placement(self.owner)),
            User::Named(name) => write!(f, "{}/@{name}", owner::placement(self.owner)),
        }
    }
}

fn is_username(name: &str) -> bool {
    (1..=255).contains(&name.len()) && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '.' | '-'))
}

/// The day on which the membership is to end. The outer `None` leaves it alone, and the inner one means never.
pub(super) fn last_day(spec: &MemberSettings) -> Result<Option<Option<NaiveDate>>> {
    let Some(text) = spec.expires_at.as_deref().map(str::trim) else { return Ok(None) };
    match text.parse().or_else(|_| text.parse::<Time>().map(|time| time.date_naive())) {
        Ok(date) => Ok(Some(Some(date))),
        Err(_) if text.is_empty() => Ok(Some(None)),
        Err(_) => bail!("spec.forProvider.expiresAt is not a date: write it like 2030-01-31"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(user_id: Option<i64>, user_name: &str) -> Result<String> {
        let spec = MemberSettings { user_id, user_name: Some(user_name.into()), ..MemberSettings::default() };
        Name::of(OwnerRef::Group(Some(7)), &spec).map(|name| name.to_string())
    }

    #[test]
    fn a_user_has_one_spelling_and_an_id_decides() {
        assert_eq!(name(None, " @Alice\n").unwrap(), "group/7/@alice");
        assert_eq!(name(Some(42), "alice").unwrap(), "group/7/42");
        for list_or_address in ["alice,bob", "alice@example.com", ""] {
            assert!(name(None, list_or_address).unwrap_err().to_string().contains("userName"));
        }
    }

    #[test]
    fn fuzz_a_name_that_parses_has_no_other_spelling() {
        fuzz::text(&["group/7/@alice", "project/7/42"], |text| {
            assert!(Name::parse(text).ok().is_none_or(|name| name.to_string() == text));
        });
    }
}
