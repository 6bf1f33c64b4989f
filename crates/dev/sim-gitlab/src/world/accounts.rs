//! Users, their roles and their tokens.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, NaiveDate, SubsecRound, Utc};

use super::{Owner, TokenKind, token};

/// A member's role, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// Sees that the group or project exists.
    Guest,
    /// Has no rights over runners.
    Reporter,
    /// Has no rights over runners.
    Developer,
    /// Manages a project's runners, and reads a group's.
    Maintainer,
    /// Manages a group's runners too.
    Owner,
}

/// What a user's token may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Everything.
    Api,
    /// Every GET, and GraphQL queries.
    ReadApi,
    /// Creating runners.
    CreateRunner,
    /// Reading, updating, resetting and deleting a runner by its ID.
    ManageRunner,
    /// `/user`, `/version` and `/metadata`.
    ReadUser,
}

impl Role {
    const LEVELS: [(Self, u8); 5] =
        [(Self::Guest, 10), (Self::Reporter, 20), (Self::Developer, 30), (Self::Maintainer, 40), (Self::Owner, 50)];

    pub(crate) fn level(self) -> u8 {
        Self::LEVELS[self as usize].1
    }

    pub(crate) fn with_level(level: u8) -> Option<Self> {
        Self::LEVELS.into_iter().find(|(_, known)| *known == level).map(|(role, _)| role)
    }
}

impl Scope {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::ReadApi => "read_api",
            Self::CreateRunner => "create_runner",
            Self::ManageRunner => "manage_runner",
            Self::ReadUser => "read_user",
        }
    }
}

pub(crate) struct User {
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) admin: bool,
    pub(crate) roles: HashMap<Owner, Membership>,
}

/// A direct membership.
#[derive(Clone, Copy)]
pub(crate) struct Membership {
    pub(crate) role: Role,
    pub(crate) created_at: DateTime<Utc>,
    pub(crate) created_by: Option<u64>,
    pub(crate) expires_at: Option<NaiveDate>,
}

#[derive(Clone)]
pub(crate) struct Token {
    pub(crate) id: u64,
    pub(crate) user: u64,
    pub(crate) kind: TokenKind,
    pub(crate) revoked: bool,
    pub(crate) scopes: Vec<Scope>,
    pub(crate) created_at: DateTime<Utc>,
    pub(crate) expires_at: Option<NaiveDate>,
}

impl Token {
    /// A token stops working as its date begins, in UTC (`app/models/concerns/expirable.rb`).
    pub(crate) fn has_expired(&self, now: DateTime<Utc>) -> bool {
        self.expires_at.is_some_and(|date| date <= now.date_naive())
    }

    pub(crate) fn has_any(&self, scopes: &[Scope]) -> bool {
        scopes.iter().any(|scope| self.scopes.contains(scope))
    }
}

#[derive(Default)]
pub(crate) struct Accounts {
    users: BTreeMap<u64, User>,
    tokens: HashMap<String, Token>,
}

impl Accounts {
    pub(crate) fn add_user(&mut self, name: &str, admin: bool) -> u64 {
        let id = self.users.len() as u64 + 1;
        self.users.insert(id, User { id, name: name.into(), admin, roles: HashMap::new() });
        id
    }

    pub(crate) fn user(&self, id: u64) -> Option<&User> {
        self.users.get(&id)
    }

    pub(crate) fn users(&self) -> impl Iterator<Item = &User> {
        self.users.values()
    }

    pub(crate) fn set_role(&mut self, user: u64, on: Owner, role: Role) {
        let new = Membership { role, created_at: Utc::now().trunc_subsecs(3), created_by: None, expires_at: None };
        let known = self.user(user).and_then(|user| user.roles.get(&on)).copied();
        self.set_membership(user, on, Some(Membership { role, ..known.unwrap_or(new) }));
    }

    pub(crate) fn set_membership(&mut self, user: u64, on: Owner, membership: Option<Membership>) {
        let Some(user) = self.users.get_mut(&user) else { return };
        match membership {
            Some(membership) => user.roles.insert(on, membership),
            None => user.roles.remove(&on),
        };
    }

    pub(crate) fn issue(&mut self, user: u64, kind: TokenKind, scopes: &[Scope], now: DateTime<Utc>) -> String {
        let secret = token::for_user(kind);
        self.register(&secret, user, kind, scopes, now);
        secret
    }

    pub(super) fn register(&mut self, secret: &str, user: u64, kind: TokenKind, scopes: &[Scope], now: DateTime<Utc>) {
        let (id, scopes) = (self.tokens.len() as u64 + 1, scopes.to_vec());
        let token = Token { id, user, kind, revoked: false, scopes, created_at: now, expires_at: None };
        self.tokens.insert(secret.into(), token);
    }

    pub(crate) fn revoke(&mut self, secret: &str) {
        if let Some(token) = self.tokens.get_mut(secret) {
            token.revoked = true;
        }
    }

    pub(crate) fn set_expiry(&mut self, secret: &str, date: Option<NaiveDate>) {
        if let Some(token) = self.tokens.get_mut(secret) {
            token.expires_at = date;
        }
    }

    pub(crate) fn token(&self, secret: &str) -> Option<&Token> {
        self.tokens.get(secret).filter(|token| self.users.contains_key(&token.user))
    }
}
