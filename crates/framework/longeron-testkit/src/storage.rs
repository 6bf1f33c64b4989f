//! Changes the cluster's own etcd, for what the API does not allow.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::Cluster;
use crate::objects::Address;

/// The most operations that etcd takes in one transaction.
const TRANSACTION_LIMIT: usize = 128;

impl Cluster {
    /// Makes the objects that have the kinds and names of `objects` vanish, up to 128 of them at the same instant.
    ///
    /// No finalizer runs and admission is not asked, so this is safe while controllers are running. Their watches
    /// report the objects as deleted. One that is already gone is no error.
    pub async fn lose(&self, objects: &[Value]) -> Result<()> {
        let mut deletions = Vec::new();
        for object in objects {
            deletions.push(json!({"requestDeleteRange": {"key": self.storage_key(object).await?}}));
        }
        self.transact(&deletions).await?;
        for object in objects {
            // This compares UIDs, since a controller may already have recreated the object.
            ensure!(!self.has(object).await?, "a {} is not stored where it was expected", object["kind"]);
        }
        Ok(())
    }

    /// Stores `objects` exactly as they are, with their UIDs, creation times and status, as a snapshot of etcd would.
    ///
    /// Use it to load what an earlier release stored. Nothing is validated, and existing objects are overwritten.
    pub async fn load(&self, objects: &[Value]) -> Result<()> {
        let mut puts = Vec::new();
        for object in objects {
            let mut stored = object.clone();
            stored["metadata"].as_object_mut().and_then(|metadata| metadata.remove("resourceVersion"));
            let value = BASE64_STANDARD.encode(stored.to_string());
            puts.push(json!({"requestPut": {"key": self.storage_key(object).await?, "value": value}}));
        }
        self.transact(&puts).await?;
        for object in objects {
            ensure!(self.has(object).await?, "a {} is not stored where it was expected", object["kind"]);
        }
        Ok(())
    }

    /// The object's key, in base64 as etcd's JSON API requires.
    async fn storage_key(&self, object: &Value) -> Result<String> {
        let Address { api_version, kind, namespace, name } = Address::of(object)?;
        Ok(BASE64_STANDARD.encode(self.admin.resource(api_version, kind).await?.storage_key(namespace, name)))
    }

    async fn transact(&self, operations: &[Value]) -> Result<()> {
        let mut config = kube::Config::new(self.etcd_url.parse()?);
        config.root_cert = Some(Vec::new());
        let etcd = kube::Client::try_from(config)?;
        for operations in operations.chunks(TRANSACTION_LIMIT) {
            let body = serde_json::to_vec(&json!({"success": operations}))?;
            etcd.request_text(http::Request::post("/v3/kv/txn").body(body)?).await.context("cannot write to etcd")?;
        }
        Ok(())
    }

    /// Whether the API server has an object with this one's name and UID.
    async fn has(&self, object: &Value) -> Result<bool> {
        let Address { api_version, kind, namespace, name } = Address::of(object)?;
        let found = self.get(api_version, kind, Some(namespace), name).await?;
        Ok(found.is_some_and(|found| found["metadata"]["uid"] == object["metadata"]["uid"]))
    }
}
