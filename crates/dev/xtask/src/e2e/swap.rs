//! Swaps the package of one `Provider` from the Go provider's to ours, and back.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use longeron_testkit::that;
use serde_json::json;
use sim_gitlab::{GROUP_ID, PROJECT_ID};

use crate::e2e::{
    environment::Environment,
    kubectl::{all, apply, condition, gone, kubectl, until, with_input},
    packages::{DOMAIN, E2E, GROUP_RUNNERS, PROJECT_RUNNERS, PROVIDER, activate, install, publish, uninstall},
    team::Team,
};
use crate::objects::IN_USE_FINALIZER;

const PROJECTS: &str = "projects.projects.gitlab.m.crossplane.io";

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

pub(crate) async fn run(env: &Environment, peer: Peer<'_>) -> Result<()> {
    let crds = if peer.crds.is_some() { "its own CRDs" } else { "our CRDs, since PEER_CRDS is not set" };
    println!("Swap with {}, packaged with {crds}", peer.binary.display());
    let theirs = env.image("upstream/provider-gitlab");
    peer.publish(&theirs).await?;
    install(PROVIDER, &theirs, E2E).await?;
    activate(&[PROJECT_RUNNERS, GROUP_RUNNERS, PROJECTS].map(Into::into)).await?;
    let team = Team::unverified(DOMAIN, env.gitlab().await?).await?;
    let (sim, runners) = (&team.gitlab.sim, team.args(&format!("{PROJECT_RUNNERS},{GROUP_RUNNERS}")));
    sim.set_token_lifetime(Some(std::time::Duration::from_secs(86_400)));
    apply(&[json!({
        "apiVersion": "projects.gitlab.m.crossplane.io/v1alpha1",
        "kind": "Project",
        "metadata": {"name": "api", "namespace": team.namespace},
        "spec": {
            "forProvider": {"namespaceId": GROUP_ID, "removeFinalizerOnPendingDeletion": true},
            "providerConfigRef": {"kind": "ProviderConfig", "name": "gitlab"},
        },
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
        let objects =
            [condition(&runners, "Ready", "True").await?, condition(&team.args(PROJECTS), "Ready", "True").await?]
                .concat();
        let uids: Vec<_> = objects.iter().map(|it| it["metadata"]["uid"].clone()).collect();
        anyhow::Ok((
            uids,
            team.working_token("project").await?,
            team.working_token("group").await?,
            sim.runner_count(),
            sim.projects(),
        ))
    };
    let made = describe("upstream's").await?;
    println!("  ok: upstream's package makes a project and two runners");

    install(PROVIDER, &env.image(PROVIDER), E2E).await?;
    ensure!(describe("ours").await? == made, "an object, a runner or a token changed");
    ensure!(
        all(&runners).await?.iter().all(|it| it["status"]["external"].is_object()),
        "our provider is not reconciling the runners"
    );
    println!("  ok: ours takes over the same objects, runners and tokens");

    // This makes Crossplane collect upstream's revision, the last that has its other kinds.
    install(PROVIDER, &format!("{}-next", env.image(PROVIDER)), E2E).await?;
    until("upstream's revision is gone", async || {
        that(all("providerrevisions").await?.iter().all(|it| it["spec"]["image"] != theirs))
    })
    .await?;
    ensure!(describe("ours, upgraded").await? == made, "an object, a runner or a token changed");
    println!("  ok: they outlast a further upgrade");

    install(PROVIDER, &theirs, E2E).await?;
    ensure!(describe("upstream's again").await? == made, "an object, a runner or a token changed");
    println!("  ok: upstream's takes them back");

    kubectl(&format!("delete {runners},{PROJECTS} --all --timeout=3m")).await?;
    gone(&team.args("providerconfigusages.DOMAIN")).await?;
    // The last step of the way back in docs/migrating.md.
    let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [IN_USE_FINALIZER]}});
    with_input(&team.args("patch secret credential --patch-file /dev/stdin"), &patch.to_string()).await?;
    kubectl(&team.args("delete providerconfigs.DOMAIN --all --timeout=3m")).await?;
    team.delete_namespace(0).await?;
    uninstall(PROVIDER, DOMAIN).await
}
