//! What GitLab makes of a list of tags.

use std::collections::HashSet;

/// Splits at commas, trims, unquotes, and drops blanks and exact duplicates.
pub(crate) fn normalise(sent: &[String]) -> Vec<String> {
    let pieces: Vec<&str> = sent.iter().flat_map(|item| item.split(',')).map(trim).filter(|p| !p.is_empty()).collect();
    // GitLab splits the list, joins it and parses it again, which is how a quoted `a,b` becomes `a, b`.
    let joined = pieces.join(", ");
    let (mut rest, mut seen, mut tags) = (joined.as_str(), HashSet::new(), Vec::new());
    while !rest.is_empty() {
        let (tag, tail) = quoted(rest).or_else(|| rest.split_once(", ")).unwrap_or((rest, ""));
        let tag = trim(tag);
        if !tag.is_empty() && seen.insert(tag) {
            tags.push(tag.into());
        }
        rest = tail;
    }
    tags
}

/// If the list starts with a quoted tag: that tag without its quotes, and the rest of the list.
fn quoted(list: &str) -> Option<(&str, &str)> {
    [("\"", "\", "), ("'", "', ")].into_iter().find_map(|(quote, end)| {
        let inner = list.strip_prefix(quote)?;
        inner.split_once(end).or_else(|| Some((inner.strip_suffix(quote)?, "")))
    })
}

/// Like Ruby's `strip`, which leaves Unicode spaces alone.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_ascii_whitespace() || c == '\x0b' || c == '\0')
}
