//! A client for GitHub's Actions service. It follows no redirect, and [`retry`] decides which requests it repeats.

mod error;
mod retry;
mod sessions;
mod sets;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::{TimeDelta, Utc};
use egress::{Diagnosis, Proxy, Roots, Trust};
pub(crate) use error::{Error, Exception};
use longeron_core::Time;
use reqwest::{Method, RequestBuilder, header};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
pub(crate) use sessions::{Message, Session, Statistics};
pub(crate) use sets::{ScaleSet, ScaleSets};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};
use url::Url;

use self::retry::{Failure, Repeat};
use crate::{credential::Credential, target::Target};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY: usize = 8 << 20;
const API_VERSION: &str = "6.0-preview";
/// How long a failed sign-in is cached, so that concurrent callers do not each repeat it.
const AFTER_FAILURE: TimeDelta = TimeDelta::seconds(2);

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// One credential's connection for one config URL.
#[derive(Clone)]
pub(crate) struct Client {
    http: Arc<reqwest::Client>,
    pub(crate) target: Target,
    credential: Credential,
    /// Locked while it is renewed, so that those who need it meanwhile share the result.
    admin: Arc<Mutex<Option<SignIn>>>,
    /// Until when GitHub has asked for no more requests.
    paused_until: Arc<Mutex<Option<Time>>>,
    first_retry: Duration,
}

/// The result of a sign-in, and until when it is cached.
type SignIn = (Result<Admin>, Time);

/// The address of the Actions service, and the token for it.
#[derive(Clone)]
struct Admin {
    url: Url,
    token: SecretString,
}

#[derive(Deserialize)]
struct Issued {
    token: String,
    url: Option<String>,
}

#[derive(Deserialize)]
struct List<T> {
    value: Vec<T>,
}

/// A successful reply. It has no `Debug`, since it may hold a token.
struct Reply {
    what: &'static str,
    status: u16,
    body: Vec<u8>,
}

impl Reply {
    /// Errors leave out serde's reason, which quotes the value.
    fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|_| self.unexpected())
    }

    fn unexpected(&self) -> Error {
        let what = self.what;
        Error::unknown(format!("cannot {what}: the answer makes no sense; check spec.github.configUrl, and any proxy"))
    }
}

impl Client {
    pub(crate) fn new(
        target: Target,
        credential: Credential,
        roots: &Roots,
        proxy: Option<&Proxy>,
        first_retry: Duration,
    ) -> anyhow::Result<Self> {
        static POOL: LazyLock<egress::Pool> = LazyLock::new(egress::Pool::default);
        let http = POOL.client(Trust::SystemAnd(roots), proxy, TIMEOUT)?;
        Ok(Self { http, target, credential, admin: Arc::default(), paused_until: Arc::default(), first_retry })
    }

    /// Calls the Actions service as its administrator. `path` holds only our own text and numbers.
    ///
    /// A POST is taken to create something, and any other request to be safe to repeat.
    async fn call(
        &self,
        what: &'static str,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Reply> {
        let repeat = if method == Method::POST { Repeat::IfRefused } else { Repeat::Safe };
        self.call_with(repeat, what, method, path, query, body).await
    }

    async fn call_with(
        &self,
        repeat: Repeat,
        what: &'static str,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Reply> {
        let mut may_renew = true;
        loop {
            let admin = self.admin().await?;
            let request = self.http.request(method.clone(), service_url(&admin.url, path, query));
            let request = match body {
                Some(body) => request.json(body),
                None if method == Method::PATCH => {
                    request.header(header::CONTENT_TYPE, "application/json").header(header::CONTENT_LENGTH, 0)
                }
                None => request,
            };
            match self.send(repeat, what, request, "Bearer", admin.token.expose_secret()).await {
                // It was revoked, or our clock is behind. Either way the request was not carried out.
                Err(error) if error.status == Some(401) && std::mem::take(&mut may_renew) => {
                    self.admin.lock().await.take_if(|(known, _)| {
                        known.as_ref().is_ok_and(|it| it.token.expose_secret() == admin.token.expose_secret())
                    });
                }
                result => return result,
            }
        }
    }

    async fn admin(&self) -> Result<Admin> {
        let mut known = self.admin.lock().await;
        if let Some((outcome, _)) = known.as_ref().filter(|(_, until)| Utc::now() < *until) {
            return outcome.clone();
        }
        let fresh = match self.sign_in().await {
            Ok((admin, until)) => (Ok(admin), until),
            // Whatever became of these requests, the one that needed them was never sent.
            Err(error) => (Err(Error::unsent(error.to_string())), Utc::now() + AFTER_FAILURE),
        };
        known.insert(fresh).0.clone()
    }

    /// Each step only issues a short-lived token, so each is safe to repeat.
    async fn sign_in(&self) -> Result<(Admin, Time)> {
        let post = |path: &str| self.http.post(joined(&self.target.api, path)).header(header::CONTENT_LENGTH, 0);
        let token = match &self.credential {
            Credential::Token(token) => token.expose_secret().to_owned(),
            Credential::App(app) => {
                let jwt = app.jwt(Utc::now()).map_err(|error| Error::unsent(error.to_string()))?;
                let request = post(&format!("app/installations/{}/access_tokens", app.installation));
                self.send(Repeat::Safe, "sign in as the App", request, "Bearer", &jwt).await?.json::<Issued>()?.token
            }
        };
        let reply = self
            .send(Repeat::Safe, "get a registration token", post(&self.target.registration_path()), "Bearer", &token)
            .await?;
        let request = self.http.post(joined(&self.target.api, "actions/runner-registration"));
        let request = request.json(&json!({"url": self.target.url, "runner_event": "register"}));
        let token = reply.json::<Issued>()?.token;
        let reply = self.send(Repeat::WithNewToken, "reach the Actions service", request, "RemoteAuth", &token).await?;
        let Issued { token, url } = reply.json()?;
        let (url, expires_at) =
            url.and_then(|url| self.trusted(&url)).zip(expiry(&token)).ok_or_else(|| reply.unexpected())?;
        Ok((Admin { url, token: token.into() }, expires_at - TimeDelta::seconds(60)))
    }

    /// An address that GitHub gave, unless a token would go to it with less protection than the config URL has.
    fn trusted(&self, url: &str) -> Option<Url> {
        Url::parse(url).ok().filter(|url| ["https", self.target.api.scheme()].contains(&url.scheme()))
    }

    /// Sends a request, and repeats it as far as `repeat` allows.
    async fn send(
        &self,
        repeat: Repeat,
        what: &'static str,
        request: RequestBuilder,
        scheme: &str,
        token: &str,
    ) -> Result<Reply> {
        let (mut retries, mut failing_since) = (0, None);
        loop {
            let attempt =
                request.try_clone().ok_or_else(|| Error::unsent(format!("cannot {what}: it is not valid")))?;
            let error = match self.send_once(what, attempt, scheme, token).await {
                Err(error) if repeat.allows(error.failure) => error,
                result => return result,
            };
            let spent = failing_since.get_or_insert_with(Instant::now).elapsed();
            let Some(wait) = retry::delay(self.first_retry, retries, self.pause().await, spent) else {
                return Err(error);
            };
            tracing::debug!(%error, ?wait, "Retrying a request to GitHub");
            // Jitter keeps requests that failed together from being repeated together.
            sleep(wait + self.first_retry.mul_f64(fastrand::f64() / 4.0)).await;
            retries += 1;
        }
    }

    /// How much longer GitHub has asked for no more requests.
    async fn pause(&self) -> Duration {
        self.paused_until.lock().await.and_then(|until| (until - Utc::now()).to_std().ok()).unwrap_or_default()
    }

    async fn send_once(&self, what: &'static str, request: RequestBuilder, scheme: &str, token: &str) -> Result<Reply> {
        if !self.pause().await.is_zero() {
            let error = Error::unsent(format!("cannot {what}: waiting for GitHub's rate limit to reset"));
            return Err(error.caused_by(Failure::Throttled));
        }
        let authorization =
            header::HeaderValue::from_str(&format!("{scheme} {token}")).ok().filter(|_| !token.is_empty());
        let mut authorization =
            authorization.ok_or_else(|| Error::unsent(format!("cannot {what}: GitHub gave no usable token")))?;
        authorization.set_sensitive(true);
        let (http, request) = request.header(header::AUTHORIZATION, authorization).build_split();
        let request = request.map_err(|error| unanswered(what, &error))?;
        // The server chooses most addresses, and a tenant chooses the server.
        egress::check_address(request.url())
            .map_err(|why| Error::unsent(format!("cannot {what}: {why}")).caused_by(Failure::Lasting))?;
        let sent = http.execute(request).await;
        let mut response = sent.map_err(|error| unanswered(what, &error))?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let (activity, request) = (text("activityid"), text("x-github-request-id"));
        tracing::debug!(what, status, activity, request, "called GitHub");
        let paused_until = retry::paused_until(status, text, Utc::now());
        if paused_until.is_some() {
            let mut known = self.paused_until.lock().await;
            *known = paused_until.max(*known);
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| unanswered(what, &error))? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY {
                return Err(Error::unknown(format!("cannot {what}: the answer is larger than 8 MiB")));
            }
        }
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).to_vec();
        match status {
            200..=299 => Ok(Reply { what, status, body }),
            403 if paused_until.is_some() => {
                Err(Error::from_reply(what, status, &body, token).caused_by(Failure::Throttled))
            }
            _ => Err(Error::from_reply(what, status, &body, token)),
        }
    }
}

/// Leaves out reqwest's own text, which quotes the address. A queue's may hold a session.
fn unanswered(what: &str, error: &reqwest::Error) -> Error {
    let Diagnosis { cause, fix } = Diagnosis::of(error, "spec.github.configUrl");
    let is_lasting = error.is_timeout() || error.is_builder() || Diagnosis::of_tls(error, "").is_some();
    let (error, failure) = if error.is_connect() || error.is_builder() {
        (Error::unsent(format!("cannot {what}: cannot connect ({cause}): {fix}")), Failure::Unreachable)
    } else {
        (Error::unknown(format!("cannot {what}: no answer came ({cause})")), Failure::Disconnected)
    };
    error.caused_by(if is_lasting { Failure::Lasting } else { failure })
}

fn joined(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

fn service_url(base: &Url, path: &str, query: &[(&str, &str)]) -> Url {
    let mut url = joined(base, path);
    url.query_pairs_mut().extend_pairs(query).append_pair("api-version", API_VERSION);
    url
}

/// The expiry time in a JWT. The signature is not checked.
fn expiry(jwt: &str) -> Option<Time> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    Time::from_timestamp(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64().filter(|exp| *exp > 0)?, 0)
}
