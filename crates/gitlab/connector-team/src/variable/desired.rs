//! What a variable should hold, and how it differs from that. No value is ever put in a message or a diff.

use anyhow::{Context, Result, bail, ensure};
use gitlab_api_types::team::{VariableSettings, VariableState};
use longeron::{Diff, Inputs, Source};
use serde_json::{Value, json};

use crate::json::digest;

/// The most characters that GitLab accepts in a value.
const MAX_VALUE: usize = 10_000;
const MIN_MASKED: usize = 8;

/// The spec, with its defaults and its Secret's value.
pub(super) struct Desired<'a> {
    spec: &'a VariableSettings,
    /// `None` if the spec gives none, or its Secret has not been read.
    value: Option<&'a [u8]>,
    masked: Option<bool>,
    raw: Option<bool>,
}

impl<'a> Desired<'a> {
    pub(super) fn new(spec: &'a VariableSettings, inputs: &'a Inputs) -> Self {
        let (value, default) = match source(spec) {
            Some(source) => (inputs.get(&source), Some(true)),
            None => (spec.value.as_deref().map(str::as_bytes), None),
        };
        Self { spec, value, masked: spec.masked.or(default), raw: spec.raw.or(default) }
    }

    /// A digest of the value, if that is in the spec for all to see.
    pub(super) fn inline_digest(&self) -> Option<String> {
        self.spec.value.as_ref().filter(|_| self.spec.value_secret_ref.is_none()).map(|value| digest(&json!(value)))
    }

    /// GitLab gives no `value` for a hidden variable. What was last sent then stands in for it.
    pub(super) fn diff(&self, seen: &VariableState, value: Option<&str>, are_inputs_applied: bool) -> Diff {
        let has_other_value = self.value.is_some_and(|desired| match (value, self.inline_digest()) {
            (Some(value), _) => value.as_bytes() != desired,
            (None, _) if !seen.hidden => !desired.is_empty(),
            (None, Some(digest)) => seen.value_digest != Some(digest),
            (None, None) => !are_inputs_applied,
        });
        Diff::new()
            .changed_if("value", has_other_value)
            .compare("description", self.spec.description.as_ref(), &seen.description)
            .compare("variableType", self.spec.variable_type.map(|it| json!(it)).as_ref(), &json!(seen.variable_type))
            .compare("masked", self.masked.as_ref(), &seen.masked)
            .compare("protected", self.spec.protected.as_ref(), &seen.protected)
            .compare("raw", self.raw.as_ref(), &seen.raw)
    }

    /// The settings to send. `seen` is the variable that they are for, unless it is new.
    pub(super) fn body(&self, seen: Option<&VariableState>) -> Result<Value> {
        let field = if self.spec.value_secret_ref.is_some() { "valueSecretRef" } else { "value" };
        let value = self.value.map(str::from_utf8).transpose().ok();
        let value =
            value.with_context(|| format!("the value from {field} is not UTF-8 text: encode it, as with base64"))?;
        let value = value.or(seen.is_none().then_some(""));
        if let Some(value) = value {
            let masked = self.masked.or(seen.map(|it| it.masked)) == Some(true);
            let checked = check(value, masked, self.raw.or(seen.map(|it| it.raw)) != Some(false));
            checked.with_context(|| format!("GitLab would refuse the value from spec.forProvider.{field}"))?;
        }
        let fields = [
            ("value", json!(value)),
            ("description", json!(self.spec.description)),
            ("variable_type", json!(self.spec.variable_type)),
            ("masked", json!(self.masked)),
            ("protected", json!(self.spec.protected)),
            ("raw", json!(self.raw)),
        ];
        Ok(fields.into_iter().filter(|(_, value)| !value.is_null()).collect())
    }
}

pub(super) fn source(spec: &VariableSettings) -> Option<Source> {
    spec.value_secret_ref.clone().map(Source::Secret)
}

/// Names the cause of a refusal that GitLab explains only as "value is invalid".
fn check(value: &str, masked: bool, may_be_raw: bool) -> Result<()> {
    ensure!(value.chars().count() <= MAX_VALUE, "it has more than {MAX_VALUE} characters");
    let is_space = |c: char| c.is_ascii_whitespace() || c == '\u{b}';
    let flaw = match value {
        _ if !masked => return Ok(()),
        _ if value.ends_with('\n') && !value.trim_end().contains(is_space) => {
            "ends with a line break, which echo and most editors add: save it without one"
        }
        _ if value.contains(is_space) => "has a space or a line break: encode it, as with base64",
        _ if value.chars().count() < MIN_MASKED => "has fewer than 8 characters: lengthen it",
        _ if !may_be_raw && !value.chars().all(|c| c.is_ascii_alphanumeric() || "_+=/@:.~-".contains(c)) => {
            "has other characters than letters, digits and _+=/@:.~-: set raw to true"
        }
        _ => return Ok(()),
    };
    bail!("it is to be masked, and {flaw}, or set masked to false")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_cannot_be_masked_is_explained_and_not_repeated() {
        for (value, raw, cause) in [
            ("hunter2hunter2\r\n", true, "ends with a line break"),
            ("hunter2 hunter2", true, "a space"),
            ("hunter2", true, "fewer than 8"),
            ("hunter2$hunter2", false, "set raw"),
        ] {
            let message = check(value, true, raw).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
            assert!(check(value, false, raw).is_ok());
        }
        assert!(check("hunter2$hunter2", true, true).is_ok());
    }

    #[test]
    fn a_hidden_value_is_sent_once_for_each_change() {
        let (spec, inputs) = (VariableSettings { value: Some("a".into()), ..Default::default() }, Inputs::default());
        let (desired, hidden) = (Desired::new(&spec, &inputs), VariableState { hidden: true, ..Default::default() });
        assert_eq!(desired.diff(&hidden, None, true).to_string(), "value: changed");
        let sent = VariableState { value_digest: desired.inline_digest(), ..hidden };
        assert!(desired.diff(&sent, None, false).is_empty());
    }
}
