//! Backs objects up, and restores them as Velero or `kubectl apply` does.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::Cluster;
use crate::objects::Address;

/// The metadata that a restore never keeps: Velero removes it, and the API server overwrites it.
const SERVER_METADATA: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];

/// What Velero restores first, in this order. All other resources follow in alphabetical order.
const VELERO_PRIORITIES: [&str; 11] = [
    "customresourcedefinitions.apiextensions.k8s.io",
    "namespaces",
    "clusterroles.rbac.authorization.k8s.io",
    "roles.rbac.authorization.k8s.io",
    "serviceaccounts",
    "clusterrolebindings.rbac.authorization.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
    "secrets",
    "configmaps",
    "pods",
    "services",
];

/// How objects are put back. Either way they get new UIDs, lose their status and keep their finalizers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Restore {
    /// As Velero does by default. It removes owner references, adds two labels, and leaves out finished pods and
    /// objects that were being deleted.
    Velero,
    /// As `kubectl apply` does with the output of `kubectl get -o yaml`. Owner references stay, with UIDs that no
    /// longer exist, so follow it with [`Cluster::collect_garbage`].
    Apply,
}

/// Copies of objects, in the order in which they will be restored. That starts out as Velero's order.
///
/// ```no_run
/// use longeron_testkit::{Backup, Cluster, Restore};
///
/// # async fn example(cluster: &Cluster) -> anyhow::Result<()> {
/// let backup = Backup::take(cluster, &[("v1", "Secret"), ("example.org/v1", "Bucket")], Some("team")).await?;
/// cluster.lose(backup.objects()).await?;
///
/// let (buckets, secrets) = backup.clone().partition(|object| object["kind"] == "Bucket");
/// buckets.restore(cluster, Restore::Apply).await?;
/// secrets.restore(cluster, Restore::Apply).await?;
/// cluster.collect_garbage(backup.objects()).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Backup {
    objects: Vec<Value>,
}

impl Backup {
    /// Copies every object of `kinds`, each an API version and a kind, in one namespace or with `None` in all.
    ///
    /// A cluster-scoped kind ignores `namespace`. On a shared cluster, [`partition`](Self::partition) the result.
    pub async fn take(cluster: &Cluster, kinds: &[(&str, &str)], namespace: Option<&str>) -> Result<Self> {
        let mut objects = Vec::new();
        for (api_version, kind) in kinds {
            objects.extend(cluster.list(api_version, kind, namespace).await?);
        }
        Self::of(cluster, objects).await
    }

    /// Makes a backup of objects that were read from `cluster`.
    pub async fn of(cluster: &Cluster, objects: impl IntoIterator<Item = Value>) -> Result<Self> {
        let mut ranked = Vec::new();
        for object in objects {
            let Address { api_version, kind, namespace, name } = Address::of(&object)?;
            let resource = cluster.admin.resource(api_version, kind).await?.qualified_name();
            let priority = VELERO_PRIORITIES.iter().position(|it| *it == resource).unwrap_or(usize::MAX);
            ranked.push(((priority, resource, namespace.to_owned(), name.to_owned()), object));
        }
        ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(Self { objects: ranked.into_iter().map(|(_, object)| object).collect() })
    }

    /// The objects as they were read.
    pub fn objects(&self) -> &[Value] {
        &self.objects
    }

    /// The same objects in the opposite order.
    pub fn reversed(mut self) -> Self {
        self.objects.reverse();
        self
    }

    /// Splits it into the objects that `select` accepts and the rest, to restore them at different times.
    pub fn partition(self, select: impl Fn(&Value) -> bool) -> (Self, Self) {
        let (selected, rest) = self.objects.into_iter().partition(select);
        (Self { objects: selected }, Self { objects: rest })
    }

    /// Creates the objects one after another, and returns those that it left out because their names were taken.
    ///
    /// Neither tool changes such an object: Velero warns, and `kubectl apply` reports a conflict and goes on.
    pub async fn restore(&self, cluster: &Cluster, how: Restore) -> Result<Vec<Value>> {
        let mut taken = Vec::new();
        for object in &self.objects {
            let manifest = match how {
                Restore::Velero if is_left_out_by_velero(object) => continue,
                Restore::Velero => as_velero_restores(object.clone()),
                Restore::Apply => as_kubectl_applies(object.clone()),
            };
            let Address { api_version, kind, namespace, name } = Address::of(object)?;
            let requests = cluster.admin.resource(api_version, kind).await?.within(Some(namespace));
            let created = cluster.admin.create(&requests.url_path, &manifest).await;
            if created.with_context(|| format!("cannot restore {kind} {name}"))?.is_none() {
                taken.push(object.clone());
            }
        }
        Ok(taken)
    }
}

/// Shows only kinds and names, since a backup holds Secrets.
impl std::fmt::Debug for Backup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = self.objects.iter().flat_map(Address::of).map(|it| format!("{} {}", it.kind, it.name));
        f.debug_list().entries(names).finish()
    }
}

fn is_left_out_by_velero(object: &Value) -> bool {
    let finished =
        object["kind"] == "Pod" && matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    finished || object["metadata"]["deletionTimestamp"].is_string()
}

fn as_velero_restores(mut object: Value) -> Value {
    remove(&mut object, &["status"]);
    remove(&mut object["metadata"], &SERVER_METADATA);
    remove(&mut object["metadata"], &["generateName", "ownerReferences"]);
    object["metadata"]["labels"]["velero.io/backup-name"] = json!("backup");
    object["metadata"]["labels"]["velero.io/restore-name"] = json!("restore");
    if object["kind"] == "Pod" {
        remove(&mut object["spec"], &["nodeName", "priority"]);
    }
    object
}

fn as_kubectl_applies(mut object: Value) -> Value {
    const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
    // `kubectl get` leaves managed fields out.
    remove(&mut object["metadata"], &["managedFields"]);
    remove(&mut object["metadata"]["annotations"], &[LAST_APPLIED]);
    object["metadata"]["annotations"][LAST_APPLIED] = format!("{object}\n").into();
    remove(&mut object["metadata"], &SERVER_METADATA);
    object
}

fn remove(map: &mut Value, keys: &[&str]) {
    if let Some(map) = map.as_object_mut() {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
