//! Typed access to parameters, with the coercions and validation errors of Grape, GitLab's web framework.

use chrono::{DateTime, NaiveDate, Utc};
use serde_json::{Map, Value};

use super::{Reply, Request, body};

/// A parameter that may be absent (`None`) or null (`Some(None)`). Updates tell the two apart.
pub(crate) type Sent<T> = Option<Option<T>>;

/// A parameter of the wrong type reads as absent, and records an error for [`check`](Self::check).
pub(crate) struct Params {
    values: Map<String, Value>,
    errors: Vec<String>,
}

impl Params {
    pub(crate) fn of(request: &Request) -> Result<Self, Reply> {
        Ok(Self { values: body::decode(request)?, errors: Vec::new() })
    }

    /// Refuses the request if any errors have been recorded.
    pub(crate) fn check(&self) -> Result<(), Reply> {
        if self.errors.is_empty() { Ok(()) } else { Err(Reply::error(400, self.errors.join(", "))) }
    }

    pub(crate) fn add_error(&mut self, error: impl Into<String>) {
        self.errors.push(error.into());
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// The parameter as it was sent.
    pub(crate) fn raw(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    /// A date, or the date of a time.
    pub(crate) fn date(&mut self, name: &str) -> Sent<NaiveDate> {
        self.parse(name, "is invalid", |text| text.get(..10)?.parse().ok())
    }

    pub(crate) fn require(&mut self, name: &str) {
        if !self.has(name) {
            self.add_error(format!("{name} is missing"));
        }
    }

    pub(crate) fn string(&mut self, name: &str) -> Sent<String> {
        self.read(name, "is invalid", |value| text(value).map(Some))
    }

    pub(crate) fn boolean(&mut self, name: &str) -> Sent<bool> {
        self.parse(name, "is invalid", |text| match text.to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
            "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    pub(crate) fn integer<T: std::str::FromStr>(&mut self, name: &str) -> Sent<T> {
        self.parse(name, "is invalid", |text| text.parse().ok())
    }

    pub(crate) fn time(&mut self, name: &str) -> Sent<DateTime<Utc>> {
        self.parse(name, "is invalid", |text| text.parse().ok())
    }

    pub(crate) fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Sent<T> {
        self.parse(name, "does not have a valid value", |text| {
            choices.iter().find(|(word, _)| *word == text).map(|(_, choice)| *choice)
        })
    }

    /// An array, or a single value as a list of one.
    pub(crate) fn list(&mut self, name: &str) -> Sent<Vec<String>> {
        self.read(name, "is invalid", |value| match value {
            Value::Array(items) => {
                items.iter().filter(|item| !item.is_null()).map(text).collect::<Option<_>>().map(Some)
            }
            single => text(single).map(|item| Some(vec![item])),
        })
    }

    /// For every type but text, an empty value is how a form says null.
    fn parse<T>(&mut self, name: &str, error: &str, parse: impl FnOnce(&str) -> Option<T>) -> Sent<T> {
        self.read(name, error, |value| match text(value)?.as_str() {
            "" => Some(None),
            text => parse(text).map(Some),
        })
    }

    fn read<T>(&mut self, name: &str, error: &str, coerce: impl FnOnce(&Value) -> Sent<T>) -> Sent<T> {
        let sent = match self.values.get(name)? {
            Value::Null => Some(None),
            value => coerce(value),
        };
        if sent.is_none() {
            self.add_error(format!("{name} {error}"));
        }
        sent
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}
