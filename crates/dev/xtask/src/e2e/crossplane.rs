//! The packages in real Crossplane: install, activation, upgrade and uninstall.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sim_gitlab::{GROUP_ID, PROJECT_ID};

use crate::e2e::{
    composition,
    environment::Environment,
    kubectl::{all, apply, condition, delete, get, kubectl, replace_and_try_to_delete, with_input},
    packages::{
        DOMAIN, E2E, GROUP_RUNNERS, PROJECT_RUNNERS, PROVIDER, SYSTEM, activate, install, pods, publish,
        runtime_config, uninstall,
    },
    swap::{self, Peer},
    team::Team,
};
use crate::programs::{RUNNERS_DOMAIN, RUNNERS_PACKAGE};

const LEGACY_GROUP_RUNNERS: &str = "runners.groups.gitlab.crossplane.io";

pub(crate) async fn run(env: &Environment, binary: &Path, peer: Option<Peer<'_>>) -> Result<()> {
    let in_use = get("crd providerconfigs.gitlab.crossplane.io").await?;
    ensure!(in_use.is_null(), "this cluster already has a GitLab provider: use a throwaway one");
    // Crossplane's default policy activates every kind, and inactive ones are part of the test.
    let mut policies = all("managedresourceactivationpolicies").await.context("is Crossplane installed?")?;
    for policy in &mut policies {
        (policy["metadata"], policy["status"]) = (json!({"name": policy["metadata"]["name"]}), Value::Null);
    }
    for policy in &policies {
        delete(std::slice::from_ref(policy)).await?;
    }
    apply(&[runtime_config()]).await?;

    let result = scenarios(env, binary, peer).await;
    let state = kubectl("get pkg,pkgrev,composite,claim,managed -A -o wide").await.unwrap_or_default();
    let logs = kubectl(&format!("logs -n {SYSTEM} -l pkg.crossplane.io/provider --tail=20")).await.unwrap_or_default();
    for policy in &policies {
        apply(std::slice::from_ref(policy)).await?;
    }
    result.with_context(|| format!("\n{state}\n{logs}\n"))?;
    kubectl(&format!("delete managedresourceactivationpolicies,deploymentruntimeconfigs {E2E}")).await.map(drop)
}

async fn scenarios(env: &Environment, binary: &Path, peer: Option<Peer<'_>>) -> Result<()> {
    let team = installation(env).await?;
    upgrade(env, binary, &team).await?;
    admission(&team).await?;
    composition::run(&team).await?;
    composition::with_pods(env, &team).await?;
    runners_package(env).await?;

    println!("Uninstall");
    team.delete_namespace(0).await?;
    uninstall(PROVIDER, DOMAIN).await?;
    println!("  ok: with the runners deleted first, the Provider goes and takes its CRDs along");
    match peer {
        Some(peer) => swap::run(env, peer).await,
        None => {
            println!("Not run: the swap with the Go provider, which needs PEER");
            Ok(())
        }
    }
}

async fn installation(env: &Environment) -> Result<Team> {
    println!("Install {}", env.image(PROVIDER));
    install(PROVIDER, &env.image(PROVIDER), E2E).await?;
    ensure!(get(&format!("crd {PROJECT_RUNNERS}")).await?.is_null(), "a kind is active that nothing activated");
    let team = Team::new(DOMAIN, env.gitlab().await?).await?;
    condition(&team.args("providerconfigs.DOMAIN"), "Ready", "True").await?;
    println!("  ok: the Provider is Healthy and its config Ready, with every Runner kind inactive");

    activate(&[PROJECT_RUNNERS.into()]).await?;
    apply(&[team.runner("projects", "project", json!({"projectId": PROJECT_ID}))]).await?;
    condition(&team.args(PROJECT_RUNNERS), "Ready", "True").await?;
    team.working_token("project").await?;
    activate(&[PROJECT_RUNNERS, GROUP_RUNNERS, LEGACY_GROUP_RUNNERS].map(Into::into)).await?;
    apply(&[team.runner("groups", "group", json!({"groupId": GROUP_ID}))]).await?;
    condition(&team.args(GROUP_RUNNERS), "Ready", "True").await?;
    let restarts =
        pods(PROVIDER).await?.first().map(|pod| pod["status"]["containerStatuses"][0]["restartCount"].clone());
    ensure!(restarts == Some(json!(0)), "the provider restarted");
    println!("  ok: each kind works once activated, with no restart");
    Ok(team)
}

async fn upgrade(env: &Environment, binary: &Path, team: &Team) -> Result<()> {
    println!("Upgrade");
    let image = format!("{}-next", env.image(PROVIDER));
    // Without examples the package has a different digest, so Crossplane makes a new revision.
    publish(Path::new("package/provider-gitlab"), binary, &image).await?;
    let state = async || team.versions(&[&format!("{PROJECT_RUNNERS},{GROUP_RUNNERS}"), "secrets project group"]).await;
    let (before, writes) = (state().await?, team.gitlab.writes());
    install(PROVIDER, &image, E2E).await?;
    team.gitlab.await_polls().await?;
    ensure!(all("providerrevisions").await?.len() > 1, "there is no second revision");
    ensure!(state().await? == before && team.gitlab.writes() == writes, "the upgrade changed a runner or its Secret");
    println!("  ok: a new revision takes over, with no write to a runner, its Secret or GitLab");
    Ok(())
}

async fn admission(team: &Team) -> Result<()> {
    let mut paused = team.runner("projects", "project", json!({"projectId": PROJECT_ID}));
    paused["metadata"]["annotations"] = json!({"crossplane.io/paused": "true"});
    replace_and_try_to_delete(&paused).await?;
    kubectl(&team.args(&format!("annotate {PROJECT_RUNNERS} project crossplane.io/paused-"))).await?;
    condition(&team.args(PROJECT_RUNNERS), "Synced", "True").await?;
    println!("  ok: the package's admission rule refuses to delete a runner that has lost its finalizer");
    Ok(())
}

async fn runners_package(env: &Environment) -> Result<()> {
    let (name, domain) = (RUNNERS_PACKAGE, RUNNERS_DOMAIN);
    println!("Install {} beside it", env.image(name));
    let role = std::fs::read_to_string("package/rbac/read-gitlab-owners.yaml")?;
    with_input("apply -f -", &role).await?;
    install(name, &env.image(name), "longeron-gitlab").await?;
    activate(&[format!("runners.projects.gitlab.m.{domain}")]).await?;
    let team = Team::new(domain, env.gitlab().await?).await?;
    apply(&[
        team.runner("projects", "build", json!({"projectId": PROJECT_ID})),
        team.runner("projects", "by-reference", json!({"projectIdRef": {"name": "app"}})),
    ])
    .await?;
    team.working_token("build").await?;
    // Without the role, the API server would not even say that the Project is missing.
    let unresolved = condition(&team.args("runners.projects.DOMAIN by-reference"), "Synced", "False").await?;
    ensure!(
        json!(unresolved).to_string().contains("Project app does not exist"),
        "the role has no effect: {}",
        json!(unresolved)
    );
    team.delete_namespace(0).await?;
    uninstall(name, domain).await?;
    with_input("delete -f -", &role).await?;
    println!("  ok: it serves {domain}, and the optional role lets it look for upstream's Project");
    Ok(())
}
