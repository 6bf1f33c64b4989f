//! The second migration route: both providers run at once, and runners move one at a time.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use longeron_testkit::{consistently, eventually};
use longeron_tests::{Installation, Kind, Owner, Runner, World};
use serde_json::{Value, json};

use crate::compat::{
    checks::Checks,
    peer::{POLL, PROJECT_GROUP, Peer},
    stored::{self, CREATED_AT, EXPIRES_AT, Snapshot, name},
};
use crate::narrate::heading;

/// Three polls of each provider.
const QUIET: Duration = Duration::from_secs(6);

pub(crate) async fn run(theirs: &World, peer: &Peer, ours: &Arc<Installation>, checks: &Checks) -> Result<()> {
    heading("Both run, ours under longeron.dev, with one GitLab and one credential Secret");
    let (gitlab, namespace) = (theirs.gitlab.clone(), theirs.namespace.clone());
    let our_world = &World { cluster: theirs.cluster, provider: ours.clone(), gitlab, namespace };
    our_world.gitlab.set_token_lifetime(Some(Duration::from_secs(86_400)));
    ours.install_crds().await?;
    for namespaced in [true, false] {
        our_world.apply(&our_world.config(namespaced)).await?;
    }
    let (upstream, provider) = (peer.start(&["--enable-management-policies"])?, ours.start(&[POLL])?);
    let mut runners = stored::apply_six(theirs, "theirs").await?;
    runners.extend(stored::apply_six(our_world, "ours").await?);
    stored::all_ready(&runners).await?;
    let creates = async || {
        let writes = our_world.requests_to("/user/runners").len();
        ensure!(writes == 12 && our_world.gitlab.runner_count() == 12, "there were {writes} creates");
        Ok(())
    };
    checks.that("each creates one runner of each kind", creates).await;
    checks.that("each applies an edit to its own", async || stored::edit_all(&runners, "edited").await).await;
    checks
        .that("then no object, Secret or runner changes for three polls", async || {
            check_no_writes(our_world, &runners).await
        })
        .await;
    checks
        .that("upstream's objects and Secrets have no longeron.dev metadata", async || {
            check_no_longeron_metadata(&runners[..6]).await
        })
        .await;

    heading("Runners move from upstream's group to ours");
    let expected = "a namespaced one keeps its ID, Secret, token and dates";
    checks.that(expected, async || adopt(theirs, our_world, Kind::PROJECT, true).await).await;
    let expected = "a cluster-scoped one, imported by its ID alone, keeps its ID, Secret and token";
    checks
        .that(expected, async || adopt(theirs, our_world, Kind { owner: Owner::Group, namespaced: false }, false).await)
        .await;

    heading("One of ours refers to a Project of upstream's");
    checks
        .that("projectIdRef asks for a role, and resolves once it has it", async || refer(our_world, ours).await)
        .await;

    heading("Each deletes its own");
    let ours_go = async || {
        let before = Snapshot::of_all(&runners[..6]).await?;
        stored::delete_all(&runners[6..]).await?;
        stored::delete_configs(our_world).await?;
        stored::edit_all(&runners[..6], "still here").await?;
        for (before, runner) in before.iter().zip(&runners) {
            before.check_unchanged(runner).await?;
        }
        Ok(())
    };
    checks.that("ours go, and upstream's carry on", ours_go).await;
    let all_goes = async || {
        stored::delete_all(&runners[..6]).await?;
        stored::delete_configs(theirs).await?;
        theirs.remove_secret(&theirs.namespace).await?;
        stored::gone(theirs, "v1", "Secret", &theirs.namespace).await?;
        ensure!(theirs.runner_ids().is_empty(), "GitLab still has {:?}", theirs.runner_ids());
        Ok(())
    };
    checks.that("upstream's go, the credential goes, and GitLab has no runner left", all_goes).await;
    ensure!(provider.terminate().await?.success(), "ours did not stop cleanly");
    upstream.terminate().await.map(drop)
}

async fn check_no_writes(world: &World, runners: &[Runner<'_>]) -> Result<()> {
    let state = async || {
        let mut versions = vec![stored::credential(world).await?["resourceVersion"].take()];
        for runner in runners {
            for mut object in [runner.get().await?, runner.secret().await?.context("a Secret is gone")?] {
                versions.push(object["metadata"]["resourceVersion"].take());
            }
        }
        anyhow::Ok((versions, world.gitlab_writes().len()))
    };
    // Upstream's status catches up with an edit only at its next poll.
    for runner in runners {
        eventually("status shows the edit", async || {
            let object = runner.get().await?;
            let shown = &object["status"]["atProvider"]["description"];
            ensure!(*shown == object["spec"]["forProvider"]["description"], "{} shows {shown}", name(runner));
            Ok(())
        })
        .await?;
    }
    let first = state().await?;
    consistently(QUIET, "nothing is written", async || {
        let now = state().await?;
        ensure!(now == first, "the versions and the count of writes went from {} to {}", json!(first), json!(now));
        Ok(())
    })
    .await
}

async fn check_no_longeron_metadata(runners: &[Runner<'_>]) -> Result<()> {
    for runner in runners {
        let metadata = json!([runner.get().await?["metadata"], json!(runner.secret().await?)["metadata"]]).to_string();
        ensure!(!metadata.contains("longeron.dev"), "{} has {metadata}", name(runner));
    }
    Ok(())
}

/// The steps of docs/migrating.md for one runner.
async fn adopt(theirs: &World, our_world: &World, kind: Kind, with_dates: bool) -> Result<()> {
    let name = if kind.namespaced { "moved-namespaced" } else { "moved-cluster" };
    let old = [theirs.runner_of(kind, name).apply().await?];
    stored::all_ready(&old).await?;
    let before = Snapshot::of(&old[0]).await?;

    // While the object names the Secret, upstream puts its owner reference back at each poll.
    old[0].patch(json!({"spec": {"managementPolicies": ["Observe"], "writeConnectionSecretToRef": null}})).await?;
    eventually("upstream has seen the change", async || stored::is_ready(&old[0].get().await?)).await?;
    theirs.patch_secret(name, json!({"metadata": {"ownerReferences": null}})).await?;
    old[0].delete().await?;
    let owners = json!(old[0].secret().await?)["metadata"]["ownerReferences"].take();
    ensure!(owners.is_null(), "a garbage collector would delete the Secret, which is owned by {owners}");

    let dates =
        |object: &Value| ["tokenCreatedAt", "tokenExpiresAt"].map(|it| object["status"]["atProvider"][it].clone());
    let [created, expires] = dates(&before.object);
    let mut new = our_world.runner_of(kind, name).importing(before.id);
    if with_dates {
        new = new.with(json!({"metadata": {"annotations": {CREATED_AT: created, EXPIRES_AT: expires}}}));
    }
    let new = new.create().await?;
    new.reconcile().await?;
    before.check_unchanged(&new).await?;
    let [now_created, now_expires] = dates(&new.get().await?);
    let same = now_expires == expires && (now_created == created || !with_dates);
    ensure!(same, "its dates went from {created} and {expires} to {now_created} and {now_expires}");
    new.delete().await
}

async fn refer(world: &World, ours: &Installation) -> Result<()> {
    let (id, namespace) = (world.gitlab.add_project("acme/referred"), &*world.namespace);
    let api = format!("{PROJECT_GROUP}/v1alpha1");
    let annotations = json!({"crossplane.io/external-name": id.to_string()});
    let project = json!({
        "apiVersion": api,
        "kind": "Project",
        "metadata": {"name": "referred", "namespace": namespace, "annotations": annotations},
        "spec": {
            "managementPolicies": ["Observe"],
            "providerConfigRef": {"kind": "ProviderConfig", "name": namespace},
            "forProvider": {},
        },
    });
    world.apply(&project).await?;
    eventually("upstream has observed the project", async || {
        stored::is_ready(&world.cluster.get(&api, "Project", Some(namespace), "referred").await?.context("it is gone")?)
    })
    .await?;

    let parameters = json!({"projectId": null, "projectIdRef": {"name": "referred"}});
    let runner = world.runner("referring").with_parameters(parameters).apply().await?;
    runner.condition("Synced", "False", "ClusterRole").await?;
    allow_references(ours).await?;
    runner.ready().await?;
    let owner = runner.in_gitlab().await?.owner;
    ensure!(owner == Some(sim_gitlab::Owner::Project(id)), "the runner belongs to {owner:?}");
    runner.delete().await?;
    world.cluster.delete(&project.to_string()).await?;
    stored::gone(world, &api, "Project", "referred").await
}

/// As in package/rbac: Crossplane gives a provider no permissions on another provider's kinds.
async fn allow_references(ours: &Installation) -> Result<()> {
    let (rbac, name) = ("rbac.authorization.k8s.io", "read-gitlab-owners");
    let groups = ["projects.gitlab", "projects.gitlab.m", "groups.gitlab", "groups.gitlab.m"];
    let role = json!({
        "apiVersion": format!("{rbac}/v1"),
        "kind": "ClusterRole",
        "metadata": {"name": name},
        "rules": [{
            "apiGroups": groups.map(|group| format!("{group}.crossplane.io")),
            "resources": ["projects", "groups"],
            "verbs": ["get", "list"],
        }],
    });
    let binding = json!({
        "apiVersion": format!("{rbac}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": ours.username()}],
    });
    ours.cluster.apply(&format!("{role}\n---\n{binding}")).await
}
