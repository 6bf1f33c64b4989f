//! Durations as a command line spells them.

use std::time::Duration;

use anyhow::{Context, Result, bail};

/// Reads a number and a unit, such as `50ms` or `1.5h`. The units are `ms`, `s`, `m`, `h` and `d`; 0 needs none.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.parse().context("expected a number and a unit, such as 50ms")?;
    let seconds = match unit {
        "" if number == 0.0 => 0.0,
        "ms" => number / 1000.0,
        "s" => number,
        "m" => number * 60.0,
        "h" => number * 3600.0,
        "d" => number * 86_400.0,
        _ => bail!("the unit must be ms, s, m, h or d"),
    };
    Ok(Duration::try_from_secs_f64(seconds)?)
}
