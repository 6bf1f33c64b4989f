//! A lean, untyped way to talk to Kubernetes.

mod api;
pub(crate) mod events;
pub(crate) mod lease;
pub(crate) mod merge;
mod object;
mod store;
mod watch;

pub(crate) use api::{Api, ApiError, Write};
pub(crate) use object::{Key, Object};
pub(crate) use store::{Change, Filter, Store};
