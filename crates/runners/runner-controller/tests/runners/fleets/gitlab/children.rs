//! What a fleet makes, and what becomes of it when others interfere.

use anyhow::{Result, ensure};
use longeron_testkit::{consistently, eventually, that};
use serde_json::{Value, json};
use sim_gitlab::Fault;

use crate::{
    fleets::support::{AUTOSCALED, DEPLOYMENT, Fleet, GitLab, LONG, QUIET, SHORT, names, running_image, until},
    objects::name,
};

#[tokio::test]
async fn the_default_pod_is_restricted_and_its_account_can_run_jobs_and_no_more() -> Result<()> {
    let site = GitLab::start().await?;
    let (stack, namespace) = (site.stack, &site.team.namespace);
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    stack.cluster.patch("v1", "Namespace", None, namespace, json!({"metadata": {"labels": labels}})).await?;
    stack.patch(&site.runner("Project", "build"), json!({"spec": {"forProvider": {"maximumTimeout": 7200}}})).await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"gitlab": {"config": "concurrent = 3", "restrictedJobs": true}})).await?;
    eventually("the pod's grace outlasts any job", async || {
        fleet.check_running(1).await?;
        that(fleet.first("Pod").await?["spec"]["terminationGracePeriodSeconds"] == 7800)
    })
    .await?;
    let (pod, config) = (fleet.first("Pod").await?, fleet.file("config.toml").await?.parse::<toml::Table>()?);
    ensure!(
        pod["spec"]["containers"][0]["image"] == "gitlab/gitlab-runner:v19.3.0"
            && pod["spec"]["serviceAccountName"] == "ci-agent"
    );
    ensure!(config["concurrent"] == 3.into() && config["runners"][0]["kubernetes"].get("privileged").is_none());
    for (question, answer) in [
        ("create pods", true),
        ("create pods --subresource=attach", true),
        ("get pods --subresource=log", true),
        ("watch events", true),
        ("list secrets", false),
    ] {
        let mut ask = stack.cluster.kubectl();
        ask.args(["auth", "can-i", "-n", namespace, &format!("--as=system:serviceaccount:{namespace}:ci-agent")])
            .args(question.split(' '));
        ensure!(tokio::process::Command::from(ask).output().await?.status.success() == answer, "{question}");
    }

    let labels = json!({"pod-security.kubernetes.io/enforce": null});
    stack.cluster.patch("v1", "Namespace", None, namespace, json!({"metadata": {"labels": labels}})).await?;
    let template = json!({"spec": {"serviceAccountName": "mine"}});
    fleet.edit(json!({"docker": true, "gitlab": {"restrictedJobs": null}, "template": template})).await?;
    fleet.running(1).await?;
    ensure!(fleet.file("config.toml").await?.contains("privileged = true"));
    eventually("its own account goes", async || that(fleet.children().await?.len() == 2)).await
}

/// ARC 8, 13, 14, 15, 16
#[tokio::test]
async fn metadata_reaches_the_children_in_place_and_others_survives() -> Result<()> {
    let site = GitLab::start().await?;
    let (stack, fleet) = (site.stack, site.fleet(DEPLOYMENT, json!({})).await?);
    let (generation, before) = (fleet.running(1).await?["metadata"]["generation"].take(), fleet.children().await?);
    for child in &before {
        stack.patch(child, json!({"metadata": {"labels": {"theirs": "a"}, "annotations": {"theirs": "b"}}})).await?;
    }
    let all_have = async |labels: Value, annotations: Value| {
        eventually("every child has the metadata", async || {
            for child in fleet.children().await? {
                let has = |field, wanted: &Value| {
                    wanted.as_object().into_iter().flatten().all(|(key, it)| child["metadata"][field][key] == *it)
                };
                ensure!(has("labels", &labels) && has("annotations", &annotations), "there is {}", child["metadata"]);
            }
            Ok(())
        })
        .await
    };
    let (labels, tracked) = (json!({"team": "a", "app.kubernetes.io/instance": "x"}), "argocd.argoproj.io/tracking-id");
    stack
        .patch(&fleet.object, json!({"metadata": {"labels": labels, "annotations": {"note": "n", tracked: "x"}}}))
        .await?;
    all_have(
        json!({"team": "a", "theirs": "a", "app.kubernetes.io/instance": null}),
        json!({"note": "n", "theirs": "b", tracked: null}),
    )
    .await?;
    ensure!(fleet.running(1).await?["status"]["observedGeneration"] == generation);

    let template = json!({"metadata": {"labels": {"pod": "l"}, "annotations": {"pod": "a"}}});
    stack.patch(&fleet.object, json!({"metadata": {"labels": {"team": null}}, "spec": {"template": template}})).await?;
    all_have(json!({"team": null, "theirs": "a"}), json!({"note": "n"})).await?;
    let pod_has = async |label: &str, image: &str| {
        let pod = fleet.running(1).await.and(fleet.first("Pod").await)?;
        let (metadata, actual) = (&pod["metadata"], pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default());
        that(metadata["labels"]["pod"] == label && metadata["annotations"]["pod"] == "a" && actual.starts_with(image))
    };
    eventually("the pod has the template's metadata", async || pod_has("l", "gitlab").await).await?;
    fleet.check_quiet().await?;
    ensure!(names(&fleet.children().await?) == names(&before), "a child was replaced");

    let mut template = running_image("next");
    template["metadata"] = json!({"labels": {"pod": "m"}});
    stack
        .patch(&fleet.object, json!({"metadata": {"annotations": {"note": "o"}}, "spec": {"template": template}}))
        .await?;
    eventually("the new pod has all of the edit", async || pod_has("m", "next").await).await?;
    all_have(json!({}), json!({"note": "o"})).await
}

#[tokio::test]
async fn any_child_that_is_deleted_or_spoiled_comes_back() -> Result<()> {
    let site = GitLab::start().await?;
    let (stack, fleet) = (site.stack, site.fleet(DEPLOYMENT, json!({})).await?);
    let mut revision = Value::Null;
    for kind in ["Pod", "Secret", "Role", "RoleBinding", "ServiceAccount"] {
        revision = fleet.running(1).await?["status"]["revision"].take();
        let child = fleet.first(kind).await?;
        stack.remove(&child).await?;
        eventually(&format!("there is another {kind}"), async || {
            that(fleet.first(kind).await?["metadata"]["uid"] != child["metadata"]["uid"])
        })
        .await?;
    }
    eventually("the pod, whose token died with the account, is replaced", async || {
        that(fleet.check_running(1).await?["status"]["revision"] != revision)
    })
    .await?;
    fleet.check_quiet().await?;
    let (pod, role) = (fleet.first("Pod").await?, fleet.first("Role").await?);
    stack.patch(&pod, json!({"metadata": {"labels": null}})).await?;
    stack.patch(&role, json!({"rules": []})).await?;
    eventually("both are mended", async || {
        that(
            fleet.first("Role").await?["rules"] == role["rules"]
                && names(&fleet.pods().await?) == names(std::slice::from_ref(&pod)),
        )
    })
    .await?;
    that(site.managers().len() == 1 && site.team.gitlab.runner_count() == 1)
}

#[tokio::test]
async fn a_record_that_could_not_be_removed_blocks_nothing_and_goes_later() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 2})).await?;
    fleet.running(2).await?;
    let strangers = json!({"token": site.team.only_runner()?.token, "system_id": "s_0123456789ab"});
    let http = reqwest::Client::builder().no_proxy().build()?;
    http.post(format!("{}/api/v4/runners/verify", site.team.gitlab.url())).json(&strangers).send().await?;
    site.team.gitlab.inject(Fault::on("DELETE", "/api/v4/runners/managers").reply(503, ""));
    fleet.edit(json!({"replicas": 1})).await?;
    eventually("the replica goes", async || that(fleet.children_of("Secret").await?.len() == 1)).await?;
    fleet.edit(json!({"replicas": 2})).await?;
    fleet.running(2).await?;
    site.team.gitlab.clear_faults();
    fleet.edit(json!({"replicas": 0})).await?;
    until("only the stranger's record is left", || site.managers() == ["s_0123456789ab"]).await
}

#[tokio::test]
async fn bad_input_is_named_and_harms_nothing() -> Result<()> {
    let site = GitLab::start().await?;
    let (gitlab, github) = (json!({"runnerRef": {"name": "build"}}), json!({"configUrl": "http://127.0.0.1:1/a"}));
    for (kind, name, spec, why) in [
        (DEPLOYMENT, "a", json!({}), "exactly one of gitlab and github"),
        (DEPLOYMENT, "a", json!({"gitlab": gitlab, "github": github}), "exactly one of gitlab and github"),
        (DEPLOYMENT, "a", json!({"gitlab": gitlab, "replicas": -1}), "spec.replicas"),
        (DEPLOYMENT, &"a".repeat(64), json!({"gitlab": gitlab}), "63 characters"),
        (
            AUTOSCALED,
            "a",
            json!({"gitlab": gitlab, "minRunners": 3, "maxRunners": 2}),
            "minRunners is above maxRunners",
        ),
    ] {
        let refusal =
            Fleet::new(site.stack, &site.team.namespace, kind, name).apply(spec).await.err().map(|it| it.to_string());
        ensure!(refusal.as_ref().is_some_and(|it| it.contains(why)), "{why}: {refusal:?}");
    }
    let account = json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": "ci-agent", "namespace": site.team.namespace},
    });
    site.stack.apply(&account).await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    fleet.pending("the ServiceAccount ci-agent is not this fleet's").await?;
    site.stack.delete(&account).await?;
    fleet.running(1).await?;
    let pods = names(&fleet.pods().await?);
    fleet.edit(json!({"gitlab": {"config": "[[runners]]\ntoken_expires_at = 2030-01-01T00:00:00Z"}})).await?;
    fleet.failing("spec.gitlab.config is not valid: the fleet decides token_expires_at").await?;
    fleet.check_quiet().await?;
    // The pod that goes on serving still gets each new token.
    site.rotate().await?;
    site.start_job(SHORT).await?;
    that(names(&fleet.pods().await?) == pods)
}

#[tokio::test]
async fn the_children_of_a_fleet_whose_finalizer_was_taken_away_still_go() -> Result<()> {
    let site = GitLab::start().await?;
    // The longest name that there can be.
    let fleet =
        Fleet::new(site.stack, &site.team.namespace, DEPLOYMENT, &format!("{}.{}", "a".repeat(37), "b".repeat(25)));
    fleet.apply(json!({"gitlab": {"runnerRef": {"name": "build"}}})).await?;
    fleet.running(1).await?;
    ensure!(name(&fleet.first("Pod").await?).len() <= 55);
    let (job, _) = site.start_job(LONG).await?;
    site.stack.annotate(&fleet.object, "crossplane.io/paused", Some("true")).await?;
    fleet.pending("ReconcilePaused").await?;
    site.stack.remove(&fleet.object).await?;
    site.stack.patch(&fleet.object, json!({"metadata": {"finalizers": null}})).await?;
    consistently(QUIET / 2, "the busy pod keeps its rights", async || fleet.first("RoleBinding").await).await?;
    site.team.gitlab.cancel_job(job);
    fleet.gone().await
}
