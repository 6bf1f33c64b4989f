//! Merges the query string with a JSON, form or multipart body.

use serde_json::{Map, Value};

use super::{Reply, Request};

/// Every parameter of the request. The body wins over the query string.
pub(super) fn decode(request: &Request) -> Result<Map<String, Value>, Reply> {
    let mut values = form(request.query.as_bytes());
    if !request.body.is_empty() {
        let body = match request.media_type().as_str() {
            "application/json" => serde_json::from_slice(&request.body).ok(),
            "application/x-www-form-urlencoded" | "" => Some(form(&request.body)),
            "multipart/form-data" => multipart(request),
            other => return Err(Reply::error(415, format!("The provided content-type '{other}' is not supported."))),
        };
        values.extend(body.ok_or_else(|| Reply::error(400, "message body does not match declared format"))?);
    }
    Ok(values)
}

fn form(encoded: &[u8]) -> Map<String, Value> {
    let mut values = Map::new();
    form_urlencoded::parse(encoded).for_each(|(name, value)| insert(&mut values, &name, &value));
    values
}

/// Only `name[]` gathers a list. A plain name that is repeated keeps its last value, as in Rack.
fn insert(values: &mut Map<String, Value>, name: &str, value: &str) {
    let Some(name) = name.strip_suffix("[]") else {
        values.insert(name.into(), value.into());
        return;
    };
    match values.entry(name).or_insert(Value::Null) {
        Value::Array(items) => items.push(value.into()),
        other => *other = vec![value].into(),
    }
}

fn multipart(request: &Request) -> Option<Map<String, Value>> {
    let delimiter = format!("\r\n--{}", attribute(request.header("content-type")?, "boundary")?);
    // With a line break in front, the first delimiter looks like all the others.
    let body = format!("\r\n{}", str::from_utf8(&request.body).ok()?);
    let (parts, _epilogue) = body.split_once(&format!("{delimiter}--"))?;
    let mut values = Map::new();
    for part in parts.split(&delimiter).skip(1) {
        let (head, value) = part.split_once("\r\n\r\n")?;
        insert(&mut values, head.lines().find_map(|line| attribute(line, "name"))?, value);
    }
    Some(values)
}

fn attribute<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = header.split(';').filter_map(|pair| pair.trim().split_once('='));
    pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim_matches('"'))
}
