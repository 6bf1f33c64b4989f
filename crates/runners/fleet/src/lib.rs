//! Keeps the pods of a `RunnerDeployment` or an `AutoscalingRunnerSet`, for any CI server.
//!
//! Each *replica* is a Secret and a pod of the same name. The Secret is created first and deleted last, under a
//! finalizer, so every registration in the CI server has a record in the cluster that survives a crash. `reconcile`
//! observes the replicas, asks `plan` which to start and drain, and applies that. A [`Backend`] calls the CI server.
//!
//! A restore from a backup gives every object a new UID. So children, finalizers and agents' names are all keyed by the
//! UID that the fleet [first had](Fleet::first_uid), which it keeps in an annotation.

mod backend;
mod caches;
mod controller;
mod evidence;
mod failure;
mod fleet;
mod history;
mod identity;
mod in_use;
mod job_objects;
mod keys;
mod kind;
mod listener;
mod metrics;
#[cfg(test)]
mod model;
mod plan;
pub mod pod;
mod pod_state;
mod reconcile;
mod replica;
mod schedule;
mod status;
mod template;

pub use async_trait::async_trait;
pub use backend::{Backend, JobPod, PodTemplate, Pool, Removal, Rules};
pub use caches::Settings;
pub use controller::controller;
pub use evidence::Release;
pub use fleet::{Drained, Fleet, Leftover};
pub use job_objects::{JOB_LABEL, JobObjects};
pub use listener::{Agents, Demand, Listener, Reporter};
pub use replica::{Data, Login};
