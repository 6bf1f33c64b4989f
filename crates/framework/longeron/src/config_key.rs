use std::fmt;

use anyhow::{Result, bail, ensure};
use longeron_core::{Source, wire::Managed};
use longeron_kube::internal::{cluster::Key, tenancy};

use crate::family::ConfigKind;

/// Names a provider config.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConfigKey {
    pub(crate) kind: ConfigKind,
    pub(crate) key: Key,
}

impl ConfigKey {
    /// The config that `object` uses.
    pub(crate) fn of(object: &Managed) -> Result<Self> {
        let reference = object.spec.provider_config_ref.as_ref();
        let name = reference.map_or("default", |reference| &reference.name);
        let (kind, namespace) = match (&object.meta.namespace, reference.and_then(|it| it.kind.as_deref())) {
            (None, _) => (ConfigKind::Legacy, None),
            (Some(_), None | Some("ClusterProviderConfig")) => (ConfigKind::Cluster, None),
            (Some(namespace), Some("ProviderConfig")) => (ConfigKind::Namespaced, Some(namespace.as_str())),
            (Some(_), Some(other)) => {
                bail!("spec.providerConfigRef.kind is {other:?}: use ProviderConfig or ClusterProviderConfig")
            }
        };
        Ok(Self { kind, key: Key::new(namespace, name) })
    }

    /// The config that must outlive `object`. An object that is being deleted and has no finalizer needs none.
    pub(crate) fn in_use_by(object: &Managed) -> Option<Self> {
        Self::of(object).ok().filter(|_| !object.meta.is_deleting() || object.has_finalizer())
    }

    /// Refuses a source that the [tenancy rule](tenancy::may_read) keeps from this config.
    pub(crate) fn check_tenancy(&self, source: &Source) -> Result<()> {
        let own = self.key.namespace.as_deref();
        ensure!(
            tenancy::may_read(own, source),
            "a namespaced ProviderConfig may read only Secrets and ConfigMaps in its own namespace, not {source}: \
             keep it in {}, use a ClusterProviderConfig, or start the provider with --trust-namespaced-configs",
            own.unwrap_or_default()
        );
        Ok(())
    }
}

impl fmt::Display for ConfigKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind(), self.key)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tenant_reads_its_own_namespace_and_nothing_else() {
        let selector = |namespace| serde_json::from_value(json!({"name": "a", "key": "b", "namespace": namespace}));
        let tenant = ConfigKey { kind: ConfigKind::Namespaced, key: Key::new(Some("own"), "config") };
        let admin = ConfigKey { kind: ConfigKind::Cluster, key: Key::new(None, "config") };
        for (source, allowed) in [
            (Source::Secret(selector("own").unwrap()), true),
            (Source::ConfigMap(selector("own").unwrap()), true),
            (Source::Secret(selector("other").unwrap()), false),
            (Source::ConfigMap(selector("").unwrap()), false),
            (Source::Environment("HOME".into()), false),
            (Source::File("/etc/hostname".into()), false),
            (Source::Identity, false),
        ] {
            assert_eq!(tenant.check_tenancy(&source).is_ok(), allowed, "{source}");
            assert!(admin.check_tenancy(&source).is_ok());
        }
    }
}
