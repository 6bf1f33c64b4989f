//! `RunnerDeployment` and `AutoscalingRunnerSet`.
//!
//! "ARC n" above a test names the behaviours that it adapts, of the 40 in `behaviours.rs`.

mod behaviours;
mod conformance;
mod disruption;
mod draining;
mod github;
mod gitlab;
mod job_objects;
mod operating;
mod outages;
mod pools;
mod restores;
mod settings;
mod shares;
mod support;
mod tenants;
