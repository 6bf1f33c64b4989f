//! The packages in real Crossplane: install, activation, upgrade and uninstall.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sim_gitlab::{GROUP_ID, PROJECT_ID};

use crate::{
    Site, composition,
    kubectl::{all, apply, condition, delete, get, kubectl, replace_and_try_to_delete, with_input},
    packages::{E2E, SYSTEM, activate, install, pods, publish, runtime_config, uninstall},
    swap::{self, Peer},
    team::Team,
};

pub(crate) const DOMAIN: &str = "crossplane.io";
pub(crate) const PROVIDER: &str = "provider-gitlab";
pub(crate) const PROJECT_RUNNERS: &str = "runners.projects.gitlab.m.crossplane.io";
pub(crate) const GROUP_RUNNERS: &str = "runners.groups.gitlab.m.crossplane.io";
const LEGACY_GROUP_RUNNERS: &str = "runners.groups.gitlab.crossplane.io";

pub(crate) async fn run(site: &Site, binary: &Path, peer: Option<Peer<'_>>) -> Result<()> {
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

    let result = stories(site, binary, peer).await;
    let state = kubectl("get pkg,pkgrev,composite,claim,managed -A -o wide").await.unwrap_or_default();
    let logs = kubectl(&format!("logs -n {SYSTEM} -l pkg.crossplane.io/provider --tail=20")).await.unwrap_or_default();
    for policy in &policies {
        apply(std::slice::from_ref(policy)).await?;
    }
    result.with_context(|| format!("\n{state}\n{logs}\n"))?;
    kubectl(&format!("delete managedresourceactivationpolicies,deploymentruntimeconfigs {E2E}")).await.map(drop)
}

async fn stories(site: &Site, binary: &Path, peer: Option<Peer<'_>>) -> Result<()> {
    let team = installation(site).await?;
    upgrade(site, binary, &team).await?;
    admission(&team).await?;
    composition::run(&team).await?;
    composition::with_pods(site, &team).await?;
    beside(site).await?;

    println!("Uninstall");
    team.disband(0).await?;
    uninstall(PROVIDER, DOMAIN).await?;
    println!("  ok: with the runners deleted first, the Provider goes and takes its CRDs along");
    match peer {
        Some(peer) => swap::run(site, peer).await,
        None => {
            println!("Not run: the swap with the Go provider, which needs PEER");
            Ok(())
        }
    }
}

async fn installation(site: &Site) -> Result<Team> {
    println!("Install {}", site.image(PROVIDER));
    install(PROVIDER, &site.image(PROVIDER), E2E).await?;
    ensure!(get(&format!("crd {PROJECT_RUNNERS}")).await?.is_null(), "a kind is active that nothing activated");
    let team = Team::new(DOMAIN, site.gitlab().await?).await?;
    condition(&team.its("providerconfigs.DOMAIN"), "Ready", "True").await?;
    println!("  ok: the Provider is Healthy and its config Ready, with every Runner kind inactive");

    activate(&[PROJECT_RUNNERS.into()]).await?;
    apply(&[team.runner("projects", "project", json!({"projectId": PROJECT_ID}))]).await?;
    condition(&team.its(PROJECT_RUNNERS), "Ready", "True").await?;
    team.working_token("project").await?;
    activate(&[PROJECT_RUNNERS, GROUP_RUNNERS, LEGACY_GROUP_RUNNERS].map(Into::into)).await?;
    apply(&[team.runner("groups", "group", json!({"groupId": GROUP_ID}))]).await?;
    condition(&team.its(GROUP_RUNNERS), "Ready", "True").await?;
    let restarts =
        pods(PROVIDER).await?.first().map(|pod| pod["status"]["containerStatuses"][0]["restartCount"].clone());
    ensure!(restarts == Some(json!(0)), "the provider restarted");
    println!("  ok: each kind works once activated, with no restart");
    Ok(team)
}

async fn upgrade(site: &Site, binary: &Path, team: &Team) -> Result<()> {
    println!("Upgrade");
    let image = format!("{}-next", site.image(PROVIDER));
    // With no examples it has another digest, and so is another revision.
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
    kubectl(&team.its(&format!("annotate {PROJECT_RUNNERS} project crossplane.io/paused-"))).await?;
    condition(&team.its(PROJECT_RUNNERS), "Synced", "True").await?;
    println!("  ok: the package's admission rule refuses to delete a runner that has lost its finalizer");
    Ok(())
}

async fn beside(site: &Site) -> Result<()> {
    let (name, domain) = ("provider-gitlab-runners", "longeron.dev");
    println!("Install {} beside it", site.image(name));
    let role = std::fs::read_to_string("package/rbac/read-gitlab-owners.yaml")?;
    with_input("apply -f -", &role).await?;
    install(name, &site.image(name), "longeron-gitlab").await?;
    activate(&[format!("runners.projects.gitlab.m.{domain}")]).await?;
    let team = Team::new(domain, site.gitlab().await?).await?;
    apply(&[
        team.runner("projects", "build", json!({"projectId": PROJECT_ID})),
        team.runner("projects", "by-reference", json!({"projectIdRef": {"name": "app"}})),
    ])
    .await?;
    team.working_token("build").await?;
    // Without the role, the API server would not even say that the kind is missing.
    let unresolved = condition(&team.its("runners.projects.DOMAIN by-reference"), "Synced", "False").await?;
    ensure!(
        json!(unresolved).to_string().contains("is not installed"),
        "the role has no effect: {}",
        json!(unresolved)
    );
    team.disband(0).await?;
    uninstall(name, domain).await?;
    with_input("delete -f -", &role).await?;
    println!("  ok: it serves {domain}, and the optional role lets it look for upstream's Project");
    Ok(())
}
