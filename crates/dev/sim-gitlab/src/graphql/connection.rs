//! Cursor paging.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::plan::Field;
use super::schema::Checked;

pub(super) const MAX_PAGE: usize = 100;

/// A row's place in the order: the sort value, then the ID. A cursor holds one, so it outlives its row.
pub(super) type Position = (i128, i128);

pub(super) struct Page<T> {
    pub(super) rows: Vec<(Position, T)>,
    /// Of all pages together.
    pub(super) count: usize,
    pub(super) has_previous: bool,
    pub(super) has_next: bool,
}

impl<T> Page<T> {
    /// The part of `rows` that the field's paging arguments ask for.
    pub(super) fn cut(mut rows: Vec<(Position, T)>, field: &Field) -> Checked<Self> {
        rows.sort_by_key(|(position, _)| *position);
        let count = rows.len();
        let (after, before) = (position(field, "after")?, position(field, "before")?);
        let mut start = after.map_or(0, |after| rows.partition_point(|(position, _)| *position <= after));
        let mut end =
            before.map_or(count, |before| rows.partition_point(|(position, _)| *position < before)).max(start);
        match (field.size("first"), field.size("last")) {
            (Some(_), Some(_)) => return Err("Can only provide either `first` or `last`, not both".into()),
            (_, Some(last)) => start = start.max(end.saturating_sub(last.min(MAX_PAGE))),
            (first, _) => end = end.min(start + first.unwrap_or(MAX_PAGE).min(MAX_PAGE)),
        }
        Ok(Self { rows: rows.drain(start..end).collect(), count, has_previous: start > 0, has_next: end < count })
    }
}

pub(super) fn cursor((value, id): Position) -> Value {
    URL_SAFE_NO_PAD.encode(format!("{value}:{id}")).into()
}

fn position(field: &Field, argument: &str) -> Checked<Option<Position>> {
    let decode = |cursor| {
        let text = String::from_utf8(URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
        let (value, id) = text.split_once(':')?;
        Some((value.parse().ok()?, id.parse().ok()?))
    };
    let given = field.text(argument).filter(|cursor| !cursor.is_empty());
    given.map(|cursor| decode(cursor).ok_or_else(|| "Please provide a valid cursor".into())).transpose()
}
