//! What Longeron's controllers stand on: caches, a work queue, leader election, logs and health checks.
//!
//! A provider needs only the `longeron` crate. This one is for a binary that runs other controllers, such as those of
//! `longeron-claim`, in a [`Manager`].
//!
//! ```no_run
//! use std::process::ExitCode;
//!
//! use clap::Parser;
//! use longeron_kube::{Flags, Manager};
//!
//! /// Runs our controllers.
//! #[derive(Parser)]
//! struct Cli {
//!     #[command(flatten)]
//!     flags: Flags,
//! }
//!
//! fn main() -> ExitCode {
//!     let manager = Manager::new("platform-controller", Cli::parse().flags);
//!     // Add controllers with `.with(..)`.
//!     manager.main()
//! }
//! ```

pub use manager::{Controller, Flags, Manager};

// Shared with the other Longeron crates, which are released in step. No stability promise.
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod connection;
#[doc(hidden)]
pub mod crd;
#[doc(hidden)]
pub mod endpoint;
#[doc(hidden)]
pub mod flags;
#[doc(hidden)]
pub mod leadership;
mod logging;
#[doc(hidden)]
pub mod manager;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod queue;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod tracking;
