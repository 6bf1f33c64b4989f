//! Requests and replies as plain data.

use std::collections::HashMap;

use axum::{body::Bytes, http::HeaderMap};
use serde_json::{Value, json};

pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) query: HashMap<String, String>,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// A status, and a body unless it is null.
pub(crate) struct Reply(pub(crate) u16, pub(crate) Value);

/// An error is a reply too. The `Result` only lets handlers use `?`.
pub(crate) type Handled = Result<Reply, Reply>;

pub(crate) fn refuse(status: u16, message: &str) -> Reply {
    Reply(status, json!({"message": message}))
}

pub(crate) fn exception(status: u16, name: &str, message: &str) -> Reply {
    Reply(
        status,
        json!({
            "typeName": format!("GitHub.Actions.WebApi.{name}Exception, GitHub.Actions.WebApi"),
            "message": message,
        }),
    )
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The token that follows `scheme` in `Authorization`.
    pub(crate) fn token(&self, scheme: &str) -> &str {
        self.header("authorization").and_then(|it| it.strip_prefix(scheme)?.strip_prefix(' ')).unwrap_or_default()
    }

    pub(crate) fn json(&self) -> Result<Value, Reply> {
        if self.header("content-type").is_none_or(|it| !it.starts_with("application/json")) {
            return Err(refuse(415, "Unsupported media type"));
        }
        serde_json::from_slice(&self.body).map_err(|_| refuse(400, "Problems parsing JSON"))
    }
}

pub(crate) fn scale_set_not_found() -> Reply {
    exception(404, "RunnerScaleSetNotFound", "No runner scale set was found")
}
