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
}
