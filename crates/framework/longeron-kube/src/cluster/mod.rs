//! A lean, untyped way to talk to Kubernetes.

mod api;
pub mod applied;
mod error;
pub mod events;
mod index;
pub mod lease;
mod live;
pub mod merge;
mod object;
mod store;
mod tripwires;
mod watch;

pub use api::{Api, Write, in_time, is_name, resource};
pub use error::{ApiError, DecodeError};
pub use index::Index;
pub use live::{Gone, Live};
pub use object::{Key, Object};
pub use store::{Change, Filter, Store};
pub use tripwires::Tripwires;

/// The namespace that this process runs in.
pub fn own_namespace(client: &kube::Client) -> String {
    let given = std::env::var("POD_NAMESPACE").ok().filter(|namespace| !namespace.is_empty());
    given.unwrap_or_else(|| client.default_namespace().into())
}
