//! Reaching GitLab: certificates, proxies and ways to sign in.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::try_join_all;
use longeron_tests::{Installation, World};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_ID, Config, Scope, Tls};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

const LOGIN: &str = "me:hunter2 %41:@+/";

/// A world whose GitLab has a certificate from a new authority, and that authority's PEM.
async fn with_tls(provider: Arc<Installation>) -> Result<(World, String)> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "private authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (authority, key) = (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
    let leaf = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?.signed_by(&key, &authority)?;
    let tls = Some(Tls { cert_pem: leaf.pem(), key_pem: key.serialize_pem() });
    Ok((World::with(provider, Config { tls, ..Config::default() }).await?, authority.pem()))
}

/// Applies the world's config with these fields added to its spec.
async fn configure(world: &World, fields: Value) -> Result<()> {
    let mut config = world.config(true);
    for (name, value) in fields.as_object().into_iter().flatten() {
        config["spec"][name] = value.clone();
    }
    world.apply(&config).await
}

/// Stores `text` in a Secret or ConfigMap, and returns the reference to it.
async fn store(world: &World, kind: &str, name: &str, text: &str) -> Result<Value> {
    let (field, namespace) = (if kind == "Secret" { "stringData" } else { "data" }, &world.namespace);
    let metadata = json!({"name": name, "namespace": namespace});
    world.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: {"value": text}})).await?;
    Ok(json!({"name": name, "namespace": namespace, "key": "value"}))
}

/// A proxy that leads only to one world's GitLab, and asks for a login.
struct Proxy {
    address: String,
    connections: Arc<AtomicUsize>,
}

impl Proxy {
    async fn start(world: &World, login: &str) -> Result<Self> {
        let (listener, connections) = (TcpListener::bind("127.0.0.1:0").await?, Arc::<AtomicUsize>::default());
        let proxy = Self { address: listener.local_addr()?.to_string(), connections: connections.clone() };
        let port: u16 = world.gitlab.url().rsplit(':').next().unwrap_or_default().parse()?;
        let expected = format!("Basic {}\r\n", BASE64_STANDARD.encode(login));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                connections.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(Self::relay(client, port, expected.clone()));
            }
        });
        Ok(proxy)
    }

    async fn relay(mut client: TcpStream, port: u16, expected: String) -> Result<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(client.read_u8().await?.into());
        }
        ensure!(head.lines().next().is_some_and(|line| line.contains(&format!(":{port}"))), "not for GitLab");
        if !head.contains(&expected) {
            return Ok(client.write_all(b"HTTP/1.1 407 Who\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").await?);
        }
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        match head.starts_with("CONNECT") {
            true => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
            false => server.write_all(head.as_bytes()).await?,
        }
        Ok(copy_bidirectional(&mut client, &mut server).await.map(drop)?)
    }

    fn was_used(&self) -> bool {
        self.connections.load(Ordering::Relaxed) > 0
    }
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_the_config_says_so() -> Result<()> {
    let cases = [("Secret", "secretKeyRef"), ("ConfigMap", "configMapKeyRef")];
    let checks = cases.map(async |(kind, field)| {
        let (world, authority) = with_tls(Installation::shared().await?).await?;
        let runner = world.runner("build").apply().await?;
        runner.condition("Synced", "False", "invalid peer certificate").await?;
        configure(&world, json!({"caBundle": {field: store(&world, kind, "ca", "not PEM").await?}})).await?;
        runner.condition("Synced", "False", "as caBundle: it holds no certificate").await?;
        assert!(world.gitlab.requests().is_empty());

        store(&world, kind, "ca", &authority).await?;
        runner.working_token().await?;
        anyhow::Ok(())
    });
    try_join_all(checks).await.map(drop)
}

#[tokio::test]
async fn a_self_signed_certificate_serves_as_the_bundle_however_it_was_saved() -> Result<()> {
    let (mut parameters, key) = (CertificateParams::new(["127.0.0.1".into()])?, KeyPair::generate()?);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let own = parameters.self_signed(&key)?.pem();
    let tls = Some(Tls { cert_pem: own.clone(), key_pem: key.serialize_pem() });
    let world = World::with(Installation::shared().await?, Config { tls, ..Config::default() }).await?;
    let (runner, other) = (world.runner("build").apply().await?, parameters.self_signed(&KeyPair::generate()?)?.pem());
    configure(&world, json!({"caBundle": {"secretKeyRef": store(&world, "Secret", "ca", &other).await?}})).await?;
    runner.condition("Synced", "False", "its issuer is unknown").await?;

    let bundle = [b"# Autorit\xe9\r\n", other.trim().as_bytes(), own.as_bytes()].concat();
    let (metadata, data) =
        (json!({"name": "both", "namespace": world.namespace}), json!({"value": BASE64_STANDARD.encode(bundle)}));
    world.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})).await?;
    let key = json!({"name": "both", "namespace": world.namespace, "key": "value"});
    configure(&world, json!({"caBundle": {"secretKeyRef": key}})).await?;
    runner.working_token().await.map(drop)
}

#[tokio::test]
async fn verification_can_be_skipped() -> Result<()> {
    let (world, _) = with_tls(Installation::shared().await?).await?;
    configure(&world, json!({"insecureSkipVerify": true})).await?;
    world.runner("build").create().await.map(drop)
}

#[tokio::test]
async fn a_system_with_no_roots_serves_plain_http_and_a_private_authority_and_still_verifies() -> Result<()> {
    let plain = World::private().await?;
    let (secure, authority) = with_tls(plain.provider.clone()).await?;
    let mut command = plain.provider.command(&[])?;
    command.env("SSL_CERT_FILE", "/dev/null").env_remove("SSL_CERT_DIR");
    plain.provider.spawn(command)?;
    plain.runner("build").create().await?;

    let runner = secure.runner("build").apply().await?;
    runner.condition("Synced", "False", "invalid peer certificate").await?;
    configure(&secure, json!({"caBundle": {"secretKeyRef": store(&secure, "Secret", "ca", &authority).await?}}))
        .await?;
    runner.ready().await.map(drop)
}

#[tokio::test]
async fn a_configs_proxy_gets_its_login_which_is_never_shown() -> Result<()> {
    let secure = with_tls(Installation::shared().await?).await?.0;
    let cases = [(secure, "proxy authorization required"), (World::new().await?, "answered with 407")];
    let checks = cases.map(async |(world, refusal)| {
        let address = Proxy::start(&world, LOGIN).await?.address;
        let using = async |proxy| configure(&world, json!({"insecureSkipVerify": true, "proxy": proxy})).await;
        using(json!({"url": format!("http://me:hunter2@{address}")})).await?;
        let runner = world.runner("build").apply().await?;
        runner.condition("Synced", "False", "proxy.url must not hold a user name or password").await?;

        let login = store(&world, "Secret", "proxy", "me:hunter2-wrong").await?;
        using(json!({"url": format!("http://{address}"), "credentialsSecretRef": login})).await?;
        runner.condition("Synced", "False", refusal).await?;
        store(&world, "Secret", "proxy", &format!("{LOGIN}\n")).await?;
        let shown = json!([runner.ready().await?, runner.events().await?, world.provider.log()]);
        assert!(!shown.to_string().contains("hunter2"));
        anyhow::Ok(())
    });
    try_join_all(checks).await.map(drop)
}

#[tokio::test]
async fn a_configs_exceptions_bypass_its_proxy() -> Result<()> {
    let cases = ["127.0.0.0/8", "*", "a.test, 127.0.0.1:PORT"];
    let checks = cases.map(async |exception| {
        let world = World::new().await?;
        let exception = exception.replace("PORT", world.gitlab.url().rsplit(':').next().unwrap_or_default());
        let proxy = Proxy::start(&world, LOGIN).await?;
        let spec = json!({"url": format!("http://{}", proxy.address), "noProxy": ["other.test", exception]});
        configure(&world, json!({"proxy": spec})).await?;
        world.runner("build").create().await?;
        assert!(!proxy.was_used());
        anyhow::Ok(())
    });
    try_join_all(checks).await.map(drop)
}

#[tokio::test]
async fn an_exception_that_is_not_understood_is_refused_by_name() -> Result<()> {
    let world = World::new().await?;
    let proxy = Proxy::start(&world, LOGIN).await?;
    configure(&world, json!({"proxy": {"url": format!("http://{}", proxy.address), "noProxy": ["127.*"]}})).await?;
    world.runner("build").apply().await?.condition("Synced", "False", r#"proxy.noProxy[0] has "127.*""#).await?;
    assert!(!proxy.was_used());
    Ok(())
}

/// Checks that `variable` sends GitLab's requests through a proxy, unless `NO_PROXY` names its host.
async fn follows(variable: &str, world: World) -> Result<()> {
    let base_url = world.gitlab.url().replace("127.0.0.1", "localhost");
    configure(&world, json!({"baseURL": base_url, "insecureSkipVerify": true})).await?;
    let proxy = Proxy::start(&world, "me:secret").await?;
    for (name, exceptions, proxied) in [("direct", "127.0.0.1,localhost", false), ("proxied", "127.0.0.1", true)] {
        let mut command = world.provider.command(&[])?;
        command.env(variable, format!("http://me:secret@{}", proxy.address)).env("NO_PROXY", exceptions);
        let process = world.provider.spawn(command)?;
        world.runner(name).create().await?;
        assert_eq!(proxy.was_used(), proxied);
        process.kill()?;
    }
    Ok(())
}

#[tokio::test]
async fn the_environments_http_proxy_is_followed() -> Result<()> {
    follows("HTTP_PROXY", World::private().await?).await
}

#[tokio::test]
async fn the_environments_https_proxy_is_followed() -> Result<()> {
    follows("HTTPS_PROXY", with_tls(Installation::private().await?).await?.0).await
}

#[tokio::test]
async fn an_oauth_token_works_and_other_methods_are_explained() -> Result<()> {
    let world = World::new().await?;
    world.set_credential(&world.gitlab.add_oauth_token(ADMIN_ID, &[Scope::Api])).await?;
    let using = async |method: &str| {
        let mut config = world.config(true);
        config["spec"]["credentials"]["method"] = json!(method);
        world.apply(&config).await
    };
    for (method, why) in [("JobToken", "no job token"), ("BasicAuth", "by password"), ("PersonalAccessToken", "401")] {
        using(method).await?;
        world.runner("build").apply().await?.condition("Synced", "False", why).await?;
    }
    using("OAuthToken").await?;
    world.runner("build").working_token().await.map(drop)
}
