//! Raw requests to one GitLab.

use std::{error::Error as _, iter, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder, header::CONTENT_LENGTH, redirect};
use serde_json::{Value, json};

use crate::{Address, Config, Problem, Token, reply::Reply};

const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 8 << 20;
/// How often a request is sent while the answer is 429, and the longest wait before it is sent again.
const THROTTLED_ATTEMPTS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Printed text is cut to this many characters.
const MAX_SHOWN: usize = 400;

/// The header that carries the user's token in REST requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scheme {
    PrivateToken,
    /// The only one that takes an OAuth token.
    Bearer,
}

/// Who a request comes from.
#[derive(Clone, Copy)]
pub(crate) enum Caller<'a> {
    User,
    Anonymous,
    /// Someone with this personal access token.
    Stranger(&'a str),
    /// An agent with this runner token.
    Agent(&'a str),
}

/// Sends requests and follows no redirect. It remembers every token that it sees, to keep them out of the output.
pub(crate) struct Api {
    http: reqwest::Client,
    address: Address,
    token: Token,
    scheme: Mutex<Scheme>,
    secrets: Mutex<Vec<String>>,
}

impl Api {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let builder = reqwest::Client::builder().redirect(redirect::Policy::none());
        let builder = builder.timeout(TIMEOUT).connect_timeout(CONNECT_TIMEOUT).user_agent("longeron-gitlab-contract");
        Ok(Self {
            http: egress::client(builder, egress::Trust::SystemAnd(&config.roots), None)?,
            address: config.address.clone(),
            token: config.token.clone(),
            scheme: Mutex::new(Scheme::PrivateToken),
            secrets: Mutex::new(vec![config.token.expose().into()]),
        })
    }

    pub(crate) fn scheme(&self) -> Scheme {
        *self.scheme.lock()
    }

    pub(crate) fn set_scheme(&self, scheme: Scheme) {
        *self.scheme.lock() = scheme;
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Reply, Problem> {
        self.rest(Caller::User, Method::GET, path, None).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<Reply, Problem> {
        self.rest(Caller::User, Method::DELETE, path, None).await
    }

    /// A request to an endpoint for agents, which takes the runner's token in the body.
    pub(crate) async fn as_agent(
        &self,
        token: &str,
        method: Method,
        path: &str,
        mut body: Value,
    ) -> Result<Reply, Problem> {
        body["token"] = token.into();
        self.rest(Caller::Agent(token), method, path, Some(&body)).await
    }

    /// A request to `path` under `/api/v4/`. A reply of any status is `Ok`.
    pub(crate) async fn rest(
        &self,
        caller: Caller<'_>,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Problem> {
        let build = || {
            let request = self.http.request(method.clone(), format!("{}/api/v4/{path}", self.address));
            let request = match (caller, self.scheme()) {
                (Caller::User, Scheme::PrivateToken) => request.header("private-token", self.token.expose()),
                (Caller::User, Scheme::Bearer) => request.bearer_auth(self.token.expose()),
                (Caller::Anonymous, _) => request,
                (Caller::Stranger(token), _) => request.header("private-token", token),
                (Caller::Agent(token), _) => request.header("runner-token", token),
            };
            match body {
                Some(body) => request.json(body),
                // Some load balancers refuse a POST that states no length.
                None if method == Method::POST => request.header(CONTENT_LENGTH, 0),
                None => request,
            }
        };
        let route = path.split_once('?').map_or(path, |(route, _)| route);
        self.send(format!("{method} /{route}"), build).await
    }

    pub(crate) async fn graphql(&self, query: &str, variables: &Value) -> Result<Reply, Problem> {
        let (url, body) = (format!("{}/api/graphql", self.address), json!({"query": query, "variables": variables}));
        self.send("GraphQL".into(), || self.http.post(&url).bearer_auth(self.token.expose()).json(&body)).await
    }

    /// Makes text fit to print: one short line with no token in it.
    pub(crate) fn printable(&self, text: &str) -> String {
        let text = self.secrets.lock().iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"));
        let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
        let mut line: String = characters.by_ref().take(MAX_SHOWN).collect();
        line.extend(characters.next().map(|_| '…'));
        line
    }

    /// Repeats a request only after a 429, which means that it had no effect.
    async fn send(&self, label: String, build: impl Fn() -> RequestBuilder) -> Result<Reply, Problem> {
        for _ in 1..THROTTLED_ATTEMPTS {
            let reply = self.send_once(&label, build()).await?;
            if reply.status != 429 {
                return Ok(reply);
            }
            let asked = reply.header("retry-after").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
            tokio::time::sleep(asked.map_or(LONGEST_WAIT, |asked| asked.min(LONGEST_WAIT))).await;
        }
        self.send_once(&label, build()).await
    }

    async fn send_once(&self, label: &str, request: RequestBuilder) -> Result<Reply, Problem> {
        let unanswered = |error: reqwest::Error| {
            let root = iter::successors(error.source(), |cause| (*cause).source()).last();
            let cause = root.map_or_else(|| error.to_string(), ToString::to_string);
            Problem::Error(format!("{label} got no reply from {}: {cause}", self.address))
        };
        let mut response = request.send().await.map_err(unanswered)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(Problem::Error(format!("the reply to {label} is larger than {MAX_REPLY_BYTES} bytes")));
            }
            body.extend_from_slice(&chunk);
        }
        let reply = Reply::new(label, response.status().as_u16(), response.headers().clone(), &body);
        let issued = reply.at("/token").and_then(Value::as_str).filter(|token| !token.is_empty());
        self.secrets.lock().extend(issued.map(String::from));
        Ok(reply)
    }
}

/// Escapes a project's or group's path for use in a URL.
pub(crate) fn escaped(path: &str) -> String {
    form_urlencoded::byte_serialize(path.as_bytes()).collect()
}
