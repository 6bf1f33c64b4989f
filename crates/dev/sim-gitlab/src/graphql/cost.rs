//! Query complexity, as `app/graphql/types/base_field.rb` and `app/graphql/resolvers/base_resolver.rb` compute it.

use super::connection::MAX_PAGE;
use super::plan::Field;
use super::schema::Type;
use crate::profile::Behaviour;
use crate::world::Viewer;

pub(super) fn limit(viewer: Viewer<'_>) -> usize {
    match viewer.user {
        None => 200,
        Some(user) if user.admin => 300,
        Some(_) => 250,
    }
}

pub(super) fn of(fields: &[Field], behaviour: &Behaviour) -> usize {
    fields.iter().map(|field| of_field(field, behaviour)).sum()
}

fn of_field(field: &Field, behaviour: &Behaviour) -> usize {
    let plain = 1 + of(&field.children, behaviour);
    if !matches!(field.returns, Some(Type::Connection(_))) {
        return plain;
    }
    let has_default_sort =
        behaviour.projects_sorted_by_default && field.parent == Type::Runner && field.name == "projects";
    let sort = if has_default_sort || field.arguments.contains_key("sort") { 1 } else { 0 };
    let search = if field.arguments.contains_key("search") { 5 } else { 0 };
    let page = [field.size("first"), field.size("last")].into_iter().flatten().fold(MAX_PAGE, usize::min);
    (plain + sort + search) * (100 + page) / 100
}
