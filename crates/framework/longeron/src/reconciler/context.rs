use std::sync::Arc;

use longeron_core::{Time, wire::Meta};
use longeron_kube::internal::{children::Owner, cluster::Store};

use super::secrets::Secrets;
use crate::{configs::Configs, context::Context, erased::AnyConnector, index::Kind, metrics::Period};

/// What the reconciles of one kind in one scope share.
pub(crate) struct KindContext {
    pub(super) shared: Arc<Context>,
    pub(super) configs: Arc<Configs>,
    pub(super) secrets: Arc<Secrets>,
    pub(crate) connector: Arc<dyn AnyConnector>,
    pub(crate) kind: Arc<Kind>,
    pub(crate) store: Arc<Store>,
}

impl KindContext {
    /// An object of this kind, as the owner of a Secret.
    pub(super) fn owner<'a>(&'a self, meta: &'a Meta) -> Owner<'a> {
        Owner { kind: &self.store.api.resource, meta }
    }

    /// Adds the time from `since` until now to a histogram.
    pub(super) fn measure(&self, period: Period, since: Time) {
        self.shared.metrics.measure(&self.kind, period, (chrono::Utc::now() - since).to_std().unwrap_or_default());
    }
}
