//! What the connectors for GitLab's three runner scopes share.
//!
//! [`Runners`] is the whole [`Connector`](longeron::Connector). A [`Scope`] tells it the little that differs between
//! project, group and instance runners.
//!
//! GitLab shows a runner's ID and token once, in the reply to the create. So the create puts a marker at the end of the
//! maintenance note, by which the runner is found if that reply is lost. The marker is removed straight afterwards.

mod connector;
mod details;
mod discovery;
mod drift;
mod identity;
mod marker_cache;
mod observation;
mod ownerless;
mod scope;
mod search;
mod tags;
mod target;
mod validate;

pub use connector::Runners;
pub use scope::{Parameters, Scope, State};
pub use target::{MAX_LOOKUP_AGE, Target, parse_id};
