//! Teams that share the controllers and a credential: the worked example, input limits and honest status.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use longeron_testkit::{eventually, kstatus, that};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_ID, ADMIN_TOKEN, Fault, PROJECT_ID, Scope, Sim};
use tokio::process::Command;

use crate::{
    fleets::support::{DEPLOYMENT, GitLab},
    pool::Pool,
    stack::{POOLS, Stack},
    team::{Team, ready_pool},
};

fn shipped(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(path)
}

/// Runs kubectl in `namespace`. The error is what it printed.
async fn kubectl(stack: &Stack, namespace: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::from(stack.cluster.kubectl()).args(["-n", namespace]).args(arguments).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

async fn becomes(stack: &Stack, kind: &str, namespace: &str, name: &str, expected: &str) -> Result<Value> {
    eventually(&format!("kstatus says {expected}"), async || {
        let object = stack.cluster.get(POOLS, kind, Some(namespace), name).await?.context("it does not exist")?;
        ensure!(kstatus(&object) == expected, "{}", object["status"]);
        Ok(object)
    })
    .await
}

#[tokio::test]
async fn the_multi_tenancy_example_works_and_keeps_the_team_to_its_group() -> Result<()> {
    let (stack, gitlab) = (Stack::shared().await?, Sim::start().await?);
    let (own, _) = (gitlab.add_group("acme/team-a"), gitlab.add_group("acme/team-b"));
    stack.cluster.apply(&fs::read_to_string(shipped("package/rbac/tenant.yaml"))?).await?;
    let platform = fs::read_to_string(shipped("examples/multi-tenancy/platform.yaml"))?;
    stack
        .cluster
        .apply(&platform.replace("YOUR-TOKEN", ADMIN_TOKEN).replace("https://gitlab.example.com", &gitlab.url()))
        .await?;
    let site = GitLab::of(stack, Team { namespace: "team-a".into(), gitlab })?;
    let as_team = async |arguments: &[&str]| {
        kubectl(stack, "team-a", &[&["--as=developer", "--as-group=team-a"], arguments].concat()).await
    };

    let manifest = shipped("examples/multi-tenancy/team-a.yaml").display().to_string();
    eventually("the team may apply its pool", async || as_team(&["apply", "-f", &manifest]).await).await?;
    becomes(stack, "RunnerPool", "team-a", "ci", "Current").await?;
    assert_eq!(site.team.only_runner()?.owner, Some(sim_gitlab::Owner::Group(own)));
    let stored = kubectl(
        stack,
        "team-a",
        &["get", "secrets", "-o", r#"go-template={{range .items}}{{range .data}}{{base64decode .}}{{end}}{{end}}"#],
    )
    .await?;
    ensure!(stored.contains("glrt-") && !stored.contains(ADMIN_TOKEN));
    for forbidden in [
        "get secrets -n ci-platform",
        "patch clusterproviderconfigs.gitlab.m.crossplane.io",
        "patch runners.groups.gitlab.m.crossplane.io --subresource=status",
        "create runners.groups.gitlab.crossplane.io",
        "create runnerpools -n team-b",
    ] {
        let question: Vec<_> = ["auth", "can-i"].into_iter().chain(forbidden.split(' ')).collect();
        ensure!(as_team(&question).await.is_err(), "the team may {forbidden}");
    }

    let edit = async |spec: Value| {
        as_team(&["patch", "runnerpool", "ci", "--type=merge", "-p", &json!({"spec": spec}).to_string()]).await
    };
    ensure!(edit(json!({"maximumTimeout": 60})).await.is_err_and(|it| it.to_string().contains("600")));
    edit(json!({"groupPath": "acme/team-b"})).await?;
    let pool = becomes(stack, "RunnerPool", "team-a", "ci", "Failed").await?;
    ensure!(pool["status"].to_string().contains("whose paths include it"), "{pool}");
    assert_eq!(site.team.only_runner()?.owner, Some(sim_gitlab::Owner::Group(own)));
    as_team(&["delete", "runnerpool", "ci", "--timeout=60s"]).await?;
    eventually("its runner goes", async || that(site.team.gitlab.runner_count() == 0)).await
}

#[tokio::test]
async fn a_pool_is_neither_ready_nor_synced_while_its_runner_fails() -> Result<()> {
    let pool: Pool = ready_pool(json!({"projectId": PROJECT_ID})).await?;
    let (stack, gitlab, namespace) = (pool.stack, &pool.team.gitlab, &pool.team.namespace);
    let says = async |text| {
        stack.condition(&pool.claim, "Synced", "False", text).await?;
        stack.condition(&pool.claim, "Ready", "False", "").await
    };
    let refusal = gitlab.inject(Fault::on("PUT", "/api/v4/runners/*").reply(400, r#"{"message": "not this one"}"#));
    pool.apply(json!({"projectId": PROJECT_ID, "description": "new"})).await?;
    // No state of the claim may show this generation as done.
    eventually("the claim shows the refusal", async || {
        let name = pool.claim["metadata"]["name"].as_str().unwrap_or_default();
        let claim =
            stack.cluster.get(POOLS, "RunnerPool", Some(namespace), name).await?.context("it does not exist")?;
        assert_ne!(kstatus(&claim), "Current", "{claim}");
        that(claim["status"].to_string().contains("not this one"))
    })
    .await?;
    says("not this one").await?;
    gitlab.clear_fault(refusal);
    pool.apply(json!({"projectId": PROJECT_ID, "description": "newer"})).await?;
    pool.ready().await?;

    gitlab.revoke_token(ADMIN_TOKEN);
    says("401").await?;
    let token = json!({"stringData": {"token": gitlab.add_token(ADMIN_ID, &[Scope::Api])}});
    stack.cluster.patch("v1", "Secret", Some(namespace), "gitlab", token).await?;
    pool.ready().await?;
    pool.finish().await
}

#[tokio::test]
async fn input_past_a_limit_is_refused_by_name_and_its_fleet_can_be_deleted() -> Result<()> {
    let stack = Stack::without_controllers().await?;
    let controller = stack.composites.spawn()?;
    let site = GitLab::of(&stack, Team::new(&stack).await?)?;
    stack.apply(&site.runner("Project", "build")).await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    fleet.running(1).await?;

    let key = ["a"; 79].join(".");
    let nested = format!("{}b = 1{}", format!("{key} = {{").repeat(79), "}".repeat(79));
    let wide = format!("[{}]\n{}", "t".repeat(32_000), (0..3600).map(|n| format!("{n:x}.a=1\n")).collect::<String>());
    for (config, limit) in [(nested, "32 levels"), (wide, "128 KiB")] {
        fleet.edit(json!({"gitlab": {"config": config}})).await?;
        fleet.says("Stalled", "True", limit).await?;
    }
    fleet.edit(json!({"gitlab": {"config": null}})).await?;
    fleet.running(1).await?;

    // The tests' own JSON decoder stops at this depth too, so kubectl does the rest.
    let (namespace, name) = (fleet.namespace(), fleet.object["metadata"]["name"].as_str().unwrap_or_default());
    let deep = format!(r#"{{"spec": {{"template": {{"spec": {}1{}}}}}}}"#, r#"{"a":"#.repeat(130), "}".repeat(130));
    kubectl(&stack, namespace, &["patch", DEPLOYMENT, name, "--type=merge", "-p", &deep]).await?;
    eventually("the template is refused", async || {
        let status = kubectl(&stack, namespace, &["get", DEPLOYMENT, name, "-o", "jsonpath={.status}"]).await?;
        that(status.contains("spec.template nests more than 32 levels"))
    })
    .await?;
    assert_eq!(fleet.pods().await?.len(), 1);
    kubectl(&stack, namespace, &["delete", DEPLOYMENT, name, "--timeout=60s"]).await?;
    fleet.gone().await?;
    assert!(site.managers().is_empty());
    if cfg!(target_os = "linux") {
        let status = fs::read_to_string(format!("/proc/{}/status", controller.pid()))?;
        let peak =
            status.lines().find_map(|it| it.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
        println!("The controller's peak memory is {peak:?} KiB");
        ensure!(peak.is_some_and(|kib| kib < 128 << 10), "{peak:?} KiB");
    }
    Ok(())
}
