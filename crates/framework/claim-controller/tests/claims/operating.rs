//! The process: restarts, replicas, flags and probes, on a cluster with no Crossplane.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{Process, eventually, that};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

/// One after another, since each needs the cluster to itself and a cluster takes seconds to start.
#[tokio::test]
async fn the_controller_can_be_restarted_configured_and_replicated() -> Result<()> {
    let installation = Installation::new().await?;
    let first = installation.start(&[])?;
    // With nothing to offer, it is ready.
    get(&first, "/readyz").await?;
    installation.offer_each_shape().await?;
    stop(&first).await?;

    settled_claims_cause_no_writes_even_after_a_restart(&installation).await.context("settling")?;
    what_happened_while_it_was_down_is_caught_up_with(&installation).await.context("catching up")?;
    the_tracking_keys_can_be_replaced(&installation).await.context("tracking keys")?;
    an_event_names_the_children_of_a_composite_that_was_never_restored(&installation).await.context("orphans")?;
    two_controllers_at_once_still_make_one_composite_for_each_claim(&installation).await.context("two at once")?;
    only_the_leader_acts_until_it_hands_over(&installation).await.context("leader election")?;

    let forbidden: Vec<_> = installation.requests()?.into_iter().filter(|it| it.code == 403).collect();
    ensure!(forbidden.is_empty(), "the chart's rights were not enough: {forbidden:#?}");
    for line in installation.log().lines() {
        ensure!(serde_json::from_str::<Value>(line).is_ok_and(|it| it.is_object()), "not JSON: {line}");
    }
    Ok(())
}

async fn settled_claims_cause_no_writes_even_after_a_restart(installation: &Installation) -> Result<()> {
    let controller = installation.start(&[])?;
    let settle = async |shape| {
        let world = World::new(Kinds::shared(installation, shape)).await?;
        let metadata = json!({"labels": {"team": "a"}, "annotations": {"crossplane.io/external-name": "db"}});
        let fields = json!({"metadata": metadata, "spec": {"size": 1, "users": [], "options": {}}});
        let composite = world.bind(merged(fields, world.asking())).await?;
        composite.patch_status(json!({"endpoint": "db"})).await?;
        match shape {
            Shape::V2 => composite.report(&[["Ready", "True", "Available"]]).await?,
            Shape::Plain | Shape::Legacy => world.publish(&composite, "settled").await?,
        }
        world.claim.condition("Ready", "True", "Available").await?;

        let before = world.settled().await?;
        composite.patch(annotations(json!({"example.org/irrelevant": "1"}))).await?;
        world.claim.patch(annotations(json!({"argocd.argoproj.io/tracking-id": "1"}))).await?;
        world.writes_only(&before).await.map(|()| world)
    };
    let worlds = try_join_all(Shape::ALL.map(settle)).await?;
    stop(&controller).await?;

    let before = installation.requests()?.len();
    let controller = installation.start(&["--sync=100ms"])?;
    get(&controller, "/readyz").await?;
    // Shows that it has reached the claims: it must read a source to know that the copy is right.
    let source = Some(worlds[0].source().name);
    let reads = async || that(installation.requests()?[before..].iter().any(|it| it.name == source));
    eventually("it looks at the claims again", reads).await?;
    tokio::time::sleep(QUIET).await;
    stop(&controller).await?;
    let mut writes = installation.requests()?.split_off(before);
    // A review asks about rights, and stores nothing.
    writes.retain(|it| it.is_write() && !it.resource.ends_with("reviews"));
    ensure!(writes.is_empty(), "it wrote after the restart: {writes:#?}");
    Ok(())
}

async fn what_happened_while_it_was_down_is_caught_up_with(installation: &Installation) -> Result<()> {
    let prepare = async |shape| {
        let world = World::new(Kinds::shared(installation, shape)).await?;
        let deleted = world.another_claim("deleted");
        // A claim that was replaced, one that lost its reference and was then deleted, and a create that came late.
        world.composite("kept").apply(world.naming(&world.claim)).await?;
        world.claim.apply(json!({"spec": {}})).await?;
        let unconfirmed = annotations(json!({UNCONFIRMED: world.claim.get().await?["metadata"]["creationTimestamp"]}));
        world.composite("deleted").apply(world.naming(&deleted)).await?;
        deleted.apply(json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {}})).await?;
        deleted.remove().await?;
        world.composite("late").apply(merged(world.naming(&world.another_claim("gone")), unconfirmed)).await?;
        anyhow::Ok(world)
    };
    let worlds = try_join_all(Shape::ALL.map(prepare)).await?;
    let controller = installation.start(&[])?;
    let check = async |world: &World<'_>| {
        world.bound(&world.claim).await?;
        world.another_claim("deleted").goes().await?;
        world.composite("late").goes().await?;
        world.has_only(&[&world.composite("kept")]).await
    };
    try_join_all(worlds.iter().map(check)).await?;
    stop(&controller).await
}

async fn the_tracking_keys_can_be_replaced(installation: &Installation) -> Result<()> {
    let controller = installation.start(&["--tracking-keys=owner,deploy.example.org/*"])?;
    let world = World::new(Kinds::shared(installation, Shape::V2)).await?;
    let keys = |private: Value| {
        let public = json!({"owners": "x", "argocd.argoproj.io/instance": "x"});
        let private = json!({"owner": private, "deploy.example.org/id": private, "app.kubernetes.io/name": private});
        labels(merged(private, public))
    };
    world.bind(keys("x".into())).await?.is(keys(Value::Null)).await?;
    stop(&controller).await
}

async fn an_event_names_the_children_of_a_composite_that_was_never_restored(installation: &Installation) -> Result<()> {
    let world = World::new(Kinds::shared(installation, Shape::V2)).await?;
    let composite = world.composite("lost");
    // A claim as a restore leaves it, deleted while no controller runs.
    let child = |namespace: &str, name| json!({"kind": "Disk", "namespace": namespace, "name": name, "role": name});
    let children = json!([child(&world.namespace, "data"), child("elsewhere", "foreign")]).to_string();
    let restored = annotations(json!({"longeron.dev/original-uid": "earlier", "longeron.dev/resource-refs": children}));
    world.claim.apply(merged(restored, json!({"spec": {"resourceRef": composite.reference()}}))).await?;
    world.claim.set_finalizers(&["longeron.dev/claim"]).await?;
    world.claim.remove().await?;

    let controller = installation.start(&["--restore-window=2s"])?;
    world.claim.goes().await?;
    let events = installation.cluster.list("v1", "Event", Some(&world.namespace)).await?;
    let event = events.iter().find(|it| it["reason"] == "OrphanedResources").context("there is no Event")?;
    let message = format!("The XDatabase {} was not restored, so delete the Disk data yourself", composite.name);
    assert_eq!((&event["type"], &event["message"]), (&json!("Warning"), &json!(message)));
    composite.is_absent().await?;
    stop(&controller).await
}

/// Each controller saves a name of its own for each claim, and only the `resourceVersion` lets one of them through.
async fn two_controllers_at_once_still_make_one_composite_for_each_claim(installation: &Installation) -> Result<()> {
    let world = World::new(Kinds::shared(installation, Shape::V2)).await?;
    let controllers = [installation.start(&[])?, installation.start(&[])?];
    try_join_all(controllers.iter().map(|controller| get(controller, "/readyz"))).await?;
    let bind = async |index: u32| {
        let claim = world.another_claim(&index.to_string());
        claim.apply(json!({"spec": {}})).await?;
        world.bound(&claim).await
    };
    let composites = try_join_all((0..10).map(bind)).await?;
    world.has_only(&composites.iter().collect::<Vec<_>>()).await?;
    try_join_all(controllers.iter().map(|controller| stop(controller))).await?;
    let created = world.writes()?.into_iter().filter(|it| it.resource == world.kinds.composites && it.code == 201);
    assert_eq!(created.filter(|it| !it.dry_run).count(), composites.len());
    Ok(())
}

async fn only_the_leader_acts_until_it_hands_over(installation: &Installation) -> Result<()> {
    let world = World::new(Kinds::shared(installation, Shape::Plain)).await?;
    // Only a lease that is given back can pass on before the test ends.
    let leader = installation.start(&["--leader-election", "--lease-duration=1h"])?;
    let composite = world.bind(json!({})).await?;
    let leases = installation.cluster.list("coordination.k8s.io/v1", "Lease", None).await?;
    that(leases.iter().any(|lease| lease["metadata"]["name"] == "claim-controller"))?;
    let standby = installation.start(&["--leader-election", "--lease-duration=15s"])?;
    for path in ["/healthz", "/readyz", "/metrics"] {
        tokio::try_join!(get(&leader, path), get(&standby, path))?;
    }

    leader.pause()?;
    world.claim.patch(json!({"spec": {"size": 2}})).await?;
    composite.stays(json!({"spec": {"size": null}})).await?;
    stop(&leader).await?;
    world.claim.patch(json!({"spec": {"size": 3}})).await?;
    composite.becomes(json!({"spec": {"size": 3}})).await?;
    stop(&standby).await
}

async fn stop(controller: &Process) -> Result<()> {
    let status = controller.terminate().await?;
    ensure!(status.success(), "it ended with {status}:\n{}", controller.output());
    Ok(())
}

/// Waits until `path` is answered with 200, at the address that the process logs.
async fn get(controller: &Process, path: &str) -> Result<()> {
    eventually(&format!("{path} answers"), async || {
        let log = controller.output();
        let line = log.lines().find(|line| line.contains("Serving metrics")).with_context(|| log.clone())?;
        let address: SocketAddr = serde_json::from_value(serde_json::from_str::<Value>(line)?["address"].take())?;
        let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        stream.read_to_string(&mut reply).await?;
        ensure!(reply.split(' ').nth(1) == Some("200"), "{reply}");
        Ok(())
    })
    .await
}
