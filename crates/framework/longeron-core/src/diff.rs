use std::fmt;

use serde::Serialize;

/// `Display` cuts values that are longer than this many characters, so that every field fits in one Event.
const MAX_VALUE: usize = 60;

/// The fields in which an external resource differs from its spec.
///
/// It is shown in Events and conditions, so name a secret field with [`changed`](Self::changed).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diff(Vec<Change>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Change {
    field: String,
    /// The observed value and the desired one, unless they must not be shown.
    values: Option<(String, String)>,
}

impl Diff {
    /// No differences.
    pub fn new() -> Self {
        Self::default()
    }

    /// Records `field` if the spec gives a value and the observed one differs.
    #[must_use]
    pub fn compare<T: PartialEq + Serialize + ?Sized>(
        mut self,
        field: &str,
        desired: Option<&T>,
        observed: &T,
    ) -> Self {
        if let Some(desired) = desired.filter(|desired| *desired != observed) {
            self.0.push(Change { field: field.into(), values: Some((json(observed), json(desired))) });
        }
        self
    }

    /// Records that `field` differs, and shows neither value.
    #[must_use]
    pub fn changed(mut self, field: &str) -> Self {
        self.0.push(Change { field: field.into(), values: None });
        self
    }

    /// As [`changed`](Self::changed), if the field `differs`.
    #[must_use]
    pub fn changed_if(self, field: &str, differs: bool) -> Self {
        if differs { self.changed(field) } else { self }
    }

    /// Each field that differs, with its observed and its desired value in JSON if they may be shown.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<(&str, &str)>)> {
        self.0.iter().map(|it| (it.field.as_str(), it.values.as_ref().map(|(old, new)| (old.as_str(), new.as_str()))))
    }

    /// Whether nothing differs.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `field` differs.
    pub fn contains(&self, field: &str) -> bool {
        self.0.iter().any(|change| change.field == field)
    }
}

fn json<T: Serialize + ?Sized>(value: &T) -> String {
    serde_json::to_string(value).unwrap_or_else(|_| "?".into())
}

fn cut(text: &str) -> String {
    text.char_indices().nth(MAX_VALUE).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (field, values)) in self.iter().enumerate() {
            let separator = if index == 0 { "" } else { "; " };
            match values {
                Some((observed, desired)) => write!(f, "{separator}{field}: {} -> {}", cut(observed), cut(desired))?,
                None => write!(f, "{separator}{field}: changed")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_only_given_fields_that_differ() {
        let diff = Diff::new()
            .compare("absent", None, "a")
            .compare("same", Some("a"), "a")
            .compare("text", Some("b"), "a")
            .compare("flag", Some(&true), &false)
            .changed_if("key", false)
            .changed("password");
        assert_eq!(diff.to_string(), r#"text: "a" -> "b"; flag: false -> true; password: changed"#);
    }

    #[test]
    fn long_values_are_cut_between_characters() {
        let diff = Diff::new().compare("note", Some("é".repeat(500).as_str()), "");
        assert_eq!(diff.to_string(), format!(r#"note: "" -> "{}…"#, "é".repeat(MAX_VALUE - 1)));
    }
}
