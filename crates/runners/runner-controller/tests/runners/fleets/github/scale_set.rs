//! A scale set's life.

use anyhow::{Result, ensure};
use longeron_testkit::{consistently, eventually, that};
use serde_json::json;
use sim_github::JobState;

use crate::{
    fleets::support::{AUTOSCALED, DEPLOYMENT, Fleet, GitHub, LONG, QUIET, SHORT, names, secret, until},
    objects::items,
};

const ID: &str = "crossplane.io/external-name";

/// ARC 1, 2, 3, 4, 6, 7, 40
#[tokio::test]
async fn a_new_fleet_is_registered_labelled_and_then_left_alone() -> Result<()> {
    let site = GitHub::start().await?;
    site.sim.configure(|it| it.poll_for = SHORT);
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    site.stack.cluster.patch("v1", "Namespace", None, &site.namespace, json!({"metadata": {"labels": labels}})).await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 2, "github": {"labels": ["linux"]}})).await?;
    let (object, set) = (fleet.running(2).await?, site.only_set()?);
    let (metadata, status) = (&object["metadata"], &object["status"]);
    ensure!(
        metadata["finalizers"] == json!(["longeron.dev/fleet"])
            && set.scope == "repos/acme/app"
            && set.labels[..2] == ["ci", "linux"]
    );
    let shown = ["scale-set-id", "scale-set-name", "runner-group"]
        .map(|key| &metadata["annotations"][format!("longeron.dev/{key}")]);
    ensure!(json!(shown) == json!([set.id.to_string(), "ci", "Default"]), "{shown:?}");
    ensure!(status["scaleSet"] == json!({"id": set.id, "name": "ci", "runnerGroup": "Default"}));
    ensure!(status["listener"]["sessionId"] == json!(site.session()));
    let pod = fleet.first("Pod").await?;
    for labels in [&metadata["labels"], &pod["metadata"]["labels"]] {
        ensure!(
            labels["longeron.dev/github-organization"] == "acme" && labels["longeron.dev/github-repository"] == "app"
        );
    }
    ensure!(pod["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] == false);
    ensure!(items(&fleet.first("Role").await?["rules"]).is_empty() && site.sim.runners().len() == 2);

    let changes = || site.sim.requests().iter().filter(|it| !it.path.starts_with("/queue/")).count();
    let before = changes();
    fleet.check_quiet().await?;
    ensure!(changes() == before && fleet.get().await?["status"] == *status);
    Ok(())
}

/// ARC 19, 20
#[tokio::test]
async fn it_is_renamed_and_moved_in_place() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"github": {"runnerScaleSetName": "first"}})).await?;
    fleet.running(1).await?;
    let (id, session, pods) = (site.only_set()?.id, site.session(), names(&fleet.pods().await?));
    fleet.edit(json!({"github": {"runnerScaleSetName": "second", "runnerGroup": "R&D + ops"}})).await?;
    fleet.says("Synced", "False", "there is no runner group").await?;
    let group = site.sim.add_group("R&D + ops");
    fleet.shows("/scaleSet", json!({"id": id, "name": "second", "runnerGroup": "R&D + ops"})).await?;
    site.stack.annotate(&fleet.object, "longeron.dev/runner-group", None).await?;
    eventually("the annotations follow", async || {
        let annotations = fleet.check_running(1).await?["metadata"]["annotations"].take();
        that(
            annotations["longeron.dev/runner-group"] == "R&D + ops"
                && annotations["longeron.dev/scale-set-name"] == "second",
        )
    })
    .await?;
    that(site.only_set()?.group == group && site.session() == session && names(&fleet.pods().await?) == pods)
}

/// ARC 28, 29
#[tokio::test]
async fn only_github_s_word_that_it_has_gone_gets_a_new_one() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 1})).await?;
    fleet.running(1).await?;
    let old = site.only_set()?.id;
    for status in [503, 404] {
        site.sim.clear_faults();
        site.sim.fail("GET", "runnerscalesets/", status);
        site.sim.delete_set(old);
        fleet.says("Synced", "False", &format!("cannot read the scale set: the answer was {status}")).await?;
        consistently(QUIET / 2, "nothing changes", async || {
            that(site.sim.sets().is_empty() && fleet.get().await?["status"]["scaleSet"]["id"] == old)
        })
        .await?;
    }
    site.sim.clear_faults();
    until("a new one has a listener", || site.session().is_some()).await?;
    fleet.shows("/scaleSet/id", site.only_set()?.id).await?;
    site.start_job(SHORT).await?;
    fleet.delete().await?;
    site.check_empty()
}

#[tokio::test]
async fn two_fleets_with_one_name_never_share_or_delete_one_scale_set() -> Result<()> {
    let (site, other) = (GitHub::start().await?, GitHub::start().await?);
    let first = site.fleet(AUTOSCALED, json!({})).await?;
    first.running(0).await?;
    let (id, session) = (site.only_set()?.id, site.session());
    let second =
        other.fleet(DEPLOYMENT, json!({"github": {"configUrl": format!("{}/Acme/App/", site.sim.url())}})).await?;
    second.failing("a scale set named ci exists that this fleet did not create").await?;
    second.check_quiet().await?;
    other.stack.annotate(&second.object, ID, Some(&id.to_string())).await?;
    second.pending("already managed by a fleet in another namespace").await?;
    second.delete().await?;
    that(site.only_set()?.id == id && site.session() == session)
}

#[tokio::test]
async fn a_scale_set_is_adopted_by_its_id_if_its_name_agrees() -> Result<()> {
    let site = GitHub::start().await?;
    let (wrong, right) = (site.sim.add_set("repos/acme/app", "theirs"), site.sim.add_set("repos/acme/app", "ci"));
    let fleet = site.fleet(AUTOSCALED, json!({})).await?;
    fleet.pending(&format!("set the annotation {ID} to {right}")).await?;
    for (id, why) in [("x".into(), "must be a scale set's ID"), (wrong.to_string(), "is not named ci")] {
        site.stack.annotate(&fleet.object, ID, Some(&id)).await?;
        fleet.pending(why).await?;
    }
    site.stack.annotate(&fleet.object, ID, Some(&right.to_string())).await?;
    ensure!(fleet.running(0).await?["status"]["scaleSet"]["id"] == right);
    fleet.edit(json!({"github": {"configUrl": format!("{}/acme", site.sim.url())}})).await?;
    fleet.pending("longeron.dev/confirm-server").await?;
    fleet.edit(json!({"github": {"configUrl": format!("{}/acme/app", site.sim.url())}})).await?;
    fleet.delete().await?;
    that(site.only_set()?.name == "theirs")
}

#[tokio::test]
async fn a_create_whose_answer_is_lost_is_found_by_its_marker_and_never_guessed_at() -> Result<()> {
    for drops_labels in [false, true] {
        let site = GitHub::start().await?;
        site.sim.configure(|it| it.drops_labels = drops_labels);
        site.sim.commit_then_fail("POST", "runnerscalesets", 504);
        let fleet = site.fleet(AUTOSCALED, json!({})).await?;
        until("it is created", || site.only_set().is_ok()).await?;
        site.sim.clear_faults();
        if drops_labels {
            fleet.pending("no marker").await?;
            let annotations =
                json!({ID: site.only_set()?.id.to_string(), "crossplane.io/external-create-pending": null});
            site.stack.patch(&fleet.object, json!({"metadata": {"annotations": annotations}})).await?;
        }
        ensure!(fleet.running(0).await?["status"]["scaleSet"]["id"] == site.only_set()?.id);
        fleet.delete().await?;
        site.check_empty()?;
    }
    Ok(())
}

/// ARC 5, 25, 26
#[tokio::test]
async fn deletion_waits_for_the_job_keeps_its_credential_and_goes_in_order() -> Result<()> {
    let site = GitHub::start().await?;
    let (stack, fleet) = (site.stack, site.fleet(AUTOSCALED, json!({"minRunners": 1})).await?);
    fleet.running(1).await?;
    let (job, credential) = (site.start_job(LONG).await?, secret(&site.namespace, "github", json!({})));
    fleet.running(2).await?;
    let mut finalizers = items(&stack.get(&credential).await?["metadata"]["finalizers"]).to_vec();
    finalizers.push(json!("example.org/theirs"));
    stack.patch(&credential, json!({"metadata": {"finalizers": finalizers}})).await?;
    stack.remove(&fleet.object).await?;
    for in_use in [
        credential.clone(),
        fleet.first("Role").await?,
        fleet.first("RoleBinding").await?,
        fleet.first("ServiceAccount").await?,
    ] {
        stack.remove(&in_use).await?;
    }
    fleet.says("Ready", "False", "waiting for 1 pods").await?;
    consistently(QUIET, "the job keeps what it needs", async || {
        that(
            fleet.children().await?.len() == 6
                && site.count(JobState::Running) == 1
                && site.only_set()?.session.is_none(),
        )
    })
    .await?;
    site.sim.end_job(job, JobState::Succeeded);
    fleet.gone().await?;
    ensure!(stack.get(&credential).await?["metadata"]["finalizers"] == json!(["example.org/theirs"]));
    site.check_empty()
}

/// ARC 21, 30
#[tokio::test]
async fn deletion_finishes_with_no_scale_set_and_leaks_none_for_want_of_annotations() -> Result<()> {
    let site = GitHub::start().await?;
    let never = site.fleet(AUTOSCALED, json!({"github": {"credentialsSecretRef": {"name": "missing"}}})).await?;
    never.pending("missing does not exist").await?;
    never.delete().await?;

    for is_dropped in [true, false] {
        let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
        fleet.running(1).await?;
        site.stack.patch(&fleet.object, json!({"metadata": {"annotations": {"crossplane.io/paused": "true"}}})).await?;
        site.stack.remove(&fleet.object).await?;
        if is_dropped {
            site.sim.delete_set(site.only_set()?.id);
        }
        site.stack.patch(&fleet.object, json!({"metadata": {"annotations": null}})).await?;
        fleet.gone().await?;
        site.check_empty()?;
    }
    Ok(())
}

/// ARC 27
#[tokio::test]
async fn an_object_from_another_version_is_served_like_any_other() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    let uid = fleet.running(1).await?["metadata"]["uid"].take();
    site.stack.patch(&fleet.object, json!({"metadata": {"labels": {"app.kubernetes.io/version": "99.0.0"}}})).await?;
    let secret = fleet.first("Secret").await?;
    site.stack.annotate(&secret, "longeron.dev/made-from", Some("a-later-format")).await?;
    fleet.event("RevisionRetired").await?;
    that(fleet.running(1).await?["metadata"]["uid"] == uid)
}

#[tokio::test]
async fn no_pod_is_removed_on_the_word_of_another_address() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    fleet.running(1).await?;
    fleet.edit(json!({"replicas": 0, "github": {"configUrl": format!("{}/other", site.sim.url())}})).await?;
    fleet.shows("/drainingReplicas", 1).await?;
    consistently(QUIET / 2, "the pod stays", async || {
        that(fleet.first("Pod").await?["metadata"]["deletionTimestamp"].is_null())
    })
    .await?;

    // A person removes its finalizer. The Secrets that it used must then lose theirs.
    site.stack.remove(&fleet.object).await?;
    site.stack.patch(&fleet.object, json!({"metadata": {"finalizers": null}})).await?;
    fleet.gone().await
}

#[tokio::test]
async fn jobs_of_a_former_scale_set_keep_their_pods_and_do_not_take_the_new_one_s() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({})).await?;
    fleet.running(0).await?;
    site.start_job(LONG).await?;
    fleet.shows("/busyReplicas", 1).await?;
    site.sim.delete_set(site.only_set()?.id);
    until("a new one has a listener", || site.session().is_some()).await?;
    site.start_job(SHORT).await?;
    that(site.count(JobState::Canceled) == 0)
}

#[tokio::test]
async fn a_scale_set_that_is_given_the_same_id_is_left_alone() -> Result<()> {
    let case = async |their_name: &str| {
        let site = GitHub::start().await?;
        site.sim.configure(|it| it.poll_for = SHORT);
        let fleet = site.fleet(AUTOSCALED, json!({})).await?;
        fleet.running(0).await?;
        let id = site.only_set()?.id;
        site.sim.reuse_set_id(id, their_name);
        match their_name {
            "ci" => fleet.says("Synced", "False", "this fleet did not create").await?,
            _ => {
                until("the fleet has another", || site.sim.sets().get(1).is_some_and(|it| it.session.is_some())).await?
            }
        }
        let is_unused = || site.sim.sets().first().is_some_and(|it| it.session.is_none());
        until("theirs has no listener", is_unused).await?;
        consistently(QUIET / 2, "theirs gets no listener", async || that(is_unused())).await?;
        fleet.delete().await?;
        that(site.only_set()?.id == id && site.only_set()?.name == their_name)
    };
    tokio::try_join!(case("theirs"), case("ci")).map(drop)
}

#[tokio::test]
async fn a_create_whose_place_is_unreadable_is_not_taken_to_have_failed() -> Result<()> {
    let site = GitHub::start().await?;
    let mut fleet = Fleet::new(site.stack, &site.namespace, AUTOSCALED, "ci");
    let at = "2025-01-01T00:00:00Z";
    fleet.object["metadata"]["annotations"] =
        json!({"crossplane.io/external-create-pending": at, "longeron.dev/create-attempt": format!("{at} garbled")});
    let github = json!({"configUrl": format!("{}/acme", site.sim.url()), "credentialsSecretRef": {"name": "github"}});
    fleet.apply(json!({"github": github})).await?;
    fleet.pending("cannot determine creation result").await?;
    site.check_empty()?;
    site.stack.annotate(&fleet.object, "crossplane.io/external-create-pending", None).await?;
    fleet.running(0).await?;
    fleet.delete().await?;
    site.check_empty()
}
