//! Swaps the package of one `Provider` from the Go provider's to ours, and back.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use longeron_testkit::that;
use serde_json::json;
use sim_gitlab::{GROUP_ID, PROJECT_ID};

use crate::{
    Site,
    crossplane::{DOMAIN, GROUP_RUNNERS, PROJECT_RUNNERS, PROVIDER},
    kubectl::{all, apply, condition, gone, kubectl, until, with_input},
    packages::{E2E, activate, install, publish, uninstall},
    team::Team,
};

/// crossplane-contrib/provider-gitlab.
pub(crate) struct Peer<'a> {
    pub(crate) binary: &'a Path,
    pub(crate) crds: Option<&'a Path>,
}

impl Peer<'_> {
    async fn publish(&self, image: &str) -> Result<()> {
        let package = tempfile::tempdir()?;
        fs::copy("package/provider-gitlab/crossplane.yaml", package.path().join("crossplane.yaml"))?;
        for crd in fs::read_dir(self.crds.unwrap_or(Path::new("package/provider-gitlab/crds")))? {
            let crd = crd?;
            fs::copy(crd.path(), package.path().join(crd.file_name()))?;
        }
        publish(package.path(), self.binary, image).await
    }
}

pub(crate) async fn run(site: &Site, peer: Peer<'_>) -> Result<()> {
    println!("Swap with {}", peer.binary.display());
    let theirs = site.image("upstream/provider-gitlab");
    peer.publish(&theirs).await?;
    install(PROVIDER, &theirs, E2E).await?;
    activate(&[PROJECT_RUNNERS, GROUP_RUNNERS].map(Into::into)).await?;
    let team = Team::unverified(DOMAIN, site.gitlab().await?).await?;
    let (sim, runners) = (&team.gitlab.sim, team.its(&format!("{PROJECT_RUNNERS},{GROUP_RUNNERS}")));
    sim.set_token_lifetime(Some(std::time::Duration::from_secs(86_400)));
    let describe = async |text: &str| {
        apply(&[
            team.runner("projects", "project", json!({"projectId": PROJECT_ID, "description": text})),
            team.runner("groups", "group", json!({"groupId": GROUP_ID, "description": text})),
        ])
        .await?;
        let described = || sim.runners().iter().filter(|it| it.description.as_deref() == Some(text)).count();
        until("GitLab has the description", async || that(described() == 2)).await?;
        condition(&runners, "Synced", "True").await?;
        let objects = condition(&runners, "Ready", "True").await?;
        let uids: Vec<_> = objects.iter().map(|it| it["metadata"]["uid"].clone()).collect();
        anyhow::Ok((uids, team.working_token("project").await?, team.working_token("group").await?, sim.runner_count()))
    };
    let made = describe("upstream's").await?;
    println!("  ok: upstream's package makes two runners");

    install(PROVIDER, &site.image(PROVIDER), E2E).await?;
    ensure!(describe("ours").await? == made, "an object, a runner or a token changed");
    ensure!(all(&runners).await?.iter().all(|it| it["status"]["external"].is_object()), "ours is not the one at work");
    println!("  ok: ours takes over the same objects, runners and tokens");

    install(PROVIDER, &theirs, E2E).await?;
    ensure!(describe("upstream's again").await? == made, "an object, a runner or a token changed");
    println!("  ok: upstream's takes them back");

    kubectl(&format!("delete {runners} --all --timeout=3m")).await?;
    gone(&team.its("providerconfigusages.DOMAIN")).await?;
    // The last step of the way back in docs/migrating.md.
    let hold =
        json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["longeron.dev/in-use-gitlab.crossplane.io"]}});
    with_input(&team.its("patch secret credential --patch-file /dev/stdin"), &hold.to_string()).await?;
    kubectl(&team.its("delete providerconfigs.DOMAIN --all --timeout=3m")).await?;
    team.disband(0).await?;
    uninstall(PROVIDER, DOMAIN).await
}
