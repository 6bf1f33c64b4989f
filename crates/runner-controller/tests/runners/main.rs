//! `RunnerPool` from claim to token: a real API server, the three real binaries and a simulated GitLab.

mod composing;
mod faults;
mod lifecycle;
mod objects;
mod pool;
mod stack;
mod team;
mod tenancy;
