//! The parts that custom resource definitions are built from.

pub mod checks;
pub mod definition;
pub mod fields;
pub mod output;
pub mod schema;
