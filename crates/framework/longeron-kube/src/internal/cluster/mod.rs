//! Reads, caches and writes Kubernetes objects.
//!
//! A write takes any `Serialize` type, such as one from `k8s-openapi`. A read gives an [`Object`], which is compact and
//! decodes only the part that the caller asks for.

mod api;
pub mod applied;
mod body;
mod by_name;
mod dependency_watch;
mod dry_apply;
mod error;
mod filter;
mod freshness;
mod index;
mod live;
pub mod merge;
mod object;
mod pager;
mod partition;
mod position;
mod prefetch;
mod request;
mod store;
mod stream;
mod watch;

pub use api::{Api, Write, gvk, is_name, resource};
pub use body::{Body, Metadata};
pub use by_name::ByName;
pub use dependency_watch::DependencyWatch;
pub use error::{ApiError, is_stale, is_stalled};
pub use filter::Filter;
pub use freshness::{Staleness, stale_resources};
pub use index::Index;
pub use live::{Gone, Live};
pub use object::{DecodeError, Key, Object};
pub use request::{in_time, jitter, within};
pub use store::{Change, Store};

/// The namespace that this process runs in.
pub fn own_namespace(client: &kube::Client) -> String {
    let given = std::env::var("POD_NAMESPACE").ok().filter(|namespace| !namespace.is_empty());
    given.unwrap_or_else(|| client.default_namespace().into())
}
