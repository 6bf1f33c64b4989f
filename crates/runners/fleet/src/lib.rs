//! Keeps the pods of a `RunnerDeployment` or an `AutoscalingRunnerSet`, for any CI server.
//!
//! A fleet's *members* are each a Secret and a pod of one name. The Secret comes first and goes last, under a
//! finalizer, so whatever the CI server knows of a member has a record here that survives a crash. A pure function
//! decides which members start and which retire, and a [`Backend`] speaks to the CI server.
//!
//! A restore from a backup gives every object a new UID. So children, finalizers and agents' names are all keyed by the
//! UID that the fleet [first had](Fleet::first_uid), which it carries in an annotation.

mod backend;
mod children;
mod controller;
mod definition;
mod evidence;
mod handle;
mod holds;
mod host;
mod keys;
mod lineage;
mod listener;
mod member;
mod memory;
mod metrics;
#[cfg(test)]
mod model;
mod pass;
mod plan;
mod pod;
mod report;

pub use async_trait::async_trait;
pub use backend::{Backend, Blueprint, Census, Data, Keys, Pool, Release};
pub use controller::{Settings, controller};
pub use handle::Fleet;
pub use listener::{Feed, Listener, Reading};
pub use pass::{Leftover, Vacated};
pub use pod::{RUNNER, unprivileged};
