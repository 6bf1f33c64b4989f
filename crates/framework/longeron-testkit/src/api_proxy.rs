//! A proxy that makes the API server look like one that struggles.

use std::{
    future::pending,
    path::Path,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::StreamExt;
use http::{Request, Response, header::RETRY_AFTER};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::sleep,
};

use crate::{
    Identity,
    forwarding::{Reply, buffered, forward, kubeconfig_for, whole},
};

/// A proxy in front of the API server, which injects the faults of an overloaded cluster or a failed load balancer.
///
/// It serves on loopback until it is dropped. Give its [`kubeconfig`](Self::kubeconfig) to the controller.
///
/// ```no_run
/// # use longeron_testkit::{ApiFault, ApiProxy, Identity};
/// # async fn example(identity: &Identity) -> anyhow::Result<()> {
/// let proxy = ApiProxy::start(identity).await?;
/// proxy.inject(2, ApiFault::Throttle(1), |request| request.is_watch() && request.path.ends_with("/buckets"));
/// proxy.end_watches();
/// # Ok(())
/// # }
/// ```
pub struct ApiProxy {
    kubeconfig: NamedTempFile,
    shared: Arc<Shared>,
    _server: JoinSet<()>,
}

/// What an [`ApiProxy`] does to a request.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ApiFault {
    /// Answers 429 with a `Retry-After` of this many seconds, as priority and fairness does.
    Throttle(u32),
    /// Forwards the request after this long.
    Delay(Duration),
    /// Neither forwards nor answers the request.
    Hang,
    /// Answers 410, as for a version or a `continue` token that is too old.
    Expire,
}

/// A request that reached an [`ApiProxy`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProxiedRequest {
    /// The HTTP method, such as `GET`.
    pub method: String,
    /// The path, such as `/api/v1/secrets`.
    pub path: String,
    /// The query, as it was sent.
    pub query: String,
    /// When it arrived.
    pub at: Instant,
    /// The fault that it met, if any.
    pub fault: Option<ApiFault>,
}

impl ProxiedRequest {
    /// The value of a query parameter, still percent-encoded.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// Whether it asks for a watch.
    pub fn is_watch(&self) -> bool {
        self.parameter("watch") == Some("true")
    }
}

struct Shared {
    upstream: kube::Client,
    state: Mutex<State>,
    silence: watch::Sender<()>,
    end_watches: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    requests: Vec<ProxiedRequest>,
}

struct Rule {
    left: usize,
    fault: ApiFault,
    applies: Box<dyn Fn(&ProxiedRequest) -> bool + Send>,
}

impl ApiProxy {
    /// Starts a proxy that forwards every request as `identity`.
    pub async fn start(identity: &Identity) -> Result<Self> {
        let (listener, kubeconfig) = (TcpListener::bind("127.0.0.1:0").await?, NamedTempFile::new()?);
        std::fs::write(&kubeconfig, kubeconfig_for(&format!("http://{}", listener.local_addr()?), identity))?;
        let (silence, end_watches) = Default::default();
        let shared = Arc::new(Shared { upstream: identity.client()?, state: Mutex::default(), silence, end_watches });
        let served = shared.clone();
        let server = async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(served.clone().serve(stream));
            }
        };
        Ok(Self { kubeconfig, shared, _server: JoinSet::from_iter([server]) })
    }

    /// The path of a kubeconfig that leads to this proxy.
    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// Gives `fault` to the next `times` requests that `applies` accepts. Of several such rules, the oldest wins.
    pub fn inject(&self, times: usize, fault: ApiFault, applies: impl Fn(&ProxiedRequest) -> bool + Send + 'static) {
        self.shared.state().rules.push(Rule { left: times, fault, applies: Box::new(applies) });
    }

    /// Stops serving every open connection, idle or not, without closing it. New connections work.
    pub fn silence(&self) {
        self.shared.silence.send_replace(());
    }

    /// Ends every open watch cleanly, as an API server does when it shuts down.
    pub fn end_watches(&self) {
        self.shared.end_watches.send_replace(());
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<ProxiedRequest> {
        self.shared.state().requests.clone()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let mut silence = self.silence.subscribe();
        let service = service_fn(move |request| self.clone().answer(request));
        let mut connection = pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = silence.changed() => pending().await,
            _ = &mut connection => {}
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply> {
        let mut end = self.end_watches.subscribe();
        let (seen, request) = (self.record(&request), buffered(request).await?);
        match seen.fault {
            Some(ApiFault::Throttle(seconds)) => {
                let text = "Too many requests, please try again later.";
                return Ok(Response::builder().status(429).header(RETRY_AFTER, seconds).body(whole(text.into()))?);
            }
            Some(ApiFault::Expire) => {
                let status = json!({"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"});
                return Ok(Response::builder().status(410).body(whole(status.to_string().into()))?);
            }
            Some(ApiFault::Delay(delay)) => sleep(delay).await,
            Some(ApiFault::Hang) => pending().await,
            None => {}
        }
        let reply = forward(&self.upstream, request).await?;
        if !seen.is_watch() {
            return Ok(reply);
        }
        Ok(reply.map(|events| {
            let chunks = events.into_data_stream().take_until(async move { end.changed().await });
            StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync()
        }))
    }

    /// Logs a request, with the fault that it is to meet.
    fn record(&self, request: &Request<Incoming>) -> ProxiedRequest {
        let mut seen = ProxiedRequest {
            method: request.method().to_string(),
            path: request.uri().path().into(),
            query: request.uri().query().unwrap_or_default().into(),
            at: Instant::now(),
            fault: None,
        };
        let mut state = self.state();
        if let Some(rule) = state.rules.iter_mut().find(|rule| rule.left > 0 && (rule.applies)(&seen)) {
            rule.left -= 1;
            seen.fault = Some(rule.fault);
        }
        state.requests.push(seen.clone());
        seen
    }
}
