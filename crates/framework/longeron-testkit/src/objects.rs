//! Reads and writes objects of any kind, as JSON.

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams};
use kube::core::Request;
use serde_json::{Value, json};

use crate::Cluster;

const FIELD_MANAGER: &str = "longeron-testkit";

/// Objects of any kind.
///
/// A cluster-scoped kind ignores `namespace`, so one test can cover both scopes. A kind that the API server does not
/// serve is an error, and so is any refusal, whose message is in the error's text.
impl Cluster {
    /// Applies each document in `yaml` in order, server-side, and stops at the first refusal.
    ///
    /// Unknown fields are refused, and conflicts with other field managers are overridden. A namespaced object that
    /// names no namespace goes in `default`. A CRD is served before the next document is applied.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        for object in documents(yaml)? {
            self.apply_object(&object).await?;
            if object["kind"] == "CustomResourceDefinition" {
                self.await_served(Address::of(&object)?.name).await?;
            }
        }
        Ok(())
    }

    /// Asks for each object in `yaml` to be deleted, as [`remove`](Self::remove) does.
    pub async fn delete(&self, yaml: &str) -> Result<()> {
        for object in documents(yaml)? {
            let Address { api_version, kind, namespace, name } = Address::of(&object)?;
            self.remove(api_version, kind, Some(namespace), name).await?;
        }
        Ok(())
    }

    /// Creates a namespace named `prefix` plus a random suffix, and returns its name.
    pub async fn namespace(&self, prefix: &str) -> Result<String> {
        let namespace = json!({"metadata": {"generateName": format!("{prefix}-")}});
        let created = self.admin.post("/api/v1/namespaces", &namespace).await?;
        Ok(text(&created, "/metadata/name")?.to_owned())
    }

    /// Reads an object, or returns `None` if it does not exist.
    pub async fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Value>> {
        let request = self.requests_for(api_version, kind, namespace).await?.get(name, &GetParams::default())?;
        self.admin.send_opt(request).await
    }

    /// Lists the objects in one namespace, or with `None` in all of them.
    pub async fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Vec<Value>> {
        let request = self.admin.resource(api_version, kind).await?.within(namespace).list(&ListParams::default())?;
        let Value::Array(mut items) = self.admin.send(request).await?["items"].take() else {
            bail!("the list of {kind} has no items");
        };
        // Built-in kinds leave these out of a list, and an item should equal what `get` returns.
        for item in &mut items {
            item["apiVersion"] = api_version.into();
            item["kind"] = kind.into();
        }
        Ok(items)
    }

    /// Applies a JSON merge patch and returns the result. Unknown fields are refused.
    pub async fn patch(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
        merge_patch: Value,
    ) -> Result<Value> {
        let requests = self.requests_for(api_version, kind, namespace).await?;
        self.admin.send(requests.patch(name, &strict(), &Patch::Merge(merge_patch))?).await
    }

    /// Like [`patch`](Self::patch), on the status subresource. The patch has the form `{"status": {..}}`.
    pub async fn patch_status(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
        merge_patch: Value,
    ) -> Result<Value> {
        let requests = self.requests_for(api_version, kind, namespace).await?;
        self.admin.send(requests.patch_subresource("status", name, &strict(), &Patch::Merge(merge_patch))?).await
    }

    /// Asks for an object to be deleted, without waiting for its finalizers. One that is already gone is no error.
    pub async fn remove(&self, api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Result<()> {
        // Any other propagation policy would wait for a garbage collector, and there is none.
        let request =
            self.requests_for(api_version, kind, namespace).await?.delete(name, &DeleteParams::background())?;
        self.admin.send_opt(request).await.map(drop)
    }

    pub(crate) async fn apply_object(&self, object: &Value) -> Result<()> {
        let Address { api_version, kind, namespace, name } = Address::of(object)?;
        let requests = self.requests_for(api_version, kind, Some(namespace)).await?;
        let request = requests.patch(name, &strict().force(), &Patch::Apply(object))?;
        // One message and no chain, so that the refusal shows however the error is printed.
        self.admin.send(request).await.map(drop).map_err(|error| anyhow!("cannot apply {kind} {name}: {error:#}"))
    }

    async fn requests_for(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Request> {
        let resource = self.admin.resource(api_version, kind).await?;
        // The API server would say "not found", and a check that something is gone would pass by mistake.
        ensure!(namespace.is_some() || !resource.namespaced, "{kind} is namespaced, but no namespace was given");
        Ok(resource.within(namespace))
    }
}

/// Which object a manifest describes.
pub(crate) struct Address<'a> {
    pub(crate) api_version: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
}

impl<'a> Address<'a> {
    pub(crate) fn of(object: &'a Value) -> Result<Self> {
        Ok(Self {
            api_version: text(object, "/apiVersion")?,
            kind: text(object, "/kind")?,
            namespace: text(object, "/metadata/namespace").unwrap_or("default"),
            name: text(object, "/metadata/name")?,
        })
    }
}

fn documents(yaml: &str) -> Result<Vec<Value>> {
    let all: Vec<Value> = serde_saphyr::from_multiple(yaml).map_err(|error| anyhow!("invalid YAML: {error}"))?;
    Ok(all.into_iter().filter(|document| !document.is_null()).collect())
}

fn text<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    object.pointer(pointer).and_then(Value::as_str).with_context(|| format!("an object has no string at {pointer}"))
}

fn strict() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER).validation_strict()
}
