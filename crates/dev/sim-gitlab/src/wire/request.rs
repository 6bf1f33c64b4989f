//! A request, read in full.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;

use super::Reply;

const MAX_BODY_BYTES: usize = 1 << 20;

/// Where the simulator is installed.
pub(crate) struct Site {
    scheme: &'static str,
    address: SocketAddr,
    sub_path: String,
}

impl Site {
    pub(crate) fn new(tls: bool, address: SocketAddr, sub_path: &str) -> Self {
        let sub_path = sub_path.split('/').filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect();
        Self { scheme: if tls { "https" } else { "http" }, address, sub_path }
    }

    pub(crate) fn url(&self) -> String {
        self.url_at(self.address)
    }

    pub(crate) fn has_sub_path(&self) -> bool {
        !self.sub_path.is_empty()
    }

    fn url_at(&self, host: impl std::fmt::Display) -> String {
        format!("{}://{host}{}", self.scheme, self.sub_path)
    }
}

pub(crate) struct Request {
    pub(crate) method: Method,
    /// Still percent-encoded, and without the sub-path if it was there.
    pub(crate) path: String,
    pub(crate) under_sub_path: bool,
    pub(crate) query: String,
    pub(crate) body: Bytes,
    /// The site as the client named it, so that links also work through a proxy or from a pod.
    pub(crate) base_url: String,
    headers: HeaderMap,
}

impl Request {
    pub(crate) async fn read(raw: http::Request<Incoming>, site: &Site) -> Result<Self, Reply> {
        let (head, body) = raw.into_parts();
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|error| {
            let status = if error.is::<LengthLimitError>() { 413 } else { 400 };
            Reply::text(status, error.to_string())
        })?;
        let relative = head.uri.path().strip_prefix(&site.sub_path).filter(|path| path.starts_with('/'));
        let host = head.headers.get("host").and_then(|host| host.to_str().ok());
        Ok(Self {
            path: relative.unwrap_or(head.uri.path()).into(),
            under_sub_path: relative.is_some(),
            query: head.uri.query().unwrap_or_default().into(),
            body: body.to_bytes(),
            base_url: host.map_or_else(|| site.url(), |host| site.url_at(host)),
            method: head.method,
            headers: head.headers,
        })
    }

    /// A request of the administrator's, made in this process. `target` is what follows `/api/v4`.
    pub(crate) fn local(method: Method, target: &str, body: &serde_json::Value, site: &Site) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers = [("private-token", crate::ADMIN_TOKEN), ("content-type", "application/json")];
        Self {
            method,
            path: format!("/api/v4{path}"),
            under_sub_path: true,
            query: query.into(),
            body: if body.is_null() { Bytes::new() } else { body.to_string().into() },
            base_url: site.url(),
            headers: headers
                .into_iter()
                .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)))
                .collect(),
        }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn private_token(&self) -> Option<&str> {
        self.header("private-token")
    }

    pub(crate) fn bearer_token(&self) -> Option<&str> {
        let (scheme, token) = self.header("authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token)
    }

    /// The content type, without its parameters.
    pub(crate) fn media_type(&self) -> String {
        let full = self.header("content-type").unwrap_or_default();
        full.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
    }
}
