//! The cluster struggles: connections go silent, requests are throttled or slow, and etcd is restored.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{ApiFault, ApiProxy, Cluster, ProxiedRequest, eventually, that};
use longeron_tests::{Installation, World};
use serde_json::json;

/// With no polls, only a watch can tell the provider of a change.
const NO_POLLS: &str = "--poll=1h";

fn is_runner_watch(request: &ProxiedRequest) -> bool {
    request.path.ends_with("/runners") && request.path.contains("projects.gitlab.m.") && request.is_watch()
}

fn is_runner_list(request: &ProxiedRequest) -> bool {
    let is_whole = !request.is_watch() && request.parameter("fieldSelector").is_none();
    request.path.ends_with("/runners") && request.path.contains("projects.gitlab.m.") && is_whole
}

fn seen(proxy: &ApiProxy, wanted: impl Fn(&ProxiedRequest) -> bool) -> Vec<ProxiedRequest> {
    proxy.requests().into_iter().filter(wanted).collect()
}

/// A provider behind a proxy, whose watch has reported the runner `build`.
async fn behind_a_proxy(flags: &[&str]) -> Result<(World, ApiProxy)> {
    let world = World::private().await?;
    let proxy = world.provider.proxy().await?;
    world.provider.start_behind(&proxy, flags)?;
    world.runner("build").create().await?.reconcile().await?;
    Ok((world, proxy))
}

#[tokio::test]
async fn silent_connections_are_replaced_even_the_idle_ones() -> Result<()> {
    let (world, proxy) = behind_a_proxy(&[NO_POLLS]).await?;
    // Slow writes at the same time leave many connections in the pool.
    proxy.inject(10, ApiFault::Delay(Duration::from_secs(1)), |request| request.method == "PATCH");
    try_join_all((0..10).map(|index| world.runner(&format!("r{index}")).create())).await?;
    proxy.silence();
    world.runner("later").create().await?.working_token().await.map(drop)
}

#[tokio::test]
async fn throttled_requests_wait_as_told_and_a_watch_resumes_without_a_list() -> Result<()> {
    let (world, proxy) = behind_a_proxy(&[NO_POLLS]).await?;
    let (lists, watches) = (seen(&proxy, is_runner_list).len(), seen(&proxy, is_runner_watch).len());
    let is_write = |request: &ProxiedRequest| request.method == "PATCH" && request.path.ends_with("/runners/later");
    proxy.inject(1, ApiFault::Throttle(2), is_runner_watch);
    proxy.inject(1, ApiFault::Throttle(2), is_write);
    proxy.end_watches();
    eventually("the watch is back", async || that(seen(&proxy, is_runner_watch).len() >= watches + 2)).await?;
    world.runner("later").create().await?;

    for requests in [seen(&proxy, is_runner_watch), seen(&proxy, is_write)] {
        let pair = requests.windows(2).find(|pair| pair[0].fault.is_some()).context("nothing was throttled")?;
        assert!(pair[1].at - pair[0].at >= Duration::from_secs(2), "{pair:?}");
        assert_eq!(pair[0].parameter("resourceVersion"), pair[1].parameter("resourceVersion"));
    }
    assert_eq!(seen(&proxy, is_runner_list).len(), lists);
    Ok(())
}

#[tokio::test]
async fn a_lease_renewal_that_hangs_is_retried() -> Result<()> {
    let (world, proxy) = behind_a_proxy(&["--leader-election", "--lease-duration=12s"]).await?;
    let is_renewal = |request: &ProxiedRequest| request.method == "PATCH" && request.path.contains("/leases/");
    proxy.inject(1, ApiFault::Hang, is_renewal);
    eventually("the lease outlives the term in which the renewal hung", async || {
        assert!(!world.provider.log().contains("lost the leader election lease"));
        that(seen(&proxy, is_renewal).iter().skip_while(|request| request.fault.is_none()).count() > 4)
    })
    .await?;
    world.runner("build").reconcile().await
}

#[tokio::test]
async fn a_list_finishes_despite_a_slow_page_and_an_expired_token() -> Result<()> {
    let world = World::private().await?;
    let labels = json!({"longeron.dev/published-by": format!("gitlab.{}", world.provider.domain)});
    for index in 0..201 {
        let metadata = json!({"name": format!("s{index}"), "namespace": world.namespace, "labels": labels});
        world.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})).await?;
    }
    let proxy = world.provider.proxy().await?;
    let is_page = |request: &ProxiedRequest| request.query.contains("published-by") && !request.is_watch();
    let slow = ApiFault::Delay(Duration::from_secs(16));
    proxy.inject(usize::MAX, ApiFault::Expire, move |it| is_page(it) && it.parameter("continue").is_some());
    proxy.inject(1, ApiFault::Delay(Duration::ZERO), is_page);
    proxy.inject(usize::MAX, slow, is_page);
    world.provider.start_behind(&proxy, &[])?;
    eventually("the caches are filled", async || that(world.provider.log().contains("Reconciling"))).await?;
    let pages = seen(&proxy, is_page);
    assert_eq!(pages.iter().filter_map(|page| page.parameter("limit")).collect::<Vec<_>>(), ["200", "200", "1000"]);
    Ok(())
}

#[tokio::test]
async fn a_watch_that_ends_early_leads_to_a_list_only_if_the_crd_has_changed() -> Result<()> {
    let (world, proxy) = behind_a_proxy(&[NO_POLLS]).await?;
    let (lists, watches) = (seen(&proxy, is_runner_list).len(), seen(&proxy, is_runner_watch).len());
    proxy.end_watches();
    eventually("the watch is back", async || that(seen(&proxy, is_runner_watch).len() > watches)).await?;
    world.runner("build").reconcile().await?;
    assert_eq!(seen(&proxy, is_runner_list).len(), lists);

    let crd = format!("runners.projects.gitlab.m.{}", world.provider.domain);
    let patch = json!({"spec": {"names": {"shortNames": ["changed"]}}});
    world.cluster.patch("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, &crd, patch).await?;
    eventually("the kind is listed again", async || that(seen(&proxy, is_runner_list).len() > lists)).await?;
    world.runner("build").reconcile().await
}

/// What happens between the restore of etcd and the provider's next look at the cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Restore {
    Plain,
    /// Versions pass the provider's position again, with the API server's cache able to serve a watch from there.
    VersionsCatchUp,
    /// The API server is restarted only once versions have passed the provider's position again.
    LateRestart,
}

#[tokio::test]
async fn a_restore_of_etcd_is_followed_and_every_secret_ends_with_a_working_token() -> Result<()> {
    let cluster = Box::leak(Box::new(Cluster::start().await?));
    let world = World::with(Installation::private_on(cluster).await?, Default::default()).await?;
    let process = world.provider.start(&[NO_POLLS])?;
    let (rotated, edited) = (world.runner("rotated").create().await?, world.runner("edited"));
    let edited = edited.with_parameters(json!({"description": "before"})).create().await?;
    let deleted = world.runner("deleted").create().await?;

    for restore in [Restore::Plain, Restore::VersionsCatchUp, Restore::LateRestart] {
        let (snapshot, token) = (world.cluster.snapshot_etcd().await?, rotated.working_token().await?);
        rotated.annotate("longeron.dev/rotate-requested-at", Some(&format!("{restore:?}"))).await?;
        eventually("the token is rotated", async || that(rotated.working_token().await? != token)).await?;
        edited.patch(json!({"spec": {"forProvider": {"description": "after"}}})).await?;
        edited.ready().await?;
        deleted.delete().await?;
        let created = world.runner("created").create().await?;
        let position = bump_version(&world).await?;

        if restore == Restore::VersionsCatchUp {
            process.pause()?;
        }
        world.cluster.restore_etcd(&snapshot).await?;
        if restore != Restore::LateRestart {
            world.cluster.restart_api_server().await?;
        }
        if restore != Restore::Plain {
            // A request for a custom kind starts the API server's cache of it.
            eventually("etcd is back", async || rotated.get().await).await?;
            while bump_version(&world).await? <= position {}
        }
        match restore {
            Restore::Plain => {}
            Restore::VersionsCatchUp => process.resume()?,
            Restore::LateRestart => world.cluster.restart_api_server().await?,
        }

        let followed = async {
            ensure!(created.find().await?.is_none(), "etcd was not restored");
            rotated.working_token().await?;
            let is_undone = async || that(edited.in_gitlab().await?.description.as_deref() == Some("before"));
            eventually("the edit is undone in GitLab", is_undone).await?;
            deleted.working_token().await?;
            // The names of the lost object and its Secret are free again.
            let created = world.runner("created").create().await?;
            created.working_token().await?;
            created.delete().await?;
            try_join_all([&rotated, &edited, &deleted].map(|runner| runner.reconcile())).await
        };
        followed.await.with_context(|| format!("{restore:?}"))?;
    }
    Ok(())
}

/// Makes a write that the provider does not care about, and returns its version.
async fn bump_version(world: &World) -> Result<u64> {
    let patch = json!({"metadata": {"annotations": {"bump": fastrand::u64(..).to_string()}}});
    let namespace = world.cluster.patch("v1", "Namespace", None, &world.namespace, patch).await?;
    Ok(namespace["metadata"]["resourceVersion"].as_str().context("no version")?.parse()?)
}
