//! The labels that put an object's Secrets and its usage in the object's share, so that a share watches only its own.
//!
//! The object's labels are copied under other keys, because a deployment tool may recognise its own objects by them.

use longeron_core::wire::{Meta, digest};
use longeron_kube::internal::{
    cluster::Filter,
    share::{Labels, Share},
};

/// On a Secret: the namespace of its object. A cluster-scoped object may publish to any namespace, so the share that
/// serves such objects cannot tell its Secrets by where they are.
const NAMESPACE: &str = "longeron.dev/share-namespace";

/// The key of the copy of the label `key`. It is stored with users' objects, so it must not change.
fn copy_of(key: &str) -> String {
    let name = if key.contains('/') { digest(key.as_bytes()) } else { key.into() };
    format!("share.longeron.dev/{name}")
}

/// The labels of the usage of `owner`.
pub(crate) fn for_usage(share: &Share, owner: &Meta) -> Labels {
    share.selector().values_in(&owner.labels).into_iter().map(|(key, value)| (copy_of(&key), value)).collect()
}

/// The labels of a Secret of `owner`.
pub(crate) fn for_secret(share: &Share, owner: &Meta) -> Labels {
    let (mut labels, namespaces) = (for_usage(share, owner), share.namespaces());
    if namespaces.listed().is_some() || (!namespaces.is_all() && owner.namespace.is_none()) {
        labels.insert(NAMESPACE.into(), owner.namespace.clone());
    }
    labels
}

/// Narrows `filter` to the usages of objects that match the selector.
pub(crate) fn usages(share: &Share, filter: Filter) -> Filter {
    filter.matching(&share.selector().renamed(copy_of))
}

/// Narrows `filter` to the Secrets of the share's objects.
pub(crate) fn secrets(share: &Share, filter: Filter) -> Filter {
    let (filter, namespaces) = (usages(share, filter), share.namespaces());
    match namespaces.listed() {
        Some(_) => filter.within(namespaces),
        None => filter.matching(&namespaces.in_label(NAMESPACE)),
    }
}

/// Whether `object` has these `labels`.
pub(crate) fn are_on(object: &Meta, labels: &Labels) -> bool {
    labels.iter().all(|(key, value)| object.labels.get(key) == value.as_deref())
}
