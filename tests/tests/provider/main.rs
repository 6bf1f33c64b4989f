//! `provider-gitlab`, run as a process against a real API server and a simulated GitLab.

mod admission;
mod cluster_faults;
mod configs;
mod conformance;
mod creation;
mod evidence;
mod format1;
mod imports;
mod installations;
mod lifecycle;
mod limits;
mod network;
mod operating;
mod outages;
mod paths;
mod platform;
mod policies;
mod polling;
mod references;
mod restores;
mod rotation;
mod settings;
mod shares;
mod tenants;
mod tokens;
mod upstream;
