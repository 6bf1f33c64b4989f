//! Credentials, scopes, proxies and certificates.

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_testkit::that;
use serde_json::json;
use sim_github::{APP_CLIENT_ID, APP_ID, INSTALLATION_ID, Sim, TOKEN};

use crate::fleets::support::{AUTOSCALED, DEPLOYMENT, GitHub, Proxy, SHORT, certificate, secret, tls_front};

fn app(id: &str, key: &str) -> serde_json::Value {
    json!({
        "github_app_id": id,
        "github_app_installation_id": format!("{INSTALLATION_ID}\n"),
        "github_app_private_key": key,
    })
}

#[tokio::test]
async fn a_token_serves_every_scope_and_an_app_all_but_an_enterprise() -> Result<()> {
    let (site, [pkcs1, pkcs8]) = (GitHub::start().await?, Sim::app_key()?);
    site.stack.apply(&secret(&site.namespace, "app", app(&APP_ID.to_string(), &pkcs1))).await?;
    site.stack.apply(&secret(&site.namespace, "client", app(APP_CLIENT_ID, &pkcs8.replace('\n', "\r\n")))).await?;
    for (name, path, credential, scope) in [
        ("a", "acme/app", "app", Some("repos/acme/app")),
        ("b", "acme", "client", Some("orgs/acme")),
        ("c", "enterprises/acme", "github", Some("enterprises/acme")),
        ("d", "enterprises/acme", "app", None),
    ] {
        let github =
            json!({"configUrl": format!("{}/{path}", site.sim.url()), "credentialsSecretRef": {"name": credential}});
        let fleet = site.named(name, DEPLOYMENT, json!({"github": github})).await?;
        match scope {
            Some(_) => fleet.running(1).await.map(drop)?,
            None => fleet.pending("an App cannot manage an enterprise's runners").await?,
        }
        ensure!(site.sim.sets().iter().find(|set| set.name == name).map(|set| set.scope.as_str()) == scope);
        fleet.delete().await?;
    }
    site.check_empty()
}

/// ARC 38, 39
#[tokio::test]
async fn a_bad_credential_fails_its_own_fleet_naming_the_key_and_no_value() -> Result<()> {
    let (site, [key, _]) = (GitHub::start().await?, Sim::app_key()?);
    let good = site.named("good", AUTOSCALED, json!({})).await?;
    let fleet = site.fleet(AUTOSCALED, json!({"github": {"credentialsSecretRef": null}})).await?;
    fleet.pending("no default credential").await?;
    let mut both = app("1", &key);
    both["github_token"] = json!(TOKEN);
    let cases = [
        (both, "both github_token and github_app_id"),
        (json!({"token": TOKEN}), "neither github_token nor github_app_id"),
        (app("hunter2", &key), "github_app_id must be"),
        (app("1", "hunter2"), "github_app_private_key must be"),
        (app("1", &key), "cannot sign in as the App: the answer was 401"),
        (json!({"github_token": "hunter2"}), "the credential is wrong"),
    ];
    for (number, (data, why)) in cases.into_iter().enumerate() {
        site.stack.apply(&secret(&site.namespace, &format!("case{number}"), data)).await?;
        fleet.edit(json!({"github": {"credentialsSecretRef": {"name": format!("case{number}")}}})).await?;
        fleet.pending(why).await?;
    }
    good.running(0).await?;
    let shown = format!("{} {}", json!(fleet.events().await?), site.stack.log());
    ensure!(["hunter2", TOKEN, "PRIVATE KEY"].iter().all(|secret| !shown.contains(secret)), "a secret is shown");
    fleet.delete().await
}

/// ARC 22, 23, 24
#[tokio::test]
async fn the_proxy_and_the_ca_serve_the_controller_and_the_pods() -> Result<()> {
    let (site, (identity, authority)) = (GitHub::start().await?, certificate()?);
    let url = tls_front(site.sim.url(), &identity).await?;
    let (stack, proxy) = (site.stack, Proxy::start(&url, "me:hunter2 @/:").await?);
    site.sim.configure(|it| it.public_url.clone_from(&url));
    let metadata = json!({"name": "ca", "namespace": site.namespace});
    // kubectl puts a file that is not UTF-8 in `binaryData`.
    let data = json!({"root.pem": BASE64_STANDARD.encode([b"# Autorit\xe9\n", authority.as_bytes()].concat())});
    let bundle = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data});
    stack.apply(&bundle).await?;
    stack.apply(&secret(&site.namespace, "login", json!({"username": "me", "password": "hunter2 @/:"}))).await?;
    let github = json!({
        "configUrl": format!("{url}/acme"),
        "proxy": {"url": proxy.url, "noProxy": ["*.Internal.test"], "credentialsSecretRef": {"name": "login"}},
    });
    let fleet = site.fleet(AUTOSCALED, json!({"github": github})).await?;
    fleet.pending("set caBundle").await?;
    fleet.edit(json!({"github": {"caBundle": {"configMapKeyRef": {"name": "ca", "key": "root.pem"}}}})).await?;
    fleet.running(0).await?;
    ensure!(proxy.tunnels() > 0, "the controller went around the proxy");

    fleet.edit(json!({"minRunners": 1})).await?;
    site.start_job(SHORT * 3).await?;
    let pod = fleet.first("Pod").await?.to_string();
    ensure!(
        pod.contains("https_proxy") && !pod.contains("hunter2") && fleet.file("proxy").await?.contains("me:hunter2%20")
    );
    ensure!(pod.contains(r#"".internal.test,localhost,127.0.0.1""#) && fleet.file("ca.crt").await? == authority);
    // Both are needed to the end.
    stack.remove(&bundle).await?;
    fleet.delete().await?;
    site.check_empty()?;
    that(stack.find(&bundle).await?.is_none())
}
