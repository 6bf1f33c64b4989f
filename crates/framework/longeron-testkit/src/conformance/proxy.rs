//! The fault proxy. It records writes, and holds a chosen write back so that the run can inject a fault.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Frame, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{broadcast, oneshot},
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    disruption::{Server, WatchFault, Write, Writer},
    protocol::Protocol,
    tcp::{HeldRequest, TcpRoute},
};
use crate::forwarding::{Reply, buffered, forward, whole};

/// Longer than a reconcile takes, so that the next reconcile reads a cache that lacks the last one's writes.
const WATCH_DELAY: Duration = Duration::from_millis(300);

/// Records the writes that go through all proxies of a run, and knows which fault to inject.
pub(super) struct Interceptor {
    state: Mutex<State>,
    /// Ends every open watch.
    close_watches: broadcast::Sender<WatchFault>,
}

#[derive(Default)]
struct State {
    writes: Vec<Write>,
    last_write: Option<(Instant, Writer)>,
    last_external_write: Option<Instant>,
    intercepted: Option<(Write, oneshot::Sender<HeldWrite>)>,
    watch_fault: Option<WatchFault>,
}

impl Interceptor {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), close_watches: broadcast::Sender::new(1) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The writes since the last [`clear_writes`](Self::clear_writes), in order of arrival.
    pub(super) fn writes(&self) -> Vec<Write> {
        self.state().writes.clone()
    }

    pub(super) fn clear_writes(&self) {
        self.state().writes.clear();
    }

    /// The controller that wrote last, if any has written since `then`.
    pub(super) fn writer_since(&self, then: Instant) -> Option<Writer> {
        self.state().last_write.filter(|(at, _)| *at >= then).map(|(_, writer)| writer)
    }

    /// Whether the external service has been sent a write within the last `period`.
    pub(super) fn has_written_externally(&self, period: Duration) -> bool {
        self.state().last_external_write.is_some_and(|at| at.elapsed() < period)
    }

    /// Arranges for `write` to be held back when it arrives, and sent to the returned channel.
    pub(super) fn intercept(&self, write: &Write) -> oneshot::Receiver<HeldWrite> {
        let (sender, receiver) = oneshot::channel();
        self.state().intercepted = Some((write.clone(), sender));
        receiver
    }

    pub(super) fn set_watch_fault(&self, watch_fault: WatchFault) {
        self.state().watch_fault = Some(watch_fault);
        self.interrupt_watches();
    }

    fn interrupt_watches(&self) {
        if let Some(watch_fault @ (WatchFault::Cut | WatchFault::Expired)) = self.state().watch_fault {
            // With no watch open there is no receiver, and nothing to do.
            _ = self.close_watches.send(watch_fault);
        }
    }

    /// Records a write. If it is the one to intercept, returns the channel to send it to.
    pub(super) fn record(&self, writer: Writer, server: Server, label: String) -> Option<oneshot::Sender<HeldWrite>> {
        self.interrupt_watches();
        let mut state = self.state();
        let index =
            state.writes.iter().filter(|it| (it.writer, it.server, &it.label) == (writer, server, &label)).count();
        let write = Write { writer, server, label, index };
        let intercepted = state.intercepted.take_if(|(target, _)| *target == write);
        state.writes.push(write);
        state.last_write = Some((Instant::now(), writer));
        state.last_external_write = (server == Server::External).then(Instant::now).or(state.last_external_write);
        intercepted.map(|(_, sender)| sender)
    }
}

/// A write that has not been forwarded. Dropping it closes the controller's connection.
pub(super) enum HeldWrite {
    Http(Box<HeldHttp>),
    Tcp(HeldRequest),
}

pub(super) struct HeldHttp {
    upstream: kube::Client,
    request: Request<Bytes>,
    /// The server's reply, once the write is committed.
    reply: Option<Reply>,
    controller: Option<oneshot::Sender<Reply>>,
}

impl HeldWrite {
    /// Forwards the write, and keeps the server's reply from the controller.
    pub(super) async fn commit(&mut self) -> Result<()> {
        match self {
            Self::Http(write) => {
                let (parts, body) = forward(&write.upstream, write.request.clone()).await?.into_parts();
                write.reply = Some(Response::from_parts(parts, whole(body.collect().await?.to_bytes())));
                Ok(())
            }
            Self::Tcp(request) => request.commit().await,
        }
    }

    /// Passes the server's reply on. The controller may have given up by now.
    pub(super) fn reply(self) {
        match self {
            Self::Http(write) => {
                _ = write.controller.zip(write.reply).map(|(controller, reply)| controller.send(reply))
            }
            Self::Tcp(request) => request.reply(),
        }
    }

    pub(super) fn refuse(&mut self, status: StatusCode) {
        match self {
            Self::Http(write) => {
                let mut reply = Response::new(whole("injected fault".into()));
                *reply.status_mut() = status;
                _ = write.controller.take().map(|controller| controller.send(reply));
            }
            Self::Tcp(request) => request.refuse(),
        }
    }
}

/// A bound port. A scenario needs the proxy's URL before the proxy's [`Route`] can be built.
pub(super) struct Socket {
    pub(super) url: String,
    listener: TcpListener,
}

/// Serves on loopback until dropped.
pub(super) struct Proxy {
    _task: JoinSet<()>,
}

#[derive(Clone)]
pub(super) struct Route {
    pub(super) writer: Writer,
    pub(super) server: Server,
    /// Adds the server's address and credentials. It works for any HTTP server, not only for Kubernetes.
    pub(super) upstream: kube::Client,
    pub(super) protocol: Protocol,
    pub(super) interceptor: Arc<Interceptor>,
}

impl Socket {
    pub(super) async fn bind() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        Ok(Self { url: format!("http://{}", listener.local_addr()?), listener })
    }

    /// The address, for a service that does not speak HTTP.
    pub(super) fn for_tcp(self) -> Self {
        Self { url: self.url.replace("http://", "tcp://"), ..self }
    }

    pub(super) fn serve(self, route: Route) -> Proxy {
        self.accept(move |stream| {
            let route = route.clone();
            http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service_fn(move |request| route.clone().serve(request)))
        })
    }

    pub(super) fn serve_tcp(self, route: TcpRoute) -> Proxy {
        self.accept(move |stream| route.clone().serve(stream))
    }

    fn accept<F>(self, serve: impl Fn(TcpStream) -> F + Send + 'static) -> Proxy
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = self.listener.accept().await {
                _ = stream.set_nodelay(true);
                connections.spawn(serve(stream));
            }
        });
        Proxy { _task: task }
    }
}

impl Route {
    async fn serve(self, request: Request<hyper::body::Incoming>) -> Result<Reply> {
        let request = buffered(request).await?;
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        if let Some(label) = self.protocol.write_label(request.method().as_str(), path, query)
            && let Some(intercepted) = self.interceptor.record(self.writer, self.server, label)
        {
            let (sender, reply) = oneshot::channel();
            _ = intercepted.send(HeldWrite::Http(Box::new(HeldHttp {
                upstream: self.upstream,
                request,
                reply: None,
                controller: Some(sender),
            })));
            return reply.await.context("the reply is lost");
        }
        let is_watch = self.protocol.is_watch(query);
        let reply = forward(&self.upstream, request).await?;
        Ok(if is_watch { reply.map(|events| self.with_watch_fault(events)) } else { reply })
    }

    fn with_watch_fault(&self, events: UnsyncBoxBody<Bytes, anyhow::Error>) -> UnsyncBoxBody<Bytes, anyhow::Error> {
        let open = (events.into_data_stream(), self.interceptor.close_watches.subscribe(), self.interceptor.clone());
        let chunks = stream::unfold(Some(open), async |open| {
            let (mut events, mut close_watches, interceptor) = open?;
            let chunk = tokio::select! {
                biased;
                watch_fault = close_watches.recv() => return Some((end_of_watch(watch_fault.ok()), None)),
                chunk = events.next() => chunk?,
            };
            if interceptor.state().watch_fault == Some(WatchFault::Delayed) {
                sleep(WATCH_DELAY).await;
            }
            Some((chunk, Some((events, close_watches, interceptor))))
        });
        StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync()
    }
}

fn end_of_watch(watch_fault: Option<WatchFault>) -> Result<Bytes> {
    let expired = json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}});
    if watch_fault == Some(WatchFault::Expired) {
        Ok(format!("{expired}\n").into())
    } else {
        Err(anyhow!("the watch is cut"))
    }
}
