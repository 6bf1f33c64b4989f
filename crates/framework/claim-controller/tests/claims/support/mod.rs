//! What the tests share.

mod installation;
mod kinds;
mod object;
mod world;

use std::time::Duration;

pub(crate) use installation::{HOLD, Installation, SECRETS, UNKNOWN_REGION};
pub(crate) use kinds::{Kinds, SPEC_SCHEMA, Shape};
pub(crate) use object::{Object, annotations, labels, merged};
pub(crate) use world::{World, each_shape, shapes};

pub(crate) const FINALIZER: &str = "longeron.dev/claim";
pub(crate) const CLAIM_REF: &str = "longeron.dev/claim-ref";
pub(crate) const CLAIMABLE_BY: &str = "longeron.dev/claimable-by";
pub(crate) const GENERATED_NAME: &str = "longeron.dev/generated-name";
pub(crate) const UNCONFIRMED: &str = "longeron.dev/unconfirmed";
pub(crate) const PAUSED: &str = "crossplane.io/paused";

/// How long a test watches for something that must not happen: several of the controller's first retries.
pub(crate) const QUIET: Duration = Duration::from_millis(400);
