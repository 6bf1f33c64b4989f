//! The planner's rules, with no cluster.

mod absence;
mod access;
mod create;
mod delete;
mod fixture;
mod imports;
mod model;
mod ownership;
mod policies;
mod publish;
mod requeue;
mod restore;
mod shares;
mod status;
mod tokens;
