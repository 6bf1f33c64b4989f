//! What an operator sees of a running provider: metrics, health and the log.

mod leadership;
mod safe_start;

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::{Days, NaiveDate, NaiveTime, Utc};
use longeron_testkit::{Process, eventually, that};
use longeron_tests::World;
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_ID, ADMIN_TOKEN, Fault, Scope};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub(crate) const SERVING: &str = "--metrics-bind-address=127.0.0.1:0";

/// Where the process says that it serves metrics.
pub(crate) async fn address(process: &Process) -> Result<SocketAddr> {
    eventually("it serves metrics", async || {
        let log = process.output();
        let line = log.lines().find(|line| line.contains("Serving metrics")).with_context(|| log.clone())?;
        Ok(serde_json::from_str::<Value>(line)?["address"].as_str().context("no address")?.parse()?)
    })
    .await
}

/// Waits until `path` is answered with `status`, and returns the body.
async fn get(address: SocketAddr, path: &str, status: u16) -> Result<String> {
    eventually(&format!("{path} answers {status}"), async || {
        let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        stream.read_to_string(&mut reply).await?;
        let (head, body) = reply.split_once("\r\n\r\n").context("no body")?;
        ensure!(head.split(' ').nth(1) == Some(&status.to_string()), "{reply}");
        Ok(body.to_owned())
    })
    .await
}

/// Waits until the series that begins with `series` has a value that passes `test`.
pub(crate) async fn reads(address: SocketAddr, series: &str, test: impl Fn(f64) -> bool) -> Result<()> {
    eventually(&format!("{series} has the expected value"), async || {
        let text = get(address, "/metrics", 200).await?;
        let line = text.lines().find(|line| line.starts_with(series)).context("there is no such series")?;
        ensure!(test(line.rsplit(' ').next().context("no value")?.parse()?), "{line}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn metrics_start_at_zero_and_follow_a_runners_life_and_the_log_is_json() -> Result<()> {
    let world = World::private().await?;
    world.gitlab.set_token_lifetime(Some(Duration::from_secs(86_400)));
    let process = world.provider.start(&[SERVING, "--poll-state-metric=1ms", "--debug"])?;
    let address = address(&process).await?;
    let gvk = format!(r#"gvk="projects.gitlab.m.{}/v1alpha1, Kind=Runner""#, world.provider.domain);
    let crossplane = |name: &str| format!("crossplane_managed_resource_{name}{{{gvk}}}");
    let gauges = ["exists", "ready", "synced"].map(crossplane);
    let spans = ["first_time_to_reconcile", "first_time_to_readiness", "drift", "deletion"];
    let spans = spans.map(|name| crossplane(&format!("{name}_seconds_count")));
    let [unhealthy, overdue] = ["unhealthy_resources", "tokens_overdue"].map(|it| format!("longeron_{it}{{{gvk}}}"));
    let rotations = format!(r#"longeron_token_rotations_total{{{gvk},reason="requested"}}"#);
    let errors = format!(r#"longeron_reconciles_total{{{gvk},result="error"}}"#);
    for series in gauges.iter().chain(&spans).chain([&unhealthy, &overdue, &rotations, &errors]) {
        reads(address, series, |value| value == 0.0).await?;
    }

    reads(address, r#"longeron_cache_staleness_seconds{resource="secrets"}"#, |age| age < 45.0).await?;

    let runner = world.runner("build").with_parameters(json!({"description": "build"})).create().await?;
    let first_token = runner.working_token().await?;
    world.runner("stuck").with_parameters(json!({"projectId": 404})).apply().await?;
    for (series, expected) in gauges.iter().zip([2.0, 1.0, 1.0]).chain([(&unhealthy, 1.0)]) {
        reads(address, series, |value| value == expected).await?;
    }
    reads(address, &format!("longeron_token_expiry_seconds{{{gvk}}}"), |left| (80e3..=86_401.0).contains(&left))
        .await?;
    let creates = r#"longeron_gitlab_requests_total{method="POST",route="/user/runners",code="201"}"#;
    reads(address, creates, |value| value == 1.0).await?;
    runner.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
    reads(address, &rotations, |value| value == 1.0).await?;
    let second_token = runner.working_token().await?;
    runner.reconcile().await?;
    world.gitlab.edit_runner(runner.id().await?, |it| it.description = Some("drifted".into()));
    runner.event("UpdatedExternalResource", "description").await?;
    runner.delete().await?;
    for series in spans.iter().chain([&errors]) {
        reads(address, series, |value| value >= 1.0).await?;
    }
    reads(address, &gauges[1], |value| value == 0.0).await?;

    that(process.terminate().await?.success())?;
    for line in process.output().lines() {
        let entry: Value = serde_json::from_str(line).with_context(|| line.to_owned())?;
        assert!(entry["timestamp"].is_string() && entry["level"].is_string(), "{line}");
        assert!([ADMIN_TOKEN, &first_token, &second_token].iter().all(|token| !line.contains(token)), "{line}");
    }
    Ok(())
}

#[tokio::test]
async fn it_is_alive_at_every_address_but_ready_only_once_it_may_list_its_kinds() -> Result<()> {
    let world = World::private().await?;
    let (rbac, kind) = ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding");
    let name = format!("crossplane:provider:{}:system", world.provider.domain.replace('.', "-"));
    let subjects = world.cluster.get(rbac, kind, None, &name).await?.context("no binding")?["subjects"].take();
    world.cluster.patch(rbac, kind, None, &name, json!({"subjects": null})).await?;
    let as_provider = ["auth", "can-i", "list", "secrets", "--as", world.provider.username()];
    let is_denied = async || that(world.cluster.kubectl().args(as_provider).output()?.stdout.starts_with(b"no"));
    eventually("the role is withdrawn", is_denied).await?;

    let process = world.provider.start(&["--metrics-bind-address=:0"])?;
    let port = address(&process).await?.port();
    let loopbacks = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
    for ip in loopbacks.into_iter().filter(|ip| TcpListener::bind((*ip, 0)).is_ok()) {
        get((ip, port).into(), "/healthz", 200).await?;
    }
    let address = (Ipv4Addr::LOCALHOST, port).into();
    eventually("the log says why", async || that(process.output().contains("forbidden"))).await?;
    get(address, "/readyz", 503).await?;
    world.cluster.patch(rbac, kind, None, &name, json!({"subjects": subjects})).await?;
    get(address, "/readyz", 200).await?;

    let second = world.provider.start(&[&format!("--metrics-bind-address=:{port}")])?;
    eventually("a process whose port is taken exits", async || that(!second.is_running())).await?;
    let last_output: Value = serde_json::from_str(&second.output())?;
    that(!second.wait().await?.success() && last_output.to_string().contains("--metrics-bind-address"))
}

#[tokio::test]
async fn a_credentials_expiry_is_shown_and_warned_of_for_one_request() -> Result<()> {
    let world = World::private().await?;
    let date = |days| Utc::now().date_naive() + Days::new(days);
    let (soon, later, renewed) = (date(13), date(60), world.gitlab.add_token(ADMIN_ID, &[Scope::Api]));
    world.gitlab.set_credential_expiry(ADMIN_TOKEN, Some(soon));
    world.gitlab.set_credential_expiry(&renewed, Some(later));
    world.apply(&world.cluster_config()).await?;
    let process = world.provider.start(&["--poll=200ms"])?;

    let (config, midnight) = (world.config(true), |date: NaiveDate| date.and_time(NaiveTime::MIN).and_utc());
    for config in [&config, &world.cluster_config()] {
        let stored = world.condition(config, "CredentialExpiring", "True", &soon.to_string()).await?;
        assert_eq!(stored["status"]["credentialExpiresAt"], json!(midnight(soon)));
    }
    eventually("the configs were checked often", async || that(world.requests_to("/user").len() > 10)).await?;
    assert_eq!(world.requests_to("/personal_access_tokens/self").len(), 1);
    let events = world.cluster.list("v1", "Event", Some(&world.namespace)).await?;
    assert!(events.iter().any(|it| it["reason"] == "CredentialExpiring" && it["type"] == "Warning"), "{events:?}");

    process.kill()?;
    world.gitlab.inject(Fault::on("GET", "*/personal_access_tokens/self").times(1).reply(502, ""));
    let address = address(&*world.provider.start(&[SERVING, "--poll=200ms"])?).await?;
    let series = r#"longeron_credential_expiry_timestamp_seconds{kind="ProviderConfig""#;
    reads(address, series, |value| value == midnight(soon).timestamp() as f64)
        .await
        .context("after a failed request")?;

    world.set_credential(&renewed).await?;
    reads(address, series, |value| value == midnight(later).timestamp() as f64).await?;
    eventually("the warning goes", async || {
        let status = world.find(&config).await?.context("it does not exist")?["status"].take();
        that(status["credentialExpiresAt"] == json!(midnight(later)) && !status.to_string().contains("Expiring"))
    })
    .await
}
