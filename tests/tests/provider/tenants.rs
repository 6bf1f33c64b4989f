//! Many tenants, each with a config and a credential: what they cost, and that none troubles another.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{admission_policy_version, eventually, that};
use longeron_tests::{Runner, World};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_ID, Config, Scope};

/// Applies a config `name` that names the Secret `name`, and returns it.
async fn add_config(world: &World, name: &str) -> Result<Value> {
    let mut config = world.config(true);
    config["metadata"]["name"] = json!(name);
    config["spec"]["credentials"]["secretRef"]["name"] = json!(name);
    world.apply(&config).await.map(|()| config)
}

/// Puts a new token in the Secret `name`, and returns the token.
async fn set_credential(world: &World, name: &str) -> Result<String> {
    let token = world.gitlab.add_token(ADMIN_ID, &[Scope::Api]);
    let metadata = json!({"name": name, "namespace": world.namespace});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": token}});
    world.apply(&secret).await.map(|()| token)
}

fn runner<'a>(world: &'a World, config: &str) -> Runner<'a> {
    world.runner(&format!("{config}-runner")).with(json!({"spec": {"providerConfigRef": {"name": config}}}))
}

#[tokio::test]
async fn tenants_share_connections_and_a_poll_stands_for_the_credential_check() -> Result<()> {
    const TENANTS: usize = 60;
    let world = &World::private().await?;
    world.cluster.delete(&world.config(true).to_string()).await?;
    let tenant = async |n| {
        let name = format!("t{n}");
        let (token, config) = (set_credential(world, &name).await?, add_config(world, &name).await?);
        anyhow::Ok((token, config, runner(world, &name).apply().await?))
    };
    let tenants = try_join_all((0..TENANTS).map(tenant)).await?;
    // Both limits are lower than two files for each tenant.
    let (provider, mut limited) =
        (world.provider.command(&["--poll=3s", "--max-reconcile-rate=2"])?, Command::new("sh"));
    limited.args(["-c", r#"ulimit -n 100 && ulimit -Sn 90 && exec "$@""#, "sh"]).arg(provider.get_program());
    limited.args(provider.get_args()).envs(provider.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let process = world.provider.spawn(limited)?;
    for (_, config, runner) in &tenants {
        runner.ready().await?;
        world.condition(config, "Ready", "True", "").await?;
    }
    ensure!(!process.output().contains("Too many open files"), "{}", process.output());
    if cfg!(target_os = "linux") {
        let limits = fs::read_to_string(format!("/proc/{}/limits", process.pid()))?;
        let files = limits.lines().find(|line| line.starts_with("Max open files")).context("no limit is shown")?;
        assert_eq!(files.split_whitespace().nth(3), Some("100"));
    }

    world.gitlab.clear_requests();
    eventually("two rounds of polls", async || that(world.requests_to("/graphql").len() >= 2 * TENANTS)).await?;
    let checks = world.requests_to("/user").len();
    assert!(checks < TENANTS / 2, "{checks} credential checks");

    let (token, config, runner) = &tenants[7];
    world.gitlab.revoke_token(token);
    world.condition(config, "Ready", "False", "401").await?;
    runner.condition("Synced", "False", "401").await?;
    set_credential(world, "t7").await?;
    runner.ready().await.map(drop)
}

#[tokio::test]
async fn a_credential_that_is_not_in_use_is_followed_by_name_or_with_many_others() -> Result<()> {
    let world = &World::private().await?;
    world.provider.start(&["--poll=1h", "--retry=1h"])?;
    let watches = |by_name: bool| {
        let all = world.provider.requests()?.into_iter();
        anyhow::Ok(
            all.filter(|it| it.verb == "watch" && it.resource == "secrets" && it.name.is_some() == by_name).count(),
        )
    };
    let few = add_config(world, "few").await?;
    world.condition(&few, "Ready", "False", "does not exist").await?;
    eventually("both Secrets are watched by name", async || that(watches(true)? >= 2)).await?;
    set_credential(world, "few").await?;
    world.condition(&few, "Ready", "True", "").await?;

    let many = try_join_all((0..40).map(async |n| add_config(world, &format!("c{n}")).await)).await?;
    for config in &many {
        world.condition(config, "Ready", "False", "does not exist").await?;
    }
    let is_metadata_listed = async || {
        let lists = world.provider.requests()?.into_iter().filter(|it| it.verb == "list" && it.resource == "secrets");
        // Two are of the Secrets that have our labels.
        that(lists.filter(|it| it.namespace.is_none()).count() > 2)
    };
    eventually("one watch covers them all", is_metadata_listed).await?;
    set_credential(world, "c39").await?;
    world.condition(&many[39], "Ready", "True", "").await?;
    world.remove_secret("few").await?;
    world.condition(&few, "Ready", "False", "does not exist").await.map(drop)
}

#[tokio::test]
async fn a_backlog_on_a_slow_server_delays_no_other_tenant() -> Result<()> {
    let slow = World::private().await?;
    let other = World::with(slow.provider.clone(), Config::default()).await?;
    // Each create is too quick to give up its worker.
    slow.gitlab.set_latency(Duration::from_millis(600));
    for index in 0..40 {
        slow.runner(&format!("r{index}")).apply().await?;
    }
    slow.provider.start(&["--max-reconcile-rate=1"])?;
    eventually("the backlog is being worked on", async || that(slow.gitlab.runner_count() > 0)).await?;
    other.runner("build").create().await?;
    assert!(slow.gitlab.runner_count() < 30, "it waited for {} creates", slow.gitlab.runner_count());
    Ok(())
}

/// Has an admission policy refuse updates of the world's credential.
async fn freeze_credential(world: &World) -> Result<()> {
    let name = &world.namespace;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": format!("request.name != '{name}'"), "message": "it is frozen"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let version = admission_policy_version();
        world.apply(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})).await?;
    }
    let probe = || json!({"metadata": {"annotations": {"probe": fastrand::u32(..).to_string()}}});
    eventually("the policy is in force", async || that(world.patch_secret(name, probe()).await.is_err())).await
}

#[tokio::test]
async fn a_secret_that_cannot_be_updated_troubles_only_its_own_config() -> Result<()> {
    let frozen = World::private().await?;
    let other = World::with(frozen.provider.clone(), Config::default()).await?;
    frozen.provider.start(&[])?;
    let runner = frozen.runner("build").create().await?;
    freeze_credential(&frozen).await?;
    runner.delete().await?;
    let refusal = async || that(frozen.provider.log().contains("it is frozen"));
    eventually("the finalizer cannot be removed", refusal).await?;

    other.runner("build").create().await?.delete().await?;
    other.cluster.delete(&other.config(true).to_string()).await?;
    other.remove_secret(&other.namespace).await?;
    eventually("the other tenant's config and Secret are gone", async || {
        let secret = other.cluster.get("v1", "Secret", Some(&other.namespace), &other.namespace).await?;
        that(secret.is_none() && other.find(&other.config(true)).await?.is_none())
    })
    .await?;
    let log = frozen.provider.log();
    let blamed: Vec<_> =
        log.lines().filter(|it| it.contains("it is frozen") && it.contains(&other.namespace)).collect();
    assert!(blamed.is_empty(), "{blamed:?}");
    frozen.condition(&frozen.config(true), "Synced", "False", "it is frozen").await?;

    frozen
        .cluster
        .remove(admission_policy_version(), "ValidatingAdmissionPolicyBinding", None, &frozen.namespace)
        .await?;
    eventually("the finalizer and the condition go", async || {
        let secret = frozen.cluster.get("v1", "Secret", Some(&frozen.namespace), &frozen.namespace).await?;
        let config = frozen.find(&frozen.config(true)).await?.context("it does not exist")?;
        that(secret.is_some_and(|it| it["metadata"]["finalizers"].is_null()) && !config.to_string().contains("Synced"))
    })
    .await
}
