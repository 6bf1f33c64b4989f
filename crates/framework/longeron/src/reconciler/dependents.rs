//! Moves an object's Secrets and its usage into the object's share.
//!
//! A share watches them by [labels](crate::shares::labels). After the object has moved, or the flags have changed, they
//! still have the old labels, and the caches lack them.

use std::sync::Arc;

use longeron_core::wire::{Managed, Record, keys};
use longeron_kube::internal::{
    cluster::{ApiError, Metadata, Object, Store, Write},
    share::Labels,
};

use super::{connection_secret::secret_key, context::KindContext, handover::HandoverSecret};
use crate::shares::labels;

/// The dependents of one object.
pub(super) struct Dependents<'a> {
    pub(super) context: &'a KindContext,
    pub(super) object: &'a Managed,
}

impl Dependents<'_> {
    /// Whether those that are cached have the right labels.
    pub(super) fn are_labelled(&self) -> bool {
        let (context, meta, share) = (self.context, &self.object.meta, &self.context.shared.options.share);
        if share.is_whole() {
            return true;
        }
        let (usages, key) = context.configs.usages.locate(meta);
        usages.get(&key).is_none_or(|usage| labels::are_on(&usage.meta, &labels::for_usage(share, meta)))
            && context
                .secrets
                .of(self.object)
                .iter()
                .all(|it| labels::are_on(&it.meta, &labels::for_secret(share, meta)))
    }

    /// Finds them and corrects their labels, which brings them into the caches. The usage is last, so that a reconcile
    /// that is interrupted leaves the sign that there is more to do.
    pub(super) async fn relabel(&self) -> Result<(), ApiError> {
        let (context, object, share) = (self.context, self.object, &self.context.shared.options.share);
        let meta = &object.meta;
        if meta.annotation(keys::PAUSED) == Some("true") || (meta.is_deleting() && !object.has_finalizer()) {
            return Ok(());
        }
        let ((usages, key), store) = (context.configs.usages.locate(meta), &context.secrets.store);
        let (mut usage, mut secrets) = (usages.get(&key), context.secrets.of(object));
        let lacks_any = usage.is_none() || secret_key(object).is_some_and(|key| store.get(&key).is_none());
        if lacks_any && !share.selector().is_empty() {
            if usage.is_none() {
                usage = usages.refresh(&key).await?;
            }
            secrets.extend(self.uncached_secrets().await?);
        }
        for secret in secrets {
            set_labels(store, &secret, labels::for_secret(share, meta)).await?;
        }
        match usage {
            Some(usage) => set_labels(usages, &usage, labels::for_usage(share, meta)).await,
            None => Ok(()),
        }
    }

    /// Reads the Secrets that the cache lacks: a predecessor's handover, and then the object's own, the current one last.
    async fn uncached_secrets(&self) -> Result<Vec<Arc<Object>>, ApiError> {
        let (Self { context, object }, secrets) = (self, &self.context.secrets);
        let handover = secrets.store.refresh(&HandoverSecret { context, object }.key()).await?;
        let mut found = Vec::from_iter(handover);
        // A new object has published nothing.
        if !object.has_finalizer() && object.status.external == Record::default() {
            return Ok(found);
        }
        let current = secret_key(object);
        let mut all = secrets.in_other_shares(&object.meta).await?;
        all.retain(|key| Some(key) != current.as_ref());
        all.extend(current);
        all.retain(|key| secrets.store.get(key).is_none());
        for key in all {
            let secret = match secrets.store.refresh(&key).await {
                // No Secret can have such a name, which a later step reports.
                Err(error) if error.code == Some(422) => None,
                secret => secret?,
            };
            found.extend(secret.filter(|it| it.meta.annotation(keys::OWNER) == Some(object.meta.uid.as_str())));
        }
        Ok(found)
    }
}

async fn set_labels(store: &Store, object: &Object, labels: Labels) -> Result<(), ApiError> {
    if labels::are_on(&object.meta, &labels) {
        return Ok(());
    }
    store.patch(object, Metadata { labels, ..Metadata::default() }.patch(), Write::Plain).await.map(drop)
}
