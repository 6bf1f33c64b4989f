//! The planner's rules, with no cluster.

mod absence;
mod creation;
mod model;
mod policies;
mod scene;
mod schedule;
mod tokens;
