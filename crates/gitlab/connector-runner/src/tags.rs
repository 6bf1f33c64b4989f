//! Tags as GitLab stores them.

use std::collections::BTreeSet;

const QUOTES: [char; 2] = ['"', '\''];

/// Splits at commas, trims, unquotes, drops blanks and duplicates, and sorts.
///
/// This is what is sent as well as what is compared. GitLab has nothing left to change in it, so no update repeats.
pub(crate) fn normalise(tags: &[String]) -> Vec<String> {
    let pieces = tags.iter().flat_map(|tag| tag.split(',')).map(bare).filter(|tag| !tag.is_empty());
    pieces.collect::<BTreeSet<_>>().into_iter().map(Into::into).collect()
}

/// Whether GitLab could read several normalised tags as one quoted tag with a comma, which it cannot take back.
pub(crate) fn has_quoted_comma(tags: &[String]) -> bool {
    QUOTES.iter().any(|&q| tags.iter().any(|tag| tag.starts_with(q)) && tags.iter().any(|tag| tag.ends_with(q)))
}

fn bare(mut tag: &str) -> &str {
    loop {
        // Ruby's idea of a space, which is narrower than Rust's.
        tag = tag.trim_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r', '\0']);
        match QUOTES.iter().find_map(|&quote| tag.strip_prefix(quote)?.strip_suffix(quote)) {
            Some(inner) => tag = inner,
            None => return tag,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalising_twice_changes_nothing_more() {
        let given = [" b ,a", "", "a", "A", "\"' c d '\"", "\u{a0}e", "it's"].map(String::from);
        let once = normalise(&given);
        assert_eq!(once, ["A", "a", "b", "c d", "it's", "\u{a0}e"]);
        assert_eq!(normalise(&once), once);
        assert!(!has_quoted_comma(&once));
        assert!(has_quoted_comma(&normalise(&["\"a,b\"".into()])));
    }
}
