//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};
use axum::{Router, extract::State, http::header::CONTENT_TYPE, response::IntoResponse, routing::get};
use http::StatusCode;
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::{net::TcpListener, task::JoinSet};
use tracing::info;

use super::cluster::stale_resources;

pub(super) struct Endpoint {
    pub(super) registry: Registry,
    pub(super) ready: Arc<AtomicBool>,
    /// Updates gauges. A process that is never scraped spends no time on them.
    pub(super) before_scrape: Box<dyn Fn() + Send + Sync>,
}

impl Endpoint {
    /// Serves until the result is dropped.
    pub(super) async fn serve(self, address: Option<SocketAddr>) -> Result<JoinSet<()>> {
        let mut servers = JoinSet::new();
        let Some(address) = address else { return Ok(servers) };
        let listeners = listen(address).await.with_context(|| {
            format!("cannot serve metrics on {address}: give --metrics-bind-address another address, or 0 for none")
        })?;
        let router = Router::new()
            .route("/metrics", get(Self::scrape))
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(Self::readiness))
            .with_state(Arc::new(self));
        for listener in listeners {
            info!(address = %listener.local_addr()?, "Serving metrics");
            let router = router.clone();
            servers.spawn(async move { _ = axum::serve(listener, router).await });
        }
        Ok(servers)
    }

    async fn scrape(State(this): State<Arc<Self>>) -> Result<impl IntoResponse, StatusCode> {
        (this.before_scrape)();
        let mut text = String::new();
        encode(&mut text, &this.registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
    }

    async fn readiness(State(this): State<Arc<Self>>) -> (StatusCode, String) {
        let problem: String = match stale_resources().as_slice() {
            _ if !this.ready.load(Relaxed) => "not yet able to list every kind".into(),
            [] => return (StatusCode::OK, "ok\n".into()),
            stale => format!("no longer able to watch {}", stale.join(", ")),
        };
        (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}: see the log\n"))
    }
}

/// As in Go, an unspecified IP means both families, or whichever the host has.
async fn listen(address: SocketAddr) -> io::Result<Vec<TcpListener>> {
    if !address.ip().is_unspecified() {
        return Ok(vec![TcpListener::bind(address).await?]);
    }
    match TcpListener::bind((Ipv6Addr::UNSPECIFIED, address.port())).await {
        Ok(v6) => {
            // Refused where the IPv6 socket takes IPv4 too, as it does by default on Linux.
            let v4 = TcpListener::bind((Ipv4Addr::UNSPECIFIED, v6.local_addr()?.port())).await;
            Ok([v6].into_iter().chain(v4).collect())
        }
        Err(_) => Ok(vec![TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await?]),
    }
}
