//! The assumptions, and a check for each.

mod assumption;
mod deletion;
mod graphql;
mod holdings;
mod listing;
mod lookup;
mod namespaces;
mod queries;
mod server;
mod settings;
mod tokens;

pub use assumption::Assumption;

/// Every assumption, in the order in which to check them.
///
/// Any of them may be left out, but the order matters: the last two rename and then delete the scratch project.
pub fn assumptions() -> Vec<Assumption> {
    let groups = [
        server::assumptions(),
        lookup::assumptions(),
        settings::assumptions(),
        listing::assumptions(),
        tokens::assumptions(),
        graphql::assumptions(),
        queries::assumptions(),
        namespaces::assumptions(),
        holdings::assumptions(),
        deletion::assumptions(),
        vec![lookup::moved_project(), deletion::ownerless_runner()],
    ];
    groups.into_iter().flatten().collect()
}
