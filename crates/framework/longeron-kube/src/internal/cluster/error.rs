use kube::core::{ApiResource, Status};

use longeron_core::ErrorClass;

use super::Key;

/// A failed request. Its text never quotes a successful reply, which may be a Secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if there was a reply.
    pub code: Option<u16>,
    pub message: String,
    missing: Missing,
    /// The token with which a list may go on, after its own has expired.
    pub(super) continue_token: Option<String>,
}

/// What a 404 says does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Missing {
    /// It names nothing, or the reply was not a 404.
    Unnamed,
    /// The object that the request was about.
    Requested,
    /// Another object, such as the namespace of a create.
    Other,
}

impl ApiError {
    pub(super) fn new(code: u16, message: impl Into<String>) -> Self {
        Self { code: Some(code), message: message.into(), missing: Missing::Unnamed, continue_token: None }
    }

    pub(super) fn unanswered(message: impl Into<String>) -> Self {
        Self { code: None, message: message.into(), missing: Missing::Unnamed, continue_token: None }
    }

    /// The failure of a request about `kind`, or about its object `key`.
    pub(super) fn about(error: kube::Error, kind: &ApiResource, key: Option<&Key>) -> Self {
        let kube::Error::Api(status) = &error else { return error.into() };
        if status.code != 404 {
            return error.into();
        }
        let missing = missing(status, kind, key);
        if missing != Missing::Unnamed {
            return Self { missing, ..error.into() };
        }
        let ApiResource { plural, api_version, .. } = kind;
        Self::new(404, format!("{plural} in {api_version} are not served: check the CRD, and any proxy in between"))
    }

    /// The object turned out to have changed since it was read.
    pub fn stale() -> Self {
        Self::new(409, "the object has changed")
    }

    pub fn undecodable(error: serde_json::Error) -> Self {
        Self::unanswered(format!("the API server's reply does not decode, at column {}", error.column()))
    }

    pub(super) fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// Whether the API server said that the object in the request does not exist.
    ///
    /// It says the same of a subresource that the CRD lacks, so only a read gives a [`Gone`](super::Gone).
    pub fn is_not_found(&self) -> bool {
        self.missing == Missing::Requested
    }

    /// Whether this is a 404 for the kind, its version or its group, or a proxy's 404. The objects may all still exist.
    pub fn is_not_served(&self) -> bool {
        self.code == Some(404) && self.missing == Missing::Unnamed
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// Whether a create was refused because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        self.is_forbidden() && self.message.ends_with("because it is being terminated")
    }

    /// Whether the object has changed since it was read, or already exists.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// Whether the server was out of reach, overloaded or failing.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self.code, None | Some(429 | 500..))
    }

    /// Whether the same request is likely to get the same answer.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400 | 403 | 404 | 413 | 422)) && !self.is_not_served()
    }
}

fn missing(status: &Status, kind: &ApiResource, key: Option<&Key>) -> Missing {
    // When a proxy written with client-go gets a plain 404, it fills in the name from the request, and adds a cause.
    let named = status.details.as_ref().filter(|it| !it.name.is_empty() && it.causes.is_empty());
    match named.filter(|_| status.reason == "NotFound") {
        None => Missing::Unnamed,
        // The field `kind` holds the plural.
        Some(it) if it.group == kind.group && it.kind == kind.plural && key.is_some_and(|key| *key.name == it.name) => {
            Missing::Requested
        }
        Some(_) => Missing::Other,
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let continue_token = status.metadata.and_then(|it| it.continue_).filter(|token| !token.is_empty());
                Self { continue_token, ..Self::new(status.code, status.message) }
            }
            other => Self::unanswered(format!("cannot reach the API server: {other}")),
        }
    }
}

/// Whether a reconcile failed only because it worked from an old copy of an object. That is retried, and not reported.
pub fn is_stale(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(ApiError::is_conflict)
}

/// Whether only an edit of the object can end `error`: it has the class `Invalid`, or the API server found a value
/// invalid.
pub fn is_stalled(error: &anyhow::Error) -> bool {
    let is_invalid = |error: &ApiError| matches!(error.code, Some(400 | 413 | 422));
    ErrorClass::of(error) == ErrorClass::Invalid || error.chain().filter_map(|it| it.downcast_ref()).any(is_invalid)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::internal::cluster::resource;

    #[test]
    fn only_a_404_that_names_the_object_says_that_it_is_missing() {
        let jar = |name: &str| json!({"name": name, "group": "e.org", "kind": "jars"});
        let relayed =
            json!({"name": "a", "group": "e.org", "kind": "jars", "causes": [{"reason": "UnexpectedServerResponse"}]});
        for (details, is_not_found, is_not_served) in [
            (jar("a"), true, false),
            (jar("b"), false, false),
            (json!({"name": "a", "kind": "namespaces"}), false, false),
            (json!({}), false, true),
            (Value::Null, false, true),
            (relayed, false, true),
        ] {
            let status = json!({"code": 404, "reason": "NotFound", "details": details});
            let error = kube::Error::Api(serde_json::from_value(status).unwrap());
            let error = ApiError::about(error, &resource("e.org", "v1", "Jar", "jars"), Some(&Key::new(None, "a")));
            assert_eq!((error.is_not_found(), error.is_not_served()), (is_not_found, is_not_served), "{details}");
        }
    }
}
