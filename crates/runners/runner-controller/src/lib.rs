//! The parts of `runner-controller` that are tested without a process.

pub mod pool;
