//! GitLab or the API server fails, hangs or is unreachable.

use std::{ffi::OsStr, fs, time::Duration};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use longeron_testkit::{Cluster, eventually, that};
use longeron_tests::World;
use sim_gitlab::{ADMIN_ID, Fault, Scope};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

const REPLIES: [(u16, &str); 7] = [
    (401, r#"{"message":"401 Unauthorized"}"#),
    (403, r#"{"message":"403 Forbidden"}"#),
    (404, "<html>no such upstream</html>"),
    (404, r#"{"message":"404 Not Found"}"#),
    (404, r#"{"error":"404 Not Found"}"#),
    (500, r#"{"message":"500 Internal Server Error"}"#),
    (502, "Bad Gateway"),
];

#[tokio::test]
async fn no_other_answer_leads_to_a_second_runner_or_a_dropped_finalizer() -> Result<()> {
    try_join_all(REPLIES.map(async |(status, body)| {
        let world = World::new().await?;
        let runner = world.runner("build").create().await?;
        let id = runner.id().await?;
        world.gitlab.inject(Fault::on("POST", "/api/graphql").reply(status, body));
        world.gitlab.inject(Fault::on("GET", format!("/api/v4/runners/{id}")).reply(status, body));
        runner.condition("Synced", "False", &format!("GET /runners/:id was answered with {status}")).await?;

        runner.remove().await?;
        runner.condition("Ready", "False", "Deleting").await?;
        let failures = || world.gitlab.requests().iter().filter(|it| it.status == status).count();
        let so_far = failures();
        eventually("it is tried again", async || that(failures() > so_far + 1)).await?;
        runner.get().await?;
        assert_eq!(world.gitlab.runners().iter().map(|it| it.id).collect::<Vec<_>>(), [id], "after {status}");

        world.gitlab.clear_faults();
        runner.gone().await?;
        assert_eq!(world.gitlab.runner_count(), 0);
        anyhow::Ok(())
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn a_call_that_hangs_is_given_up_and_creates_nothing() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&["--call-timeout=2s"])?;
    let runner = world.runner("build").create().await?;
    world.gitlab.inject(Fault::on("POST", "/api/graphql").hang());
    world.gitlab.inject(Fault::on("GET", format!("/api/v4/runners/{}", runner.id().await?)).hang());
    runner.condition("Synced", "False", "timed out").await?;
    world.gitlab.clear_faults();
    runner.ready().await?;
    assert_eq!(world.gitlab.runner_count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_slow_reset_succeeds_within_the_call_timeout() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&["--call-timeout=5m"])?;
    let runner = world.runner("build").create().await?;
    world.gitlab.inject(Fault::on("POST", "*/reset_authentication_token").delay(Duration::from_secs(25)));
    runner.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
    runner.event("RotatedToken", "").await?;
    assert_eq!((runner.resets().await?, world.requests_to("_token").len()), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_create_that_keeps_failing_backs_off() -> Result<()> {
    let world = World::new().await?;
    world.gitlab.inject(Fault::on("POST", "/api/v4/user/runners").reply(500, ""));
    world.runner("build").apply().await?;
    let creates = || world.gitlab.requests().into_iter().filter(|it| it.path.ends_with("user/runners")).map(|it| it.at);
    eventually("seven creates were sent", async || that(creates().count() >= 7)).await?;
    let times: Vec<_> = creates().collect();
    // Without backoff, creates would come every 222 ms, the search's interval. Load can only lengthen the pause.
    assert!((times[6] - times[5]).num_milliseconds() >= 1500, "{times:?}");
    Ok(())
}

#[tokio::test]
async fn one_tenants_hanging_server_does_not_hold_up_another() -> Result<()> {
    let stuck = World::private().await?;
    let healthy = World::with(stuck.provider.clone(), Default::default()).await?;
    stuck.gitlab.inject(Fault::on("*", "*").hang());
    for index in 0..30 {
        stuck.runner(&format!("r{index}")).apply().await?;
    }
    stuck.provider.start(&["--max-reconcile-rate=2", "--call-timeout=1m"])?;
    // If hanging calls kept the two workers busy, each pair would take 20 s, and this wait would time out.
    healthy.runner("build").create().await.map(drop)
}

#[tokio::test]
async fn a_mistyped_external_name_that_cannot_be_read_does_not_stop_rotation() -> Result<()> {
    let world = World::new().await?;
    world.gitlab.set_token_lifetime(Some(std::time::Duration::from_secs(3)));
    let runner = world.runner("build").create().await?;
    let id = runner.id().await?;
    world.gitlab.inject(Fault::on("GET", "/api/v4/runners/999").reply(403, r#"{"message":"403 Forbidden"}"#));
    runner.annotate("crossplane.io/external-name", Some("999")).await?;
    runner.condition("Synced", "False", &format!("still manages {id}")).await?;
    let resets = || world.gitlab.runner(id).map_or(0, |it| it.resets);
    let so_far = resets();
    eventually("it is rotated twice more", async || that(resets() > so_far + 1)).await
}

#[tokio::test]
async fn a_reset_that_lands_late_leaves_a_working_token_with_no_graphql_and_no_polls() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&["--poll=1h"])?;
    world.gitlab.set_graphql(false);
    let runner = world.runner("build").create().await?;
    let late = std::time::Duration::from_secs(2);
    world.gitlab.inject(Fault::on("POST", "*/reset_authentication_token").times(1).commit_late(late, 504));
    runner.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
    eventually("the late reset has landed", async || that(runner.in_gitlab().await?.resets >= 2)).await?;
    runner.working_token().await.map(drop)
}

/// A TCP relay to the API server, which closes every connection during an outage.
struct Relay {
    kubeconfig: tempfile::NamedTempFile,
    is_down: watch::Sender<bool>,
    _server: JoinSet<()>,
}

impl Relay {
    async fn before(cluster: &Cluster, kubeconfig: &OsStr) -> Result<Self> {
        let (listener, is_down) = (TcpListener::bind("127.0.0.1:0").await?, watch::Sender::new(false));
        let upstream = cluster.url().trim_start_matches("https://").trim_end_matches('/').to_owned();
        let relayed = tempfile::NamedTempFile::new()?;
        fs::write(&relayed, fs::read_to_string(kubeconfig)?.replace(&upstream, &listener.local_addr()?.to_string()))?;
        let down = is_down.subscribe();
        let server = async move {
            let mut connections = JoinSet::new();
            while let Ok((mut client, _)) = listener.accept().await {
                let (upstream, mut down) = (upstream.clone(), down.clone());
                connections.spawn(async move {
                    let relay =
                        async { copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await?).await };
                    tokio::select! { biased; _ = down.wait_for(|down| *down) => {}, _ = relay => {} }
                });
            }
        };
        Ok(Self { kubeconfig: relayed, is_down, _server: JoinSet::from_iter([server]) })
    }
}

#[tokio::test]
async fn a_new_runner_is_stored_however_long_the_api_server_is_down_and_even_once_the_lease_is_lost() -> Result<()> {
    try_join_all([&[][..], &["--leader-election", "--lease-duration=9s"]].map(async |flags| {
        let world = World::private().await?;
        world.set_credential(&world.gitlab.add_token(ADMIN_ID, &[Scope::CreateRunner, Scope::ManageRunner])).await?;
        let mut command = world.provider.command(flags)?;
        let direct = command.get_envs().find(|(name, _)| *name == "KUBECONFIG").and_then(|(_, path)| path);
        let relay = Relay::before(world.cluster, direct.context("no kubeconfig")?).await?;
        command.env("KUBECONFIG", relay.kubeconfig.path()).env("POD_NAMESPACE", &world.namespace);
        let process = world.provider.spawn(command)?;
        world.gitlab.inject(Fault::on("POST", "/api/v4/user/runners").delay(Duration::from_secs(2)));
        let runner = world.runner("build").apply().await?;
        eventually("the create is sent", async || that(!world.requests_to("/user/runners").is_empty())).await?;

        relay.is_down.send_replace(true);
        tokio::time::sleep(Duration::from_secs(37)).await;
        relay.is_down.send_replace(false);
        if !flags.is_empty() {
            eventually("it stops for its lease", async || that(!process.is_running())).await?;
            world.provider.start(&[])?;
        }
        runner.ready().await?;
        that((runner.resets().await?, world.gitlab.runner_count()) == (0, 1))
    }))
    .await
    .map(drop)
}
