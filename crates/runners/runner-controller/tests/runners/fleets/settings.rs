//! Configs, templates and schedules, as people write them.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use serde_json::json;

use super::support::{AUTOSCALED, DEPLOYMENT, Fleet, GitHub, GitLab, secret};
use crate::objects::name;

#[tokio::test]
async fn a_config_that_cannot_work_is_named_and_one_with_no_effect_stops_no_pod() -> Result<()> {
    let site = GitLab::start().await?;
    let with = |config: &str| json!({"minRunners": 1, "gitlab": {"config": config}});
    let fleet = site.fleet(AUTOSCALED, with("[[runners]]\nkubernetes.cpu_limit = 1")).await?;
    fleet.failing("runners.kubernetes.cpu_limit must be a quantity in quotes").await?;
    assert!(fleet.pods().await?.is_empty());

    fleet.edit(with("Log_Format = 'json'\ncheck_interval = 1")).await?;
    fleet.says("Synced", "False", "ignores check_interval").await?;
    fleet.says("Ready", "True", "").await?;
    fleet.says("Stalled", "True", "SettingsIgnored").await?;
    assert_eq!(
        fleet.first("Pod").await?["spec"]["containers"][0]["env"],
        json!([{"name": "LOG_FORMAT", "value": "json"}])
    );
    fleet.check_quiet().await?;
    fleet.delete().await
}

#[tokio::test]
async fn the_cache_s_credentials_come_from_a_secret_or_variables_and_a_change_is_a_rollout() -> Result<()> {
    let site = GitLab::start().await?;
    let config = "[[runners]]\ncache = {Type = 's3', s3.BucketName = 'b'}";
    let fleet = site.fleet(DEPLOYMENT, json!({"gitlab": {"config": config, "cacheSecretRef": {"name": "s3"}}})).await?;
    fleet.failing("spec.gitlab.cacheSecretRef").await?;
    let key_after = async |change: Result<()>, before: &str| {
        change?;
        longeron_testkit::eventually("the new key is in use", async || {
            fleet.check_running(1).await?;
            let config: toml::Table = fleet.file("config.toml").await?.parse()?;
            let key = config["runners"][0]["cache"]["s3"]["SecretKey"].as_str().unwrap_or_default().to_owned();
            longeron_testkit::that(key != before).map(|()| key)
        })
        .await
    };
    let keys =
        |key| secret(fleet.namespace(), "s3", json!({"accesskey": "id", "secretkey": key, "S3_SECRET_KEY": "hunter4"}));
    assert_eq!(key_after(site.stack.apply(&keys("hunter2\n")).await, "").await?, "hunter2");
    assert_eq!(key_after(site.stack.apply(&keys("hunter3")).await, "hunter2").await?, "hunter3");
    let runner = json!({"name": "runner", "envFrom": [{"prefix": "CACHE_", "secretRef": {"name": "s3"}}]});
    let edit = json!({"gitlab": {"cacheSecretRef": null}, "template": {"spec": {"containers": [runner]}}});
    assert_eq!(key_after(fleet.edit(edit).await, "hunter3").await?, "hunter4");
    let shown = json!([fleet.get().await?, fleet.events().await?, fleet.pods().await?]).to_string() + &site.stack.log();
    assert!(!shown.contains("hunter"));
    fleet.delete().await
}

#[tokio::test]
async fn a_namespace_that_would_refuse_every_job_is_found_out() -> Result<()> {
    let site = GitLab::start().await?;
    let enforce = async |level: &str| {
        let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
        site.stack.cluster.patch("v1", "Namespace", None, &site.team.namespace, labels).await
    };
    enforce("restricted").await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    fleet.pending("set spec.gitlab.restrictedJobs").await?;
    fleet.edit(json!({"gitlab": {"restrictedJobs": true}})).await?;
    fleet.running(1).await?;
    enforce("baseline").await?;
    fleet.edit(json!({"docker": true, "gitlab": {"restrictedJobs": null}})).await?;
    fleet.pending("turn spec.docker off").await?;
    enforce("privileged").await?;
    fleet.running(1).await?;
    fleet.delete().await
}

#[tokio::test]
async fn the_longest_name_and_the_pod_s_own_user_work() -> Result<()> {
    let site = GitHub::start().await?;
    let template = json!({"spec": {"securityContext": {"runAsUser": 1500}, "restartPolicy": "Always"}});
    let fleet = site.named(&"n".repeat(63), AUTOSCALED, json!({"minRunners": 1, "template": template})).await?;
    fleet.says("Synced", "False", "restartPolicy").await?;
    fleet.edit(json!({"template": {"spec": {"restartPolicy": null}}})).await?;
    fleet.running(1).await?;
    assert!(fleet.children().await?.iter().all(|child| name(child).len() <= 63));
    assert!(fleet.first("Pod").await?["spec"]["containers"][0]["securityContext"]["runAsUser"].is_null());
    fleet.delete().await
}

#[tokio::test]
async fn the_docker_example_has_only_its_own_daemon() -> Result<()> {
    let site = GitLab::start().await?;
    site.stack.apply(&secret(&site.team.namespace, "s3access", json!({"accesskey": "a", "secretkey": "b"}))).await?;
    let mut example: serde_json::Value =
        serde_saphyr::from_str(include_str!("../../../../../../examples/fleets/gitlab-docker.yaml"))?;
    example["spec"]["minRunners"] = json!(2);
    let fleet = site.fleet(AUTOSCALED, example["spec"].take()).await?;
    fleet.running(2).await?;
    let config = fleet.file("config.toml").await?;
    assert!(config.matches("-dind").count() == 1 && config.contains("--mtu=1400"));
    fleet.delete().await
}

#[tokio::test]
async fn a_schedule_sets_the_size_while_it_applies() -> Result<()> {
    let site = GitLab::start().await?;
    // Tokyo is nine hours ahead all year.
    let in_tokyo = |hours: i64| (Utc::now() + TimeDelta::hours(9 + hours)).format("%H:%M").to_string();
    let period = |from, to, replicas| json!({"start": in_tokyo(from), "end": in_tokyo(to), "timeZone": "Asia/Tokyo", "replicas": replicas});
    let fleet = site.fleet(DEPLOYMENT, json!({"schedules": [period(1, 2, 3), period(-1, 1, 2)]})).await?;
    fleet.running(2).await?;
    fleet.edit(json!({"schedules": [{"timeZone": "Tokyo", "replicas": 3}]})).await?;
    fleet.says("Synced", "False", "there is no time zone").await?;
    fleet.shows("/replicas", 1).await?;

    let autoscaled = Fleet::new(site.stack, fleet.namespace(), AUTOSCALED, "more");
    let spec = json!({"maxRunners": 1, "schedules": [{"minRunners": 2}], "gitlab": {"runnerRef": {"name": "build"}}});
    assert!(
        format!("{:#}", autoscaled.apply(spec).await.err().unwrap_or(anyhow::anyhow!("applied")))
            .contains("above maxRunners")
    );
    fleet.delete().await
}
