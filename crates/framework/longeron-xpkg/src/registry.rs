//! The few calls of the OCI distribution API that a push needs.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION};
use reqwest::{Client, Method, Response, StatusCode, redirect};
use serde_json::Value;
use url::Url;

use crate::Reference;
use crate::auth::{Challenge, login_hint};
use crate::layer::Blob;

const TIMEOUT: Duration = Duration::from_secs(60);
/// An upload gets a second more than [`TIMEOUT`] for each so many bytes.
const SLOWEST_UPLOAD: u64 = 20_000;
const RETRY_DELAYS: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(2), Duration::from_secs(8)];

/// A session with one repository.
pub(crate) struct Registry<'a> {
    client: Client,
    to: &'a Reference,
    /// Ends in `/v2/`.
    base: Url,
    plain_http: bool,
    authorization: Option<HeaderValue>,
}

impl<'a> Registry<'a> {
    /// Finds out how the registry is reached. A local one is tried with TLS and then without.
    pub(crate) async fn connect(to: &'a Reference, plain_http: bool) -> Result<Self> {
        // Redirects are not followed, so that no credential goes anywhere unchecked.
        let client = Client::builder()
            .user_agent(concat!("longeron-xpkg/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(TIMEOUT);
        let client = if to.is_loopback() { client.no_proxy() } else { client }.build()?;
        let base = match ping(&client, if plain_http { "http" } else { "https" }, to).await {
            Err(error) if !plain_http && to.is_local() => ping(&client, "http", to).await.map_err(|_| error),
            outcome => outcome,
        };
        let hint = if plain_http || to.is_local() { "" } else { " (if it has no TLS, pass --plain-http)" };
        let base = base.with_context(|| format!("cannot reach a registry at {}{hint}", to.registry))?;
        Ok(Self { client, to, base, plain_http, authorization: None })
    }

    pub(crate) async fn has(&mut self, blob: &Blob) -> Result<bool> {
        let status = self.send(Method::HEAD, self.url("blobs", &blob.digest)?, None).await?.status();
        // A redirect leads to where the blob is stored. If it is a refusal, the upload will say why.
        Ok(status.is_success() || matches!(status, StatusCode::FOUND | StatusCode::TEMPORARY_REDIRECT))
    }

    pub(crate) async fn upload(&mut self, blob: &Blob) -> Result<()> {
        let start = self.url("blobs", "uploads/")?;
        let response = self.demand(Method::POST, start.clone(), None).await?;
        let location = response.headers().get(LOCATION).and_then(|location| start.join(location.to_str().ok()?).ok());
        let mut location = location.context("the registry did not say where to upload")?;
        ensure!(
            location.scheme() == "https" || location.scheme() == self.base.scheme(),
            "the registry asks for an upload without TLS: make its proxy send X-Forwarded-Proto"
        );
        location.query_pairs_mut().append_pair("digest", &blob.digest);
        self.demand(Method::PUT, location, Some(("application/octet-stream", blob))).await?;
        Ok(())
    }

    /// Stores a manifest or an index, byte for byte, under a tag or its digest.
    pub(crate) async fn put_manifest(&mut self, name: &str, media_type: &str, manifest: &Blob) -> Result<()> {
        let response = self.demand(Method::PUT, self.url("manifests", name)?, Some((media_type, manifest))).await?;
        let stored = response.headers().get("docker-content-digest");
        ensure!(stored.is_none_or(|stored| *stored == manifest.digest), "the registry stored it under another digest");
        Ok(())
    }

    fn url(&self, collection: &str, name: &str) -> Result<Url> {
        Ok(self.base.join(&format!("{}/{collection}/{name}", self.to.repository))?)
    }

    /// Like `send`, but anything short of success is an error.
    async fn demand(&mut self, method: Method, url: Url, body: Option<(&str, &Blob)>) -> Result<Response> {
        let response = self.send(method, url, body).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let reason = self.reason(&response.json().await.unwrap_or_default());
        ensure!(
            !matches!(status.as_u16(), 401 | 403),
            "the registry answered {status}{reason}: {}",
            login_hint(self.to)
        );
        bail!("the registry answered {status}{reason}")
    }

    /// The message in an error body, unless it repeats our credentials.
    fn reason(&self, body: &Value) -> String {
        let secret = self.authorization.as_ref().and_then(|header| header.to_str().ok()?.split(' ').next_back());
        match body["errors"][0]["message"].as_str() {
            Some(message) if secret.is_none_or(|secret| !message.contains(secret)) => format!(" ({message:?})"),
            _ => String::new(),
        }
    }

    /// Sends a request; again after a challenge, since tokens expire, and while the registry is busy.
    async fn send(&mut self, method: Method, url: Url, body: Option<(&str, &Blob)>) -> Result<Response> {
        let is_registry = url.origin() == self.base.origin();
        let mut may_authenticate = is_registry;
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let mut request = self.client.request(method.clone(), url.clone());
            if let Some(authorization) = self.authorization.as_ref().filter(|_| is_registry) {
                request = request.header(AUTHORIZATION, authorization);
            }
            if let Some((media_type, Blob { bytes, .. })) = body {
                let timeout = TIMEOUT + Duration::from_secs(bytes.len() as u64 / SLOWEST_UPLOAD);
                request = request.header(CONTENT_TYPE, media_type).body(bytes.clone()).timeout(timeout);
            } else if method == Method::POST {
                request = request.header(CONTENT_LENGTH, 0);
            }
            // An upload's URL may be signed, which makes it a credential.
            let response = request.send().await.map_err(reqwest::Error::without_url)?;
            if response.status() == StatusCode::UNAUTHORIZED && std::mem::take(&mut may_authenticate) {
                let challenge = Challenge::parse(response.headers())?;
                self.authorization = Some(challenge.answer(&self.client, &self.base, self.to, self.plain_http).await?);
            } else if matches!(response.status().as_u16(), 429 | 502..=504)
                && let Some(delay) = delays.next()
            {
                tokio::time::sleep(delay).await;
            } else {
                return Ok(response);
            }
        }
    }
}

async fn ping(client: &Client, scheme: &str, to: &Reference) -> Result<Url> {
    let base = Url::parse(&format!("{scheme}://{}/v2/", to.registry))?;
    let status = client.get(base.clone()).send().await?.status();
    ensure!(status.is_success() || status == StatusCode::UNAUTHORIZED, "{base} answered {status}");
    Ok(base)
}
