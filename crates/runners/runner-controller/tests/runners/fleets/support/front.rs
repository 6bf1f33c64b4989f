//! What can stand between a client and a simulator: TLS, and a proxy.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use sim_gitlab::Tls;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

/// An identity for `localhost` and 127.0.0.1 from a new authority, and that authority's PEM.
pub(crate) fn certificate() -> Result<(Tls, String)> {
    let (mut parameters, key) = (CertificateParams::default(), KeyPair::generate()?);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, "the fleets' tests");
    let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?;
    let cert_pem =
        CertificateParams::new(["localhost", "127.0.0.1"].map(String::from))?.signed_by(&key, &issuer)?.pem();
    Ok((Tls { cert_pem, key_pem: key.serialize_pem() }, issuer.pem()))
}

fn address(url: &str) -> String {
    format!("127.0.0.1:{}", url.rsplit(':').next().unwrap_or_default())
}

/// Serves the plain server at `url` over TLS, and returns the new URL.
pub(crate) async fn tls_front(url: &str, identity: &Tls) -> Result<String> {
    let (chain, key) = (
        CertificateDer::from_pem_slice(identity.cert_pem.as_bytes())?,
        PrivateKeyDer::from_pem_slice(identity.key_pem.as_bytes())?,
    );
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![chain], key)?,
    ));
    let (listener, server) = (TcpListener::bind("127.0.0.1:0").await?, address(url));
    let front = format!("https://{}", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (handshake, server) = (acceptor.accept(client), server.clone());
            tokio::spawn(async move {
                copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(server).await?).await
            });
        }
    });
    Ok(front)
}

/// A proxy that asks for a login, and tunnels only to one server, whatever it is asked for.
pub(crate) struct Proxy {
    pub(crate) url: String,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    pub(crate) async fn start(server: &str, login: &str) -> Result<Self> {
        let (listener, tunnels) = (TcpListener::bind("127.0.0.1:0").await?, Arc::<AtomicUsize>::default());
        let proxy = Self { url: format!("http://{}", listener.local_addr()?), tunnels: tunnels.clone() };
        let shared = Arc::new((address(server), BASE64_STANDARD.encode(login), tunnels));
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let shared = shared.clone();
                tokio::spawn(async move {
                    let ((server, login, tunnels), mut head) = (&*shared, String::new());
                    while !head.ends_with("\r\n\r\n") {
                        head.push(client.read_u8().await?.into());
                    }
                    ensure!(head.starts_with("CONNECT") && head.contains(login));
                    tunnels.fetch_add(1, Relaxed);
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    Ok(copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await?)
                });
            }
        });
        Ok(proxy)
    }

    pub(crate) fn tunnels(&self) -> usize {
        self.tunnels.load(Relaxed)
    }
}
