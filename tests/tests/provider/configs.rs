//! Provider configs: who uses them, and what is kept for as long as someone does.

mod credentials;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{eventually, that};
use longeron_tests::{Installation, Kind, World};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, Sim};

fn secret(world: &World, name: &str) -> Value {
    let metadata = json!({"name": name, "namespace": world.namespace});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": ADMIN_TOKEN}})
}

/// Waits until the stored object has this value. Null means that the field is absent.
async fn has(world: &World, manifest: &Value, pointer: &str, expected: Value) -> Result<()> {
    eventually(&format!("{pointer} of the {} is {expected}", manifest["kind"]), async || {
        let object = world.find(manifest).await?.context("it does not exist")?;
        let found = object.pointer(pointer).unwrap_or(&Value::Null);
        ensure!(*found == expected, "it is {found}");
        Ok(())
    })
    .await
}

/// Waits until the Secret has the finalizers of exactly these domains.
async fn await_finalizers(world: &World, name: &str, domains: &[&str]) -> Result<()> {
    let finalizers: Vec<_> = domains.iter().map(|domain| format!("longeron.dev/in-use-gitlab.{domain}")).collect();
    has(world, &secret(world, name), "/metadata/finalizers", json!((!finalizers.is_empty()).then_some(finalizers)))
        .await
}

async fn gone(world: &World, manifest: &Value) -> Result<()> {
    eventually(&format!("the {} is gone", manifest["kind"]), async || that(world.find(manifest).await?.is_none())).await
}

#[tokio::test]
async fn every_kind_of_config_counts_its_users_and_outlives_them() -> Result<()> {
    let world = &World::new().await?;
    let name = &world.namespace;
    let kinds = [
        ("legacy", world.config(false), json!({"name": name})),
        ("namespaced", world.config(true), json!({"name": name, "kind": "ProviderConfig"})),
        ("cluster", world.cluster_config(), json!({"name": name, "kind": "ClusterProviderConfig"})),
    ];
    try_join_all(kinds.map(async |(label, config, reference)| {
        world.apply(&config).await?;
        has(world, &config, "/metadata/finalizers", json!(["in-use.crossplane.io"])).await?;
        let kind = Kind { namespaced: label != "legacy", ..Kind::PROJECT };
        let user = |name: String| world.runner_of(kind, &name).with(json!({"spec": {"providerConfigRef": reference}}));
        let (first, second) = (user(format!("{label}-1")).create().await?, user(format!("{label}-2")).create().await?);
        has(world, &config, "/status/users", json!(2)).await?;

        let object = first.get().await?;
        let (api_version, meta) = (&object["apiVersion"], &object["metadata"]);
        let metadata = json!({"name": meta["uid"], "namespace": meta["namespace"]});
        let usage = json!({"apiVersion": config["apiVersion"], "kind": "ProviderConfigUsage", "metadata": metadata});
        let usage = world.find(&usage).await?.context("no usage is named after the runner's UID")?;
        let mut labels = json!({"crossplane.io/provider-config": name});
        if kind.namespaced {
            labels["crossplane.io/provider-config-kind"] = config["kind"].clone();
        }
        assert_eq!((&usage["metadata"]["labels"], &usage["providerConfigRef"]), (&labels, &reference));
        assert_eq!(usage["resourceRef"], json!({"apiVersion": api_version, "kind": "Runner", "name": meta["name"]}));
        let owner = &usage["metadata"]["ownerReferences"][0];
        assert_eq!((&owner["uid"], &owner["controller"]), (&meta["uid"], &json!(true)));

        world.cluster.delete(&config.to_string()).await?;
        world.condition(&config, "Terminating", "True", "InUse").await?;
        first.delete().await?;
        has(world, &config, "/status/users", json!(1)).await?;
        second.delete().await?;
        gone(world, &config).await
    }))
    .await?;
    assert_eq!(world.gitlab.runner_count(), 0);
    await_finalizers(world, name, &[]).await
}

#[tokio::test]
async fn a_runner_that_changes_its_config_takes_its_usage_along() -> Result<()> {
    let world = World::new().await?;
    let (from, to) = (world.config(true), world.cluster_config());
    world.apply(&to).await?;
    let runner = world.runner("build").create().await?;
    has(&world, &from, "/status/users", json!(1)).await?;
    let runner = runner.with(json!({"spec": {"providerConfigRef": {"kind": to["kind"]}}})).create().await?;
    has(&world, &from, "/status/users", Value::Null).await?;
    has(&world, &to, "/status/users", json!(1)).await?;

    let metadata = json!({"name": runner.get().await?["metadata"]["uid"], "namespace": world.namespace});
    let usage = json!({"apiVersion": to["apiVersion"], "kind": "ProviderConfigUsage", "metadata": metadata});
    has(&world, &usage, "/providerConfigRef/kind", to["kind"].clone()).await?;
    has(&world, &usage, "/metadata/labels/crossplane.io~1provider-config-kind", to["kind"].clone()).await
}

#[tokio::test]
async fn a_credential_has_a_finalizer_exactly_while_it_is_in_use() -> Result<()> {
    let world = World::private().await?;
    let (us, mut config) = ([&*world.provider.domain], world.config(true));
    let process = world.provider.start(&["--poll=1h"])?;
    world.condition(&config, "Ready", "True", "").await?;
    await_finalizers(&world, &world.namespace, &[]).await?;
    let runner = world.runner("build").create().await?;
    await_finalizers(&world, &world.namespace, &us).await?;

    let mut move_to = async |name: &str| {
        world.apply(&secret(&world, name)).await?;
        config["spec"]["credentials"]["secretRef"]["name"] = json!(name);
        world.apply(&config).await
    };
    move_to("second").await?;
    await_finalizers(&world, "second", &us).await?;
    await_finalizers(&world, &world.namespace, &[]).await?;
    has(&world, &secret(&world, &world.namespace), "/metadata/labels", Value::Null).await?;

    // The next process is told nothing of the second Secret, and must find it by itself.
    process.kill()?;
    move_to("third").await?;
    world.provider.start(&["--poll=1h"])?;
    await_finalizers(&world, "third", &us).await?;
    await_finalizers(&world, "second", &[]).await?;

    world.remove_secret("third").await?;
    world.condition(&config, "Ready", "True", "third is being deleted, and is kept").await?;
    runner.delete().await?;
    assert_eq!(world.gitlab.runner_count(), 0);
    gone(&world, &secret(&world, "third")).await
}

#[tokio::test]
async fn two_domains_share_a_credential_and_each_keeps_to_its_own() -> Result<()> {
    let first = World::new().await?;
    let provider = Installation::private().await?;
    provider.start(&[])?;
    let gitlab = Sim::start().await?;
    let second = World { cluster: first.cluster, provider, gitlab, namespace: first.namespace.clone() };
    second.apply(&second.config(true)).await?;

    let theirs = first.runner("build").create().await?;
    let ours = second.runner("build").apply().await?;
    ours.condition("Synced", "False", "belongs to an object of the provider for gitlab.crossplane.io").await?;
    let ours = ours.publishing_to("beside").create().await?;
    let domains = [&*first.provider.domain, &*second.provider.domain];
    await_finalizers(&first, &first.namespace, &domains).await?;
    assert_eq!((theirs.resets().await?, ours.resets().await?), (0, 0));

    first.remove_secret(&first.namespace).await?;
    theirs.delete().await?;
    await_finalizers(&first, &first.namespace, &domains[1..]).await?;
    ours.delete().await?;
    assert_eq!((first.gitlab.runner_count(), second.gitlab.runner_count()), (0, 0));
    gone(&first, &secret(&first, &first.namespace)).await
}

#[tokio::test]
async fn a_config_that_an_edit_has_broken_keeps_its_credential_even_across_a_restart() -> Result<()> {
    let world = World::private().await?;
    let provider = world.provider.start(&[])?;
    let runner = world.runner("build").create().await?;
    world.remove_secret(&world.namespace).await?;
    let edited = async |pointer: &str, value: Value, complaint| {
        let mut config = world.config(true);
        config["spec"]["credentials"]["secretRef"][pointer] = value;
        world.apply(&config).await?;
        world.condition(&config, "Ready", "False", complaint).await
    };
    edited("namespace", json!("elsewhere"), "own namespace").await?;
    provider.kill()?;
    world.provider.start(&[])?;
    edited("name", json!("mistyped"), "does not exist").await?;

    world.apply(&world.config(true)).await?;
    runner.delete().await?;
    gone(&world, &secret(&world, &world.namespace)).await
}
