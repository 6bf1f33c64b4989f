//! A store on a fake API server, with a paused clock.

use std::{collections::BTreeMap, convert::Infallible};

use futures::{
    StreamExt,
    channel::mpsc::{UnboundedSender, unbounded},
    stream::{self, BoxStream},
};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::internal::{
    cluster::{Key, Store, Write, resource, stale_resources},
    transport,
};

type Reply = Response<StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

#[derive(Default)]
struct Server {
    /// The CRD's generation, which is 0 until it changes.
    generation: i64,
    /// How many connections in the client's pool are dead. Each swallows one request.
    dead: usize,
    is_silent: bool,
    /// The replies to the next requests for the kind: a status, a `Retry-After` and a body.
    script: Vec<(u16, Option<u64>, Value)>,
    list_delay: Duration,
    watch: Option<UnboundedSender<Value>>,
    /// The requests for the kind, such as `list 200` or `watch 10`, and for its CRD.
    log: Vec<(String, Instant)>,
}

#[derive(Clone, Default)]
struct Fake(Arc<Mutex<Server>>);

fn jar(name: &str, version: u64) -> Value {
    json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}})
}

fn page(item: Value, version: u64, next: &str) -> Value {
    json!({"metadata": {"resourceVersion": version.to_string(), "continue": next}, "items": [item]})
}

fn reply(code: u16, retry_after: Option<u64>, lines: impl futures::Stream<Item = Value> + Send + 'static) -> Reply {
    let head = retry_after.into_iter().fold(Response::builder(), |head, it| head.header("retry-after", it));
    let frames = lines.map(|line| Ok(Frame::data(format!("{line}\n").into())));
    head.status(code).body(StreamBody::new(frames.boxed())).unwrap()
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

impl Fake {
    fn api(&self, plural: &str) -> Api {
        let this = self.clone();
        let service = tower::service_fn(move |request| this.clone().serve(request));
        Api::new(&transport::purging(kube::Client::new(service, "default")), resource("e.org", "v1", "Jar", plural))
    }

    async fn start(&self, plural: &str) -> (Arc<Store>, AbortOnDropHandle<()>) {
        let store = Store::new(self.api(plural), Filter::All, |_| {});
        let task = AbortOnDropHandle::new(tokio::spawn(store.clone().run()));
        pass(2).await;
        (store, task)
    }

    async fn serve(self, request: Request<kube::client::Body>) -> Result<Reply, Infallible> {
        let Some((delay, reply)) = self.answer(&request) else { return pending().await };
        sleep(delay).await;
        Ok(reply)
    }

    fn answer(&self, request: &Request<kube::client::Body>) -> Option<(Duration, Reply)> {
        let (mut server, path) = (self.0.lock(), request.uri().path());
        if server.is_silent || server.dead > 0 {
            server.dead = server.dead.saturating_sub(1);
            return None;
        }
        let pairs = request.uri().query().unwrap_or_default().split('&');
        let query: BTreeMap<_, _> = pairs.filter_map(|pair| pair.split_once('=')).collect();
        let whole = |body| Some((Duration::ZERO, reply(200, None, stream::iter([body]))));
        let (is_crd, length) =
            (path.ends_with("definitions"), query.get("timeoutSeconds").map(|it| it.parse().unwrap()));
        let line = match (length, query.get("limit")) {
            _ if path == "/livez" => return whole(json!("ok")),
            (Some(_), _) if is_crd => "watch crd".into(),
            _ if is_crd => "list crd".into(),
            (Some(_), _) => format!("watch {}", query["resourceVersion"]),
            (_, Some(limit)) => format!("list {limit} {}", query.get("continue").unwrap_or(&"")).trim().into(),
            _ => request.method().as_str().to_lowercase(),
        };
        server.log.push((line, Instant::now()));
        if !is_crd && !server.script.is_empty() {
            let (code, retry_after, body) = server.script.remove(0);
            return Some((Duration::ZERO, reply(code, retry_after, stream::iter([body]))));
        }
        let crd = json!({"metadata": {"uid": "crd", "generation": server.generation}});
        let Some(length) = length else {
            return match (is_crd, query.contains_key("limit")) {
                (true, _) => whole(page(crd, 100, "")),
                (_, true) => whole(page(jar("a", 5), 10, "")).map(|(_, reply)| (server.list_delay, reply)),
                _ => whole(jar("a", 5)),
            };
        };
        let (sender, events) = unbounded();
        let end = self.clone().end_of_watch(length);
        if is_crd {
            let changes = (server.generation > 0).then(|| json!({"type": "MODIFIED", "object": crd}));
            let events = stream::iter(changes).chain(stream::pending());
            return Some((Duration::ZERO, reply(200, None, events.take_until(end))));
        }
        server.watch = Some(sender);
        Some((Duration::ZERO, reply(200, None, events.take_until(end))))
    }

    async fn end_of_watch(self, length: u64) {
        pass(length).await;
        let is_dead = {
            let server = self.0.lock();
            server.is_silent || server.dead > 0
        };
        if is_dead {
            pending::<()>().await;
        }
    }

    fn send(&self, type_: &str, object: Value) {
        self.0.lock().watch.as_ref().unwrap().unbounded_send(json!({"type": type_, "object": object})).unwrap();
    }

    /// The requests since the last call.
    fn take_log(&self) -> Vec<String> {
        self.0.lock().log.drain(..).map(|(line, _)| line).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_store_only_renews_its_watch_from_the_last_bookmark() {
    let fake = Fake::default();
    let _running = fake.start("idle").await;
    assert_eq!(fake.take_log(), ["list crd", "list 200", "watch 10"]);
    fake.send("BOOKMARK", jar("", 20));
    pass(600).await;
    let log = fake.take_log();
    assert!(log.len() <= 20 && log.iter().all(|line| line == "watch 20"), "{log:?}");
    assert!(!stale_resources().contains(&"idle.e.org".into()));
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_resumes_within_45_seconds_behind_a_pool_of_dead_connections() {
    for _ in 0..20 {
        let fake = Fake::default();
        let _running = fake.start("silent").await;
        fake.take_log();
        fake.0.lock().dead = 100;
        // The watch began 2 s ago.
        pass(43).await;
        assert_eq!(fake.take_log(), ["list crd", "get", "watch 10"]);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_long_silence_makes_the_process_unready() {
    let (fake, is_stale) = (Fake::default(), || stale_resources().contains(&"lost.e.org".into()));
    let _running = fake.start("lost").await;
    for (is_silent, seconds, expected) in [(true, 100, false), (true, 30, true), (false, 70, false)] {
        fake.0.lock().is_silent = is_silent;
        pass(seconds).await;
        assert_eq!(is_stale(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_watch_waits_as_told_and_resumes() {
    for wait in [1, 32] {
        let fake = Fake::default();
        let _running = fake.start("throttled").await;
        fake.take_log();
        fake.0.lock().script = vec![(429, Some(wait), json!("Too many requests")); 2];
        pass(130).await;
        let log = std::mem::take(&mut fake.0.lock().log);
        assert!(log.len() > 2 && log.iter().all(|(line, _)| line == "watch 10"), "{log:?}");
        // Only the first two watches are refused. A later one may end after less than the wait.
        assert!(log[..3].windows(2).all(|pair| pair[1].1 - pair[0].1 >= Duration::from_secs(wait)), "{log:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_as_told_and_is_repeated_only_if_that_is_safe_and_soon() {
    for (is_write, code, wait, succeeds) in
        [(true, 429, 2, true), (false, 503, 2, true), (true, 504, 2, false), (true, 429, 30, false)]
    {
        let (fake, key, began) = (Fake::default(), Key::new(None, "a"), Instant::now());
        fake.0.lock().script = vec![(code, Some(wait), json!("Not now"))];
        let api = fake.api("jars");
        let result = match is_write {
            true => api.create(&key, json!({}), Write::Plain).await.map(drop),
            false => api.get(&key).await.map(drop),
        };
        assert_eq!(result.map_err(|error| error.code), if succeeds { Ok(()) } else { Err(Some(code)) });
        assert!(began.elapsed() >= Duration::from_secs(wait));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_page_is_waited_for_and_one_on_a_dead_connection_is_asked_for_again() {
    for (delay, dead, seconds) in [(59, 0, 59), (0, 10, 30)] {
        let (fake, began) = (Fake::default(), Instant::now());
        *fake.0.lock() = Server { list_delay: Duration::from_secs(delay), dead, ..Server::default() };
        assert_eq!(fake.api("jars").list(None, "").await.unwrap().len(), 1);
        assert_eq!(began.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_outlasts_a_failed_page_and_an_expired_token() {
    let expired = |token| (410, None, json!({"code": 410, "metadata": {"continue": token}}));
    for (failure, then, cached) in [
        ((500, None, json!({})), &["list 200 next", "watch 8"][..], 2),
        (expired("latest"), &["list 1000 latest", "watch 8"], 2),
        (expired(""), &["list crd", "list 1000", "watch 10"], 1),
    ] {
        let fake = Fake::default();
        fake.0.lock().script = vec![(200, None, page(jar("b", 3), 8, "next")), failure];
        let (store, _running) = fake.start("paged").await;
        assert_eq!(fake.take_log(), [&["list crd", "list 200", "list 200 next"], then].concat());
        assert_eq!((store.is_complete(), store.all().len()), (true, cached));
    }
}

#[tokio::test(start_paused = true)]
async fn an_early_end_leads_to_a_list_only_for_a_new_schema_or_an_old_version() {
    let listed = ["list crd", "list 200", "watch 10"];
    for (generation, error, expected) in [
        (0, None, vec!["list crd", "get", "watch 10"]),
        (1, None, [&["list crd", "get"][..], &listed].concat()),
        (0, Some(410), listed.to_vec()),
        (0, Some(429), vec!["list crd", "get", "watch 10"]),
    ] {
        let fake = Fake::default();
        let _running = fake.start("early").await;
        fake.take_log();
        error.into_iter().for_each(|code| fake.send("ERROR", json!({"code": code})));
        fake.0.lock().generation = generation;
        fake.0.lock().watch = None;
        pass(2).await;
        assert_eq!(fake.take_log(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_schema_is_noticed_even_if_the_watch_ends_on_time() {
    for generation in [0, 1] {
        let fake = Fake::default();
        let _running = fake.start("timely").await;
        fake.take_log();
        fake.0.lock().generation = generation;
        fake.send("MODIFIED", jar("a", 11));
        pass(40).await;
        let log = fake.take_log();
        assert_eq!(log.iter().any(|line| line.starts_with("list")), generation == 1, "{log:?}");
        assert_eq!(log.contains(&"list 200".into()), generation == 1, "{log:?}");
    }
}
