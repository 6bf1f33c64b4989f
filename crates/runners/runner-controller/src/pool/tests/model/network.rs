//! The controllers' requests, and the API server's answers.

use std::{collections::BTreeMap, convert::Infallible, io, time::Duration};

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::{StreamExt, channel::mpsc as stream, stream::BoxStream};
use http::{Method, Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use super::cluster::{CRDS, Cluster, Kind, OFFERS, PARTS, POOLS, Place, Refusal, text};

type Chunk = Result<Frame<Bytes>, Infallible>;
pub(crate) type Reply = Response<StreamBody<BoxStream<'static, Chunk>>>;

/// A request that has not been answered. Dropping `reply` breaks its connection.
pub(crate) struct Call {
    /// Which start of a controller sent it.
    pub(crate) process: usize,
    pub(crate) request: Request<Bytes>,
    pub(crate) reply: oneshot::Sender<Reply>,
}

/// A client whose requests go to `calls`.
pub(crate) fn client(process: usize, calls: mpsc::UnboundedSender<Call>) -> kube::Client {
    let service = tower::service_fn(move |request: Request<Body>| {
        let calls = calls.clone();
        async move {
            let ((head, body), (reply, answer)) = (request.into_parts(), oneshot::channel());
            let request = Request::from_parts(head, body.collect_bytes().await.map_err(io::Error::other)?);
            _ = calls.send(Call { process, request, reply });
            answer.await.map_err(|_| io::Error::from(io::ErrorKind::ConnectionReset))
        }
    });
    kube::Client::new(service, "system")
}

/// Whether the request would change a pool's objects.
pub(crate) fn is_write(request: &Request<Bytes>) -> bool {
    let target = Target::of(request);
    request.method() != Method::GET && target.kind.is_some() && !target.query.contains_key("dryRun")
}

/// What a request is about.
struct Target {
    kind: Option<Kind>,
    namespace: String,
    name: String,
    query: BTreeMap<String, String>,
}

impl Target {
    fn of(request: &Request<Bytes>) -> Self {
        let parts: Vec<_> = request.uri().path().split('/').skip(1).collect();
        let (version, rest) = parts[1..].split_at_checked(if parts[0] == "api" { 1 } else { 2 }).unwrap_or_default();
        let (namespace, rest) = if let ["namespaces", name, rest @ ..] = rest { (*name, rest) } else { ("", rest) };
        let is_meant = |kind: &Kind| kind.0 == version.join("/") && rest.first() == Some(&kind.2);
        Self {
            kind: PARTS.into_iter().chain([OFFERS, CRDS]).find(is_meant),
            namespace: namespace.into(),
            name: rest.get(1).copied().unwrap_or_default().into(),
            query: form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect(),
        }
    }

    fn selects(&self, object: &Value) -> bool {
        let terms =
            |key| self.query.get(key).into_iter().flat_map(|all| all.split(',').filter_map(|it| it.split_once('=')));
        terms("labelSelector").all(|(label, value)| object["metadata"]["labels"][label] == value)
            && terms("fieldSelector").all(|(_, name)| object["metadata"]["name"] == name)
    }
}

struct Watch {
    target: Target,
    /// How much of the cluster's log it has seen.
    position: usize,
    events: stream::UnboundedSender<Chunk>,
}

/// The API server's front.
#[derive(Default)]
pub(crate) struct Network {
    watches: Vec<Watch>,
    /// The kinds whose watches are behind.
    pub(crate) lagging: Vec<Kind>,
    /// The kinds that get a plain 404.
    pub(crate) hidden: Vec<Kind>,
    generated: usize,
}

impl Network {
    pub(crate) fn answer(&mut self, cluster: &mut Cluster, request: &Request<Bytes>) -> Result<Reply> {
        let target = Target::of(request);
        let Some(kind) = target.kind.filter(|kind| !self.hidden.contains(kind)) else { return other(request) };
        let mut place = Place::new(kind, &target.namespace, &target.name);
        let mut body: Value =
            if request.body().is_empty() { Value::Null } else { serde_json::from_slice(request.body())? };
        let result = match *request.method() {
            Method::GET if target.query.contains_key("watch") => {
                let (events, body) = stream::unbounded();
                let end = sleep(Duration::from_secs(target.query["timeoutSeconds"].parse()?));
                self.watches.push(Watch { position: target.query["resourceVersion"].parse()?, target, events });
                return Ok(Response::new(StreamBody::new(body.take_until(end).boxed())));
            }
            Method::GET if target.name.is_empty() => {
                let all = cluster.list(&[kind]).into_iter().map(|(_, object)| object);
                let items: Vec<_> = all.filter(|it| target.selects(it)).map(|it| it.to_string()).collect();
                let (version, items) = (cluster.log.len(), items.join(","));
                return reply(
                    200,
                    format!(r#"{{"metadata": {{"resourceVersion": "{version}"}}, "items": [{items}]}}"#),
                );
            }
            Method::GET => cluster.get(&place).ok_or(Refusal::NotFound),
            Method::POST if target.query.contains_key("dryRun") => {
                self.generated += 1;
                body["metadata"]["name"] =
                    json!(format!("{}{:05}", text(&body["metadata"]["generateName"]), self.generated));
                Ok(body.into())
            }
            Method::POST => {
                place.name = text(&body["metadata"]["name"]).into();
                cluster.create(&place, body)
            }
            Method::PATCH => cluster.patch(&place, &body),
            Method::DELETE => cluster.delete(&place, &body["preconditions"]),
            _ => bail!("the model does not know {}", request.method()),
        };
        match result {
            Ok(object) => reply(200, object),
            Err(Refusal::Conflict) => reply(409, json!({"code": 409, "reason": "Conflict"})),
            Err(Refusal::NotFound) => {
                let details = json!({"name": place.name, "group": kind.group(), "kind": kind.2});
                reply(404, json!({"code": 404, "reason": "NotFound", "details": details}))
            }
        }
    }

    /// Sends each watch what it has not seen, unless it lags, and ends those of hidden kinds.
    pub(crate) fn deliver(&mut self, cluster: &Cluster) {
        let is_among = |kinds: &[Kind], watch: &Watch| watch.target.kind.is_some_and(|kind| kinds.contains(&kind));
        self.watches.retain(|watch| !watch.events.is_closed() && !is_among(&self.hidden, watch));
        for watch in self.watches.iter_mut().filter(|watch| !is_among(&self.lagging, watch)) {
            let unseen = cluster.log.iter().enumerate().skip(watch.position);
            for (index, change) in unseen.filter(|(_, change)| Some(change.place.kind) == watch.target.kind) {
                let event =
                    match [&change.old, &change.new].map(|it| it.as_deref().filter(|it| watch.target.selects(it))) {
                        [_, Some(new)] => format!(r#"{{"type": "MODIFIED", "object": {new}}}"#),
                        [Some(old), None] => {
                            let mut last = old.clone();
                            last["metadata"]["resourceVersion"] = json!((index + 1).to_string());
                            format!(r#"{{"type": "DELETED", "object": {last}}}"#)
                        }
                        [None, None] => continue,
                    };
                _ = watch.events.unbounded_send(Ok(Frame::data((event + "\n").into())));
            }
            watch.position = cluster.log.len();
        }
    }
}

/// Events, access reviews, discovery, and kinds that are not served.
fn other(request: &Request<Bytes>) -> Result<Reply> {
    match request.uri().path() {
        path if path.ends_with("/events") => reply(200, "{}"),
        path if path.ends_with("/selfsubjectaccessreviews") => {
            reply(200, json!({"spec": {}, "status": {"allowed": true}}))
        }
        path if path.ends_with(POOLS) => {
            let kind = json!({"name": "xrunnerpools", "kind": "XRunnerPool", "namespaced": false, "singularName": "", "verbs": []});
            reply(200, json!({"groupVersion": POOLS, "resources": [kind]}))
        }
        _ => reply(404, "404 page not found"),
    }
}

fn reply(code: u16, body: impl ToString) -> Result<Reply> {
    let (sender, receiver) = stream::unbounded();
    sender.unbounded_send(Ok(Frame::data(body.to_string().into())))?;
    Ok(Response::builder().status(code).body(StreamBody::new(receiver.boxed()))?)
}
