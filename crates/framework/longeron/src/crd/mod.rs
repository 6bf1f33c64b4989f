//! Custom resource definitions: a provider's own types, inside Crossplane's common fields.
//!
//! Generation fails for a Rust type that no CRD can describe, such as a recursive one, and for a mistake in a declaration.

mod config;
mod declaration;
mod managed;
mod paths;
mod reference;
mod rules;
#[cfg(test)]
mod tests;

pub(crate) use config::{ACCESS, config, has_own_access, usage};
pub(crate) use declaration::{check_distinct, check_target};
pub(crate) use managed::managed;
