//! Carries the marker in the maintenance note.

use longeron::Marker;

use crate::validate::MAX_TEXT;

/// The note to create a runner with: the marker alone, if both do not fit.
pub(crate) fn marked(note: &str, marker: &Marker) -> String {
    if note.is_empty() || leaves_no_room_for(note, marker) { marker.to_string() } else { format!("{note}\n{marker}") }
}

/// Whether [`marked`] leaves `note` out.
pub(crate) fn leaves_no_room_for(note: &str, marker: &Marker) -> bool {
    note.chars().count() + "\n".len() + marker.to_string().len() > MAX_TEXT
}

/// Splits a stored note into the user's text and the final marker.
pub(crate) fn split(mut note: &str) -> (&str, Option<Marker>) {
    let mut last = None;
    while let Some((before, marker)) = Marker::split_off(note) {
        note = before.strip_suffix('\n').unwrap_or(before);
        last.get_or_insert(marker);
    }
    (note, last)
}

#[cfg(test)]
mod tests {
    use longeron::Time;

    use super::*;

    #[test]
    fn a_note_comes_back_exactly_unless_it_is_crowded_out() {
        let marker = Marker::new("uid", Time::UNIX_EPOCH);
        let longest = "é".repeat(MAX_TEXT - marker.to_string().len() - 1);
        for note in ["", " ", "two\nlines\n", "[longeron:", &longest] {
            assert_eq!(split(&marked(note, &marker)), (note, Some(marker.clone())));
            assert_eq!(split(note), (note, None));
        }
        assert_eq!(marked(&format!("{longest}x"), &marker), marker.to_string());
    }
}
