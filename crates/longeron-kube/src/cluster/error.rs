/// A failed request. Its text never quotes a successful reply, which may be a Secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if there was a reply.
    pub code: Option<u16>,
    pub message: String,
}

impl ApiError {
    pub(super) fn unanswered(message: impl Into<String>) -> Self {
        Self { code: None, message: message.into() }
    }

    /// The object turned out to have changed since it was read.
    pub fn stale() -> Self {
        Self { code: Some(409), message: "the object has changed".into() }
    }

    pub fn garbled(error: serde_json::Error) -> Self {
        Self::unanswered(format!("the API server's reply does not decode, at column {}", error.column()))
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// Whether the object has changed since it was read, or already exists.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// Whether the same request is likely to get the same answer.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400 | 403 | 404 | 413 | 422))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: Some(status.code), message: status.message },
            other => Self::unanswered(format!("cannot reach the API server: {other}")),
        }
    }
}
