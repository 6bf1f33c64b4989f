//! Feeds mutated samples to a parser, from a seed.
//!
//! A test gives valid samples and a property. By default it gets a few hundred inputs, which is quick enough for every
//! run. `make fuzz` sets `LONGERON_FUZZ_CASES` and `LONGERON_SEED`, and selects the tests whose names begin with `fuzz_`.
//! It needs no nightly compiler, unlike cargo-fuzz, and so it has no coverage to guide it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const DEFAULT_CASES: u64 = 500;
const LONGEST: usize = 64 << 10;
/// Text that parsers tend to treat specially.
const TOKENS: [&str; 30] = [
    "[",
    "]",
    "{",
    "}",
    "[[",
    "\"",
    "'",
    "\\",
    "/",
    "..",
    ".",
    ":",
    "@",
    "%",
    "%2f",
    "#",
    "=",
    ",",
    "*",
    "-",
    " ",
    "\n",
    "\r\n",
    "\0",
    "\u{feff}",
    "é",
    "\u{212a}",
    "0",
    "-1",
    "99999999999999999999",
];

/// Checks `property` on each sample, and on mutations of them.
///
/// # Panics
///
/// If `property` does, with the input and the seed.
pub fn bytes(samples: &[&[u8]], property: impl Fn(&[u8])) {
    let (seed, cases) = (number("LONGERON_SEED", 1), number("LONGERON_FUZZ_CASES", DEFAULT_CASES));
    let mut random = Rng::with_seed(seed);
    let mutations = (0..cases).map(|_| mutated(samples, &mut random));
    for input in samples.iter().map(|sample| sample.to_vec()).chain(mutations) {
        let holds = catch_unwind(AssertUnwindSafe(|| property(&input))).is_ok();
        assert!(holds, "LONGERON_SEED={seed} found the input \"{}\"", input.escape_ascii());
    }
}

/// As [`bytes`], for a parser of text.
pub fn text(samples: &[&str], property: impl Fn(&str)) {
    let samples: Vec<_> = samples.iter().map(|sample| sample.as_bytes()).collect();
    bytes(&samples, |input| property(&String::from_utf8_lossy(input)));
}

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

fn mutated(samples: &[&[u8]], random: &mut Rng) -> Vec<u8> {
    let mut input = samples[random.usize(..samples.len())].to_vec();
    for _ in 0..random.usize(1..=4) {
        let start = random.usize(..=input.len());
        let end = (start + random.usize(..=8)).min(input.len());
        let other = samples[random.usize(..samples.len())];
        let new = match random.u8(..12) {
            0 | 1 => Vec::new(),
            2 => vec![random.u8(..)],
            3 => input[start..end].to_ascii_uppercase(),
            4 | 5 => other[random.usize(..=other.len())..].iter().copied().take(random.usize(..40)).collect(),
            6 => input[start..end].repeat(2),
            // Deep nesting and long names.
            7 => input[start..end].repeat(1 << random.u8(..12)),
            _ => TOKENS[random.usize(..TOKENS.len())].into(),
        };
        input.splice(start..if random.bool() { start } else { end }, new);
    }
    input.truncate(LONGEST);
    input
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic(expected = "found the input")]
    fn a_parser_that_cuts_a_character_in_two_is_caught() {
        super::text(&["name=value"], |text| assert!(text.len() < 3 || !text[..3].is_empty()));
    }
}
