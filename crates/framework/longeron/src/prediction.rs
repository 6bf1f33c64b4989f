//! What the provider would do for one object. `diff -o json` prints these types, so their names are an interface.

use longeron_core::Diff;
use serde::Serialize;
use serde_json::Value;

/// What stands for a value that only a create will give. It begins with these digits, and so passes for an ID.
const PLACEHOLDER: &str = "9007199000";
const PLACEHOLDER_DIGITS: usize = 6;
pub(crate) const UNKNOWN: &str = "(known after create)";

/// One thing that the provider would do, or why it would do nothing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Action {
    #[serde(rename = "action")]
    pub(crate) verb: Verb,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) reason: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Verb {
    Create,
    Import,
    Update,
    Rotate,
    Replace,
    Delete,
    Orphan,
    Wait,
    Refused,
    Error,
    Nothing,
}

/// A field with neither value is one that must not be shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Field {
    pub(crate) field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) old: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) new: Option<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) known_after_create: bool,
}

impl Verb {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// As `kubectl diff` has them.
    pub(crate) fn exit_code(self) -> u8 {
        match self {
            Self::Nothing => 0,
            Self::Refused | Self::Error => 2,
            _ => 1,
        }
    }
}

impl Action {
    pub(crate) fn new(verb: Verb, reason: impl AsRef<str>) -> Self {
        Self { verb, reason: without_placeholders(reason.as_ref()), fields: Vec::new() }
    }

    #[must_use]
    pub(crate) fn with_fields(self, fields: Vec<Field>) -> Self {
        Self { fields, ..self }
    }
}

impl Field {
    pub(crate) fn new(field: &str, old: Option<Value>, new: Value) -> Self {
        let known_after_create = has_placeholder(&new.to_string());
        Self { field: field.into(), old, new: (!known_after_create).then_some(new), known_after_create }
    }

    /// The fields of `diff`, without the values of those in which `is_secret` finds a secret.
    pub(crate) fn all_of(diff: &Diff, is_secret: impl Fn(&str) -> bool) -> Vec<Self> {
        let parse = |text: &str| serde_json::from_str(text).ok().filter(|_| !is_secret(text));
        let field = |(field, values): (&str, Option<(&str, &str)>)| match values
            .and_then(|(old, new)| parse(old).zip(parse(new)))
        {
            Some((old, new)) => Self::new(field, Some(old), new),
            None => Self { field: field.into(), ..Self::default() },
        };
        diff.iter().map(field).collect()
    }
}

/// The placeholder with this number.
pub(crate) fn placeholder(number: usize) -> String {
    format!("{PLACEHOLDER}{number:0PLACEHOLDER_DIGITS$}")
}

pub(crate) fn has_placeholder(text: &str) -> bool {
    text.contains(PLACEHOLDER)
}

fn without_placeholders(text: &str) -> String {
    let mut parts = text.split(PLACEHOLDER);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, part| all + UNKNOWN + part.get(PLACEHOLDER_DIGITS..).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn neither_a_placeholder_nor_a_secret_is_shown() {
        let reason = Action::new(Verb::Refused, format!("group/{}/KEY", placeholder(7))).reason;
        assert_eq!(reason, "group/(known after create)/KEY");
        let diff = Diff::new().compare("a", Some(&*placeholder(1)), "x").compare("b", Some("hunter2"), "y");
        let fields = json!(Field::all_of(&diff, |text| text.contains("hunter2")));
        assert_eq!(fields, json!([{"field": "a", "old": "x", "knownAfterCreate": true}, {"field": "b"}]));
    }
}
