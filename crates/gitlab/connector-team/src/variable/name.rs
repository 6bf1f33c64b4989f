//! Which variable an external name means.

use std::fmt;

use anyhow::{Context, Result, ensure};
use gitlab_api_types::team::{Level, VariableParameters};
use gitlab_client::{Collection, Endpoint, Owner};
use serde_json::Value;

use crate::{owner, report::malformed};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Name {
    pub(super) owner: Owner,
    pub(super) key: String,
    /// `None` for an instance variable.
    pub(super) scope: Option<String>,
}

impl Name {
    pub(super) fn of<L: Level>(VariableParameters { level, settings }: &VariableParameters<L>) -> Result<Self> {
        let scope = level.environment_scope();
        ensure!(is_key(&settings.key), "spec.forProvider.key may have only letters, digits and _");
        ensure!(
            scope.is_none_or(is_scope),
            "spec.forProvider.environmentScope may have up to 255 letters, digits, spaces and the signs - _ / $ {{ }} . *"
        );
        Ok(Self { owner: owner::known(level.owner())?, key: settings.key.clone(), scope: scope.map(Into::into) })
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let parsed = owner::split(text).and_then(|(owner, rest)| {
            let (key, scope) = match owner {
                Owner::Instance => (rest, None),
                _ => rest.split_once('/').map(|(key, scope)| (key, Some(scope.replace("%20", " "))))?,
            };
            (is_key(key) && scope.as_deref().is_none_or(is_scope)).then(|| Self { owner, key: key.into(), scope })
        });
        let canonical = parsed.filter(|name| name.to_string() == text);
        canonical.with_context(|| malformed(text, "one like project/7/KEY/* or instance/KEY"))
    }

    pub(super) fn list(&self) -> Endpoint {
        Endpoint::of(self.owner, Collection::Variables)
    }

    /// Without the filter, GitLab would take a variable of any scope.
    pub(super) fn endpoint(&self) -> Endpoint {
        self.scope.iter().fold(self.list().item(&self.key), |item, scope| item.with("filter[environment_scope]", scope))
    }

    pub(super) fn matches(&self, row: &Value) -> bool {
        row["key"] == self.key && self.scope.as_ref().is_none_or(|scope| row["environment_scope"] == *scope)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", owner::placement(self.owner), self.key)?;
        self.scope.iter().try_for_each(|scope| write!(f, "/{}", scope.replace(' ', "%20")))
    }
}

fn is_key(key: &str) -> bool {
    (1..=255).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_scope(scope: &str) -> bool {
    (1..=255).contains(&scope.len()) && scope.chars().all(|c| c.is_ascii_alphanumeric() || "-_/${}.* ".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_may_have_slashes_and_spaces() {
        assert_eq!(Name::parse("project/7/KEY/review/a%20b").unwrap().scope.unwrap(), "review/a b");
        for text in ["project/7/KEY", "project/7/KEY/a b", "instance/KEY/*", "group/7/../*"] {
            assert!(Name::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn fuzz_a_name_that_parses_has_a_plain_key() {
        fuzz::text(&["project/7/KEY/review/*", "instance/KEY"], |text| {
            assert!(Name::parse(text).ok().is_none_or(|name| !name.key.contains(['/', '.', '?'])));
        });
    }
}
