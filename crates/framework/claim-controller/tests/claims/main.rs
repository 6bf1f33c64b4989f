//! `claim-controller`, run as a process with the chart's rights against a real API server.
//!
//! Nothing else runs there, so each test plays the composite's controller itself.

mod binding;
mod crossplane;
mod deletion;
mod existing;
mod offers;
mod operating;
mod propagation;
mod reserved_fields;
mod restores;
mod secrets;
mod support;
