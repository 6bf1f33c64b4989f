//! Sockets and TLS.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::state::Shared;
use crate::wire::Site;
use crate::{Config, Tls, pipeline};

/// A listening server. Dropping it closes the port and every connection.
pub(crate) struct Server {
    pub(crate) shared: Arc<Shared>,
    accepting: AbortHandle,
}

impl Server {
    pub(crate) async fn start(config: Config) -> Result<Self> {
        config.profile.check()?;
        let tls = config.tls.as_ref().map(acceptor).transpose()?;
        let listener = bind(config.listen).await.with_context(|| format!("bind {}", config.listen))?;
        let address = reachable(listener.local_addr().context("read the bound address")?);
        let site = Site::new(tls.is_some(), address, config.effective_sub_path());
        let shared = Arc::new(Shared::new(site, config.profile, config.latency));
        let accepting = tokio::spawn(accept(listener, tls, shared.clone())).abort_handle();
        Ok(Self { shared, accepting })
    }
}

/// For port 0, picks a port that no earlier simulator of this process had. A provider that outlives a test may still have
/// objects that point at that test's port.
async fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    static USED: std::sync::Mutex<Vec<u16>> = std::sync::Mutex::new(Vec::new());
    // These stay open, so that the system offers other ports.
    let mut passed_over = Vec::new();
    loop {
        let listener = TcpListener::bind(address).await?;
        let port = listener.local_addr()?.port();
        let mut used = USED.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if address.port() != 0 || !used.contains(&port) {
            used.push(port);
            return Ok(listener);
        }
        passed_over.push(listener);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

/// A wildcard address can be bound but does not belong in a URL.
fn reachable(bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, bound.port()).into() } else { bound }
}

fn acceptor(tls: &Tls) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_slice_iter(tls.cert_pem.as_bytes()).collect::<Result<_, _>>();
    let key = PrivateKeyDer::from_pem_slice(tls.key_pem.as_bytes()).context("read the TLS key")?;
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain.context("read the TLS certificate")?, key)
        .context("use the TLS certificate and key")?;
    Ok(Arc::new(config).into())
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    // Owned here, so that aborting this task aborts the connections too.
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(connections.spawn(connect(stream, tls.clone(), shared.clone()))),
            // Most likely out of file descriptors, which spinning would not cure.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

/// Errors are ignored, since tests use clients that disconnect or distrust the certificate on purpose.
async fn connect(stream: TcpStream, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    let _ = stream.set_nodelay(true);
    match tls {
        None => serve(stream, shared).await,
        Some(tls) => {
            if let Ok(stream) = tls.accept(stream).await {
                serve(stream, shared).await;
            }
        }
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, shared: Arc<Shared>) {
    let service = service_fn(move |request| pipeline::serve(shared.clone(), request));
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}
