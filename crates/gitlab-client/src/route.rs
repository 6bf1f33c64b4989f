//! The routes that the client uses.

use crate::cap::Lane;

/// Names a request in metrics and errors, with no ID in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) template: &'static str,
    /// The narrowest token scope that opens it.
    pub(crate) scope: &'static str,
    pub(crate) lane: Lane,
}

impl Route {
    pub(crate) const USER: Self = Self::new("/user", "read_user").in_lane(Lane::Poll);
    pub(crate) const CREATE: Self = Self::new("/user/runners", "create_runner");
    pub(crate) const RUNNER: Self = Self::new("/runners/:id", "manage_runner");
    pub(crate) const POLL: Self = Self::RUNNER.in_lane(Lane::Poll);
    pub(crate) const RESET: Self =
        Self::new("/runners/:id/reset_authentication_token", "manage_runner").in_lane(Lane::Renewal);
    pub(crate) const ALL_RUNNERS: Self = Self::new("/runners/all", "read_api");
    pub(crate) const GROUP: Self = Self::new("/groups/:id", "read_api");
    pub(crate) const PROJECT: Self = Self::new("/projects/:id", "read_api");
    pub(crate) const GROUP_RUNNERS: Self = Self::new("/groups/:id/runners", "read_api");
    pub(crate) const PROJECT_RUNNERS: Self = Self::new("/projects/:id/runners", "read_api");
    pub(crate) const MANAGERS: Self = Self::new("/runners/:id/managers", "manage_runner").in_lane(Lane::Poll);
    pub(crate) const UNREGISTER: Self = Self::new("/runners/managers", "manage_runner");
    pub(crate) const PROJECT_JOBS: Self = Self::new("/projects/:id/jobs", "read_api").in_lane(Lane::Poll);
    pub(crate) const GROUP_PROJECTS: Self = Self::new("/groups/:id/projects", "read_api").in_lane(Lane::Poll);
    pub(crate) const GRAPHQL: Self = Self::new("/graphql", "read_api").in_lane(Lane::Optional);
    pub(crate) const BATCH: Self = Self::GRAPHQL.in_lane(Lane::Poll);

    const fn new(template: &'static str, scope: &'static str) -> Self {
        Self { template, scope, lane: Lane::Work }
    }

    const fn in_lane(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }
}
