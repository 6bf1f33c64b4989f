//! Terminal output: headings, narration, and the logs shown after a failure.

use std::fmt::Display;

const TAIL_LINES: usize = 20;

pub(crate) fn heading(title: &str) {
    println!("\n== {title}");
}

/// Prints text under the current heading.
pub(crate) fn say(text: impl Display) {
    for line in text.to_string().lines() {
        println!("{}", format!("   {line}").trim_end());
    }
}

/// Prints a fact that a check has just verified.
pub(crate) fn checked(fact: impl Display) {
    say(format_args!("ok: {fact}"));
}

/// The last lines of a program's log, under a title.
pub(crate) fn log_tail(program: impl Display, log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    format!("\n\n--- last output of {program} ---\n{}", lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
}
