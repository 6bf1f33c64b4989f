//! What the tests of fleets share.

mod fleet;
mod front;
mod kubelet;
mod sites;

pub(crate) use fleet::{AUTOSCALED, DEPLOYMENT, Fleet, QUIET, names, until};
pub(crate) use front::{Proxy, certificate, tls_front};
pub(crate) use kubelet::{Kubelet, running_image};
pub(crate) use sites::{GitHub, GitLab, LONG, SHORT, secret};
