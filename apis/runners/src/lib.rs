//! The API group `runners.longeron.dev`.

pub mod pool;

/// The API group.
pub const GROUP: &str = "runners.longeron.dev";
/// Its version.
pub const VERSION: &str = "v1alpha1";
