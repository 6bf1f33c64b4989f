//! Puts users' text into SQL, which has no parameters for names, and reads what marks a thing as ours.

use anyhow::{Result, anyhow};
use longeron::{Creator, ErrorClass, Identity};
use postgres_protocol::escape::{escape_identifier, escape_literal};

/// PostgreSQL cuts a longer name short, and would then act on whatever has the shorter one.
pub const MAX_NAME: usize = 63;

const MADE_BY: &str = "Managed by provider-postgres for the object ";

/// The quoted name. The error names the `field` that it came from.
pub fn name(field: &str, text: &str) -> Result<String> {
    if text.is_empty() || text.len() > MAX_NAME || text.contains('\0') {
        let why = anyhow!("{field} has {} bytes: a name in PostgreSQL needs 1 to {MAX_NAME}, and no NUL", text.len());
        return Err(ErrorClass::Invalid.wrap(why));
    }
    Ok(escape_identifier(text))
}

/// The quoted external name.
pub fn external_name(text: &str) -> Result<String> {
    name("the annotation crossplane.io/external-name, or else metadata.name,", text)
}

/// The quoted value. The error names the `field` that it came from.
pub fn literal(field: &str, text: &str) -> Result<String> {
    match text.contains('\0') {
        true => Err(ErrorClass::Invalid.wrap(anyhow!("{field} has a NUL character: remove it"))),
        false => Ok(escape_literal(text)),
    }
}

/// The statement that marks a role or a database as made by the object with this UID.
pub fn mark(what: &str, quoted_name: &str, uid: &str) -> String {
    format!("COMMENT ON {what} {quoted_name} IS {}", escape_literal(&format!("{MADE_BY}{uid}")))
}

/// Who made a thing with this `comment`, or `None` if it has no mark.
pub fn creator(comment: Option<&str>, uid: &str) -> Option<Creator> {
    Some(if comment?.strip_prefix(MADE_BY)? == uid { Creator::ThisObject } else { Creator::Unknown })
}

/// An OID tells a thing from a later one of the same name.
pub fn identity(oid: u32) -> Option<Identity> {
    Some(Identity::new(Some(format!("OID {oid}")), None))
}
