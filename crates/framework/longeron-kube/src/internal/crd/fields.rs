//! Schemas for the fields that have no Rust type of their own.

use serde_json::{Map, Value, json};

/// A named property of an object.
pub type Field<'a> = (&'a str, Value);

pub fn string(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

pub fn time(description: &str) -> Value {
    json!({"type": "string", "format": "date-time", "description": description})
}

pub fn integer(description: &str) -> Value {
    json!({"type": "integer", "format": "int64", "description": description})
}

pub fn choice(description: &str, values: &[&str]) -> Value {
    json!({"type": "string", "enum": values, "description": description})
}

pub fn object<'a>(description: &str, required: &[&str], fields: impl IntoIterator<Item = Field<'a>>) -> Value {
    let properties: Map<_, _> = fields.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect();
    let mut schema = json!({"type": "object", "description": description, "properties": properties});
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

pub fn described(description: &str, mut schema: Value) -> Value {
    schema["description"] = description.into();
    schema
}

pub fn defaulted(default: Value, mut schema: Value) -> Value {
    schema["default"] = default;
    schema
}
