//! Imitates the garbage collector, which the cluster lacks.

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::{DeleteParams, Preconditions};
use serde_json::{Value, json};

use crate::Cluster;
use crate::objects::Address;

impl Cluster {
    /// Does what the garbage collector would to the objects that now have the kinds and names of `objects`.
    ///
    /// An owner is gone if no object has its name, or that object has another UID. An object whose owners are
    /// all gone is deleted, and one that has another owner loses the stale references. This repeats until it deletes
    /// nothing more, without waiting for finalizers. Returns what it deleted.
    pub async fn collect_garbage(&self, objects: &[Value]) -> Result<Vec<Value>> {
        let mut deleted = Vec::new();
        loop {
            let before = deleted.len();
            for object in objects {
                deleted.extend(self.collect(&Address::of(object)?).await?);
            }
            if deleted.len() == before {
                return Ok(deleted);
            }
        }
    }

    async fn collect(&self, address: &Address<'_>) -> Result<Option<Value>> {
        let Address { api_version, kind, namespace, name } = *address;
        let Some(object) = self.get(api_version, kind, Some(namespace), name).await? else { return Ok(None) };
        let metadata: ObjectMeta = serde_json::from_value(object["metadata"].clone())?;
        let owners = metadata.owner_references.unwrap_or_default();
        let mut present = Vec::new();
        for owner in &owners {
            if self.has_owner(owner, namespace).await? {
                present.push(owner);
            }
        }
        if present.len() == owners.len() || metadata.deletion_timestamp.is_some() {
            return Ok(None);
        }
        if !present.is_empty() {
            let patch = json!({"metadata": {"uid": metadata.uid, "ownerReferences": present}});
            return self.patch(api_version, kind, Some(namespace), name, patch).await.map(|_| None);
        }
        let same_object = Preconditions { uid: metadata.uid, resource_version: None };
        let requests = self.admin.resource(api_version, kind).await?.within(Some(namespace));
        let request = requests.delete(name, &DeleteParams::background().preconditions(same_object))?;
        let reply = self.admin.send_unless(&[404, 409], request).await;
        Ok(reply.with_context(|| format!("cannot collect {kind} {name}"))?.map(|_| object))
    }

    async fn has_owner(&self, owner: &OwnerReference, namespace: &str) -> Result<bool> {
        let found = self.get(&owner.api_version, &owner.kind, Some(namespace), &owner.name).await?;
        Ok(found.is_some_and(|it| it["metadata"]["uid"] == owner.uid))
    }
}
