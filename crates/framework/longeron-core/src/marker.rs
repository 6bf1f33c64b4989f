use std::fmt;

use crate::{Time, wire::Uid};

const OPEN: &str = "[longeron:";

/// Names one attempt by one object to create its external resource.
///
/// A connector writes the marker's text, which is under 64 ASCII characters, on the resource that it creates. A search
/// can then find the resource if the reply is lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    pub(crate) uid: Uid,
    pub(crate) attempt: Time,
}

impl Marker {
    /// The marker of the attempt that the object with this UID began at `attempt`, a whole second.
    pub fn new(uid: impl Into<String>, attempt: Time) -> Self {
        Self { uid: uid.into().into(), attempt }
    }

    /// Splits text that ends in a marker into what comes before it and the marker.
    pub fn split_off(text: &str) -> Option<(&str, Self)> {
        let (before, marker) = text.trim_end().strip_suffix(']')?.rsplit_once(OPEN)?;
        let (uid, seconds) = marker.split_once(':')?;
        Some((before, Self::new(uid, Time::from_timestamp(seconds.parse().ok()?, 0)?)))
    }

    /// `text` with this marker on a last line. If that has more than `limit` characters, the marker alone.
    pub fn append_to(&self, text: &str, limit: usize) -> String {
        let marked = format!("{text}\n{self}");
        if text.is_empty() || marked.chars().count() > limit { self.to_string() } else { marked }
    }

    /// Splits what [`append_to`](Self::append_to) gave into the user's text and the last marker, if there is one.
    pub fn strip_from(mut text: &str) -> (&str, Option<Self>) {
        let mut last = None;
        while let Some((before, marker)) = Self::split_off(text) {
            text = before.strip_suffix('\n').unwrap_or(before);
            last.get_or_insert(marker);
        }
        (text, last)
    }

    /// When the attempt began, by the clock of the machine that made it.
    pub fn attempt(&self) -> Time {
        self.attempt
    }

    /// The UID of the object that made the attempt.
    pub fn uid(&self) -> &str {
        &self.uid
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{OPEN}{}:{}]", self.uid, self.attempt.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_final_marker_is_read() {
        let marker =
            Marker::new("0f0e0d0c-0b0a-0908-0706-050403020100", Time::from_timestamp(1_800_000_000, 0).unwrap());
        assert!(marker.to_string().len() < 64);
        assert_eq!(Marker::split_off(&format!("note\n{marker}")), Some(("note\n", marker.clone())));
        for text in [format!("{marker} and more"), "[longeron:a:b]".into(), "[longeron:a:99999999999999999]".into()] {
            assert_eq!(Marker::split_off(&text), None, "{text}");
        }
    }

    #[test]
    fn fuzz_a_marker_is_split_off_the_end_of_any_text() {
        let marker = Marker::new("0b1c-uid", Time::UNIX_EPOCH);
        fuzz::text(&[&format!("a note {marker}")], |text| {
            assert!(Marker::split_off(text).is_none_or(|(before, _)| text.contains(before)));
            assert_eq!(Marker::split_off(&format!("{text} {marker}")).map(|(_, found)| found), Some(marker.clone()));
        });
    }

    #[test]
    fn marked_text_comes_back_exactly_unless_it_is_crowded_out() {
        let marker = Marker::new("uid", Time::UNIX_EPOCH);
        let longest = "é".repeat(100 - marker.to_string().len() - 1);
        for text in ["", " ", "two\nlines\n", "[longeron:", &longest] {
            assert_eq!(Marker::strip_from(&marker.append_to(text, 100)), (text, Some(marker.clone())));
            assert_eq!(Marker::strip_from(text), (text, None));
        }
        assert_eq!(marker.append_to(&format!("{longest}x"), 100), marker.to_string());
    }
}
