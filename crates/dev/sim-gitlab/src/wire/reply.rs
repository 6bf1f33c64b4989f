//! A reply, and the shapes that GitLab's errors take.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use http::StatusCode;
use http_body_util::Full;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    headers: Vec<(String, String)>,
    pub(crate) body: Bytes,
}

impl Reply {
    fn new(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }.header("content-type", content_type)
    }

    pub(crate) fn json(status: u16, body: &Value) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    pub(crate) fn text(status: u16, body: impl Into<String>) -> Self {
        Self::new(status, "text/plain", body.into())
    }

    pub(crate) fn file(content: impl Into<Bytes>) -> Self {
        Self::new(200, "application/octet-stream", content)
    }

    /// Chooses the content type by looking at the body.
    pub(crate) fn sniffed(status: u16, body: String) -> Self {
        let content_type = match serde_json::from_str::<Value>(&body) {
            Ok(_) => "application/json",
            Err(_) if body.starts_with('<') => "text/html",
            Err(_) => "text/plain",
        };
        Self::new(status, content_type, body)
    }

    pub(crate) fn no_content() -> Self {
        Self { status: 204, headers: Vec::new(), body: Bytes::new() }
    }

    /// An error from GitLab's own code, which repeats the status: `{"message": "404 Runner Not Found"}`.
    pub(crate) fn message(status: u16, text: impl std::fmt::Display) -> Self {
        Self::json(status, &json!({"message": format!("{status} {text}")}))
    }

    /// An error from one of GitLab's services, which does not repeat the status.
    pub(crate) fn refusal(status: u16, message: impl Into<Value>) -> Self {
        Self::json(status, &json!({"message": message.into()}))
    }

    /// A failed validation of a model's field.
    pub(crate) fn invalid(field: &str, message: &str) -> Self {
        Self::refusal(400, json!({field: [message]}))
    }

    /// An error from the web framework under it: `{"error": "id is invalid"}`.
    pub(crate) fn error(status: u16, text: impl Into<String>) -> Self {
        Self::json(status, &json!({"error": text.into()}))
    }

    /// What a wrong base URL gets.
    pub(crate) fn no_such_page() -> Self {
        Self::new(404, "text/html", "<!DOCTYPE html>\n<title>Not Found</title>\n<h1>404</h1>\n")
    }

    /// Sets a header, replacing any of the same name.
    pub(crate) fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        let name = name.into();
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
        self.headers.push((name, value.to_string()));
        self
    }

    /// The `Date` header is `now`, unless the reply has its own.
    pub(crate) fn into_response(mut self, now: DateTime<Utc>) -> http::Response<Full<Bytes>> {
        if !self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("date")) {
            self = self.header("date", http_date(now));
        }
        let head = http::Response::builder().status(self.status);
        let head = self.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
        head.body(self.body.into()).unwrap_or_else(|error| {
            let mut response = http::Response::new(format!("the simulator cannot send this reply: {error}").into());
            *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
            response
        })
    }
}

/// A time as headers spell it.
pub(crate) fn http_date(time: DateTime<Utc>) -> String {
    time.format("%a, %d %b %Y %H:%M:%S GMT").to_string()
}
