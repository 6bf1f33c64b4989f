//! What is stored in Kubernetes: Crossplane's common fields, and the record that Longeron keeps beside them.

mod condition;
mod handover;
pub mod keys;
mod managed;
mod meta;
mod names;
mod policy;
mod record;
mod seal;
mod string_map;
mod token_info;

pub use condition::{Condition, Conditions};
pub use handover::Handover;
pub use managed::{ConfigRef, CreateTarget, Managed, SecretRef, Spec, Status};
pub use meta::{Meta, OwnerRef};
pub use names::{ExternalName, Uid};
pub use policy::{Action, DeletionPolicy, Policies};
pub use record::{FormerResource, Record, UnconfirmedCreate};
pub use seal::{Seal, SealKey, SealKind, SealSubject};
pub use string_map::StringMap;
pub use token_info::{TokenInfo, digest};

pub use crate::time::{millis, parse_time, seconds};
