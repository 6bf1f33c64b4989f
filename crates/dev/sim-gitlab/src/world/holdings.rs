//! The variables and the tokens that groups, projects and the instance hold.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::{Owner, replica::Table};

/// A CI/CD variable.
#[derive(Clone, Serialize)]
pub(crate) struct Variable {
    pub(crate) key: String,
    pub(crate) value: Option<String>,
    pub(crate) environment_scope: String,
    pub(crate) description: Option<String>,
    pub(crate) variable_type: &'static str,
    pub(crate) masked: bool,
    pub(crate) hidden: bool,
    pub(crate) protected: bool,
    pub(crate) raw: bool,
}

/// The variables of each owner, and with `None` of the instance. They are in GitLab's `ci` database.
#[derive(Default)]
pub(crate) struct Variables(BTreeMap<Option<Owner>, Vec<Variable>>);

impl Variables {
    pub(crate) fn of(&self, owner: Option<Owner>) -> &[Variable] {
        self.0.get(&owner).map_or(&[], Vec::as_slice)
    }
}

impl Table for Variables {
    type Change = (Option<Owner>, Vec<Variable>);

    fn apply(&mut self, (owner, variables): Self::Change) {
        self.0.insert(owner, variables);
    }
}

/// An access token or a deploy token of a group or a project.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OwnedToken {
    /// Its ID.
    pub id: u64,
    /// Its group or project.
    pub owner: Owner,
    /// The token itself.
    pub secret: String,
    /// Its name.
    pub name: String,
    /// The bot of an access token. A deploy token has none.
    pub bot: Option<u64>,
    /// The description of an access token, or the username of a deploy token.
    pub detail: Option<String>,
    /// Its scopes.
    pub scopes: Vec<String>,
    /// When it was created.
    pub created_at: DateTime<Utc>,
    /// When it stops working.
    pub expires_at: Option<DateTime<Utc>>,
    /// Whether it has been revoked or deleted.
    pub revoked: bool,
}

impl OwnedToken {
    pub(crate) fn is_active(&self, now: DateTime<Utc>) -> bool {
        !self.revoked && self.expires_at.is_none_or(|at| now < at)
    }
}
