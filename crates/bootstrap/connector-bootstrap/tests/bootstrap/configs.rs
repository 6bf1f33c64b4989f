//! Kubeconfigs, RBAC, and what is published about the cluster.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{SecondsFormat, SubsecRound, TimeDelta, Utc};
use longeron::k8s_openapi::api::rbac::v1::PolicyRule;
use longeron_testkit::{eventually, that};
use rcgen::PublicKeyData;
use serde_json::{Value, from_value, json};
use sha2::{Digest, Sha256};

use crate::{
    env::{API, TestEnv, kubeconfig},
    token::{Token, check_condition},
};

#[tokio::test]
async fn nothing_is_created_or_extended_while_joins_cannot_be_read() -> Result<()> {
    let env = TestEnv::shared().await?;
    let secrets =
        json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "create", "patch", "delete"]});
    let joins = json!({"apiGroups": ["", "certificates.k8s.io"], "resources": ["nodes", "certificatesigningrequests"], "verbs": ["list"]});
    let rules: Vec<PolicyRule> = from_value(json!([secrets, joins]))?;
    let identity = env.remote.identity("no-joins", &rules[..1], &[]).await?;
    env.configure_with("no-joins", &std::fs::read_to_string(identity.kubeconfig())?).await?;
    let token = Token::apply("no-joins", "no-joins", json!({})).await?;
    token.wait_for_condition("Synced", "False", "provider-bootstrap-joins").await?;
    assert!(token.secrets().await?.is_empty());

    env.remote.identity("no-joins", &rules, &[]).await?;
    let value = token.wait_for_valid_token().await?;
    env.remote.identity("no-joins", &rules[..1], &[]).await?;
    eventually("the permission is lost", async || {
        token.reconcile().await?;
        check_condition(&token.get().await?, "Synced", "False", "cannot tell which nodes have joined")
    })
    .await?;
    let past = Utc::now().trunc_subsecs(0) - TimeDelta::seconds(1);
    token.edit_secret(&value, "expiration", Some(&past.to_rfc3339_opts(SecondsFormat::Secs, true))).await?;
    token.reconcile().await?;
    token.wait_for_condition("Ready", "False", "expired").await?;
    assert_eq!(token.expiry(&value).await?, past);
    token.delete_and_check(&[&value]).await
}

#[tokio::test]
async fn the_endpoint_and_the_hash_are_those_that_kubeadm_would_check() -> Result<()> {
    let token = Token::apply("discovery", "default", json!({})).await?;
    let (value, local) = (token.wait_for_valid_token().await?, token.env.local);
    assert_eq!(format!("https://{}", token.detail("endpoint").await?), local.url());
    assert_eq!(token.detail("ca-cert-hash").await?.strip_prefix("sha256:").map(str::len), Some(64));

    let key = rcgen::KeyPair::generate()?;
    let authority = BASE64_STANDARD.encode(rcgen::CertificateParams::default().self_signed(&key)?.pem());
    let cluster = json!({"server": "https://nodes.example.org:6443", "certificate-authority-data": authority});
    let data = json!({"kubeconfig": json!({"clusters": [{"name": "", "cluster": cluster}]}).to_string()});
    let metadata = json!({"name": "cluster-info", "namespace": "kube-public"});
    local
        .apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}).to_string())
        .await?;
    token.reconcile().await?;
    assert_eq!(token.detail("endpoint").await?, "nodes.example.org:6443");
    assert_eq!(
        token.detail("ca-cert-hash").await?,
        format!("sha256:{:x}", Sha256::digest(key.subject_public_key_info()))
    );

    token.env.configure("stated", json!({"credentials": {"source": "InjectedIdentity"}, "endpoint": "lb:443"})).await?;
    token.patch(json!({"spec": {"providerConfigRef": {"name": "stated"}}})).await?;
    eventually("the provider config's endpoint wins", async || that(token.detail("endpoint").await? == "lb:443"))
        .await?;
    let refused = local.requests(&token.env.identity)?.into_iter().filter(|it| it.code == 403).collect::<Vec<_>>();
    assert_eq!(refused, [], "the shipped role is enough");
    token.delete_and_check(&[&value]).await
}

#[tokio::test]
async fn a_kubeconfig_may_name_no_command_or_file_and_is_never_quoted() -> Result<()> {
    let env = TestEnv::shared().await?;
    let with_user = |user| {
        let mut config = kubeconfig(&env.remote, "")?;
        config["users"][0]["user"] = user;
        anyhow::Ok(config.to_string())
    };
    let mut other_ca = kubeconfig(&env.remote, "hunter2")?;
    let authority = rcgen::generate_simple_self_signed([])?.cert.pem();
    other_ca["clusters"][0]["cluster"]["certificate-authority-data"] = json!(BASE64_STANDARD.encode(authority));
    for (text, message) in [
        (with_user(json!({"token": "hunter2\nmore"}))?, "the token must be one word"),
        (other_ca.to_string(), "its issuer is unknown"),
        (with_user(json!({"exec": {"command": "hunter2"}}))?, "it has exec"),
        (with_user(json!({"tokenFile": "hunter2"}))?, "it has tokenFile"),
        ("users: hunter2: [".into(), "not a kubeconfig"),
        (with_user(json!({"token": "hunter2"}))?, "401"),
    ] {
        env.configure_with("bad", &text).await?;
        let config = eventually(message, async || {
            let config = env.local.get(API, "ProviderConfig", None, "bad").await?.context("it does not exist")?;
            check_condition(&config, "Ready", "False", message).map(|()| config)
        })
        .await?;
        assert!(!format!("{config}{}", env.provider.output()).contains("hunter2"));
    }
    Ok(())
}

#[tokio::test]
async fn a_kubeconfig_works_as_people_write_it() -> Result<()> {
    let env = TestEnv::shared().await?;
    let rules =
        from_value::<Vec<PolicyRule>>(json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}]))?;
    let identity = env.remote.identity("typed", &rules, &[]).await?;
    let mut config: Value = serde_json::from_str(&std::fs::read_to_string(identity.kubeconfig())?)?;
    let mut edit = |pointer, change: fn(&str) -> String| {
        let value = config.pointer_mut(pointer).context(pointer)?;
        *value = json!(change(value.as_str().context(pointer)?));
        anyhow::Ok(())
    };
    edit("/users/0/user/token", |token| format!("{token}\n"))?;
    edit("/clusters/0/cluster/server", |server| server.replace("https://", ""))?;
    edit("/clusters/0/cluster/certificate-authority-data", |data| format!("{}\n{}\n", &data[..76], &data[76..]))?;
    env.configure_with("typed", &format!("\u{feff}{config:#}").replace('\n', "\r\n")).await?;
    eventually("the config is ready", async || {
        let config = env.local.get(API, "ProviderConfig", None, "typed").await?.context("it does not exist")?;
        check_condition(&config, "Ready", "True", "")
    })
    .await
}

#[tokio::test]
async fn a_reply_that_never_ends_is_cut_off() -> Result<()> {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let server = format!("http://{}", listener.local_addr()?);
    let _serving = tokio::task::JoinSet::from_iter([async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            _ = stream.read(&mut [0; 4096]).await;
            _ = stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n").await;
            while stream.write_all(&[b' '; 1 << 16]).await.is_ok() {}
        }
    }]);
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server}}],
        "users": [{"name": "a", "user": {"token": "any-token"}}],
    });
    TestEnv::shared().await?.configure_with("endless", &kubeconfig.to_string()).await?;
    let token = Token::apply("endless", "endless", json!({})).await?;
    token.wait_for_condition("Synced", "False", "larger than 8 MiB").await.map(drop)
}
