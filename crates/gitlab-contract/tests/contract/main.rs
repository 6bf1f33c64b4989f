//! The contract suite against the simulator.

mod breakage;
mod cleanup;
mod command;
mod profiles;
mod support;
