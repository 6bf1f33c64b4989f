//! Sends one request, once.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use chrono::Utc;
use gitlab::api::Endpoint;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use serde::de::DeserializeOwned;
use url::Url;

use crate::{
    Credential, Error, Reason, Server,
    account::Account,
    clock::{Skew, header_text},
    error::quote,
    metrics::Metrics,
    route::Route,
};

/// Room for a runner that thousands of projects share, which is the largest honest reply.
const MAX_REPLY_MIB: usize = 8;
/// The least time between the tries of a request that waits for the rate limit.
const MIN_PAUSE: Duration = Duration::from_millis(100);

/// Sends requests to one server with one credential, within that credential's rate limits.
#[derive(Clone, Debug)]
pub(crate) struct Transport {
    pub(crate) http: Arc<reqwest::Client>,
    pub(crate) server: Server,
    pub(crate) credential: Credential,
    pub(crate) timeout: Duration,
    pub(crate) account: Arc<Account>,
    pub(crate) metrics: Metrics,
    /// The account applies this client's `maxRequestsPerMinute` for as long as this is alive.
    pub(crate) _limit: Option<Arc<NonZeroU32>>,
    /// Whether a request waits for the rate limit, however long that takes.
    pub(crate) is_patient: bool,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) route: Route,
    pub(crate) url: Url,
    pub(crate) authorization: (HeaderName, HeaderValue),
    /// The media type and the content.
    pub(crate) body: Option<(&'static str, Vec<u8>)>,
    pub(crate) timeout: Duration,
}

/// A successful reply. It has no `Debug`, since it may hold a token.
pub(crate) struct Reply {
    /// The request, as errors name it.
    label: String,
    pub(crate) status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
    /// Zero unless the reply has a `Date` header.
    pub(crate) skew: Skew,
    /// Whether it has a `Date` header.
    pub(crate) has_date: bool,
}

impl Transport {
    /// The request for a REST endpoint.
    pub(crate) fn request(&self, route: Route, endpoint: &dyn Endpoint) -> Result<Request, Error> {
        let mut url = self.server.api(&format!("v4/{}", endpoint.endpoint()));
        endpoint.parameters().add_to_url(&mut url);
        if url.query() == Some("") {
            url.set_query(None);
        }
        let (method, body) = (endpoint.method(), endpoint.body().map_err(Error::build_failed)?);
        Ok(Request { method, route, url, authorization: self.credential.rest_header(), body, timeout: self.timeout })
    }

    /// A read of `path` under `/api/v4/`, for which the `gitlab` crate has no endpoint that will do.
    pub(crate) fn get(&self, route: Route, path: &str) -> Request {
        let (url, authorization) = (self.server.api(&format!("v4/{path}")), self.credential.rest_header());
        Request { method: Method::GET, route, url, authorization, body: None, timeout: self.timeout }
    }

    pub(crate) async fn send(&self, request: Request) -> Result<Reply, Error> {
        if !self.is_patient {
            return self.send_once(request).await;
        }
        loop {
            let outcome = Box::pin(self.send_once(request.clone())).await;
            let Some(Reason::Throttled(until)) = outcome.as_ref().err().map(Error::reason) else { return outcome };
            tokio::time::sleep((until - Utc::now()).to_std().unwrap_or_default().max(MIN_PAUSE)).await;
        }
    }

    async fn send_once(&self, request: Request) -> Result<Reply, Error> {
        let Request { method, route, url, authorization: (name, value), body, timeout } = request;
        let label = format!("{method} {}", route.template);
        let permit = self.account.admit(route.priority, url.path()).await?;
        let mut outgoing = self.http.request(method.clone(), url).timeout(timeout).header(name, value);
        outgoing = match body {
            Some((media_type, content)) => outgoing.header(header::CONTENT_TYPE, media_type).body(content),
            // Some load balancers refuse a POST that states no length.
            None if method == Method::POST => outgoing.header(header::CONTENT_LENGTH, 0),
            None => outgoing,
        };

        let sent = Utc::now();
        let outcome = outgoing.send().await;
        let (status, received) = (outcome.as_ref().ok().map(reqwest::Response::status), Utc::now());
        self.metrics.count(&method, route, status);
        tracing::debug!(server = %self.server, request = label, status = status.map(|it| it.as_u16()), "called GitLab");
        let response = outcome.map_err(|error| self.network_error(&label, &error))?;

        let (status, headers) = (response.status(), response.headers().clone());
        let measured = Skew::measure(header_text(&headers, "date"), sent, received);
        measured.into_iter().for_each(|skew| self.account.set_skew(skew));
        let skew = measured.unwrap_or_default();
        self.account.quota().update(&headers, skew, received);
        if status == StatusCode::TOO_MANY_REQUESTS {
            return Err(Error::throttled(self.account.quota().pause(&headers, skew, received)));
        }
        drop(permit);
        if status.is_redirection() {
            return Err(self.redirected(&label, &headers));
        }
        let body = self.read(&label, response).await?;
        if !status.is_success() {
            return Err(Error::from_reply(&label, route, status, &body, (&self.server, &self.credential)));
        }
        Ok(Reply { label, status, headers, body, skew, has_date: measured.is_some() })
    }

    async fn read(&self, label: &str, mut response: reqwest::Response) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.network_error(label, &error))? {
            if body.len() + chunk.len() > MAX_REPLY_MIB << 20 {
                let message = format!("the reply to {label} is larger than {MAX_REPLY_MIB} MiB: check baseURL");
                return Err(Error::new(Reason::Unknown, message));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn network_error(&self, label: &str, error: &reqwest::Error) -> Error {
        let egress::Diagnosis { cause, fix } = egress::Diagnosis::of(error, "baseURL");
        let cause = quote(&cause, &self.credential);
        let server = quote(self.server.as_str(), &self.credential);
        if error.is_connect() || error.is_builder() {
            Error::new(Reason::NotSent, format!("cannot connect to {server} ({cause}): {fix}"))
        } else if error.is_timeout() {
            Error::new(Reason::Unknown, format!("{label} to {server} timed out"))
        } else {
            Error::new(Reason::Unknown, format!("the reply to {label} from {server} was lost ({cause})"))
        }
    }

    /// Shows only the target's origin: a sign-in page's address differs each time, and may hold a session.
    fn redirected(&self, label: &str, headers: &HeaderMap) -> Error {
        let location = header_text(headers, "location").and_then(|location| Url::parse(location).ok());
        let target = location.as_ref().map_or_else(|| "another path".into(), |url| url.origin().ascii_serialization());
        let target = quote(&target, &self.credential);
        let fix = "set baseURL to the address at which GitLab's API answers directly";
        Error::new(Reason::Refused, format!("{label} was redirected to {target}, which is never followed: {fix}"))
            .with_location(location)
    }
}

impl Reply {
    /// Decodes the body. Errors name the field but not serde's reason, which quotes the value.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&self.body)).map_err(|error| {
            let field: String = error.path().to_string().chars().take(40).collect();
            match error.inner().is_data() {
                true => self.unexpected(&format!("has an unexpected shape at {field:?}")),
                false => self.unexpected("is not JSON"),
            }
        })
    }

    /// The error for a reply that claims success but makes no sense.
    pub(crate) fn unexpected(&self, flaw: &str) -> Error {
        let fix = "check baseURL, and any proxy on the way";
        Error::new(Reason::Unknown, format!("the reply to {} {flaw}: {fix}", self.label))
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        header_text(&self.headers, name)
    }
}
