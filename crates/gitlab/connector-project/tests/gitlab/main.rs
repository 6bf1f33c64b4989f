//! The three connectors, the provider config and the client together, against the simulator.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod batches;
mod identity;
mod lifecycle;
mod limits;
mod paths;
mod search;
mod support;
mod transport;
