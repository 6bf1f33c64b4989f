//! Who may do what.

use super::{Owner, Role, Runner, User, World};

/// The world as one user, or nobody, may see it.
#[derive(Clone, Copy)]
pub(crate) struct Viewer<'a> {
    pub(crate) world: &'a World,
    pub(crate) user: Option<&'a User>,
}

impl World {
    pub(crate) fn seen_by(&self, user: impl Into<Option<u64>>) -> Viewer<'_> {
        Viewer { world: self, user: user.into().and_then(|id| self.accounts.user(id)) }
    }
}

impl Viewer<'_> {
    pub(crate) fn is_admin(self) -> bool {
        self.user.is_some_and(|user| user.admin)
    }

    /// The highest role held here or in any group above.
    fn role(self, on: Owner) -> Option<Role> {
        let roles = &self.user?.roles;
        self.world.namespaces.lineage(on).filter_map(|key| roles.get(&key).copied()).max()
    }

    fn acts_as(self, role: Role, on: Owner) -> bool {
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

    /// Whether membership alone, without being an administrator, puts the user in charge of this owner's runners.
    pub(crate) fn is_in_charge_of(self, owner: Owner) -> bool {
        let needed = match owner {
            Owner::Group(_) => Role::Owner,
            Owner::Project(_) => Role::Maintainer,
        };
        self.role(owner) >= Some(needed)
    }

    /// Covers creating, listing and deleting the runners of an owner, or with `None` of the instance.
    pub(crate) fn can_manage(self, owner: Option<Owner>) -> bool {
        self.is_admin() || owner.is_some_and(|owner| self.is_in_charge_of(owner))
    }

    pub(crate) fn can_read(self, runner: &Runner) -> bool {
        self.user.is_some() && runner.assignments().any(|to| to.is_none_or(|to| self.acts_as(Role::Maintainer, to)))
    }

    pub(crate) fn can_update(self, runner: &Runner) -> bool {
        runner.assignments().any(|owner| self.can_manage(owner))
    }

    pub(crate) fn can_read_jobs(self, project: Owner) -> bool {
        self.acts_as(Role::Reporter, project)
    }

    pub(crate) fn can_read_expiry(self, runner: &Runner) -> bool {
        runner.owner.is_some() || self.is_admin()
    }

    /// Null for those who may read but not update, which a careless client takes for drift.
    pub(crate) fn maintenance_note(self, runner: &Runner) -> Option<&str> {
        runner.maintenance_note.as_deref().filter(|_| self.can_update(runner))
    }
}
