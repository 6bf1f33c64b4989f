//! Limits on a `config.toml`, which keep the time, memory and stack that it takes in proportion to its size.

use anyhow::{Result, ensure};
use toml::{Table, Value};
use toml_parser::{Source, lexer::TokenKind};

/// For the file as it is written out, in which each table's header repeats the names of all tables above it.
const MAX_KIB: usize = 256;
/// The agent's own settings nest about 10 deep.
const MAX_DEPTH: usize = 32;
const MAX_VALUES: usize = 20_000;

/// Checks what must be known before `text` is parsed: the parser recurses for each level.
pub(crate) fn check_text(text: &str) -> Result<()> {
    ensure!(text.len() <= MAX_KIB << 10, "it is larger than {MAX_KIB} KiB");
    ensure!(depth(text) <= MAX_DEPTH, "it nests more than {MAX_DEPTH} levels deep, counting each part of a dotted key");
    Ok(())
}

/// Checks what must be known before `table` is written out.
pub(crate) fn check_table(table: &Table) -> Result<()> {
    let (mut values, mut bytes) = (0, 0);
    let mut pending: Vec<_> = table.iter().map(|(key, value)| (key.len(), value)).collect();
    while let Some((path, value)) = pending.pop() {
        values += 1;
        match value {
            Value::Table(table) => {
                bytes += path;
                pending.extend(table.iter().map(|(key, value)| (path + 1 + key.len(), value)));
            }
            Value::Array(items) => pending.extend(items.iter().map(|item| (path, item))),
            _ => {}
        }
    }
    ensure!(values <= MAX_VALUES, "it has more than {MAX_VALUES} values");
    ensure!(
        bytes <= MAX_KIB << 9,
        "the full names of its tables add up to more than {} KiB: shorten them",
        MAX_KIB / 2
    );
    Ok(())
}

/// An upper bound on how deeply `text` nests, from its tokens alone.
fn depth(text: &str) -> usize {
    // `header` is the depth of the last table header, and `open` the depth at each bracket that is still open.
    let (mut header, mut open, mut depth, mut deepest) = (0, Vec::new(), 0, 0);
    let mut is_value = false;
    for token in Source::new(text).lex() {
        match token.kind() {
            TokenKind::LeftSquareBracket if !is_value => (header, depth) = (0, 1),
            TokenKind::RightSquareBracket if !is_value => header = depth + 1,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                depth += 1;
                open.push(depth);
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => _ = open.pop(),
            TokenKind::Dot => depth += 1,
            TokenKind::Equals => is_value = true,
            TokenKind::Comma => depth = open.last().copied().unwrap_or(depth),
            TokenKind::Newline if open.is_empty() => (depth, is_value) = (header, false),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A header's name may pass through arrays of tables, each of which adds a level that the text does not show.
    #[test]
    fn fuzz_the_tokens_bound_the_depth() {
        fn decoded_depth(value: &Value) -> usize {
            match value {
                Value::Array(items) => 1 + items.iter().map(decoded_depth).max().unwrap_or(0),
                Value::Table(table) => 1 + table.values().map(decoded_depth).max().unwrap_or(0),
                _ => 0,
            }
        }
        fuzz::text(
            &["a.b = {c.d = [[1.5], {e = 'x.['}], f = 1}\n[[g]]\n[g.\"h.\"]\ni = [\n{j.k = 1}, # ]\n]\n"],
            |text| {
                let Some(table) = check_text(text).ok().and_then(|()| text.parse::<Table>().ok()) else { return };
                assert!(decoded_depth(&table.into()) <= 2 * depth(text) + 1);
            },
        );
    }
}
