//! What GitOps tools and operators rely on: dry runs, the state that kstatus computes, and metrics of failures.

use anyhow::{Context, Result, ensure};
use longeron_testkit::{eventually, kstatus};
use longeron_tests::{Installation, Runner, World};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, Config, PROJECT_ID};

use crate::operating::{SERVING, address, reads};

async fn becomes(world: &World, manifest: &Value, expected: &str) -> Result<()> {
    eventually(&format!("kstatus says {expected}"), async || {
        let object = world.find(manifest).await?.context("it does not exist")?;
        ensure!(kstatus(&object) == expected, "{}", object["status"]);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn kstatus_and_the_metrics_follow_a_runner_and_its_config() -> Result<()> {
    let world = World::private().await?;
    let (runner, config) = (world.runner("build").apply().await?, world.config(true));
    for manifest in [&runner.manifest, &config] {
        assert_eq!(world.find(manifest).await?.as_ref().map(kstatus), Some("InProgress"));
    }
    let process = world.provider.start(&[SERVING, "--poll-state-metric=1ms"])?;
    let address = address(&process).await?;
    becomes(&world, &runner.manifest, "Current").await?;
    becomes(&world, &config, "Current").await?;

    // The runner works, and stays Ready, but this edit can never be applied.
    runner.patch(json!({"spec": {"forProvider": {"projectId": world.gitlab.add_project("acme/other")}}})).await?;
    becomes(&world, &runner.manifest, "Failed").await?;
    runner.patch(json!({"spec": {"forProvider": {"projectId": PROJECT_ID}}})).await?;
    becomes(&world, &runner.manifest, "Current").await?;
    runner.annotate("crossplane.io/poll-interval", Some("1d")).await?;
    runner.condition("Synced", "True", "crossplane.io/poll-interval is").await?;

    world.gitlab.revoke_token(ADMIN_TOKEN);
    becomes(&world, &runner.manifest, "InProgress").await?;
    becomes(&world, &config, "InProgress").await?;
    let name = &world.namespace;
    let labels = format!(r#"kind="ProviderConfig",config_namespace="{name}",config="{name}"}}"#);
    reads(address, &format!(r#"longeron_failing_resources{{resource_namespace="{name}",{labels}"#), |it| it == 1.)
        .await?;
    reads(address, &format!("longeron_failing_configs{{{labels}"), |it| it == 1.).await?;
    reads(address, r#"longeron_component_info{component="provider-gitlab"}"#, |it| it == 1.).await.map(drop)
}

/// Each set of parameters, and a part of the message that refuses it.
fn impossible() -> [(Value, &'static str); 8] {
    let path = |path| json!({"projectId": null, "projectPath": path});
    [
        (json!({"maximumTimeout": 60}), "600"),
        (json!({"projectPath": "acme/app"}), "remove one"),
        (json!({"projectId": null}), "name the project"),
        (path("/acme/app"), "no slash at either end"),
        (path("acme/app.git"), "remove .git"),
        (path("https://gitlab.test/acme/app"), "URL"),
        (path("git@gitlab.test:acme/app"), "SSH"),
        (json!({"description": "x".repeat(1025)}), "1024"),
    ]
}

fn dry_run(world: &World, runner: &Runner<'_>) -> Result<Option<String>> {
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.json", world.namespace));
    std::fs::write(&file, runner.manifest.to_string())?;
    let output = world.cluster.kubectl().args(["apply", "--dry-run=server", "-f"]).arg(file).output()?;
    Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into()))
}

#[tokio::test]
async fn a_dry_run_refuses_what_can_never_work_and_names_the_fix() -> Result<()> {
    let world = World::private().await?;
    world.runner("stored").apply().await?;
    for (parameters, fix) in impossible() {
        let refusal = dry_run(&world, &world.runner("new").with_parameters(parameters.clone()))?;
        ensure!(refusal.as_ref().is_some_and(|it| it.contains(fix)), "{parameters}: {refusal:?}");
        let refusal = world.runner("stored").patch(json!({"spec": {"forProvider": parameters}})).await.err();
        ensure!(refusal.as_ref().is_some_and(|it| format!("{it:#}").contains(fix)), "{parameters}: {refusal:?}");
    }
    let reference = json!({"projectId": null, "projectIdRef": {"name": "app"}, "maximumTimeout": 0});
    let observer = world.runner("new").allowing(&["Observe"]).with_parameters(json!({"maximumTimeout": 60}));
    for runner in [world.runner("new").with_parameters(reference), observer] {
        assert_eq!(dry_run(&world, &runner)?, None);
    }
    Ok(())
}

/// Installs the namespaced project runner's CRD with no rules, and with `forProvider` open to anything.
async fn install_lax_crd(world: &World) -> Result<()> {
    let mut crd = json!(world.provider.crds.iter().find(|crd| crd.spec.group.starts_with("projects.gitlab.m.")));
    let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["x-kubernetes-validations"] = json!([]);
    schema["properties"]["spec"]["properties"]["forProvider"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    world.cluster.install_crds(&[serde_json::from_value(crd)?]).await
}

#[tokio::test]
async fn an_object_that_is_stored_with_a_bad_value_can_be_edited_and_deleted() -> Result<()> {
    let world = World::with(Installation::private().await?, Config::default()).await?;
    world.provider.start(&[])?;
    let mut runners = Vec::new();
    for name in ["refused", "undecodable", "deep"] {
        runners.push(world.runner(name).create().await?);
    }
    install_lax_crd(&world).await?;
    let deep = (0..130).fold(json!(1), |inner, _| json!({"a": inner})).to_string();
    let bad =
        [r#""maximumTimeout": 60, "projectPath": "/a""#, r#""accessLevel": "anyone""#, &format!(r#""more": {deep}"#)];
    for (runner, fields) in runners.iter().zip(bad) {
        let (kind, name) =
            (format!("runners.projects.gitlab.m.{}", world.provider.domain), &runner.manifest["metadata"]["name"]);
        let mut patch = world.cluster.kubectl();
        patch.args(["patch", "-n", &world.namespace, &kind, name.as_str().unwrap_or_default(), "--type=merge", "-p"]);
        let patch = std::cell::RefCell::new(patch.arg(format!(r#"{{"spec": {{"forProvider": {{{fields}}}}}}}"#)));
        eventually("the lax CRD is in force", async || {
            let output = patch.borrow_mut().output()?;
            ensure!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        })
        .await?;
    }
    runners[1].condition("Stalled", "True", "spec.forProvider").await?;
    for name in ["undecodable", "deep"] {
        let kind = format!("runners.projects.gitlab.m.{}", world.provider.domain);
        let mut delete = tokio::process::Command::from(world.cluster.kubectl());
        ensure!(
            delete
                .args(["delete", "-n", &world.namespace, &kind, name, "--timeout=60s"])
                .output()
                .await?
                .status
                .success()
        );
    }
    assert_eq!(world.gitlab.runner_count(), 1);

    world.provider.install_crds().await?;
    let another = world.runner("another").with_parameters(json!({"maximumTimeout": 60}));
    eventually("the rules are in force", async || dry_run(&world, &another)?.context("it is accepted")).await?;
    runners[0].patch(json!({"spec": {"forProvider": {"description": "edited"}}})).await?;
    runners[0].delete().await?;
    assert_eq!(world.gitlab.runner_count(), 0);
    Ok(())
}
