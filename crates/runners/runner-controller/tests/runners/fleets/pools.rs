//! A `RunnerPool` as a team's whole CI.

use anyhow::{Context, Result, ensure};
use longeron_testkit::eventually;
use serde_json::{Value, json};
use sim_gitlab::{JobState, PROJECT_ID};

use super::support::{AUTOSCALED, DEPLOYMENT, Fleet, GitLab, LONG, SHORT, until};
use crate::{
    objects::name,
    pool::Pool,
    stack::{POOLS, Stack},
    team::Team,
};

/// Waits until the namespace has one fleet, of this kind.
async fn only_fleet<'a>(site: &GitLab<'a>, kind: &str) -> Result<Fleet<'a>> {
    let list = async |kind| site.stack.cluster.list(POOLS, kind, Some(&site.team.namespace)).await;
    eventually(&format!("there is only a {kind}"), async || {
        let (all, own) = (list(DEPLOYMENT).await?.len() + list(AUTOSCALED).await?.len(), list(kind).await?);
        ensure!(all == 1, "there are {all} fleets");
        Ok(Fleet::new(site.stack, &site.team.namespace, kind, name(own.first().context("it is of the other kind")?)))
    })
    .await
}

#[tokio::test]
async fn a_pool_passes_its_settings_on_and_moves_to_autoscaling_with_no_job_lost() -> Result<()> {
    let stack = Stack::shared().await?;
    let site = GitLab::of(stack, Team::new(stack).await?)?;
    let pool = Pool::new(stack, &site.team, "whole");
    let template = json!({"spec": {"nodeSelector": {"pool": "ci"}}});
    pool.apply(json!({"projectId": PROJECT_ID, "replicas": 1, "config": "concurrent = 3", "docker": true, "template": template})).await?;
    let fleet = only_fleet(&site, DEPLOYMENT).await?;
    fleet.running(1).await?;
    let config = fleet.file("config.toml").await?;
    assert!(config.contains("concurrent = 3") && config.contains("dind"));
    assert_eq!(fleet.first("Pod").await?["spec"]["nodeSelector"]["pool"], "ci");

    let (job, _) = site.start_job(LONG).await?;
    pool.apply(json!({"projectId": PROJECT_ID, "maxRunners": 2, "schedules": [{"minRunners": 1}]})).await?;
    fleet.shows("/phase", "Terminating").await?;
    site.start_job(SHORT).await?;
    until("the new fleet's job passes", || site.count(JobState::Success) == 1).await?;
    assert_eq!(site.count(JobState::Running), 1);
    site.team.gitlab.cancel_job(job);
    only_fleet(&site, AUTOSCALED).await?.running(1).await?;
    stack.condition(&pool.claim, "PodsReady", "True", "").await?;
    pool.finish().await
}

#[tokio::test]
async fn settings_that_cannot_take_effect_are_refused() -> Result<()> {
    let stack = Stack::shared().await?;
    let pool = Pool::new(stack, &Team::new(stack).await?, "refused");
    let cases: [(Value, _); 3] = [
        (json!({"replicas": 1, "maxRunners": 2}), "replicas fixes"),
        (json!({"config": "concurrent = 1"}), "but no pods"),
        (json!({"replicas": 1, "schedules": [{"minRunners": 1}]}), "give each schedule replicas"),
    ];
    for (mut spec, why) in cases {
        spec["projectId"] = json!(PROJECT_ID);
        let refusal = format!("{:#}", pool.apply(spec).await.err().context(why)?);
        assert!(refusal.contains(why), "{refusal}");
    }
    Ok(())
}
