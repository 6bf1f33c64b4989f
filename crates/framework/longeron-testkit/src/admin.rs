//! The cluster's own connection to its API server.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;
use kube::core::Status;
use serde_json::Value;
use tokio::runtime::{self, Handle, Runtime};
use tokio::time::timeout;

use crate::access::Access;

const REQUEST_DEADLINE: Duration = Duration::from_secs(60);

type Request = http::Request<Vec<u8>>;

/// An administrator's client that any runtime may use.
///
/// A pooled connection dies with the runtime that opened it, and every `#[tokio::test]` has its own. So requests run
/// on a private one, and the pool lasts as long as the cluster.
pub(crate) struct Admin {
    client: Client,
    handle: Handle,
    runtime: Option<Runtime>,
    /// The discovery cache, by API version and kind.
    resources: Mutex<HashMap<(String, String), Resource>>,
}

/// Where the objects of one kind are served.
#[derive(Clone)]
pub(crate) struct Resource {
    root: String,
    /// Empty for the core group.
    group: String,
    plural: String,
    pub(crate) namespaced: bool,
}

impl Resource {
    /// Builds requests for the objects in `namespace`, which a cluster-scoped kind ignores.
    pub(crate) fn within(&self, namespace: Option<&str>) -> kube::core::Request {
        let Self { root, plural, namespaced, .. } = self;
        kube::core::Request::new(match namespace {
            Some(namespace) if *namespaced => format!("{root}/namespaces/{namespace}/{plural}"),
            _ => format!("{root}/{plural}"),
        })
    }

    /// Such as `secrets` or `buckets.example.org`.
    pub(crate) fn qualified_name(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    /// Where etcd keeps an object: a custom resource's key has its group, and a built-in one's does not.
    pub(crate) fn storage_key(&self, namespace: &str, name: &str) -> String {
        let Self { group, plural, namespaced, .. } = self;
        let path = if *namespaced { format!("{plural}/{namespace}/{name}") } else { format!("{plural}/{name}") };
        let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
        if is_built_in { format!("/registry/{path}") } else { format!("/registry/{group}/{path}") }
    }
}

impl Admin {
    pub(crate) fn new(access: &Access) -> Result<Self> {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let handle = runtime.handle().clone();
        let _entered = handle.enter();
        match access.client() {
            Ok(client) => {
                Ok(Self { client, handle: handle.clone(), runtime: Some(runtime), resources: Mutex::default() })
            }
            Err(error) => {
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    /// Returns the reply. A refusal is an error whose text is the API server's message.
    pub(crate) async fn send(&self, request: Request) -> Result<Value> {
        match self.exchange(request).await? {
            Ok(body) => Ok(serde_json::from_str(&body)?),
            Err(status) => bail!("{}", status.message),
        }
    }

    /// Like [`send`](Self::send), but "not found" is `None`.
    pub(crate) async fn send_opt(&self, request: Request) -> Result<Option<Value>> {
        self.send_unless(&[404], request).await
    }

    /// Like [`send`](Self::send), but a refusal with one of `codes` is `None`.
    pub(crate) async fn send_unless(&self, codes: &[u16], request: Request) -> Result<Option<Value>> {
        match self.exchange(request).await? {
            Ok(body) => Ok(Some(serde_json::from_str(&body)?)),
            Err(status) if codes.contains(&status.code) => Ok(None),
            Err(status) => bail!("{}", status.message),
        }
    }

    pub(crate) async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.send(post(path, body)?).await
    }

    /// Like [`post`](Self::post), but "already exists" is `None`.
    pub(crate) async fn create(&self, path: &str, body: &Value) -> Result<Option<Value>> {
        self.send_unless(&[409], post(path, body)?).await
    }

    pub(crate) async fn is_ok(&self, path: &str) -> bool {
        let Ok(request) = get(path) else { return false };
        matches!(self.exchange(request).await, Ok(Ok(_)))
    }

    /// Looks a kind up, asking the API server only about one not seen before.
    pub(crate) async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        let known = self.resources().get(&(api_version.to_owned(), kind.to_owned())).cloned();
        match known {
            Some(resource) => Ok(resource),
            None => self.discover(api_version, kind).await,
        }
    }

    /// Looks a kind up in the API server's discovery, and caches the result.
    pub(crate) async fn discover(&self, api_version: &str, kind: &str) -> Result<Resource> {
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let unknown = || format!("the API server has no kind {kind} in {api_version}; is its CRD installed?");
        let list: APIResourceList = serde_json::from_value(self.send_opt(get(&root)?).await?.with_context(unknown)?)?;
        // Subresources are listed under their parent's kind too.
        let found = list.resources.into_iter().find(|r| r.kind == kind && !r.name.contains('/'));
        let found = found.with_context(unknown)?;
        let group = api_version.split_once('/').map_or("", |(group, _)| group).to_owned();
        let resource = Resource { root, group, plural: found.name, namespaced: found.namespaced };
        self.resources().insert((api_version.to_owned(), kind.to_owned()), resource.clone());
        Ok(resource)
    }

    /// The outer error means that the API server did not answer, and the inner one that it refused the request.
    async fn exchange(&self, request: Request) -> Result<Result<String, Box<Status>>> {
        let client = self.client.clone();
        let task = self.handle.spawn(async move { timeout(REQUEST_DEADLINE, client.request_text(request)).await });
        match task.await?.context("the API server did not answer")? {
            Ok(body) => Ok(Ok(body)),
            Err(kube::Error::Api(status)) => Ok(Err(status)),
            Err(error) => Err(error).context("cannot reach the API server"),
        }
    }

    fn resources(&self) -> MutexGuard<'_, HashMap<(String, String), Resource>> {
        self.resources.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Admin {
    fn drop(&mut self) {
        // A plain drop blocks, which Tokio forbids inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn get(path: &str) -> Result<Request> {
    Ok(http::Request::get(path).body(Vec::new())?)
}

fn post(path: &str, body: &Value) -> Result<Request> {
    let request = http::Request::post(path).header(http::header::CONTENT_TYPE, "application/json");
    Ok(request.body(serde_json::to_vec(body)?)?)
}
