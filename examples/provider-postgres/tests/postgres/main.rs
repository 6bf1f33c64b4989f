//! Runs the provider against a real API server and a real PostgreSQL.

mod conformance;
mod scenarios;
mod server;
