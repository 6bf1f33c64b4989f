//! Pools and fleets: a real API server, the real binaries, stand-in agents, and a simulated GitLab and GitHub.

mod composing;
mod conformance;
mod fleets;
mod imports;
mod lifecycle;
mod objects;
mod outages;
mod pool;
mod restores;
mod stack;
mod team;
mod tenancy;
