//! GitLab's authorisation rules.

use super::{Owner, Role, Runner, Token, TokenKind, User, World};

/// Answers what one user, or an anonymous caller, may see and do.
#[derive(Clone, Copy)]
pub(crate) struct Viewer<'a> {
    pub(crate) world: &'a World,
    pub(crate) user: Option<&'a User>,
    pub(crate) is_fine_grained: bool,
}

impl<'a> Viewer<'a> {
    pub(crate) fn new<'t>(world: &'a World, token: impl Into<Option<&'t Token>>) -> Self {
        let token = token.into();
        let user = token.and_then(|token| world.accounts.user(token.user));
        Self { world, user, is_fine_grained: token.is_some_and(|token| token.kind == TokenKind::FineGrained) }
    }

    pub(crate) fn is_admin(self) -> bool {
        self.user.is_some_and(|user| user.admin)
    }

    /// The highest role held here or in any group above.
    pub(crate) fn role(self, on: Owner) -> Option<Role> {
        let roles = &self.user?.roles;
        self.world.namespaces.self_and_ancestors(on).filter_map(|key| roles.get(&key).map(|it| it.role)).max()
    }

    pub(crate) fn acts_as(self, role: Role, on: Owner) -> bool {
        self.is_admin() || self.role(on) >= Some(role)
    }

    pub(crate) fn belongs_to(self, owner: Owner) -> bool {
        self.acts_as(Role::Guest, owner)
    }

    /// A member also sees the groups above the one they belong to.
    pub(crate) fn can_see(self, owner: Owner) -> bool {
        let within = |user: &User| user.roles.keys().any(|held| self.world.namespaces.contains(owner, *held));
        self.belongs_to(owner) || self.user.is_some_and(within)
    }

    /// A fine-grained token reaches only an owner that exists and that its user can see, even an administrator's
    /// (`app/services/authz/tokens/authorize_granular_scopes_service.rb`). `None` is the instance.
    pub(crate) fn token_reaches(self, owner: Option<Owner>) -> bool {
        !self.is_fine_grained || owner.is_none_or(|it| self.world.namespaces.get(it).is_some() && self.can_see(it))
    }

    pub(crate) fn can_create_project(self, group: Owner) -> bool {
        self.acts_as(Role::Developer, group)
    }

    /// Whether membership alone, without being an administrator, puts the user in charge of this owner's runners.
    pub(crate) fn manages_runners_of(self, owner: Owner) -> bool {
        let needed = match owner {
            Owner::Group(_) => Role::Owner,
            Owner::Project(_) => Role::Maintainer,
        };
        self.role(owner) >= Some(needed)
    }

    /// Covers creating, listing and deleting the runners of an owner, or with `None` of the instance.
    pub(crate) fn can_manage(self, owner: Option<Owner>) -> bool {
        self.is_admin() || owner.is_some_and(|owner| self.manages_runners_of(owner))
    }

    pub(crate) fn can_read(self, runner: &Runner) -> bool {
        self.user.is_some() && runner.assignments().any(|to| to.is_none_or(|to| self.acts_as(Role::Maintainer, to)))
    }

    /// Whether GraphQL shows the runner.
    pub(crate) fn can_query(self, runner: &Runner) -> bool {
        let maintains_something = |user: &User| user.admin || user.roles.values().any(|it| it.role >= Role::Maintainer);
        let is_open = runner.owner.is_some() || self.world.behaviour.anyone_queries_instance_runners;
        self.can_read(runner)
            && self.token_reaches(runner.owner)
            && (is_open || self.user.is_some_and(maintains_something))
    }

    pub(crate) fn can_update(self, runner: &Runner) -> bool {
        runner.assignments().any(|owner| self.can_manage(owner))
    }

    pub(crate) fn can_read_jobs(self, project: Owner) -> bool {
        self.acts_as(Role::Reporter, project)
    }

    pub(crate) fn can_read_expiry(self, runner: &Runner) -> bool {
        !self.world.behaviour.hides_sensitive_fields || runner.owner.is_some() || self.is_admin()
    }

    /// Some versions show null to those who may read but not update, which a careless client takes for drift.
    pub(crate) fn maintenance_note(self, runner: &Runner) -> Option<&str> {
        let is_shown = !self.world.behaviour.hides_sensitive_fields || self.can_update(runner);
        runner.maintenance_note.as_deref().filter(|_| is_shown)
    }
}
