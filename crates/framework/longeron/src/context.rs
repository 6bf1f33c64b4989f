use std::sync::Arc;

use longeron_kube::{cluster::events::Recorder, leadership::Term};

use crate::{Options, directory::Directory, family::Family, metrics::Metrics, seal_key::SealKeySecret};

/// What every controller of a running provider shares.
pub(crate) struct Context {
    pub(crate) client: kube::Client,
    pub(crate) family: Family,
    pub(crate) options: Options,
    pub(crate) directory: Arc<Directory>,
    pub(crate) recorder: Recorder,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) seal_key: SealKeySecret,
    pub(crate) term: Term,
}
