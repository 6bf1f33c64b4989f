use std::{sync::Arc, time::Duration};

use futures::AsyncBufRead;
use http::{Method, Request, header::CONTENT_TYPE};
use kube::core::ApiResource;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Key, Object};
use crate::family::resource;

const DEADLINE: Duration = Duration::from_secs(15);
/// Small, because a page is held in memory with its `managedFields`.
const PAGE: &str = "200";

/// A failed request. Its text never quotes a successful reply, which may be a Secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    /// The HTTP status, if there was a reply.
    pub(crate) code: Option<u16>,
    pub(crate) message: String,
}

impl ApiError {
    pub(super) fn unanswered(message: impl Into<String>) -> Self {
        Self { code: None, message: message.into() }
    }

    pub(crate) fn garbled(error: serde_json::Error) -> Self {
        Self::unanswered(format!("the API server's reply does not decode, at column {}", error.column()))
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// Whether the object has changed since it was read, or already exists.
    pub(crate) fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// Whether the same request is likely to get the same answer.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400 | 403 | 404 | 413 | 422))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: Some(status.code), message: status.message },
            other => Self::unanswered(format!("cannot reach the API server: {other}")),
        }
    }
}

/// How to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Write {
    Plain,
    DryRun,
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
pub(crate) struct Api {
    client: kube::Client,
    pub(crate) resource: Arc<ApiResource>,
}

impl Api {
    pub(crate) fn new(client: &kube::Client, resource: ApiResource) -> Self {
        Self { client: client.clone(), resource: Arc::new(resource) }
    }

    /// A kind of the core group.
    pub(crate) fn core(client: &kube::Client, kind: &str) -> Self {
        Self::new(client, resource("", "v1", kind, &format!("{}s", kind.to_lowercase())))
    }

    /// Another kind in the same cluster.
    pub(crate) fn sibling(&self, resource: ApiResource) -> Self {
        Self::new(&self.client, resource)
    }

    pub(crate) async fn get(&self, key: &Key) -> Result<Option<Object>, ApiError> {
        match self.object(Method::GET, self.path_of(key)?, None).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Fills in `apiVersion`, `kind` and the name.
    pub(crate) async fn create(&self, key: &Key, mut body: Value, how: Write) -> Result<Object, ApiError> {
        body["apiVersion"] = json!(self.resource.api_version);
        body["kind"] = json!(self.resource.kind);
        body["metadata"]["name"] = json!(key.name);
        let path = self.path(key.namespace.as_deref())?;
        self.object(Method::POST, path + &suffix(how), Some(&body)).await
    }

    /// A JSON merge patch, which conflicts unless the object is still as in `seen`.
    pub(crate) async fn patch(&self, seen: &Object, mut body: Value, how: Write) -> Result<Object, ApiError> {
        body["metadata"]["resourceVersion"] = json!(seen.meta.resource_version);
        self.object(Method::PATCH, self.path_of(&seen.key())? + &suffix(how), Some(&body)).await
    }

    /// Deletes the object if it is still as in `seen`. One that is already gone is no error.
    pub(crate) async fn delete(&self, seen: &Object) -> Result<(), ApiError> {
        let body = json!({"preconditions": {"uid": seen.meta.uid, "resourceVersion": seen.meta.resource_version}});
        match self.send(Method::DELETE, self.path_of(&seen.key())?, Some(&body)).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Every object that the label selector matches.
    pub(crate) async fn list(&self, namespace: Option<&str>, labels: &str) -> Result<Vec<Object>, ApiError> {
        let (mut all, mut next) = (Vec::new(), None);
        loop {
            let page = self.page(namespace, ("labelSelector", labels), next.as_deref()).await?;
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
        next: Option<&str>,
    ) -> Result<Page, ApiError> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let query = query(&[selector, ("limit", PAGE), ("continue", next.unwrap_or_default())]);
        let text = self.send(Method::GET, self.path(namespace)? + &query, None).await?;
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
        in_time(self.client.request_stream(request(Method::GET, self.path(namespace)? + &query, None)?)).await
    }

    async fn object(&self, method: Method, path: String, body: Option<&Value>) -> Result<Object, ApiError> {
        Object::parse(&self.send(method, path, body).await?).map_err(ApiError::garbled)
    }

    // Not `Client::request`, which logs the body of a reply that it cannot decode.
    async fn send(&self, method: Method, path: String, body: Option<&Value>) -> Result<String, ApiError> {
        in_time(self.client.request_text(request(method, path, body)?)).await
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

/// Names come from users. Escaping is not enough, since the API server routes by the unescaped path.
pub(super) fn segment(name: &str) -> Result<&str, ApiError> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let label = |it: &str| it.starts_with(plain) && it.ends_with(plain) && it.chars().all(|c| plain(c) || c == '-');
    if name.len() <= 253 && name.split('.').all(label) {
        return Ok(name);
    }
    let message =
        format!("{name:?} is not a valid name: use up to 253 lower-case letters and digits, with '-' or '.' between");
    Err(ApiError { code: Some(422), message })
}

fn suffix(how: Write) -> String {
    match how {
        Write::Plain => "?fieldManager=longeron".into(),
        Write::DryRun => "?fieldManager=longeron&dryRun=All".into(),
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
    request.map_err(|error| ApiError { code: Some(400), message: format!("cannot build the request: {error}") })
}

async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(DEADLINE, call).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(ApiError::unanswered(format!("the API server did not answer within {DEADLINE:?}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_path_segment() {
        assert!(segment("runner-1.example").is_ok());
        for name in ["", ".", "..", "a/b", "a%2Fb", "a?watch=1", "a b", "a..b", "a-", "é", &"a".repeat(254)] {
            assert!(segment(name).is_err(), "{name}");
        }
    }
}
