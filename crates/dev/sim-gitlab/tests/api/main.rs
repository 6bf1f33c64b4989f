//! The simulator's rules, checked over HTTP.

// The helpers are test code too, though clippy only knows that of the tests themselves.
#![allow(clippy::unwrap_used)]

mod access;
mod credentials;
mod faults;
mod graphql;
mod jobs;
mod lists;
mod profiles;
mod projects;
mod replicas;
mod serving;
mod settings;
mod support;
mod tokens;
mod versions;
