//! Runs the provider against a real API server and a stand-in for the service, with a fault at each of its writes.

use std::{collections::BTreeMap, process::Command, sync::Arc};

use anyhow::{Context, Result, ensure};
use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, Method, StatusCode},
    routing::any,
};
use longeron::async_trait;
use longeron_testkit::conformance::{External, Service, Site, Story, Suite};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Mutex, task::JoinSet};

const TOKEN: &str = "correct-horse-battery";

type Links = Arc<Mutex<BTreeMap<String, String>>>;

async fn serve(
    State(links): State<Links>,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    if headers.get("authorization").is_none_or(|it| *it != format!("Bearer {TOKEN}")) {
        return (StatusCode::UNAUTHORIZED, String::new());
    }
    let mut links = links.lock().await;
    let link = match method {
        Method::PUT => links.insert(name, body.clone()).or(Some(body)),
        Method::DELETE => links.remove(&name),
        _ => links.get(&name).cloned(),
    };
    link.map_or((StatusCode::NOT_FOUND, String::new()), |link| (StatusCode::OK, link))
}

struct Shortener {
    url: String,
    links: Links,
    _server: JoinSet<std::io::Result<()>>,
}

impl Shortener {
    async fn start() -> Result<Self> {
        let (listener, links) = (TcpListener::bind("127.0.0.1:0").await?, Links::default());
        let url = format!("http://{}", listener.local_addr()?);
        let router = Router::new().route("/api/links/{name}", any(serve)).with_state(links.clone());
        Ok(Self { url, links, _server: JoinSet::from_iter([axum::serve(listener, router).into_future()]) })
    }
}

#[async_trait]
impl Service for Shortener {
    fn external(&self) -> Result<External> {
        External::http(&self.url, |method, _path| method != "GET")
    }

    fn prerequisites(&self, site: &Site) -> Vec<Value> {
        let metadata = json!({"name": "links", "namespace": site.namespace});
        let selector = json!({"name": "links", "namespace": site.namespace, "key": "token"});
        let spec = json!({"endpoint": site.url, "credentials": {"source": "Secret", "secretRef": selector}});
        let api_version = format!("links.m.{}/v1alpha1", site.domain);
        vec![
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": TOKEN}}),
            json!({"apiVersion": api_version, "kind": "ProviderConfig", "metadata": metadata, "spec": spec}),
        ]
    }

    fn resource(&self, site: &Site) -> Value {
        json!({
            "apiVersion": format!("links.m.{}/v1alpha1", site.domain),
            "kind": "Link",
            "metadata": {"name": "docs", "namespace": site.namespace},
            "spec": {
                "forProvider": {"url": "https://example.org/docs"},
                "providerConfigRef": {"kind": "ProviderConfig", "name": "links"},
                "writeConnectionSecretToRef": {"name": "docs"},
            },
        })
    }

    fn edit(&self) -> Value {
        json!({"spec": {"forProvider": {"url": "https://example.org/manual"}}})
    }

    async fn things(&self) -> Result<Vec<Value>> {
        Ok(self.links.lock().await.values().map(|link| json!(link)).collect())
    }

    async fn delete_things(&self) -> Result<()> {
        self.links.lock().await.clear();
        Ok(())
    }

    async fn verify(&self, details: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        let url = str::from_utf8(details.get("url").context("there is no url")?)?;
        ensure!(
            self.links.lock().await.keys().any(|name| url.ends_with(&format!("/go/{name}"))),
            "{url} leads nowhere"
        );
        Ok(())
    }

    fn secrets(&self) -> Vec<String> {
        vec![TOKEN.into()]
    }
}

async fn a_link_survives_every_fault() -> Result<()> {
    let suite = Suite::new(|| Command::new("provider-links"));
    let suite = suite.stories(&[Story::Create, Story::Update, Story::Recreate, Story::Delete]);
    println!("{}", suite.run(Shortener::start).await?);
    Ok(())
}
