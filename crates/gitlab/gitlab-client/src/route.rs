//! The routes that the client uses.

use self::Subject::{Manager, Nothing, Owner, Runner};
use crate::limiter::Priority;

/// Names a request in metrics and errors, with no ID in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) template: &'static str,
    /// The narrowest token scope that opens it.
    pub(crate) scope: &'static str,
    pub(crate) subject: Subject,
    pub(crate) priority: Priority,
    /// Whether it is about groups, projects and what they hold, which decides the advice in an error.
    pub(crate) is_for_team: bool,
}

/// What a route looks up, and so what its 404 is about.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Runner,
    Manager,
    /// A project or group.
    Owner,
    /// A member, variable, token or share of a project or group.
    Item,
    Nothing,
}

impl Route {
    pub(crate) const USER: Self = Self::new("/user", "read_user", Nothing).with_priority(Priority::Poll);
    pub(crate) const OWN_TOKEN: Self =
        Self::new("/personal_access_tokens/self", "read_api", Nothing).with_priority(Priority::Poll);
    pub(crate) const VERSION: Self = Self::new("/version", "read_user", Nothing);
    pub(crate) const CREATE: Self = Self::new("/user/runners", "create_runner", Owner);
    pub(crate) const RUNNER: Self = Self::new("/runners/:id", "manage_runner", Runner);
    pub(crate) const POLL: Self = Self::RUNNER.with_priority(Priority::Poll);
    pub(crate) const RESET: Self =
        Self::new("/runners/:id/reset_authentication_token", "manage_runner", Runner).with_priority(Priority::Renewal);
    pub(crate) const ALL_RUNNERS: Self = Self::new("/runners/all", "read_api", Nothing);
    pub(crate) const GROUP: Self = Self::new("/groups/:id", "read_api", Owner);
    pub(crate) const PROJECT: Self = Self::new("/projects/:id", "read_api", Owner);
    pub(crate) const GROUP_RUNNERS: Self = Self::new("/groups/:id/runners", "read_api", Owner);
    pub(crate) const PROJECT_RUNNERS: Self = Self::new("/projects/:id/runners", "read_api", Owner);
    pub(crate) const MANAGERS: Self =
        Self::new("/runners/:id/managers", "manage_runner", Runner).with_priority(Priority::Poll);
    pub(crate) const UNREGISTER: Self = Self::new("/runners/managers", "manage_runner", Manager);
    pub(crate) const PROJECT_JOBS: Self =
        Self::new("/projects/:id/jobs", "read_api", Owner).with_priority(Priority::Poll);
    pub(crate) const GROUP_PROJECTS: Self =
        Self::new("/groups/:id/projects", "read_api", Owner).with_priority(Priority::Poll);
    pub(crate) const GRAPHQL: Self = Self::new("/graphql", "read_api", Nothing).with_priority(Priority::Optional);
    pub(crate) const BATCH: Self = Self::GRAPHQL.with_priority(Priority::Poll);

    const fn new(template: &'static str, scope: &'static str, subject: Subject) -> Self {
        Self { template, scope, subject, priority: Priority::Work, is_for_team: false }
    }

    pub(crate) const fn team(template: &'static str, subject: Subject) -> Self {
        Self { is_for_team: true, ..Self::new(template, "api", subject) }
    }

    pub(crate) const fn with_priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }
}
