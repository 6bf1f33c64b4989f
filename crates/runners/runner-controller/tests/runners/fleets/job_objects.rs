//! What agents make for their jobs goes once the agent has, and nothing else does.

use anyhow::{Result, ensure};
use longeron_testkit::{consistently, eventually, that};
use serde_json::{Value, json};

use super::support::{AUTOSCALED, DEPLOYMENT, Fleet, GitHub, GitLab, LONG, QUIET, secret};
use crate::objects::{items, name};

/// The names of the pods, Secrets and Jobs in the fleet's namespace that have `text` in them.
async fn named(fleet: &Fleet<'_>, text: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (api_version, kind) in [("v1", "Pod"), ("v1", "Secret"), ("batch/v1", "Job")] {
        let all = fleet.stack.cluster.list(api_version, kind, Some(fleet.namespace())).await?;
        names.extend(all.iter().map(name).filter(|it| it.contains(text)).map(String::from));
    }
    Ok(names)
}

async fn await_none(fleet: &Fleet<'_>, text: &str) -> Result<()> {
    eventually("the job's objects are gone", async || {
        let left = named(fleet, text).await?;
        ensure!(left.is_empty(), "{left:?} are left");
        Ok(())
    })
    .await
}

async fn set_status(fleet: &Fleet<'_>, pod: &Value, status: Value) -> Result<()> {
    let cluster = &fleet.stack.cluster;
    cluster.patch_status("v1", "Pod", Some(fleet.namespace()), name(pod), json!({"status": status})).await.map(drop)
}

#[tokio::test]
async fn a_killed_agent_s_job_pod_and_its_secret_go_and_no_other() -> Result<()> {
    for kind in [DEPLOYMENT, AUTOSCALED] {
        let site = GitLab::start().await?;
        let fleet = site.fleet(kind, if kind == AUTOSCALED { json!({"minRunners": 1}) } else { json!({}) }).await?;
        fleet.running(1).await?;
        let agent = fleet.first("Pod").await?;
        let config: toml::Table = fleet.file("config.toml").await?.parse()?;
        assert_eq!(config["runners"][0]["kubernetes"]["pod_labels"]["runner-pod"].as_str(), Some(name(&agent)));
        let mut shared = secret(fleet.namespace(), "shared", json!({".dockercfg": "{}"}));
        shared["type"] = json!("kubernetes.io/dockercfg");
        site.stack.apply(&shared).await?;
        fleet.add_job_pod(name(&agent), "ours").await?;
        fleet.add_job_pod("another-agent", "theirs").await?;
        consistently(QUIET / 3, "a live agent keeps its job", async || that(named(&fleet, "ours").await?.len() == 2))
            .await?;

        // The kubelet restarts the one kind of agent, and reports the end of the other.
        let mut container = agent["status"]["containerStatuses"][0].clone();
        match kind {
            DEPLOYMENT => container["restartCount"] = json!(1),
            _ => container["state"] = json!({"terminated": {"exitCode": 137}}),
        }
        set_status(&fleet, &agent, json!({"containerStatuses": [container]})).await?;
        await_none(&fleet, "ours").await?;
        fleet.running(1).await?;
        fleet.add_job_pod(name(&fleet.first("Pod").await?), "last").await?;
        fleet.delete().await?;
        assert_eq!(named(&fleet, "last").await?, [""; 0]);
        assert_eq!((named(&fleet, "theirs").await?.len(), named(&fleet, "shared").await?.len()), (2, 1));
    }
    Ok(())
}

#[tokio::test]
async fn in_kubernetes_mode_an_agent_has_the_hooks_a_volume_and_a_role_and_leaves_nothing() -> Result<()> {
    let site = GitHub::start().await?;
    let github = json!({"containerMode": "kubernetes", "workVolumeClaim": {"storageClassName": "fast"}});
    let fleet = site.fleet(AUTOSCALED, json!({"github": github})).await?;
    fleet.running(0).await?;
    let own_rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]});
    let role = fleet.first("Role").await?;
    site.stack
        .patch(&role, json!({"rules": ([items(&role["rules"]), std::slice::from_ref(&own_rule)].concat())}))
        .await?;
    assert!(role["rules"].to_string().contains("pods/exec") && role["rules"].to_string().contains("jobs"));

    let job = site.start_job(LONG).await?;
    let agent = fleet.first("Pod").await?;
    let claim = &agent["spec"]["volumes"][0]["ephemeral"]["volumeClaimTemplate"]["spec"];
    assert_eq!(
        (&claim["storageClassName"], &claim["resources"]["requests"]["storage"]),
        (&json!("fast"), &json!("10Gi"))
    );
    assert!(agent["spec"]["containers"][0]["env"].to_string().contains("/home/runner/k8s/index.js"));
    let metadata = json!({"name": "hook", "namespace": site.namespace, "labels": {"runner-pod": name(&agent)}});
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": "job"}]});
    for mut object in [
        json!({"apiVersion": "v1", "kind": "Secret"}),
        json!({"apiVersion": "v1", "kind": "Pod", "spec": pod}),
        json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}}),
    ] {
        object["metadata"] = metadata.clone();
        site.stack.apply(&object).await?;
    }

    fleet.edit(json!({"github": {"containerMode": null, "workVolumeClaim": null}})).await?;
    fleet.shows("/observedGeneration", 2).await?;
    assert_eq!((named(&fleet, "hook").await?.len(), items(&fleet.first("Role").await?["rules"]).len()), (3, 5));
    site.sim.end_job(job, sim_github::JobState::Canceled);
    await_none(&fleet, "hook").await?;
    eventually("only the user's rule is left", async || that(fleet.first("Role").await?["rules"] == json!([own_rule])))
        .await?;
    fleet.delete().await
}
