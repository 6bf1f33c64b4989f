use std::{ops::Deref, sync::Arc};

use longeron_kube::internal::runtime::Runtime;

use crate::{
    Options, family::Family, index::ResourceIndex, metrics::Metrics, references::Targets, seal_key::SealKeySecret,
    shares::OtherShares, sources::Sources,
};

/// The [`Runtime`], with what only a provider's controllers need.
pub(crate) struct Context {
    pub(crate) runtime: Runtime,
    pub(crate) family: Family,
    pub(crate) options: Options,
    pub(crate) index: Arc<ResourceIndex>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) targets: Arc<Targets>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) seal_key: SealKeySecret,
    /// `None` if the provider serves the whole cluster.
    pub(crate) other_shares: Option<Arc<OtherShares>>,
}

impl Deref for Context {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}
