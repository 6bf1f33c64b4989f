use std::fmt;

use anyhow::{Result, bail};
use longeron_core::{Source, wire::Managed};
use longeron_kube::cluster::Key;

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

    /// Whoever may write a namespaced config chooses its server too, and so gets to see all that the config reads.
    pub(super) fn check_tenancy(&self, source: &Source) -> Result<()> {
        let Some(own) = self.key.namespace.as_deref() else { return Ok(()) };
        match source {
            Source::Secret(selector) | Source::ConfigMap(selector) if selector.namespace == own => Ok(()),
            _ => bail!(
                "a namespaced ProviderConfig may read only Secrets and ConfigMaps in its own namespace, not {source}: \
                 keep it in {own}, use a ClusterProviderConfig, or start the provider with --trust-namespaced-configs"
            ),
        }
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
