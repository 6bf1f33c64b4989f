//! The planner's rules, with no cluster.

mod absence;
mod access;
mod create;
mod delete;
mod fixture;
mod implicit_names;
mod imports;
mod model;
mod operations;
mod ownership;
mod policies;
mod publish;
mod requeue;
mod restore;
mod shares;
mod sources;
mod status;
mod tokens;
