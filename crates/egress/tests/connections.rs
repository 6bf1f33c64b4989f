//! Real handshakes with servers on the loopback address.

use std::sync::Arc;

use anyhow::Result;
use egress::{Diagnosis, Proxy, Roots, Trust};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    date_time_ymd,
};
use rustls::{
    ServerConfig, SupportedProtocolVersion,
    crypto::aws_lc_rs,
    pki_types::PrivateKeyDer,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;

/// A change to the parameters of a plain certificate for `localhost`.
type Edit = fn(&mut CertificateParams);
const PLAIN: Edit = |_| {};
const CA: Edit = |it| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);

struct Identity {
    certificate: Certificate,
    parameters: CertificateParams,
    key: KeyPair,
}

impl Identity {
    /// With no `issuer`, it is self-signed.
    fn new(subject: &str, issuer: Option<&Self>, edits: &[Edit]) -> Result<Self> {
        let (mut parameters, key) = (CertificateParams::new(["localhost".into()])?, KeyPair::generate()?);
        parameters.distinguished_name.push(DnType::CommonName, subject);
        edits.iter().for_each(|edit| edit(&mut parameters));
        let certificate = match issuer {
            Some(issuer) => parameters.signed_by(&key, &Issuer::from_params(&issuer.parameters, &issuer.key))?,
            None => parameters.self_signed(&key)?,
        };
        Ok(Self { certificate, parameters, key })
    }

    /// Serves the certificate with no chain, and returns the URL.
    async fn serve(&self) -> Result<String> {
        self.serve_with(&self.key, rustls::ALL_VERSIONS).await
    }

    async fn serve_with(&self, key: &KeyPair, versions: &[&'static SupportedProtocolVersion]) -> Result<String> {
        let key = aws_lc_rs::sign::any_supported_type(&PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        let identity = SingleCertAndKey::from(CertifiedKey::new(vec![self.certificate.der().clone()], key));
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_protocol_versions(versions)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(identity));
        let (acceptor, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
        let url = format!("https://localhost:{}", listener.local_addr()?.port());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let handshake = acceptor.accept(stream);
                tokio::spawn(async move { answer(handshake.await?, "server").await });
            }
        });
        Ok(url)
    }
}

async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin, body: &str) -> Result<()> {
    _ = stream.read(&mut [0; 8192]).await?;
    stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    Ok(stream.shutdown().await?)
}

/// Serves `body` over plain HTTP, and returns the port.
async fn serve_plain(body: &'static str) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream, body));
        }
    });
    Ok(port)
}

/// The reply's body, or else the cause and the fix. It ignores any proxy in the environment.
async fn get(url: &str, bundle: &[&Identity]) -> Result<String> {
    let pem: String = bundle.iter().map(|it| it.certificate.pem().trim().to_owned()).collect();
    let roots = if bundle.is_empty() { Roots::default() } else { Roots::from_pem(pem)? };
    let direct = Proxy::parse("http://proxy.invalid", &["*".into()])?;
    let client = egress::client(reqwest::Client::builder(), Trust::SystemAnd(&roots), Some(&direct))?;
    Ok(match client.get(url).send().await.map_err(|error| Diagnosis::of(&error, "baseURL")) {
        Ok(reply) => reply.text().await?,
        Err(Diagnosis { cause, fix }) => format!("{cause}: {fix}"),
    })
}

#[tokio::test]
async fn a_root_an_intermediate_or_the_server_s_own_certificate_serves_as_the_bundle() -> Result<()> {
    let (root, other) = (Identity::new("root", None, &[CA])?, Identity::new("other", None, &[CA])?);
    let intermediate = Identity::new("intermediate", Some(&root), &[CA])?;
    let (near, far) = (Identity::new("near", Some(&root), &[])?, Identity::new("far", Some(&intermediate), &[])?);
    let self_signed = Identity::new("self-signed", None, &[])?;
    for (case, server, trusted) in [
        ("the root", &near, &root),
        ("the intermediate", &far, &intermediate),
        ("its own", &far, &far),
        ("self-signed", &self_signed, &self_signed),
        ("self-signed with CA:TRUE", &root, &root),
        ("its own with CA:TRUE", &intermediate, &intermediate),
    ] {
        let url = server.serve().await?;
        assert_eq!(get(&url, &[&other, trusted]).await?, "server", "{case}");
        for bundle in [&[][..], &[&other]] {
            let message = get(&url, bundle).await?;
            assert!(
                message.starts_with("invalid peer certificate") && message.contains("caBundle"),
                "{case}: {message}"
            );
        }
    }
    assert!(get(&root.serve().await?, &[]).await?.contains("its issuer is unknown"));
    Ok(())
}

#[tokio::test]
async fn the_name_the_dates_and_the_purpose_are_verified_and_no_bundle_is_advised_for_them() -> Result<()> {
    let root = Identity::new("root", None, &[CA])?;
    let flaws: [(Edit, _); 5] = [
        (
            |it| it.subject_alt_names = vec![rcgen::SanType::IpAddress([192, 0, 2, 1].into())],
            "localhost, but for 192.0.2.1",
        ),
        (|it| it.subject_alt_names.clear(), "no subject alternative name"),
        (|it| it.not_after = date_time_ymd(2001, 2, 3), "expired at 2001-02-03 00:00:00 UTC"),
        (|it| it.not_before = date_time_ymd(3001, 2, 3), "not valid before 3001-02-03"),
        (|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth], "lacks serverAuth"),
    ];
    for (flaw, cause) in flaws {
        let signed = Identity::new("localhost", Some(&root), &[flaw])?;
        let [plain, ca] = [PLAIN, CA].map(|kind| Identity::new("localhost", None, &[kind, flaw]));
        let (plain, ca) = (plain?, ca?);
        for (server, trusted) in [(&signed, &root), (&signed, &signed), (&plain, &plain), (&ca, &ca)] {
            let message = get(&server.serve().await?, &[trusted]).await?;
            assert!(message.contains(cause) && !message.contains("caBundle"), "{cause}: {message}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn another_certificate_with_the_same_names_is_refused() -> Result<()> {
    for kind in [PLAIN, CA] {
        let (trusted, other) = (Identity::new("same", None, &[kind])?, Identity::new("same", None, &[kind])?);
        let message = get(&other.serve().await?, &[&trusted]).await?;
        assert!(message.contains("its issuer is unknown"), "{message}");
    }
    Ok(())
}

#[tokio::test]
async fn a_server_must_have_the_key_of_the_trusted_certificate() -> Result<()> {
    let trusted = Identity::new("server", None, &[CA])?;
    for version in rustls::ALL_VERSIONS {
        assert_eq!(get(&trusted.serve_with(&trusted.key, &[version]).await?, &[&trusted]).await?, "server");
        let message = get(&trusted.serve_with(&KeyPair::generate()?, &[version]).await?, &[&trusted]).await?;
        assert!(message.contains("a signature does not match"), "{message}");
    }
    Ok(())
}

#[tokio::test]
async fn a_server_s_own_certificate_does_not_become_a_ca() -> Result<()> {
    for kind in [PLAIN, |it| it.is_ca = IsCa::ExplicitNoCa] {
        let trusted = Identity::new("server", None, &[kind])?;
        let message = get(&Identity::new("signed", Some(&trusted), &[])?.serve().await?, &[&trusted]).await?;
        assert!(message.contains("its issuer is unknown"), "{message}");
    }
    Ok(())
}

#[tokio::test]
async fn no_bundle_is_advised_when_no_certificate_was_seen() -> Result<()> {
    // A socket that is bound but does not listen refuses connections, and keeps its port from other tests.
    let closed = tokio::net::TcpSocket::new_v4()?;
    closed.bind("127.0.0.1:0".parse()?)?;
    for (port, cause) in [(serve_plain("plain").await?, "is not TLS"), (closed.local_addr()?.port(), "refused")] {
        let message = get(&format!("https://127.0.0.1:{port}"), &[]).await?;
        assert!(message.contains(cause) && message.contains("baseURL") && !message.contains("caBundle"), "{message}");
    }
    Ok(())
}

#[tokio::test]
async fn requests_go_around_the_proxy_only_for_its_exceptions() -> Result<()> {
    let (server, proxy) = (serve_plain("server").await?, format!("http://127.0.0.1:{}", serve_plain("proxy").await?));
    for (exception, reached) in [
        ("*.localhost", "server"),
        (&format!("gitlab.localhost:{server}"), "server"),
        ("gitlab.localhost:1", "proxy"),
        ("*.gitlab.localhost", "proxy"),
    ] {
        let builder = reqwest::Client::builder().resolve("gitlab.localhost", ([127, 0, 0, 1], server).into());
        let client = egress::client(builder, Trust::Any, Some(&Proxy::parse(&proxy, &[exception.into()])?))?;
        let reply = client.get(format!("http://gitlab.localhost:{server}")).send().await?;
        assert_eq!(reply.text().await?, reached, "{exception}");
    }
    Ok(())
}
