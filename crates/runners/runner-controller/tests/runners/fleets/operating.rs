//! The controller as a process: restarts, leadership, metrics and its default credential.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use longeron_testkit::{Process, consistently, eventually, that};
use serde_json::json;
use sim_github::{APP_ID, INSTALLATION_ID, JobState, Sim, TOKEN};

use super::support::{AUTOSCALED, DEPLOYMENT, GitHub, GitLab, LONG, QUIET, SHORT, names, until};
use crate::{stack::Stack, team::Team};

fn controller(stack: &Stack, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Process> {
    let mut command = stack.composites.command();
    configure(&mut command);
    Process::spawn(command)
}

/// ARC 36, 37, 38, 39
#[tokio::test]
async fn a_controller_of_its_own() -> Result<()> {
    // A cluster is slow to start, so these cases share one.
    let stack = Stack::without_controllers().await?;
    default_credentials(&stack).await.context("default credentials")?;
    restarts(&stack).await.context("restarts")?;
    leadership_and_metrics(&stack).await.context("leadership and metrics")
}

async fn default_credentials(stack: &Stack) -> Result<()> {
    let (site, key) = (GitHub::within(stack).await?, tempfile::NamedTempFile::new()?);
    std::fs::write(&key, &Sim::app_key()?[0])?;
    let (url, id, installation) = (format!("{}/acme", site.sim.url()), APP_ID.to_string(), INSTALLATION_ID.to_string());
    let token = [("github-token", TOKEN)];
    let app = [
        ("github-app-id", &*id),
        ("github-app-installation-id", &*installation),
        ("github-app-private-key", &*key.path().to_string_lossy()),
    ];
    let start = |settings: &[(&str, &str)], as_flags: bool| {
        controller(stack, |command| {
            settings.iter().chain(&[("github-url", &*url)]).fold(command, |command, (name, value)| match as_flags {
                true => command.arg(format!("--{name}={value}")),
                false => command.env(name.to_uppercase().replace('-', "_"), value),
            })
        })
    };
    let spec = |github| {
        let mut spec = json!({"github": github});
        spec["github"]["credentialsSecretRef"] = json!(null);
        spec
    };
    for (settings, as_flags) in [(&token[..], true), (&token, false), (&app, true), (&app, false)] {
        let (_process, before) = (start(settings, as_flags)?, site.sim.requests().len());
        let fleet = site.fleet(AUTOSCALED, spec(json!({}))).await?;
        fleet.running(0).await?;
        ensure!(
            site.sim.requests()[before..].iter().any(|it| it.path.ends_with("access_tokens")) == (settings.len() > 1)
        );
        fleet.delete().await?;
    }

    let (process, before) = (start(&[&token[..], &app].concat(), false)?, site.sim.requests().len());
    for (github, why) in [
        (json!({}), "both github_token and github_app_id"),
        (json!({"configUrl": format!("{url}-evil")}), "default credential is only for"),
        (json!({"proxy": {"url": site.sim.url()}}), "its own proxy"),
    ] {
        let fleet = site.fleet(AUTOSCALED, spec(github)).await?;
        fleet.pending(why).await?;
        fleet.delete().await?;
    }
    that(process.is_running() && site.sim.requests().len() == before && !process.output().contains(TOKEN))
}

async fn restarts(stack: &Stack) -> Result<()> {
    let (gitlab, github) = (GitLab::of(stack, Team::new(stack).await?)?, GitHub::within(stack).await?);
    stack.apply(&gitlab.runner("Project", "build")).await?;
    let process = controller(stack, |it| it)?;
    let (fixed, elastic) = (gitlab.fleet(DEPLOYMENT, json!({})).await?, github.fleet(AUTOSCALED, json!({})).await?);
    fixed.running(1).await.and(elastic.running(0).await)?;
    let job = github.start_job(LONG).await?;
    elastic.shows("/busyReplicas", 1).await?;
    let state = async || {
        anyhow::Ok((
            names(&fixed.pods().await?),
            names(&elastic.pods().await?),
            gitlab.managers(),
            gitlab.team.only_runner()?.token,
        ))
    };
    let (before, writes, session) = (state().await?, fixed.settled().await?, github.session());

    process.kill()?;
    let process = controller(stack, |it| it)?;
    until("it has closed the session that was left, and opened one", || {
        github.session().is_some() && github.session() != session
    })
    .await?;
    consistently(QUIET, "nothing else changes", async || that(state().await? == before)).await?;
    // A new process asks once whether the namespace admits jobs' pods.
    let more = fixed.settled().await?.split_off(writes.len());
    assert!(matches!(&more[..], [check] if check.dry_run && check.resource == "pods"), "{more:#?}");

    elastic.shows("/busyReplicas", 1).await?;

    ensure!(process.terminate().await?.success() && github.session().is_none());
    elastic.pending("the controller has stopped").await?;
    github.sim.end_job(job, JobState::Succeeded);
    let _process = controller(stack, |it| it)?;
    elastic.running(0).await?;
    fixed.delete().await.and(elastic.delete().await)
}

async fn leadership_and_metrics(stack: &Stack) -> Result<()> {
    let (site, address) = (GitHub::within(stack).await?, std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let leader = controller(stack, |it| it.arg("--leader-election"))?;
    let fleet = site.fleet(AUTOSCALED, json!({"maxRunners": 1})).await?;
    fleet.running(0).await?;
    let _standby = controller(stack, |it| {
        it.args(["--leader-election", "--lease-duration=3s", &format!("--metrics-bind-address={address}")])
    })?;
    let opens = || site.sim.requests().iter().filter(|it| it.path.ends_with("/sessions")).count();
    consistently(QUIET, "the standby opens no session", async || that(opens() == 1)).await?;
    leader.terminate().await?;

    site.start_job(LONG).await?;
    site.sim.add_job(site.only_set()?.id, SHORT);
    let http = reqwest::Client::builder().no_proxy().build()?;
    let labels = format!("kind=\"{AUTOSCALED}\",fleet_namespace=\"{}\",fleet=\"ci\"", site.namespace);
    eventually("the metrics show it", async || {
        let text = http.get(format!("http://{address}/metrics")).send().await?.text().await?;
        for line in [
            "queued_jobs{L} 1",
            "pods{L,state=\"busy\"} 1",
            "pods{L,state=\"idle\"} 0",
            "pod_latency_seconds_count{L} 1",
        ] {
            ensure!(
                text.contains(&format!("longeron_fleet_{}\n", line.replace('L', &labels))),
                "there is no {line} in {text}"
            );
        }
        Ok(())
    })
    .await
}
