//! The tenancy rule: what a namespaced object may reach outside itself.

use longeron_core::{
    Source,
    wire::{Meta, SecretRef},
};

use super::cluster::Key;

/// Whether a provider config in `namespace`, or a cluster-scoped one for `None`, may read `source`.
///
/// Whoever can write a config also chooses its server, and so gets to see all that the config reads. A namespaced
/// config may therefore read only the Secrets and ConfigMaps of its own namespace.
pub fn may_read(namespace: Option<&str>, source: &Source) -> bool {
    namespace
        .is_none_or(|own| matches!(source.place(), Source::Secret(it) | Source::ConfigMap(it) if it.namespace == own))
}

/// The Secret that `owner` means by `reference`. A namespaced owner always means its own namespace. Returns `None` if
/// neither gives a namespace.
pub fn secret_key(owner: &Meta, reference: &SecretRef) -> Option<Key> {
    let namespace = owner.namespace.as_deref().or(reference.namespace.as_deref())?;
    Some(Key::new(Some(namespace), &reference.name))
}
