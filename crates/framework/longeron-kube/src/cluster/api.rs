use std::{sync::Arc, time::Duration};

use futures::AsyncBufRead;
use http::{
    HeaderValue, Method, Request,
    header::{ACCEPT, CONTENT_TYPE},
};
use kube::core::{ApiResource, GroupVersionKind};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{ApiError, Gone, Key, Live, Object};

const DEADLINE: Duration = Duration::from_secs(15);
/// Small, because a page is held in memory with its `managedFields`.
pub(super) const PAGE: usize = 200;
/// A generated name has up to 63 characters, of which a dash and a random suffix take the rest.
const MAX_STEM: usize = 57;
const SUFFIX: usize = 5;
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub fn resource(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// How to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Plain,
    DryRun,
    /// Refused if it has a field that the kind lacks.
    Strict,
    Status,
    /// Under this field manager.
    As(&'static str),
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
    /// Whether lists and watches leave out all but metadata.
    metadata_only: bool,
}

impl Api {
    pub fn new(client: &kube::Client, resource: ApiResource) -> Self {
        Self { client: client.clone(), resource: Arc::new(resource), metadata_only: false }
    }

    /// A kind of the core group.
    pub fn core(client: &kube::Client, kind: &str) -> Self {
        Self::new(client, resource("", "v1", kind, &format!("{}s", kind.to_lowercase())))
    }

    /// Custom resource definitions.
    pub fn crds(client: &kube::Client) -> Self {
        let (kind, plural) = ("CustomResourceDefinition", "customresourcedefinitions");
        Self::new(client, resource("apiextensions.k8s.io", "v1", kind, plural))
    }

    pub(super) fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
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
        match self.object(Method::GET, self.path_of(key)?, Some(key), None).await {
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
        Ok(error.is_not_served() && !self.resource.group.is_empty() && self.own_crd().await?.items.is_empty())
    }

    /// The name that the kind's CRD has, if it has one.
    pub(super) fn crd_name(&self) -> String {
        format!("{}.{}", self.resource.plural, self.resource.group)
    }

    /// A live list of the kind's CRD. Controllers may list and watch CRDs, but not all may get one.
    pub(super) async fn own_crd(&self) -> Result<Page, ApiError> {
        let selector = format!("metadata.name={}", self.crd_name());
        Self::crds(&self.client).metadata_only().page(None, ("fieldSelector", &selector), PAGE, None).await
    }

    /// The whole object, with what [`Object`] leaves out.
    pub async fn get_whole(&self, key: &Key) -> Result<Value, ApiError> {
        let text = self.send(Method::GET, self.path_of(key)?, Some(key), None).await?;
        serde_json::from_str(&text).map_err(ApiError::garbled)
    }

    /// Fills in `apiVersion`, `kind` and the name.
    pub async fn create(&self, key: &Key, mut body: Value, how: Write) -> Result<Object, ApiError> {
        body["metadata"]["name"] = json!(key.name);
        self.post(key.namespace.as_deref(), body, how).await
    }

    /// Has the API server validate `body` and pick a free name that starts with `stem`. Nothing is stored.
    pub async fn propose(&self, namespace: Option<&str>, stem: &str, mut body: Value) -> Result<String, ApiError> {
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

    /// A create of a body that names itself, or needs no name.
    pub async fn post(&self, namespace: Option<&str>, mut body: Value, how: Write) -> Result<Object, ApiError> {
        body["apiVersion"] = json!(self.resource.api_version);
        body["kind"] = json!(self.resource.kind);
        self.object(Method::POST, self.path(namespace)? + &suffix(how), None, Some(&body)).await
    }

    /// A JSON merge patch, which conflicts unless the object is still as in `seen`.
    pub async fn patch(&self, seen: &Object, mut body: Value, how: Write) -> Result<Object, ApiError> {
        body["metadata"]["resourceVersion"] = json!(seen.meta.resource_version);
        let key = seen.key();
        self.object(Method::PATCH, self.path_of(&key)? + &suffix(how), Some(&key), Some(&body)).await
    }

    /// Deletes the object if it is still as in `seen`. One that is already gone is no error.
    pub async fn delete(&self, seen: &Object) -> Result<(), ApiError> {
        self.delete_with(seen, None).await
    }

    /// As [`delete`](Self::delete), with a propagation policy.
    pub async fn delete_with(&self, seen: &Object, policy: Option<&str>) -> Result<(), ApiError> {
        let preconditions = json!({"uid": seen.meta.uid, "resourceVersion": seen.meta.resource_version});
        let body = json!({"preconditions": preconditions, "propagationPolicy": policy});
        let key = seen.key();
        match self.send(Method::DELETE, self.path_of(&key)?, Some(&key), Some(&body)).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Every object that the label selector matches.
    pub async fn list(&self, namespace: Option<&str>, labels: &str) -> Result<Vec<Object>, ApiError> {
        let (mut all, mut next) = (Vec::new(), None);
        loop {
            let page = self.page(namespace, ("labelSelector", labels), PAGE, next.as_deref()).await?;
            all.extend(page.items);
            next = page.next;
            if next.is_none() {
                return Ok(all);
            }
        }
    }

    pub(super) async fn page(
        &self,
        namespace: Option<&str>,
        selector: (&str, &str),
        limit: usize,
        next: Option<&str>,
    ) -> Result<Page, ApiError> {
        self.page_of(namespace, &[selector, ("limit", &limit.to_string()), ("continue", next.unwrap_or_default())])
            .await
    }

    /// The first matches in the API server's cache, which may lag. An up-to-date list might have to search etcd.
    pub(super) async fn cached_page(&self, selector: (&str, &str)) -> Result<Page, ApiError> {
        // Version 0 would mean the same, but for making the server ignore the limit.
        let (version, any_later) = (("resourceVersion", "1"), ("resourceVersionMatch", "NotOlderThan"));
        self.page_of(None, &[selector, ("limit", &PAGE.to_string()), version, any_later]).await
    }

    async fn page_of(&self, namespace: Option<&str>, options: &[(&str, &str)]) -> Result<Page, ApiError> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let request = self.read(self.path(namespace)? + &query(options), METADATA_LIST)?;
        let text = self.call(None, self.client.request_text(request)).await?;
        let List { metadata, items } = serde_json::from_str(&text).map_err(ApiError::garbled)?;
        let items = items.into_iter().flatten().map(|item| Object::parse(item.get()));
        Ok(Page {
            items: items.collect::<Result<_, _>>().map_err(ApiError::garbled)?,
            version: metadata.resource_version.unwrap_or_default(),
            next: metadata.continue_.filter(|next| !next.is_empty()),
        })
    }

    /// Starts a watch, which yields a JSON line per event and which the server ends after `length`.
    pub(super) async fn watch(
        &self,
        namespace: Option<&str>,
        selector: (&str, &str),
        version: &str,
        length: Duration,
    ) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let query = query(&[
            selector,
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &length.as_secs().to_string()),
        ]);
        self.call(None, self.client.request_stream(self.read(self.path(namespace)? + &query, METADATA)?)).await
    }

    fn read(&self, path: String, partial: &'static str) -> Result<Request<Vec<u8>>, ApiError> {
        let mut request = request(Method::GET, path, None)?;
        if self.metadata_only {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(partial));
        }
        Ok(request)
    }

    async fn object(
        &self,
        method: Method,
        path: String,
        key: Option<&Key>,
        body: Option<&Value>,
    ) -> Result<Object, ApiError> {
        Object::parse(&self.send(method, path, key, body).await?).map_err(ApiError::garbled)
    }

    // Not `Client::request`, which logs the body of a reply that it cannot decode.
    async fn send(
        &self,
        method: Method,
        path: String,
        key: Option<&Key>,
        body: Option<&Value>,
    ) -> Result<String, ApiError> {
        self.call(key, self.client.request_text(request(method, path, body)?)).await
    }

    /// Makes a request about the kind, or about its object `key`.
    async fn call<T>(&self, key: Option<&Key>, call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        in_time(async { Ok(call.await) }).await?.map_err(|error| ApiError::about(error, &self.resource, key))
    }

    fn path(&self, namespace: Option<&str>) -> Result<String, ApiError> {
        let ApiResource { group, api_version, plural, .. } = &*self.resource;
        let root = if group.is_empty() { "api" } else { "apis" };
        Ok(match namespace {
            Some(namespace) => format!("/{root}/{api_version}/namespaces/{}/{plural}", segment(namespace)?),
            None => format!("/{root}/{api_version}/{plural}"),
        })
    }

    fn path_of(&self, key: &Key) -> Result<String, ApiError> {
        Ok(format!("{}/{}", self.path(key.namespace.as_deref())?, segment(&key.name)?))
    }
}

/// Whether an object can have this name.
pub fn is_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let label = |it: &str| it.starts_with(plain) && it.ends_with(plain) && it.chars().all(|c| plain(c) || c == '-');
    name.len() <= 253 && name.split('.').all(label)
}

/// Names come from users. Escaping is not enough, since the API server routes by the unescaped path.
fn segment(name: &str) -> Result<&str, ApiError> {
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

fn suffix(how: Write) -> String {
    match how {
        Write::Plain => "?fieldManager=longeron".into(),
        Write::DryRun => "?fieldManager=longeron&dryRun=All".into(),
        Write::Strict => "?fieldManager=longeron&fieldValidation=Strict".into(),
        Write::Status => "/status?fieldManager=longeron".into(),
        Write::As(manager) => query(&[("fieldManager", manager)]),
    }
}

fn query(pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
}

fn request(method: Method, path: String, body: Option<&Value>) -> Result<Request<Vec<u8>>, ApiError> {
    let content = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
    let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content).body(body);
    request.map_err(|error| ApiError::new(400, format!("cannot build the request: {error}")))
}

/// Gives a call the deadline that all have.
pub async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(DEADLINE, call).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(ApiError::unanswered(format!("the API server did not answer within {DEADLINE:?}"))),
    }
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
