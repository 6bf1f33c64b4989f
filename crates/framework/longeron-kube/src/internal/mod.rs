//! What the other Longeron crates are built from. **It is not a public API:** those crates are released together with
//! this one, and anything here may change in any release.
//!
//! | To | Use |
//! |---|---|
//! | Read, cache and write objects | [`cluster`] |
//! | Create, adopt and delete the objects that another owns | [`children`] |
//! | Add and remove finalizers | [`finalizers`] |
//! | Keep a tenant to its namespace | [`tenancy`] |
//! | Serve a part of the cluster | [`share`] |
//! | Write a controller for a [`Manager`](crate::Manager) | [`controller`] |
//! | Run reconciles | [`queue`], [`dispatch`] |
//! | Run a process | [`flags`], [`process`], [`runtime`] |

#![expect(missing_docs, reason = "here a field or an accessor has a comment only if its name leaves something out")]

pub mod children;
pub mod cluster;
pub mod connection;
pub mod controller;
pub mod crd;
pub mod dispatch;
mod endpoint;
pub mod events;
pub mod finalizers;
pub mod flags;
mod lease;
mod logging;
pub mod process;
pub mod queue;
pub mod reply_limit;
pub mod runtime;
pub mod salvage;
pub mod share;
pub mod tenancy;
pub mod text;
pub mod tracking;
mod transport;

pub use crate::leadership::{LeaderGuard, Lifecycle};
