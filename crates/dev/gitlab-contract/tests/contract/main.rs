//! The contract suite against the simulator.

#![allow(clippy::unwrap_used, reason = "a helper that cannot do its job should fail the test")]

mod breakage;
mod cleanup;
mod command;
mod profiles;
mod support;
