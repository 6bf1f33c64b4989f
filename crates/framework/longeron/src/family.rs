//! The API groups, kinds and keys that follow from a provider's name and domain.

use kube::core::ApiResource;
use longeron_core::{ManagedKind, Reference};
use longeron_kube::internal::cluster::resource;
pub(crate) use longeron_kube::internal::crd::definition::Scope;

/// The kinds of provider config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum ConfigKind {
    /// The cluster-scoped `ProviderConfig`, for cluster-scoped resources.
    Legacy,
    /// `ClusterProviderConfig`, for namespaced resources anywhere.
    Cluster,
    /// The namespaced `ProviderConfig`, for resources beside it.
    Namespaced,
}

impl ConfigKind {
    /// The kinds that resources of these scopes may name.
    pub(crate) fn used_by(scopes: &[Scope]) -> impl Iterator<Item = Self> {
        [Self::Legacy, Self::Cluster, Self::Namespaced].into_iter().filter(|kind| scopes.contains(&kind.users()))
    }

    /// The scope of the resources that use it.
    pub(crate) fn users(self) -> Scope {
        if self == Self::Legacy { Scope::Cluster } else { Scope::Namespaced }
    }

    pub(crate) fn kind(self) -> &'static str {
        if self == Self::Cluster { "ClusterProviderConfig" } else { "ProviderConfig" }
    }
}

/// One provider's set of API groups.
#[derive(Clone, Debug)]
pub(crate) struct Family {
    /// Such as `storage`.
    pub(crate) name: &'static str,
    /// Such as `crossplane.io`.
    pub(crate) domain: String,
    /// The API version of the provider-config kinds.
    pub(crate) config_version: &'static str,
}

impl Family {
    /// The group of the provider configs that resources of this scope use.
    pub(crate) fn group(&self, scope: Scope) -> String {
        let infix = if scope == Scope::Namespaced { ".m" } else { "" };
        format!("{}{infix}.{}", self.name, self.domain)
    }

    pub(crate) fn managed<K: ManagedKind>(&self, scope: Scope) -> ApiResource {
        resource(&self.subgroup(K::GROUP, scope), K::VERSION, K::KIND, K::PLURAL)
    }

    /// The kind that `reference` points at, if that is given by type.
    pub(crate) fn target(&self, reference: &Reference, scope: Scope) -> Option<ApiResource> {
        let (prefix, version) = reference.own?;
        Some(resource(&self.subgroup(prefix, scope), version, reference.kind, reference.plural))
    }

    pub(crate) fn subgroup(&self, prefix: Option<&str>, scope: Scope) -> String {
        prefix.map_or_else(|| self.group(scope), |prefix| format!("{prefix}.{}", self.group(scope)))
    }

    pub(crate) fn config(&self, kind: ConfigKind) -> ApiResource {
        let plural = format!("{}s", kind.kind().to_lowercase());
        resource(&self.group(kind.users()), self.config_version, kind.kind(), &plural)
    }

    pub(crate) fn usage(&self, scope: Scope) -> ApiResource {
        resource(&self.group(scope), self.config_version, "ProviderConfigUsage", "providerconfigusages")
    }
}
