//! A reply, and assertions about it.
//!
//! A problem quotes GitLab's error text or a single field, and never a whole body, which may hold secrets.

use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Problem;

/// A reply of any status. It has no `Debug`, since it may hold a token.
pub(crate) struct Reply {
    /// The request, as a problem names it.
    label: String,
    pub(crate) status: u16,
    headers: HeaderMap,
    /// `None` if the body is not JSON.
    json: Option<Value>,
}

impl Reply {
    pub(crate) fn new(label: &str, status: u16, headers: HeaderMap, body: &[u8]) -> Self {
        Self { label: label.into(), status, headers, json: serde_json::from_slice(body).ok() }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The server's clock, from the `Date` header.
    pub(crate) fn date(&self) -> Result<DateTime<Utc>, Problem> {
        let text = self.header("date").ok_or_else(|| self.broken("has no Date header"))?;
        let date = DateTime::parse_from_rfc2822(text).map_err(|_| self.broken(format!("has the Date {text:?}")))?;
        Ok(date.to_utc())
    }

    /// The value at a JSON pointer.
    pub(crate) fn at(&self, pointer: &str) -> Option<&Value> {
        self.json.as_ref()?.pointer(pointer)
    }

    /// The text under `message`, where GitLab's own code puts its errors.
    pub(crate) fn message(&self) -> Option<&str> {
        self.at("/message")?.as_str()
    }

    /// The error in any of GitLab's shapes.
    pub(crate) fn error_text(&self) -> Option<String> {
        let keys = ["message", "error", "error_description", "errors/0/message"];
        let parts = keys.iter().filter_map(|key| Some(format!("{key}: {}", self.at(&format!("/{key}"))?)));
        Some(parts.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
    }

    /// Whether the token is good but may not make this request.
    pub(crate) fn lacks_scope(&self) -> bool {
        let error = self.at("/error").and_then(Value::as_str);
        self.status == 403 && matches!(error, Some("insufficient_scope" | "insufficient_granular_scope"))
    }

    /// Whether the request was turned away, and so had no effect.
    pub(crate) fn is_refusal(&self) -> bool {
        (300..499).contains(&self.status) && self.status != 408
    }

    /// Whether it is one of the ways in which GitLab says that a runner does not exist.
    pub(crate) fn says_no_runner(&self) -> bool {
        self.status == 404 && matches!(self.message(), Some("404 Not found" | "404 Runner Not Found" | "404 Not Found"))
    }

    /// Whether it is one of the ways in which GitLab says that a project or a group does not exist.
    pub(crate) fn says_no_project(&self) -> bool {
        self.status == 404
            && matches!(self.message(), Some("404 Project Not Found" | "404 Group Not Found" | "404 Not Found"))
    }

    pub(crate) fn with_status(self, status: u16) -> Result<Self, Problem> {
        if self.status == status { Ok(self) } else { Err(self.unexpected()) }
    }

    /// The problem for a reply whose status or error text is not the expected one.
    pub(crate) fn unexpected(&self) -> Problem {
        let said = match (self.error_text(), self.status) {
            (Some(error_text), _) => format!(" ({error_text})"),
            (None, 300..400) => ", a redirect, which is never followed".into(),
            (None, 400..) => " and a body that is not from GitLab's API".into(),
            (None, _) => String::new(),
        };
        let text = format!("{} was answered with {}{said}", self.label, self.status);
        match self.status {
            _ if self.lacks_scope() => Problem::NotChecked(format!("the token lacks a permission: {text}")),
            408 | 429 | 499.. => Problem::Error(text),
            _ => Problem::Broken(text),
        }
    }

    /// The problem for a reply with the given flaw, such as "has no token".
    pub(crate) fn broken(&self, flaw: impl AsRef<str>) -> Problem {
        Problem::Broken(format!("the reply to {} {}", self.label, flaw.as_ref()))
    }

    /// Reads the value at a JSON pointer. `expected` describes what `read` takes.
    pub(crate) fn field<'a, T>(
        &'a self,
        pointer: &str,
        expected: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<T, Problem> {
        let name = Some(pointer.trim_start_matches('/')).filter(|name| !name.is_empty()).unwrap_or("JSON body");
        let value = self.at(pointer).ok_or_else(|| self.broken(format!("has no {name}")))?;
        read(value).ok_or_else(|| self.broken(format!("has {} as its {name}, not {expected}", shown(value))))
    }

    pub(crate) fn number(&self, pointer: &str) -> Result<u64, Problem> {
        self.field(pointer, "a number", Value::as_u64)
    }

    pub(crate) fn text(&self, pointer: &str) -> Result<&str, Problem> {
        self.field(pointer, "some text", |value| value.as_str().filter(|text| !text.is_empty()))
    }

    pub(crate) fn list(&self, pointer: &str) -> Result<&[Value], Problem> {
        self.field(pointer, "a list", |value| value.as_array().map(Vec::as_slice))
    }

    /// A time in a field that must be there, but may be null.
    pub(crate) fn time(&self, pointer: &str) -> Result<Option<DateTime<Utc>>, Problem> {
        self.field(pointer, "a time or null", |value| match value {
            Value::Null => Some(None),
            value => value.as_str()?.parse().ok().map(Some),
        })
    }

    /// The IDs in a body that is a list.
    pub(crate) fn ids(&self) -> Result<Vec<u64>, Problem> {
        (0..self.list("")?.len()).map(|row| self.number(&format!("/{row}/id"))).collect()
    }

    /// Checks that the object at `pointer` has every field of `expected`, with the same value.
    pub(crate) fn has(&self, pointer: &str, expected: &Value) -> Result<(), Problem> {
        expected.as_object().into_iter().flatten().try_for_each(|(key, wanted)| {
            self.field(&format!("{pointer}/{key}"), &shown(wanted), |found| (found == wanted).then_some(()))
        })
    }
}

/// An object is never quoted, since a project or a group may come with its registration token.
fn shown(value: &Value) -> String {
    match value {
        Value::Object(_) => "an object".into(),
        Value::Array(items) => format!("[{}]", items.iter().map(shown).collect::<Vec<_>>().join(", ")),
        value => value.to_string(),
    }
}
