//! `provider-bootstrap`, run as a process. Nothing is simulated: tokens are tried on real API servers.

mod configs;
mod conformance;
mod env;
mod lifecycle;
mod repairs;
mod restores;
mod token;
