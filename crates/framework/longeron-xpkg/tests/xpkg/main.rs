//! Runs the `longeron-xpkg` command as a user would.
#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "a helper that cannot do its job should fail the test")]

mod admission;
mod charts;
mod images;
mod layout;
mod project;
mod pushing;
mod refusals;
mod registry;
