//! From a Rust type to the structural schema that the API server demands.

use std::any::type_name;

use anyhow::{Result, ensure};
use kube::core::schema::StructuralSchemaRewriter;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

type Node = Map<String, Value>;

/// The schema of `T`, always as a JSON object.
pub fn of<T: JsonSchema>() -> Result<Value> {
    let mut settings = SchemaSettings::openapi3();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let settings = settings.with_transform(RecursiveTransform(forbid_null)).with_transform(StructuralSchemaRewriter);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();

    let mut recursive = false;
    visit(&mut schema, &mut |node| {
        recursive |= node.contains_key("$ref");
        tidy(node);
    });
    ensure!(!recursive, "{} is recursive, which a CRD cannot describe", type_name::<T>());
    Ok(schema)
}

/// The schema of a type that must have named fields.
pub fn of_object<T: JsonSchema>() -> Result<Value> {
    let mut schema = of::<T>()?;
    ensure!(schema.get("type").is_none_or(|type_| type_ == "object"), "{} must be a struct", type_name::<T>());
    schema["type"] = "object".into();
    Ok(schema)
}

/// The schema of a type that the reconciler writes to status.
///
/// It has no defaults, which would make what is read differ from what was written, and so cause a write in every
/// reconcile. None of its fields is required, since a token's dates can be known before anything else.
pub fn of_status<T: JsonSchema>() -> Result<Value> {
    let mut schema = of_object::<T>()?;
    visit(&mut schema, &mut |node| drop(node.remove("default")));
    if let Some(node) = schema.as_object_mut() {
        node.remove("required");
    }
    Ok(schema)
}

/// Makes an `Option` a field that may be absent, as in Go's CRDs. The server then drops a `null` instead of storing it.
///
/// This replaces kube's `OptionalEnum`, which overwrites the field's description with its type's.
fn forbid_null(schema: &mut Schema) {
    let Some(node) = schema.as_object_mut() else { return };
    if let Some([Value::Object(some), none]) = node.get("anyOf").and_then(Value::as_array).map(Vec::as_slice)
        && none["enum"] == json!([null])
    {
        let mut merged = some.clone();
        node.remove("anyOf");
        merged.append(node);
        *node = merged;
    }
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    node.retain(|key, value| match key.as_str() {
        "nullable" => false,
        "default" => !value.is_null(),
        "enum" => *value != json!([]),
        _ => true,
    });
}

/// Calls `edit` on the schema of a value and of everything in it, but not on the branches of a `oneOf` or `anyOf`.
pub fn visit(schema: &mut Value, edit: &mut impl FnMut(&mut Node)) {
    let Some(node) = schema.as_object_mut() else { return };
    edit(node);
    for (key, child) in node {
        match (key.as_str(), child) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(|field| visit(field, edit)),
            ("items" | "additionalProperties", child) => visit(child, edit),
            _ => {}
        }
    }
}

fn tidy(node: &mut Node) {
    node.remove("title");
    if let Some(Value::String(description)) = node.get_mut("description") {
        *description = unwrap_lines(description);
    }
    // `true` admits any value, but the server would still prune the fields inside it.
    if let Some(values @ Value::Bool(true)) = node.get_mut("additionalProperties") {
        *values = json!({});
    }
    if !node.contains_key("type") && !node.contains_key("x-kubernetes-int-or-string") {
        node.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    // Kubernetes knows two integer formats. Bounds keep out what the Rust type could not decode.
    let format = match node.get("format").and_then(Value::as_str) {
        Some("int8" | "uint8" | "int16" | "uint16") => "int32",
        Some("int" | "uint" | "uint64" | "int128" | "uint128") => "int64",
        Some("uint32") => {
            node.entry("maximum").or_insert(u32::MAX.into());
            "int64"
        }
        _ => return,
    };
    node.insert("format".into(), format.into());
}

/// Joins the lines that a doc comment was wrapped at. Paragraphs, list items and code keep their breaks.
fn unwrap_lines(text: &str) -> String {
    let mut joined = String::new();
    let (mut in_code, mut in_sentence) = (false, false);
    for line in text.lines() {
        let words = line.trim();
        let is_fence = words.starts_with("```");
        let is_prose = !in_code && !is_fence && !words.is_empty();
        if in_sentence && is_prose && !starts_item(words) {
            joined.extend([" ", words]);
        } else {
            joined.extend(["\n", line]);
        }
        in_code ^= is_fence;
        in_sentence = is_prose;
    }
    joined.trim().into()
}

fn starts_item(line: &str) -> bool {
    let numbered = line.split_once(". ").is_some_and(|(number, _)| number.len() == 1 && number.parse::<u8>().is_ok());
    numbered || line.starts_with("- ") || line.starts_with("* ")
}
