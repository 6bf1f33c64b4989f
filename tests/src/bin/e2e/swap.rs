//! Swaps the package of one `Provider` from the Go provider's to ours, and back.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use longeron_testkit::that;
use serde_json::{Value, json};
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

/// One of the kinds that only upstream serves.
const PROJECTS: &str = "projects.projects.gitlab.m.crossplane.io";

fn stand_in_project() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": PROJECTS},
        "spec": {
            "group": "projects.gitlab.m.crossplane.io",
            "scope": "Namespaced",
            "names": {"kind": "Project", "plural": "projects"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    })
}

impl Peer<'_> {
    async fn publish(&self, image: &str) -> Result<()> {
        let package = tempfile::tempdir()?;
        fs::copy("package/provider-gitlab/crossplane.yaml", package.path().join("crossplane.yaml"))?;
        for crd in fs::read_dir(self.crds.unwrap_or(Path::new("package/provider-gitlab/crds")))? {
            let crd = crd?;
            fs::copy(crd.path(), package.path().join(crd.file_name()))?;
        }
        if self.crds.is_none() {
            fs::write(package.path().join("project.yaml"), stand_in_project().to_string())?;
        }
        publish(package.path(), self.binary, image).await
    }
}

pub(crate) async fn run(site: &Site, peer: Peer<'_>) -> Result<()> {
    let crds = if peer.crds.is_some() {
        "its own CRDs"
    } else {
        "our CRDs and a stand-in Project, since PEER_CRDS is not set"
    };
    println!("Swap with {}, packaged with {crds}", peer.binary.display());
    let theirs = site.image("upstream/provider-gitlab");
    peer.publish(&theirs).await?;
    install(PROVIDER, &theirs, E2E).await?;
    activate(&[PROJECT_RUNNERS, GROUP_RUNNERS, PROJECTS].map(Into::into)).await?;
    let team = Team::unverified(DOMAIN, site.gitlab().await?).await?;
    let (sim, runners) = (&team.gitlab.sim, team.its(&format!("{PROJECT_RUNNERS},{GROUP_RUNNERS}")));
    sim.set_token_lifetime(Some(std::time::Duration::from_secs(86_400)));
    apply(&[json!({
        "apiVersion": "projects.gitlab.m.crossplane.io/v1alpha1",
        "kind": "Project",
        // Paused, because the simulator cannot create projects.
        "metadata": {"name": "app", "namespace": team.namespace, "annotations": {"crossplane.io/paused": "true"}},
        "spec": {"forProvider": {}, "providerConfigRef": {"kind": "ProviderConfig", "name": "gitlab"}},
    })])
    .await?;
    let describe = async |text: &str| {
        apply(&[
            team.runner("projects", "project", json!({"projectId": PROJECT_ID, "description": text})),
            team.runner("groups", "group", json!({"groupId": GROUP_ID, "description": text})),
        ])
        .await?;
        let described = || sim.runners().iter().filter(|it| it.description.as_deref() == Some(text)).count();
        until("GitLab has the description", async || that(described() == 2)).await?;
        condition(&runners, "Synced", "True").await?;
        let objects = [condition(&runners, "Ready", "True").await?, all(&team.its(PROJECTS)).await?].concat();
        let uids: Vec<_> = objects.iter().map(|it| it["metadata"]["uid"].clone()).collect();
        anyhow::Ok((uids, team.working_token("project").await?, team.working_token("group").await?, sim.runner_count()))
    };
    let made = describe("upstream's").await?;
    println!("  ok: upstream's package makes two runners");

    install(PROVIDER, &site.image(PROVIDER), E2E).await?;
    ensure!(describe("ours").await? == made, "an object, a runner or a token changed");
    ensure!(all(&runners).await?.iter().all(|it| it["status"]["external"].is_object()), "ours is not the one at work");
    println!("  ok: ours takes over the same objects, runners and tokens");

    // This makes Crossplane collect upstream's revision, the last that has its other kinds.
    install(PROVIDER, &format!("{}-next", site.image(PROVIDER)), E2E).await?;
    until("upstream's revision is gone", async || {
        that(all("providerrevisions").await?.iter().all(|it| it["spec"]["image"] != theirs))
    })
    .await?;
    ensure!(describe("ours, upgraded").await? == made, "an object, a runner or a token changed");
    println!("  ok: upstream's Project object outlasts a further upgrade");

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
