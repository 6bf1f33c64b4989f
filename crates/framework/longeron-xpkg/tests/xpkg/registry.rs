//! A strict registry on loopback, with one repository.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use serde_json::{Value, json};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use url::form_urlencoded;

use crate::project::digest;

pub(crate) const PASSWORD: &str = "hunter2";

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Auth {
    #[default]
    Open,
    Basic,
    Bearer,
}

#[derive(Default)]
pub(crate) struct State {
    auth: Auth,
    host: String,
    /// Changes after each upload, as if it had expired.
    token: usize,
    pub(crate) blobs: BTreeMap<String, Bytes>,
    pub(crate) manifests: BTreeMap<String, Bytes>,
    pub(crate) uploads: usize,
    pub(crate) saw_credentials: bool,
    /// Whether to report another digest for a manifest than the one that was pushed.
    pub(crate) rewrites_manifests: bool,
    /// How many more uploads to answer with 503.
    pub(crate) busy: usize,
    /// Whether the upload URL is relative to the request's path, which HTTP allows.
    pub(crate) has_relative_uploads: bool,
    /// Another server to send uploads to.
    pub(crate) storage: Option<Arc<Registry>>,
}

pub(crate) struct Registry {
    pub(crate) host: String,
    state: Arc<Mutex<State>>,
    runtime: Runtime,
}

impl Registry {
    pub(crate) fn start(auth: Auth) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let state = Arc::new(Mutex::new(State { auth, host: host.clone(), ..State::default() }));
        let shared = state.clone();
        let router = axum::Router::new().fallback(move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            std::future::ready(shared.lock().unwrap().answer(&method, &uri, &headers, body))
        });
        runtime.spawn(async { axum::serve(listener, router).await });
        Self { host, state, runtime }
    }

    /// Puts a proxy that terminates TLS in front of the registry. Returns its address, and its certificate as PEM.
    pub(crate) fn behind_tls(&self) -> (String, String) {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap();
        let listener = self.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (acceptor, backend) = (TlsAcceptor::from(Arc::new(config)), self.host.clone());
        self.runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, backend) = (acceptor.accept(stream), TcpStream::connect(backend.clone()));
                tokio::spawn(async { copy_bidirectional(&mut handshake.await?, &mut backend.await?).await });
            }
        });
        (address, identity.cert.pem())
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn manifest(&self, name: &str) -> Value {
        serde_json::from_slice(&self.state().manifests[name]).unwrap()
    }
}

pub(crate) fn login(password: &str) -> String {
    BASE64_STANDARD.encode(format!("ci:{password}"))
}

impl State {
    fn answer(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: Bytes) -> Response {
        let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
        let query = uri.query().unwrap_or_default().as_bytes();
        self.saw_credentials |= !header("authorization").is_empty();
        let knows_password = header("authorization") == format!("Basic {}", login(PASSWORD));
        if uri.path() == "/token" {
            return self.issue_token(knows_password, if method == Method::POST { &body } else { query });
        }
        let challenge = match self.auth {
            Auth::Basic if !knows_password => "Basic realm=\"test\"".to_owned(),
            Auth::Bearer if header("authorization") != format!("Bearer token-{}", self.token) => {
                format!(r#"Bearer scope="a,b=c", realm="http://{}/token",service=test"#, self.host)
            }
            _ => String::new(),
        };
        if !challenge.is_empty() {
            let echo = json!({"errors": [{"message": header("authorization")}]}).to_string();
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)], echo).into_response();
        }
        if let Some(storage) = &self.storage {
            self.blobs = storage.state().blobs.clone();
        }
        let manifest = uri.path().strip_prefix("/v2/acme/provider/manifests/").and_then(|it| self.manifests.get(it));
        if let Some(manifest) = manifest.filter(|_| method == Method::HEAD) {
            let stored = digest(if self.rewrites_manifests { b"{}" } else { manifest });
            return [("docker-content-digest", stored)].into_response();
        }
        let status = match (method.as_str(), uri.path().trim_start_matches("/v2/acme/provider/").split_once('/')) {
            ("GET", Some(("", "v2/"))) => StatusCode::OK,
            ("HEAD", Some(("blobs", name))) if self.blobs.contains_key(name) => StatusCode::OK,
            ("POST", Some(("blobs", "uploads/"))) => {
                let here = if self.has_relative_uploads { "../../../../.." } else { "" };
                let origin = self.storage.as_ref().map_or(here.into(), |other| format!("http://{}", other.host));
                return (StatusCode::ACCEPTED, [("location", format!("{origin}/upload?state=a%2Bb"))]).into_response();
            }
            // Like crane's registry, this one sends no Location header after an upload.
            ("PUT", Some(("", "upload"))) => self.store_blob(query, body),
            ("PUT", Some(("manifests", name))) => self.store_manifest(name, header("content-type"), body),
            _ => StatusCode::NOT_FOUND,
        };
        status.into_response()
    }

    fn issue_token(&self, knows_password: bool, form: &[u8]) -> Response {
        let right = (knows_password || has(form, "refresh_token", PASSWORD))
            && has(form, "scope", "repository:acme/provider:pull,push")
            && has(form, "service", "test");
        if !right {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let field = if knows_password { "token" } else { "access_token" };
        json!({field: format!("token-{}", self.token)}).to_string().into_response()
    }

    fn store_blob(&mut self, query: &[u8], body: Bytes) -> StatusCode {
        if self.busy > 0 {
            self.busy -= 1;
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        if !has(query, "state", "a+b") || !has(query, "digest", &digest(&body)) {
            return StatusCode::BAD_REQUEST;
        }
        self.blobs.insert(digest(&body), body);
        self.uploads += 1;
        self.token += 1;
        StatusCode::CREATED
    }

    fn store_manifest(&mut self, name: &str, media_type: &str, body: Bytes) -> StatusCode {
        let manifest: Value = serde_json::from_slice(&body).unwrap();
        let (store, parts): (_, Vec<_>) = match manifest["manifests"].as_array() {
            Some(manifests) => (&self.manifests, manifests.iter().collect()),
            None => (&self.blobs, manifest["layers"].as_array().unwrap().iter().chain([&manifest["config"]]).collect()),
        };
        let is_stored =
            |part: &Value| store.get(part["digest"].as_str().unwrap()).is_some_and(|b| part["size"] == b.len());
        if manifest["mediaType"] != media_type || !parts.into_iter().all(is_stored) {
            return StatusCode::BAD_REQUEST;
        }
        self.manifests.insert(digest(&body), body.clone());
        self.manifests.insert(name.to_owned(), body);
        StatusCode::CREATED
    }
}

fn has(form: &[u8], name: &str, value: &str) -> bool {
    form_urlencoded::parse(form).any(|pair| pair == (name.into(), value.into()))
}
