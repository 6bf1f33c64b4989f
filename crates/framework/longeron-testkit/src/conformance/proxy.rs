//! The fault proxy. It records writes, and hands a chosen one to the test to do with as it likes.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Frame, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    net::TcpListener,
    sync::{broadcast, oneshot},
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    dialect::Dialect,
    trial::{Point, Side, Weather, Writer},
};

/// Longer than a whole pass takes, so that passes run on caches that predate their own writes.
const WATCH_DELAY: Duration = Duration::from_millis(300);

type Reply = Response<UnsyncBoxBody<Bytes, anyhow::Error>>;

/// What the proxies of a run share.
pub(super) struct Tap {
    state: Mutex<State>,
    /// Ends every open watch.
    storm: broadcast::Sender<Weather>,
}

#[derive(Default)]
struct State {
    writes: Vec<Point>,
    last_write: Option<(Instant, Writer)>,
    trap: Option<(Point, oneshot::Sender<Caught>)>,
    weather: Option<Weather>,
}

impl Tap {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), storm: broadcast::Sender::new(1) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The writes since the last [`rewind`](Self::rewind), in order of arrival.
    pub(super) fn writes(&self) -> Vec<Point> {
        self.state().writes.clone()
    }

    pub(super) fn rewind(&self) {
        self.state().writes.clear();
    }

    /// Who wrote last, if anyone has since `then`.
    pub(super) fn writer_since(&self, then: Instant) -> Option<Writer> {
        self.state().last_write.filter(|(at, _)| *at >= then).map(|(_, writer)| writer)
    }

    /// Catches the write at `point` when it comes.
    pub(super) fn trap(&self, point: &Point) -> oneshot::Receiver<Caught> {
        let (sender, receiver) = oneshot::channel();
        self.state().trap = Some((point.clone(), sender));
        receiver
    }

    pub(super) fn set_weather(&self, weather: Weather) {
        self.state().weather = Some(weather);
        self.strike();
    }

    fn strike(&self) {
        if let Some(weather @ (Weather::Cut | Weather::Expired)) = self.state().weather {
            // With no watch open there is no receiver, and nothing to do.
            _ = self.storm.send(weather);
        }
    }

    /// Records a write, and returns the trap that was set for it.
    fn note(&self, writer: Writer, side: Side, label: String) -> Option<oneshot::Sender<Caught>> {
        self.strike();
        let mut state = self.state();
        let index = state.writes.iter().filter(|it| (it.writer, it.side, &it.label) == (writer, side, &label)).count();
        let point = Point { writer, side, label, index };
        let trap = state.trap.take_if(|(target, _)| *target == point);
        state.writes.push(point);
        state.last_write = Some((Instant::now(), writer));
        trap.map(|(_, sender)| sender)
    }
}

/// A write that has not been passed on. Dropping it closes the controller's connection.
pub(super) struct Caught {
    upstream: kube::Client,
    request: Request<Bytes>,
    reply: Option<oneshot::Sender<Reply>>,
}

impl Caught {
    /// Passes it on, and returns the reply that the controller has yet to get.
    pub(super) async fn commit(&self) -> Result<Reply> {
        let (parts, body) = forward(&self.upstream, self.request.clone()).await?.into_parts();
        Ok(Response::from_parts(parts, whole(body.collect().await?.to_bytes())))
    }

    pub(super) fn reply(&mut self, reply: Reply) {
        // The controller may have given up by now.
        _ = self.reply.take().map(|sender| sender.send(reply));
    }

    pub(super) fn refuse(&mut self, status: StatusCode) {
        let mut reply = Response::new(whole("injected fault".into()));
        *reply.status_mut() = status;
        self.reply(reply);
    }
}

/// A proxy's address, which is known before its route is.
pub(super) struct Socket {
    pub(super) url: String,
    listener: TcpListener,
}

/// Serves plain HTTP on loopback until dropped.
pub(super) struct Proxy {
    _task: JoinSet<()>,
}

#[derive(Clone)]
pub(super) struct Route {
    pub(super) writer: Writer,
    pub(super) side: Side,
    /// Any HTTP server can stand behind a Kubernetes client, which adds its address and credentials.
    pub(super) upstream: kube::Client,
    pub(super) dialect: Dialect,
    pub(super) tap: Arc<Tap>,
}

impl Socket {
    pub(super) async fn bind() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        Ok(Self { url: format!("http://{}", listener.local_addr()?), listener })
    }

    pub(super) fn serve(self, route: Route) -> Proxy {
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = self.listener.accept().await {
                _ = stream.set_nodelay(true);
                let route = route.clone();
                let service = service_fn(move |request| route.clone().serve(request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Proxy { _task: task }
    }
}

impl Route {
    async fn serve(self, request: Request<hyper::body::Incoming>) -> Result<Reply> {
        let (mut parts, body) = request.into_parts();
        parts.headers.remove(header::HOST);
        let request = Request::from_parts(parts, body.collect().await?.to_bytes());
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        if let Some(label) = self.dialect.write_label(request.method().as_str(), path, query)
            && let Some(trap) = self.tap.note(self.writer, self.side, label)
        {
            let (sender, reply) = oneshot::channel();
            _ = trap.send(Caught { upstream: self.upstream, request, reply: Some(sender) });
            return reply.await.context("the reply is lost");
        }
        let is_watch = self.dialect.is_watch(query);
        let reply = forward(&self.upstream, request).await?;
        Ok(if is_watch { reply.map(|events| self.weathered(events)) } else { reply })
    }

    fn weathered(&self, events: UnsyncBoxBody<Bytes, anyhow::Error>) -> UnsyncBoxBody<Bytes, anyhow::Error> {
        let open = (events.into_data_stream(), self.tap.storm.subscribe(), self.tap.clone());
        let chunks = stream::unfold(Some(open), async |open| {
            let (mut events, mut storm, tap) = open?;
            let chunk = tokio::select! {
                biased;
                weather = storm.recv() => return Some((last_words(weather.ok()), None)),
                chunk = events.next() => chunk?,
            };
            if tap.state().weather == Some(Weather::Delayed) {
                sleep(WATCH_DELAY).await;
            }
            Some((chunk, Some((events, storm, tap))))
        });
        StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync()
    }
}

fn last_words(weather: Option<Weather>) -> Result<Bytes> {
    let expired = json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}});
    if weather == Some(Weather::Expired) { Ok(format!("{expired}\n").into()) } else { Err(anyhow!("the watch is cut")) }
}

async fn forward(upstream: &kube::Client, request: Request<Bytes>) -> Result<Reply> {
    let reply = upstream.send(request.map(Into::into)).await?;
    Ok(reply.map(|body| body.map_err(Into::into).boxed_unsync()))
}

fn whole(bytes: Bytes) -> UnsyncBoxBody<Bytes, anyhow::Error> {
    Full::new(bytes).map_err(Into::into).boxed_unsync()
}
