//! `RunnerDeployment` and `AutoscalingRunnerSet`.
//!
//! "ARC n" above a test names the behaviours that it adapts, of the 40 in `behaviours.rs`.

mod behaviours;
mod conformance;
mod draining;
mod github;
mod gitlab;
mod operating;
mod outages;
mod restores;
mod shares;
mod support;
mod tenants;
