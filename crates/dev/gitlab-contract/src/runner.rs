//! The runners that checks make in the scratch project.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use crate::{Problem, reply::Reply};

/// What the suite calls itself when it acts as an agent.
pub(crate) const SYSTEM_ID: &str = "s_c0ffee000000";
/// Allows for times in whole seconds, and for the clocks of GitLab's several machines.
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::seconds(5);

/// A runner as it was created. It has no `Debug`, since it holds the token.
pub(crate) struct Runner {
    pub(crate) id: u64,
    pub(crate) token: String,
    pub(crate) created: Reply,
    /// How long the create took.
    pub(crate) took: TimeDelta,
}

impl Runner {
    /// Its path under `/api/v4/`.
    pub(crate) fn path(&self) -> String {
        format!("runners/{}", self.id)
    }

    pub(crate) fn global_id(&self) -> String {
        format!("gid://gitlab/Ci::Runner/{}", self.id)
    }

    /// Checks that the time at `pointer` is that of the create, by the clock that the `Date` header shows.
    pub(crate) fn check_creation_time(&self, reply: &Reply, pointer: &str) -> Result<(), Problem> {
        let date = self.created.date()?;
        let span = date - self.took - CLOCK_TOLERANCE..=date + CLOCK_TOLERANCE;
        let is_close = |value: &Value| span.contains(&value.as_str()?.parse::<DateTime<Utc>>().ok()?).then_some(());
        reply.field(pointer, &format!("a time near the create's Date of {date}"), is_close)
    }
}

pub(crate) fn list_path(project: u64, per_page: usize, page: usize) -> String {
    format!("projects/{project}/runners?type=project_type&per_page={per_page}&page={page}")
}
