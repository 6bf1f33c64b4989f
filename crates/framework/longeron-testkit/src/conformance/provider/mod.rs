//! The stories of one managed resource, for any provider that is built on Longeron.

mod installation;
mod outcome;
mod restore;
mod scenario;
mod service;
mod suite;

pub use service::{Service, Site};
pub use suite::Suite;
