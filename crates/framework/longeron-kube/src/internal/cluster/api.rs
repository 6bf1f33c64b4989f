use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Request, header::ACCEPT_ENCODING};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::client::Body;
use kube::core::{
    ApiResource, DynamicObject, GroupVersionKind, Resource,
    params::{
        DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy,
        ValidationDirective, WatchParams,
    },
    request,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use tokio::time::{sleep, timeout};

use super::{
    ApiError, Filter, Gone, Key, Live, Object,
    pager::Pager,
    request::{DEADLINE, send},
};

/// Twice as long as the API server itself works on a request, by default.
const PAGE_DEADLINE: Duration = Duration::from_secs(120);
/// How long a page may take before a second request is sent beside the first, whose connection may be dead.
const PAGE_PATIENCE: Duration = Duration::from_secs(30);
/// Small, because a page is held in memory with its `managedFields`.
pub(super) const PAGE: u32 = 200;
/// A generated name has up to 63 characters, of which a dash and a random suffix take the rest.
const MAX_STEM: usize = 57;
const SUFFIX: usize = 5;
const FIELD_MANAGER: &str = "longeron";

/// A request as kube's builder returns it.
pub(super) type Built = Result<Request<Vec<u8>>, request::Error>;

pub fn resource(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// `group/version, Kind=Name`, as in the labels of Crossplane's metrics.
pub fn gvk(kind: &ApiResource) -> String {
    format!("{}, Kind={}", kind.api_version, kind.kind)
}

/// How to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Plain,
    DryRun,
    /// The write is refused if it has a field that the kind lacks.
    Strict,
    Status,
    /// The write is made under this field manager.
    As(&'static str),
}

impl Write {
    fn params(self) -> PatchParams {
        PatchParams {
            dry_run: self == Self::DryRun,
            force: false,
            field_manager: Some(if let Self::As(manager) = self { manager } else { FIELD_MANAGER }.into()),
            field_validation: (self == Self::Strict).then_some(ValidationDirective::Strict),
        }
    }
}

pub(super) struct Page {
    pub(super) items: Vec<Object>,
    pub(super) version: String,
    pub(super) next: Option<String>,
}

/// One kind's endpoints. Every call has a deadline.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub resource: Arc<ApiResource>,
    /// Whether reads leave out all but metadata.
    metadata_only: bool,
    deadline: Duration,
}

impl Api {
    pub fn new(client: &kube::Client, resource: ApiResource) -> Self {
        Self { client: client.clone(), resource: Arc::new(resource), metadata_only: false, deadline: DEADLINE }
    }

    /// The kind of a `k8s-openapi` type.
    pub fn of<K: Resource<DynamicType = ()>>(client: &kube::Client) -> Self {
        Self::new(client, ApiResource::erase::<K>(&()))
    }

    /// A kind of the core group.
    pub fn core(client: &kube::Client, kind: &str) -> Self {
        Self::new(client, resource("", "v1", kind, &format!("{}s", kind.to_lowercase())))
    }

    /// Custom resource definitions.
    pub fn crds(client: &kube::Client) -> Self {
        Self::of::<CustomResourceDefinition>(client)
    }

    /// Makes reads leave out all but metadata.
    #[must_use]
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub(super) fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// Another kind in the same cluster.
    pub fn sibling(&self, resource: ApiResource) -> Self {
        Self::new(&self.client, resource)
    }

    /// Reads one object. A kind that is not served is an error, since the object may still exist.
    pub async fn lookup(&self, key: &Key) -> Result<Live<Object>, ApiError> {
        match self.object(Some(key), self.get_request(key)?).await {
            Err(error) if error.is_not_found() => Ok(Live::Gone(Gone::new(&self.resource, key))),
            result => result.map(Live::Found),
        }
    }

    /// As [`lookup`](Self::lookup), for a caller that needs no evidence.
    pub async fn get(&self, key: &Key) -> Result<Option<Object>, ApiError> {
        self.lookup(key).await.map(Live::found)
    }

    /// Whether `error` came about because the kind has no CRD, as opposed to one that is not served for the moment.
    pub async fn is_uninstalled(&self, error: &ApiError) -> Result<bool, ApiError> {
        Ok(error.is_not_served() && !self.resource.group.is_empty() && !self.has_crd().await?)
    }

    /// Whether discovery, which needs no right, lists the kind. It must not be of the core group.
    pub async fn is_discoverable(&self) -> Result<bool, ApiError> {
        match self.client.list_api_group_resources(&self.resource.api_version).await.map_err(ApiError::from) {
            Err(error) if error.code == Some(404) => Ok(false),
            listed => Ok(listed?.resources.iter().any(|it| it.kind == self.resource.kind)),
        }
    }

    pub async fn has_crd(&self) -> Result<bool, ApiError> {
        Ok(!self.own_crd().await?.items.is_empty())
    }

    /// Such as `secrets` or `runners.example.org`. It is also the name of the kind's CRD, if it has one.
    pub fn name(&self) -> String {
        format!("{}.{}", self.resource.plural, self.resource.group).trim_end_matches('.').into()
    }

    /// What to list or watch to see the kind's CRD. Controllers may list and watch CRDs, but not all may get one.
    pub(super) fn own_crd_source(&self) -> (Self, ListParams) {
        let crds = Self { deadline: self.deadline, ..Self::crds(&self.client).metadata_only() };
        (crds, ListParams::default().fields(&format!("metadata.name={}", self.name())))
    }

    /// A live list of the kind's CRD.
    pub(super) async fn own_crd(&self) -> Result<Page, ApiError> {
        let (crds, selector) = self.own_crd_source();
        crds.fetch_page(None, &selector.limit(PAGE)).await
    }

    /// The latest version in etcd, from the shortest list that the rights for `filter` allow.
    pub(super) async fn latest_version(&self, filter: &Filter) -> Result<String, ApiError> {
        // A label selector would make the server search for a match.
        let selector = ListParams { label_selector: None, ..filter.selector() }.limit(1);
        Ok(self.clone().metadata_only().fetch_page(filter.namespace(), &selector).await?.version)
    }

    /// Reads the object as a `T`, which may have fields that [`Object`] leaves out. A missing object is an error.
    pub async fn get_as<T: DeserializeOwned>(&self, key: &Key) -> Result<T, ApiError> {
        serde_json::from_str(&self.send(Some(key), self.get_request(key)?).await?).map_err(ApiError::undecodable)
    }

    /// Creates an object. It fills in `apiVersion`, `kind` and the name.
    pub async fn create(&self, key: &Key, body: impl Serialize, how: Write) -> Result<Object, ApiError> {
        let mut body = encode(body)?;
        body["metadata"]["name"] = json!(key.name);
        self.post(key.namespace.as_deref(), body, how).await
    }

    /// Has the API server validate `body` and pick a free name that starts with `stem`. Nothing is stored.
    pub async fn propose(&self, namespace: Option<&str>, stem: &str, body: impl Serialize) -> Result<String, ApiError> {
        let mut body = encode(body)?;
        // The server refuses a prefix that ends in a dot, and cuts a long one without looking.
        let prefix = format!("{}-", stem[..stem.floor_char_boundary(MAX_STEM)].trim_end_matches(['.', '-']));
        body["metadata"]["generateName"] = json!(prefix);
        match self.post(namespace, body, Write::DryRun).await {
            Ok(object) => Ok(object.meta.name),
            Err(error) => {
                let message = mask_suffixes(&error.message, &prefix);
                Err(error.with_message(message))
            }
        }
    }

    /// Creates an object from a body that has its own name, or needs none.
    pub async fn post(&self, namespace: Option<&str>, body: impl Serialize, how: Write) -> Result<Object, ApiError> {
        let mut body = encode(body)?;
        body["apiVersion"] = json!(self.resource.api_version);
        body["kind"] = json!(self.resource.kind);
        let PatchParams { dry_run, field_manager, .. } = how.params();
        let request = self.requests(namespace)?.create(&PostParams { dry_run, field_manager }, body.to_string().into());
        self.object(None, if how == Write::Strict { request.and_then(strict) } else { request }).await
    }

    /// Sends a JSON merge patch, which conflicts unless the object is still as in `seen`.
    pub async fn patch(&self, seen: &Object, body: impl Serialize, how: Write) -> Result<Object, ApiError> {
        let (key, mut body) = (seen.key(), encode(body)?);
        body["metadata"]["resourceVersion"] = json!(seen.meta.resource_version);
        let (requests, name) = (self.requests(key.namespace.as_deref())?, segment(&key.name)?);
        let request = match how {
            Write::Status => requests.patch_subresource("status", name, &how.params(), &Patch::Merge(body)),
            _ => requests.patch(name, &how.params(), &Patch::Merge(body)),
        };
        self.object(Some(&key), request).await
    }

    /// Deletes the object if it is still as in `seen`. One that is already gone is no error.
    pub async fn delete(&self, seen: &Object) -> Result<(), ApiError> {
        self.delete_with(seen, None).await
    }

    /// As [`delete`](Self::delete), with a propagation policy.
    pub async fn delete_with(&self, seen: &Object, policy: Option<PropagationPolicy>) -> Result<(), ApiError> {
        let (key, uid) = (seen.key(), Some(seen.meta.uid.to_string()));
        let preconditions = Some(Preconditions { uid, resource_version: Some(seen.meta.resource_version.clone()) });
        let params = DeleteParams { preconditions, propagation_policy: policy, ..DeleteParams::default() };
        match self.send(Some(&key), self.requests(key.namespace.as_deref())?.delete(segment(&key.name)?, &params)).await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Every object that the label selector matches.
    pub async fn list(&self, namespace: Option<&str>, labels: &str) -> Result<Vec<Object>, ApiError> {
        let mut all = Vec::new();
        self.for_each(namespace, labels, |object| all.push(object)).await?;
        Ok(all)
    }

    /// As [`list`](Self::list), with only one page in memory at a time.
    pub async fn for_each(
        &self,
        namespace: Option<&str>,
        labels: &str,
        mut visit: impl FnMut(Object),
    ) -> Result<(), ApiError> {
        let label_selector = (!labels.is_empty()).then(|| labels.into());
        let selector = ListParams { label_selector, ..ListParams::default() };
        let mut pager = Pager::new(self, namespace, &selector, PAGE);
        while let Some(page) = pager.next().await? {
            page.items.into_iter().for_each(&mut visit);
        }
        Ok(())
    }

    /// One page of a list. It waits for a slow server, and gets past a dead connection.
    pub(super) async fn page(
        &self,
        namespace: Option<&str>,
        selector: &ListParams,
        limit: u32,
        next: Option<String>,
    ) -> Result<Page, ApiError> {
        let api = self.with_deadline(PAGE_DEADLINE);
        let params = ListParams { limit: Some(limit), continue_token: next, ..selector.clone() };
        let second = async {
            sleep(PAGE_PATIENCE).await;
            loop {
                match timeout(PAGE_PATIENCE, api.fetch_page(namespace, &params)).await {
                    Ok(Ok(page)) => return page,
                    // The first request may still succeed.
                    Ok(Err(_)) => sleep(PAGE_PATIENCE).await,
                    Err(_) => {}
                }
            }
        };
        tokio::select! {
            biased;
            first = api.fetch_page(namespace, &params) => first,
            page = Box::pin(second) => Ok(page),
        }
    }

    async fn fetch_page(&self, namespace: Option<&str>, params: &ListParams) -> Result<Page, ApiError> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let requests = self.requests(namespace)?;
        let request = if self.metadata_only { requests.list_metadata(params) } else { requests.list(params) };
        let text = self.send(None, request).await?;
        let List { metadata, items } = serde_json::from_str(&text).map_err(ApiError::undecodable)?;
        let items = items.into_iter().flatten().map(|item| Object::parse(item.get()));
        Ok(Page {
            items: items.collect::<Result<_, _>>().map_err(ApiError::undecodable)?,
            version: metadata.resource_version.unwrap_or_default(),
            next: metadata.continue_.filter(|next| !next.is_empty()),
        })
    }

    /// Starts a watch, which yields a JSON line per event and which the server ends after `length`.
    pub(super) async fn watch(
        &self,
        namespace: Option<&str>,
        selector: &ListParams,
        version: &str,
        length: Duration,
    ) -> Result<Body, ApiError> {
        let ListParams { label_selector, field_selector, .. } = selector.clone();
        let timeout = length.as_secs().try_into().ok();
        let params =
            WatchParams { label_selector, field_selector, timeout, bookmarks: true, send_initial_events: false };
        let requests = self.requests(namespace)?;
        let request = if self.metadata_only {
            requests.watch_metadata(&params, version)
        } else {
            requests.watch(&params, version)
        };
        let mut request = request.map_err(unbuildable)?;
        // A client with kube's feature `gzip` would decode only the first event of a compressed watch.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        self.call(None, request, |body| std::future::ready(Ok(body))).await
    }

    async fn object(&self, key: Option<&Key>, request: Built) -> Result<Object, ApiError> {
        Object::parse(&self.send(key, request).await?).map_err(ApiError::undecodable)
    }

    // `kube::Api` and `Client::request` log the body of a reply that they cannot decode, which may be a Secret.
    pub(super) async fn send(&self, key: Option<&Key>, request: Built) -> Result<String, ApiError> {
        let bytes = self.call(key, request.map_err(unbuildable)?, Body::collect_bytes).await?;
        Ok(String::from_utf8(bytes.into()).map_err(kube::Error::FromUtf8)?)
    }

    /// Makes a request about the kind, or about its object `key`.
    async fn call<T, F: Future<Output = kube::Result<T>>>(
        &self,
        key: Option<&Key>,
        request: Request<Vec<u8>>,
        read: fn(Body) -> F,
    ) -> Result<T, ApiError> {
        // Boxed, since this future would otherwise be part of every caller's, many times over.
        let reply = Box::pin(send(&self.client, request, self.deadline, read)).await?;
        reply.map_err(|error| ApiError::about(error, &self.resource, key))
    }

    pub(super) fn requests(&self, namespace: Option<&str>) -> Result<request::Request, ApiError> {
        Ok(request::Request::new(DynamicObject::url_path(&self.resource, namespace.map(segment).transpose()?)))
    }

    fn get_request(&self, key: &Key) -> Result<Built, ApiError> {
        let (requests, name, params) =
            (self.requests(key.namespace.as_deref())?, segment(&key.name)?, GetParams::default());
        Ok(if self.metadata_only { requests.get_metadata(name, &params) } else { requests.get(name, &params) })
    }
}

/// Whether an object can have this name.
pub fn is_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let label = |it: &str| it.starts_with(plain) && it.ends_with(plain) && it.chars().all(|c| plain(c) || c == '-');
    name.len() <= 253 && name.split('.').all(label)
}

/// Refuses an invalid name, since names come from users. Escaping is not enough: the API server routes by the unescaped
/// path.
pub(super) fn segment(name: &str) -> Result<&str, ApiError> {
    if is_name(name) {
        return Ok(name);
    }
    let message =
        format!("{name:?} is not a valid name: use up to 253 lower-case letters and digits, with '-' or '.' between");
    Err(ApiError::new(422, message))
}

/// Hides the random part of a quoted, generated name, so that the same refusal reads the same each time.
fn mask_suffixes(message: &str, prefix: &str) -> String {
    let is_generated = |part: &str| part.strip_prefix(prefix).is_some_and(|suffix| suffix.len() == SUFFIX);
    let parts = message.split('"').map(|part| if is_generated(part) { format!("{prefix}*") } else { part.into() });
    parts.collect::<Vec<_>>().join("\"")
}

/// Adds strict field validation to a create, since kube's `PostParams` cannot ask for it.
pub(super) fn strict(request: Request<Vec<u8>>) -> Built {
    let (mut head, body) = request.into_parts();
    let uri = format!("{}&fieldValidation=Strict", head.uri).parse::<http::Uri>();
    head.uri = uri.map_err(|error| request::Error::BuildRequest(error.into()))?;
    Ok(Request::from_parts(head, body))
}

fn encode(body: impl Serialize) -> Result<Value, ApiError> {
    serde_json::to_value(body).ok().filter(Value::is_object).ok_or_else(|| unbuildable("its body is not a JSON object"))
}

fn unbuildable(why: impl std::fmt::Display) -> ApiError {
    ApiError::new(400, format!("cannot build the request: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_does_not_vary_with_the_generated_name() {
        let message = r#"XDb "db-x7k2p" is invalid: Unsupported value: "db-2""#;
        assert_eq!(mask_suffixes(message, "db-"), r#"XDb "db-*" is invalid: Unsupported value: "db-2""#);
    }

    #[test]
    fn a_name_cannot_leave_its_path_segment() {
        assert!(segment("runner-1.example").is_ok());
        for name in ["", ".", "..", "a/b", "a%2Fb", "a?watch=1", "a b", "a..b", "a-", "é", &"a".repeat(254)] {
            assert!(segment(name).is_err(), "{name}");
        }
    }
}
