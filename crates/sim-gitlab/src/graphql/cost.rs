//! Query complexity.

use super::connection::MAX_PAGE;
use super::plan::Field;
use super::schema::Type;
use crate::world::Viewer;

pub(super) fn limit(viewer: Viewer<'_>) -> usize {
    match viewer.user {
        None => 200,
        Some(user) if user.admin => 300,
        Some(_) => 250,
    }
}

pub(super) fn of(fields: &[Field]) -> usize {
    fields.iter().map(of_field).sum()
}

fn of_field(field: &Field) -> usize {
    let plain = 1 + of(&field.children);
    if !matches!(field.returns, Some(Type::Connection(_))) {
        return plain;
    }
    let surcharge = |argument, points| if field.arguments.contains_key(argument) { points } else { 0 };
    let page = [field.size("first"), field.size("last")].into_iter().flatten().fold(MAX_PAGE, usize::min);
    (plain + surcharge("sort", 1) + surcharge("search", 5)) * (100 + page) / 100
}
