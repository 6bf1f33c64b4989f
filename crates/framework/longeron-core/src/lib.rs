//! Crossplane's wire types and a pure planner for managed resources. No I/O, no clock.
//!
//! Crates that only declare API types depend on this one; the `longeron` crate re-exports all of it.
//!
//! ```
//! use longeron_core::ManagedKind;
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize, JsonSchema)]
//! struct Size {
//!     /// Capacity in GiB.
//!     gibibytes: u64,
//! }
//!
//! struct Bucket;
//!
//! impl ManagedKind for Bucket {
//!     type Parameters = Size;
//!     type State = Size;
//!     const KIND: &str = "Bucket";
//!     const PLURAL: &str = "buckets";
//!     const DESCRIPTION: &str = "A storage bucket.";
//! }
//! ```

mod details;
mod diff;
mod error;
mod identity;
mod kind;
mod marker;
mod operation;
mod prerequisite;
mod reference;
mod renewal;
mod rule;
mod source;
mod time;

pub use details::ConnectionDetails;
pub use diff::Diff;
pub use error::ErrorClass;
pub use identity::{Creator, Identity};
pub use kind::{Column, ManagedKind, Replacement, TokenSpec, Version};
pub use marker::Marker;
pub use operation::{Operation, OperationKind};
pub use prerequisite::Prerequisite;
pub use reference::Reference;
pub use rule::Rule;
pub use source::{CredentialSource, Credentials, EnvSelector, FsSelector, KeySelector, Source};
pub use time::Time;

// These are for the other Longeron crates, which are released together with this one. They may change in any release.
#[doc(hidden)]
pub mod access;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod wire;
#[doc(hidden)]
pub use renewal::{Lifetime, Renewal, RenewalRule};
