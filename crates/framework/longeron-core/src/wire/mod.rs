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

use chrono::SecondsFormat;
pub use condition::{Condition, Conditions};
pub use handover::Handover;
pub use managed::{ConfigRef, CreateTarget, Managed, SecretRef, Spec, Status};
pub use meta::{Meta, OwnerRef};
pub use names::{ExternalName, Uid};
pub use policy::{Action, DeletionPolicy, Policies};
pub use record::{Known, Record, UnconfirmedCreate};
pub use seal::{Seal, SealKey, SealKind, SealSubject};
pub use string_map::StringMap;
pub use token_info::{TokenInfo, digest};

use crate::Time;

/// RFC 3339 in whole seconds, as Kubernetes writes times.
pub fn seconds(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// RFC 3339 in milliseconds, for times that are compared or that order short-lived tokens.
pub fn millis(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Reads RFC 3339. Anything else counts as absent.
pub fn parse_time(text: &str) -> Option<Time> {
    chrono::DateTime::parse_from_rfc3339(text.trim()).ok().map(|time| time.to_utc())
}
