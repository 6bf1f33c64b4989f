//! Reads the annotation `crossplane.io/poll-interval`.

use std::time::Duration;

use longeron_core::wire::{Meta, keys::POLL_INTERVAL};
use longeron_kube::internal::{flags::duration, text::clip};

const FASTEST: Duration = Duration::from_secs(1);

/// The interval that the object asks for, or why the annotation is ignored.
pub(super) fn of(meta: &Meta) -> Result<Option<Duration>, String> {
    let Some(text) = meta.annotation(POLL_INTERVAL).map(str::trim) else { return Ok(None) };
    let ignored = |why| format!("the annotation {POLL_INTERVAL} is {:?}, and is ignored: {why}", clip(text, 40));
    duration(text).map(|interval| Some(interval.max(FASTEST))).map_err(ignored)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Option<Duration>, String> {
        of(&Meta { annotations: [(POLL_INTERVAL, text)].into_iter().collect(), ..Meta::default() })
    }

    #[test]
    fn an_interval_works_or_is_explained() {
        for (text, seconds) in [("90s", 90), (" 1h1m\n", 3660), ("1ms", 1)] {
            assert_eq!(read(text), Ok(Some(Duration::from_secs(seconds))), "{text}");
        }
        for text in ["-5s", "0", "1d", "300", "5 minutes"] {
            assert!(read(text).is_err_and(|why| why.contains(POLL_INTERVAL) && why.contains("30s")), "{text}");
        }
    }

    #[test]
    fn fuzz_an_interval_is_never_below_a_second() {
        fuzz::text(&["1h30m", "1.5s", "99999999999999999999h", "1µs"], |text| {
            assert!(read(text).ok().flatten().is_none_or(|interval| interval >= FASTEST));
        });
    }
}
