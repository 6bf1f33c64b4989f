//! The cloud, in memory.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::{
    Router,
    extract::State,
    http::{Method, StatusCode, Uri},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

pub const KEY_PREFIX: &str = "key-secret-";

#[derive(Default)]
pub struct Data {
    /// By collection and ID.
    pub things: BTreeMap<(String, String), Value>,
    pub jobs: Vec<Job>,
    /// How long a job takes.
    pub delay: Duration,
    /// If set, new jobs fail with this.
    pub error: Option<&'static str>,
    last_id: u32,
}

/// A change to a machine.
pub struct Job {
    machine: String,
    method: Method,
    body: Value,
    error: Option<&'static str>,
    /// `None` once it is done.
    pub due: Option<Instant>,
}

impl Data {
    fn finish_jobs(&mut self) {
        for job in &mut self.jobs {
            if job.due.take_if(|due| *due <= Instant::now()).is_none() || job.error.is_some() {
                continue;
            }
            let key = ("machines".into(), job.machine.clone());
            match job.method {
                Method::POST => _ = self.things.insert(key, job.body.clone()),
                Method::PUT => {
                    _ = self.things.entry(key).and_modify(|it| it["settings"] = job.body["settings"].clone())
                }
                _ => _ = self.things.remove(&key),
            }
        }
    }

    fn job(&self, index: usize) -> Option<Value> {
        let Job { machine, method, error, due, .. } = self.jobs.get(index)?;
        let made = (*method == Method::POST && due.is_none()).then_some(machine);
        Some(json!({"id": index.to_string(), "isDone": due.is_none(), "error": error, "made": made, "making": machine}))
    }

    fn begin(&mut self, method: Method, machine: &str, body: Value) -> Option<Value> {
        let due = Some(Instant::now() + self.delay);
        self.jobs.push(Job { machine: machine.into(), method, body, error: self.error, due });
        self.job(self.jobs.len() - 1)
    }

    fn handle(&mut self, method: Method, path: &[&str], mut body: Value) -> Option<Value> {
        let key = |collection: &str, id: &str| (collection.to_owned(), id.to_owned());
        match (method.as_str(), path) {
            ("GET", ["jobs", id]) => self.job(id.parse().ok()?),
            ("GET", [collection]) => {
                Some(self.things.iter().filter(|(key, _)| key.0 == *collection).map(|(_, it)| it.clone()).collect())
            }
            ("GET", [collection, id]) => self.things.get(&key(collection, id)).cloned(),
            ("POST", [collection]) => {
                self.last_id += 1;
                let id = self.last_id.to_string();
                body["id"] = json!(id);
                if *collection == "machines" {
                    return self.begin(method, &id, body);
                }
                body["secret"] = json!(format!("{KEY_PREFIX}{id}"));
                self.things.insert(key(collection, &id), body.clone());
                Some(body)
            }
            (_, ["machines", id]) => {
                self.things.contains_key(&key("machines", id)).then(|| self.begin(method, id, body))?
            }
            ("PUT", ["buckets", name]) => {
                let bucket = json!({"url": format!("https://{name}.test"), "isFull": false});
                self.things.entry(key("buckets", name)).or_insert(bucket)["password"] = body["password"].take();
                Some(Value::Null)
            }
            ("DELETE", [collection, id, "note"]) => {
                self.things.get_mut(&key(collection, id)).map(|it| it["note"].take())
            }
            ("DELETE", [collection, id]) => self.things.remove(&key(collection, id)),
            _ => None,
        }
    }
}

pub struct StandIn {
    pub url: String,
    data: Arc<Mutex<Data>>,
    _server: JoinSet<std::io::Result<()>>,
}

fn lock(data: &Mutex<Data>) -> MutexGuard<'_, Data> {
    let mut data = data.lock().unwrap_or_else(PoisonError::into_inner);
    data.finish_jobs();
    data
}

async fn serve(State(data): State<Arc<Mutex<Data>>>, method: Method, uri: Uri, body: String) -> (StatusCode, String) {
    let Ok(body) = serde_json::from_str(&body) else { return (StatusCode::BAD_REQUEST, String::new()) };
    let path: Vec<_> = uri.path().split('/').skip(1).collect();
    lock(&data)
        .handle(method, &path, body)
        .map_or((StatusCode::NOT_FOUND, String::new()), |it| (StatusCode::OK, it.to_string()))
}

impl StandIn {
    pub async fn start() -> Result<Self> {
        let (listener, data) = (TcpListener::bind("127.0.0.1:0").await?, Arc::<Mutex<Data>>::default());
        let url = format!("http://{}", listener.local_addr()?);
        let router = Router::new().fallback(serve).with_state(data.clone());
        Ok(Self { url, data, _server: JoinSet::from_iter([axum::serve(listener, router).into_future()]) })
    }

    pub fn data(&self) -> MutexGuard<'_, Data> {
        lock(&self.data)
    }

    /// The things in one collection.
    pub fn all(&self, collection: &str) -> Vec<Value> {
        self.data().things.iter().filter(|(key, _)| key.0 == collection).map(|(_, it)| it.clone()).collect()
    }
}

/// The Secret `name`, with the key `value`.
pub fn secret(namespace: &str, name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "stringData": {"value": value}})
}

/// An object of the provider under `domain`, which uses the config `cloud`.
pub fn object(domain: &str, namespace: &str, kind: &str, name: &str, parameters: Value) -> Value {
    let spec = match kind {
        "ProviderConfig" => parameters,
        _ => json!({"forProvider": parameters, "providerConfigRef": {"kind": "ProviderConfig", "name": "cloud"}}),
    };
    let metadata = json!({"name": name, "namespace": namespace});
    let mut object =
        json!({"apiVersion": format!("cloud.m.{domain}/v1alpha1"), "kind": kind, "metadata": metadata, "spec": spec});
    if kind == "ApiKey" {
        object["spec"]["writeConnectionSecretToRef"] = json!({"name": name});
    }
    object
}

/// The config `cloud` and its credential.
pub fn config(domain: &str, namespace: &str, url: &str) -> Vec<Value> {
    let spec = json!({"endpoint": url, "tokenSecretRef": {"name": "cloud", "key": "value"}});
    vec![secret(namespace, "cloud", "the-cloud-token"), object(domain, namespace, "ProviderConfig", "cloud", spec)]
}
