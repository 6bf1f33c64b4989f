//! Runs the provider against a real API server and a stand-in for the cloud.

mod conformance;
mod declarations;
mod features;
mod recipes;
mod stand_in;
