//! Adds and removes finalizers, both on a controller's own objects and on objects that it only uses.
//!
//! Every patch is guarded by the version that the caller saw. kube-runtime's `finalizer` wraps a whole reconcile, so it
//! cannot write a finalizer together with other fields, or put one on another object.
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use longeron_kube::internal::{cluster::{ApiError, Object, Store}, finalizers::{self, InUse}};
//! # async fn example(fleets: &Store, fleet: &Arc<Object>, secrets: &Store, secret: &Object) -> Result<(), ApiError> {
//! let in_use = InUse::shared("example.org/used-by", "fleets", "example.org/fleet-");
//! let fleet = finalizers::add(fleets, fleet, "example.org/fleet").await?;
//! in_use.add(secrets, secret, &["example.org/fleet-1"]).await?;
//!
//! // When the fleet is deleted:
//! if let Some(secret) = secrets.refresh(&secret.key()).await? {
//!     in_use.remove(secrets, &secret, &["example.org/fleet-1"]).await?;
//! }
//! finalizers::remove(fleets, &fleet, "example.org/fleet").await
//! # }
//! ```

use std::sync::Arc;

use longeron_core::wire::Meta;

use super::cluster::{ApiError, Metadata, Object, Store, Write};

/// The metadata that adds or removes `finalizer`, for a caller that writes other fields in the same patch.
pub fn metadata(object: &Meta, finalizer: &str, present: bool) -> Metadata {
    Metadata { finalizers: Some(object.finalizers_with(finalizer, present)), ..Metadata::default() }
}

/// Adds `finalizer` unless the object has it, and returns the object.
pub async fn add(store: &Store, object: &Arc<Object>, finalizer: &str) -> Result<Arc<Object>, ApiError> {
    if object.meta.has_finalizer(finalizer) {
        return Ok(object.clone());
    }
    store.patch(object, metadata(&object.meta, finalizer, true).patch(), Write::Plain).await
}

/// Removes `finalizer` if the object has it, and brings the cache up to date. An object that has gone is no error.
pub async fn remove(store: &Store, object: &Object, finalizer: &str) -> Result<(), ApiError> {
    if !object.meta.has_finalizer(finalizer) {
        return Ok(());
    }
    patch_and_refresh(store, object, metadata(&object.meta, finalizer, false)).await
}

/// The reply to the patch that removes the last finalizer still shows the object. So a GET updates the cache instead.
async fn patch_and_refresh(store: &Store, object: &Object, metadata: Metadata) -> Result<(), ApiError> {
    match store.api.patch(object, metadata.patch(), Write::Plain).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => store.refresh(&object.key()).await.map(drop),
    }
}

/// Finalizers on objects that a controller uses and does not own, such as the Secret that has its credential.
///
/// The object also gets a label. A watch on that label finds the finalizers again after their user has gone.
#[derive(Clone, Debug)]
pub struct InUse {
    label: String,
    value: &'static str,
    /// What the names of the finalizers begin with, or `None` if the only one is named like the label.
    prefix: Option<&'static str>,
}

impl InUse {
    /// One finalizer for all users, with an empty label of the same name.
    pub fn single(name: String) -> Self {
        Self { label: name, value: "", prefix: None }
    }

    /// One finalizer for each user, whose name begins with `prefix`. The label stays until the last is removed.
    pub fn shared(label: &str, value: &'static str, prefix: &'static str) -> Self {
        Self { label: label.into(), value, prefix: Some(prefix) }
    }

    /// The same finalizers, with this value for the label. An empty value stands for any.
    #[must_use]
    pub fn with_value(&self, value: &'static str) -> Self {
        Self { value, ..self.clone() }
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// Whether `finalizer` is one of these.
    pub fn includes(&self, finalizer: &str) -> bool {
        self.prefix.map_or(finalizer == self.label, |prefix| finalizer.starts_with(prefix))
    }

    /// Adds `finalizers` and the label, unless the object has them. With no `finalizers`, it only restores the label.
    pub async fn add(&self, store: &Store, object: &Object, finalizers: &[&str]) -> Result<(), ApiError> {
        let Some(metadata) = self.addition(&object.meta, finalizers) else { return Ok(()) };
        store.patch(object, metadata.patch(), Write::Plain).await.map(drop)
    }

    /// Removes `finalizers` in one patch, and brings the cache up to date. An object that has gone is no error.
    pub async fn remove(&self, store: &Store, object: &Object, finalizers: &[&str]) -> Result<(), ApiError> {
        patch_and_refresh(store, object, self.removal(&object.meta, finalizers)).await
    }

    fn addition(&self, object: &Meta, finalizers: &[&str]) -> Option<Metadata> {
        let missing = finalizers.iter().filter(|it| !object.has_finalizer(it)).map(|&it| it.to_owned());
        let all: Vec<_> = object.finalizers.iter().cloned().chain(missing).collect();
        let is_labelled = object.labels.get(&self.label).is_some_and(|it| self.value.is_empty() || it == self.value);
        let is_needed = all.iter().any(|it| self.includes(it)) && (all != object.finalizers || !is_labelled);
        is_needed.then(|| self.metadata(all))
    }

    fn removal(&self, object: &Meta, finalizers: &[&str]) -> Metadata {
        self.metadata(object.finalizers.iter().filter(|it| !finalizers.contains(&it.as_str())).cloned().collect())
    }

    fn metadata(&self, finalizers: Vec<String>) -> Metadata {
        let value = finalizers.iter().any(|it| self.includes(it)).then_some(self.value);
        Metadata { finalizers: Some(finalizers), ..Metadata::default() }.label(&self.label, value)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_label_comes_with_the_first_finalizer_and_goes_with_the_last() {
        let in_use = InUse::shared("by", "us", "us/");
        let meta = |finalizers: &[&str], labels| -> Meta {
            serde_json::from_value(json!({"finalizers": finalizers, "labels": labels})).unwrap()
        };
        let (bare, used) = (meta(&["other"], json!({})), meta(&["us/a", "other", "us/b"], json!({"by": "us"})));
        let patch =
            |finalizers: &[&str], label: Option<&str>| json!({"finalizers": finalizers, "labels": {"by": label}});
        assert_eq!(json!(in_use.addition(&bare, &["us/a"])), patch(&["other", "us/a"], Some("us")));
        assert_eq!(json!(in_use.addition(&meta(&["us/a"], json!({})), &[])), patch(&["us/a"], Some("us")));
        assert!(in_use.addition(&used, &["us/a"]).is_none() && in_use.addition(&bare, &[]).is_none());
        assert_eq!(json!(in_use.removal(&used, &["us/a"])), patch(&["other", "us/b"], Some("us")));
        assert_eq!(json!(in_use.removal(&used, &["us/a", "us/b"])), patch(&["other"], None));
    }
}
