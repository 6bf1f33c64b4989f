//! Helm's placeholders, in a config that was copied from the values of GitLab's chart.

use anyhow::{Result, bail};

/// The placeholders for the namespace, with their spaces left out. The second is the chart's own default.
const NAMESPACE: [&str; 2] = [".Release.Namespace", "default.Release.Namespace.Values.runners.jobNamespace"];
/// What tells Helm's placeholders from others that a script may have, such as Docker's `{{.State}}`.
const SIGNS: [&str; 6] = [".Values", ".Release", ".Chart", ".Files", ".Capabilities", "include \""];
/// Longer text in braces is not taken for a placeholder.
const MAX_LENGTH: usize = 300;

/// Puts `namespace` in place of its placeholders. Fails on any other, unless its line is a comment.
pub(super) fn fill(text: &str, namespace: &str) -> Result<String> {
    let mut filled = String::new();
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let mut parts = line.split("{{");
        filled.extend(parts.next());
        for part in parts {
            let placeholder = part.split_once("}}").filter(|(inner, _)| inner.len() <= MAX_LENGTH);
            match placeholder.filter(|_| !line.trim_start().starts_with('#')) {
                Some((inner, rest)) if NAMESPACE.contains(&&*inner.replace([' ', '-'], "")) => {
                    filled.extend([namespace, rest])
                }
                Some((inner, _)) if SIGNS.iter().any(|sign| inner.contains(sign)) => {
                    bail!("line {number} has the Helm placeholder {{{{{inner}}}}}: write its value")
                }
                _ => filled.extend(["{{", part]),
            }
        }
    }
    Ok(filled)
}
