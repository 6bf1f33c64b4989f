//! Where a config may find its credential, and what happens when that changes.

use std::{fs, path::Path};

use anyhow::Result;
use longeron_tests::World;
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_ID, ADMIN_TOKEN, Scope};

/// Applies `config` under another name and with these credentials, and returns it and a reference to it.
async fn variant(world: &World, mut config: Value, name: &str, credentials: &Value) -> Result<(Value, Value)> {
    (config["metadata"]["name"], config["spec"]["credentials"]) = (json!(name), credentials.clone());
    world.apply(&config).await?;
    let reference = json!({"spec": {"providerConfigRef": {"kind": config["kind"], "name": name}}});
    Ok((config, reference))
}

#[tokio::test]
async fn a_changed_credential_takes_effect_with_no_poll_and_no_retry() -> Result<()> {
    let world = World::private().await?;
    let config = world.config(true);
    let process = world.provider.start(&["--poll=1h"])?;
    let runner = world.runner("build").create().await?;
    world.condition(&config, "Ready", "True", "Available").await?;
    process.kill()?;

    world.gitlab.revoke_token(ADMIN_TOKEN);
    world.provider.start(&["--poll=1h", "--retry=1h"])?;
    world.condition(&config, "Ready", "False", "401").await?;
    runner.condition("Synced", "False", "401").await?;
    let token = world.gitlab.add_token(ADMIN_ID, &[Scope::Api]);
    world.set_credential(&format!("{token}\n")).await?;
    world.condition(&config, "Ready", "True", "Available").await?;
    runner.ready().await?;

    // Writing the same credential again counts as a change too.
    world.patch_secret(&world.namespace, json!({"data": null})).await?;
    world.condition(&config, "Ready", "False", r#"cannot read key "token" of Secret"#).await?;
    runner.reconcile().await?;
    runner.condition("Synced", "False", "connect failed").await?;
    world.set_credential(&format!("{token}\n")).await?;
    runner.ready().await.map(drop)
}

#[tokio::test]
async fn only_a_trusted_config_reads_other_namespaces_the_environment_and_files() -> Result<()> {
    let (world, neighbour) = (World::private().await?, World::new().await?);
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&world.namespace);
    fs::write(&file, format!("{ADMIN_TOKEN}\n"))?;
    let start = |flags| {
        let mut command = world.provider.command(flags)?;
        command.env("GITLAB_TOKEN", ADMIN_TOKEN);
        world.provider.spawn(command)
    };
    let sources = [
        ("secret", neighbour.config(true)["spec"]["credentials"].take()),
        ("environment", json!({"source": "Environment", "env": {"name": "GITLAB_TOKEN"}})),
        ("file", json!({"source": "Filesystem", "fs": {"path": file}})),
    ];
    world.cluster.delete(&world.config(true).to_string()).await?;

    let (strict, mut tenants) = (start(&[])?, Vec::new());
    for (name, credentials) in &sources {
        let (config, reference) = variant(&world, world.config(true), name, credentials).await?;
        let runner = world.runner(name).with(reference).apply().await?;
        runner.condition("Synced", "False", "--trust-namespaced-configs").await?;
        world.condition(&config, "Ready", "False", "--trust-namespaced-configs").await?;
        tenants.push(runner);
    }
    assert_eq!(world.gitlab.requests().len(), 0);
    let touched = |request: &&longeron_testkit::ApiRequest| request.namespace.as_ref() == Some(&neighbour.namespace);
    assert_eq!(world.provider.requests()?.iter().filter(touched).count(), 0);

    for (name, credentials) in &sources {
        let (_, reference) = variant(&world, world.cluster_config(), name, credentials).await?;
        world.runner(&format!("cluster-{name}")).with(reference).create().await?;
    }
    strict.kill()?;
    start(&["--trust-namespaced-configs"])?;
    for runner in &tenants {
        runner.ready().await?;
    }

    // A mounted Secret changes with no event to watch.
    fs::write(&file, "glpat-mistyped")?;
    tenants[2].condition("Synced", "False", "401").await?;
    fs::remove_file(&file)?;
    tenants[2].condition("Synced", "False", "cannot read the provider's file").await
}
