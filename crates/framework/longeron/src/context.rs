use std::{ops::Deref, sync::Arc};

use longeron_kube::internal::runtime::Runtime;

use crate::{Options, family::Family, index::ResourceIndex, metrics::Metrics, seal_key::SealKeySecret};

/// The [`Runtime`], with what only a provider's controllers need.
pub(crate) struct Context {
    pub(crate) runtime: Runtime,
    pub(crate) family: Family,
    pub(crate) options: Options,
    pub(crate) index: Arc<ResourceIndex>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) seal_key: SealKeySecret,
}

impl Deref for Context {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}
