//! The API group `runners.longeron.dev`.

pub mod fleet;
pub mod github;
pub mod gitlab;
pub mod pool;
pub mod schedule;
pub mod status;

/// The API group.
pub const GROUP: &str = "runners.longeron.dev";
/// Its version.
pub const VERSION: &str = "v1alpha1";
