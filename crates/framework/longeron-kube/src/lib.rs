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

pub mod internal;
mod leadership;
mod manager;

pub use internal::controller::Controller;
pub use manager::{Flags, Manager};
