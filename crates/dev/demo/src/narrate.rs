//! How the story looks in the terminal.

use std::fmt::Display;

pub(crate) fn heading(title: &str) {
    println!("\n== {title}");
}

/// Prints text under the current heading.
pub(crate) fn say(text: impl Display) {
    for line in text.to_string().lines() {
        println!("{}", format!("   {line}").trim_end());
    }
}

/// Reports something that was checked, as opposed to merely said.
pub(crate) fn checked(fact: impl Display) {
    say(format_args!("ok: {fact}"));
}
