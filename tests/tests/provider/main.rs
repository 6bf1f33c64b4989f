//! `provider-gitlab`, run as a process against a real API server and a simulated GitLab.

mod lifecycle;
mod outages;
mod settings;
