//! Removes objects from the cluster's own etcd, as the loss of a cluster would.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::Cluster;
use crate::objects::Address;

/// The most operations that etcd takes in one transaction.
const TRANSACTION_LIMIT: usize = 128;

impl Cluster {
    /// Makes the objects that have the kinds and names of `objects` vanish, up to 64 of them at the same instant.
    ///
    /// No finalizer runs and admission is not asked, so this is safe while controllers are running. Their watches
    /// report the objects as deleted. One that is already gone is no error.
    pub async fn lose(&self, objects: &[Value]) -> Result<()> {
        let mut deletions = Vec::new();
        for object in objects {
            let Address { api_version, kind, namespace, name } = Address::of(object)?;
            let keys = self.admin.resource(api_version, kind).await?.storage_keys(namespace, name);
            deletions.extend(keys.map(|key| json!({"requestDeleteRange": {"key": BASE64_STANDARD.encode(key)}})));
        }
        let mut config = kube::Config::new(self.etcd_url.parse()?);
        config.root_cert = Some(Vec::new());
        let etcd = kube::Client::try_from(config)?;
        for deletions in deletions.chunks(TRANSACTION_LIMIT) {
            let request =
                http::Request::post("/v3/kv/txn").body(serde_json::to_vec(&json!({"success": deletions}))?)?;
            etcd.request_text(request).await.context("cannot delete from etcd")?;
        }
        for object in objects {
            let Address { api_version, kind, namespace, name } = Address::of(object)?;
            // A controller may have made another by now.
            let now = self.get(api_version, kind, Some(namespace), name).await?;
            let is_gone = now.is_none_or(|now| now["metadata"]["uid"] != object["metadata"]["uid"]);
            ensure!(is_gone, "{kind} {name} is not stored where it was expected");
        }
        Ok(())
    }
}
