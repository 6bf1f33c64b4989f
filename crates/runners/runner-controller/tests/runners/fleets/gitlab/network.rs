//! What of a provider config reaches the pods.

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, Config, Sim};

use crate::{
    fleets::support::{AUTOSCALED, DEPLOYMENT, Fleet, GitLab, Proxy, SHORT, certificate, secret},
    stack::Stack,
    team::Team,
};

const LOGIN: &str = "me:hunter2 @/";

/// A site whose GitLab has a private CA and a proxy, and the manifest of its config. The bundle has a key in it too.
async fn behind_a_proxy() -> Result<(GitLab<'static>, Proxy, Value)> {
    let (stack, (tls, authority)) = (Stack::shared().await?, certificate()?);
    let bundle = format!("{}{authority}", tls.key_pem);
    let gitlab = Sim::start_with(Config { tls: Some(tls), ..Config::default() }).await?;
    let (proxy, team) =
        (Proxy::start(&gitlab.url(), LOGIN).await?, Team { gitlab, ..Team::without_config(stack).await? });
    stack.apply(&secret(&team.namespace, "network", json!({"ca": bundle, "login": LOGIN}))).await?;
    let (mut config, key) =
        (team.config("default"), |key| json!({"namespace": team.namespace, "name": "network", "key": key}));
    config["spec"]["caBundle"] = json!({"secretKeyRef": key("ca")});
    config["spec"]["proxy"] =
        json!({"url": proxy.url, "noProxy": ["internal.test"], "credentialsSecretRef": key("login")});
    Ok((GitLab::of(stack, team)?, proxy, config))
}

/// The content of the first replica, with its Secret decoded.
async fn contents(fleet: &Fleet<'_>) -> Result<String> {
    let (secret, mut text) = (fleet.first("Secret").await?, fleet.first("Pod").await?.to_string());
    for value in secret["data"].as_object().into_iter().flat_map(|data| data.values()) {
        text += &String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap_or_default())?)?;
    }
    Ok(text)
}

#[tokio::test]
async fn a_tenant_s_ca_and_proxy_reach_the_pods() -> Result<()> {
    let (site, proxy, config) = behind_a_proxy().await?;
    site.stack.apply(&config).await?;
    site.stack.apply(&site.runner("Project", "build")).await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 0})).await?;
    fleet.running(0).await?;
    let before = proxy.tunnels();
    fleet.edit(json!({"replicas": 1})).await?;
    site.start_job(SHORT).await?;
    let (contents, pod) = (contents(&fleet).await?, fleet.first("Pod").await?.to_string());
    ensure!(
        proxy.tunnels() > before
            && pod.contains("internal.test,$(KUBERNETES_SERVICE_HOST)")
            && !pod.contains("hunter2")
    );
    ensure!(!contents.contains("PRIVATE KEY") && !contents.contains(ADMIN_TOKEN));
    fleet.delete().await?;
    ensure!(site.managers().is_empty());
    Ok(())
}

#[tokio::test]
async fn pods_and_jobs_get_values_that_curl_reads_as_go_does() -> Result<()> {
    let (site, _proxy, mut config) = behind_a_proxy().await?;
    // GitLab is an exception, so nothing is sent to this proxy.
    config["spec"]["proxy"] = json!({"url": "http://proxy.invalid:80", "noProxy": ["*.Internal.test, 127.0.0.1"]});
    site.stack.apply(&config).await?;
    site.stack.apply(&site.runner("Project", "build")).await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 1})).await?;
    fleet.running(1).await?;
    let contents = contents(&fleet).await?;
    ensure!(fleet.file("proxy").await? == "http://proxy.invalid:80");
    for expected in ["https_proxy=http://proxy.invalid:80", "no_proxy=.internal.test,127.0.0.1,localhost"] {
        ensure!(contents.contains(expected), "jobs do not get {expected}");
    }
    fleet.delete().await
}

#[tokio::test]
async fn a_cluster_wide_config_s_secrets_never_do() -> Result<()> {
    let (site, proxy, mut config) = behind_a_proxy().await?;
    (config["kind"], config["metadata"]) = (json!("ClusterProviderConfig"), json!({"name": site.team.namespace}));
    let mut runner = site.runner("Project", "build");
    runner["spec"]["providerConfigRef"] = json!({"kind": "ClusterProviderConfig", "name": site.team.namespace});
    site.stack.apply(&config).await?;
    site.stack.apply(&runner).await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 1})).await?;
    longeron_testkit::eventually("there is a pod", async || fleet.first("Pod").await).await?;
    let contents = contents(&fleet).await?;
    ensure!(contents.contains(&proxy.url) && contents.contains("BEGIN CERTIFICATE"));
    ensure!(["hunter2", "PRIVATE KEY", ADMIN_TOKEN].iter().all(|secret| !contents.contains(secret)));
    // Without the login it cannot get through, and so is never said to be running.
    fleet.pending("0 of 1 pods").await?;
    fleet.delete().await
}
