//! What every REST handler takes and returns.

use crate::wire::{Params, Reply, Request};
use crate::world::Token;

/// An error is a reply too. The `Result` only lets handlers use `?`.
pub(super) type Handled = Result<Reply, Reply>;

/// An authenticated request.
pub(super) struct Call<'a> {
    pub(super) request: &'a Request,
    pub(super) token: Token,
    pub(super) params: Params,
    /// The path's `:id`, still percent-encoded. Empty if the route has none.
    pub(super) id: &'a str,
    /// The path's last segment, which names an item in a route that has one.
    pub(super) item: &'a str,
}

impl Call<'_> {
    pub(super) fn is_about_groups(&self) -> bool {
        self.request.path.starts_with("/api/v4/groups")
    }
}

/// A 403 that gives no reason.
pub(super) fn forbidden() -> Reply {
    Reply::message(403, "Forbidden")
}

/// What a fine-grained token is told of any runner, project or group that is missing or hidden.
pub(super) fn missing_or_hidden() -> Reply {
    Reply::message(404, "Not Found")
}

/// The reply to an exception that GitLab does not handle.
pub(super) fn internal_error() -> Reply {
    Reply::message(500, "Internal Server Error")
}
