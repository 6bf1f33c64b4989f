//! The grammar of version ranges, as Crossplane's semver library has it. Cargo's differs.

const OPERATORS: [&str; 11] = [">=", "=>", "<=", "=<", "!=", "~>", "=", ">", "<", "~", "^"];

/// Whether Crossplane can parse `range`.
pub(crate) fn is_valid(range: &str) -> bool {
    range.split("||").all(|alternative| alternative.split(',').all(are_comparisons))
}

/// Whether `text` is one or more space-separated terms such as `>= 1.2` or `1.2 - 1.4`.
fn are_comparisons(text: &str) -> bool {
    let mut words = text.split_whitespace().peekable();
    if words.peek().is_none() {
        return false;
    }
    while let Some(word) = words.next() {
        let valid = match OPERATORS.iter().find_map(|operator| word.strip_prefix(operator)) {
            Some("") => words.next().is_some_and(is_version),
            Some(version) => is_version(version),
            None => is_version(word) && (words.next_if_eq(&"-").is_none() || words.next().is_some_and(is_version)),
        };
        if !valid {
            return false;
        }
    }
    true
}

fn is_version(text: &str) -> bool {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, "0"));
    let (numbers, prerelease) = text.split_once('-').unwrap_or((text, "0"));
    let is_number = |part: &str| matches!(part, "x" | "X" | "*") || part.parse::<u64>().is_ok();
    let is_word = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    let is_padded = |part: &str| part.len() > 1 && part.starts_with('0') && part.bytes().all(|b| b.is_ascii_digit());
    numbers.split('.').count() <= 3
        && numbers.split('.').all(is_number)
        && prerelease.split('.').all(|part| is_word(part) && !is_padded(part))
        && build.split('.').all(is_word)
}
