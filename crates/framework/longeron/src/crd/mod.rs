//! Custom resource definitions: a provider's own types, inside Crossplane's common fields.
//!
//! Generation fails only for a Rust type that no CRD can describe, such as a recursive one.

mod config;
mod managed;
mod reference;
#[cfg(test)]
mod tests;

pub(crate) use config::{ACCESS, config, has_own_access, usage};
pub(crate) use managed::managed;
