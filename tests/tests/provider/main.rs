//! `provider-gitlab`, run as a process against a real API server and a simulated GitLab.

mod conformance;
mod creation;
mod imports;
mod lifecycle;
mod limits;
mod network;
mod outages;
mod paths;
mod rotation;
mod settings;
mod tokens;
mod upstream;
