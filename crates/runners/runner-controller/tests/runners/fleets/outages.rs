//! Kinds that the API server stops serving for a while.

use std::time::Duration;

use anyhow::{Result, ensure};
use longeron_testkit::{Process, consistently, eventually, that};
use serde_json::json;

use super::support::{AUTOSCALED, DEPLOYMENT, GitHub, GitLab, LONG, names, secret};
use crate::{
    stack::{POOLS, Stack},
    team::Team,
};

const FLEETS: [&str; 2] = ["runnerdeployments.runners.longeron.dev", "autoscalingrunnersets.runners.longeron.dev"];
const RUNNERS: [&str; 1] = ["runners.projects.gitlab.m.crossplane.io"];
/// Half an outage: long enough for the API server to end its watches, and for the controller to list again.
const HALF: Duration = Duration::from_secs(4);

async fn serve(stack: &Stack, crds: &[&str], is_served: bool) -> Result<()> {
    for name in crds {
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}});
        let mut versions = stack.get(&crd).await?["spec"]["versions"].take();
        versions[0]["served"] = json!(is_served);
        stack.patch(&crd, json!({"spec": {"versions": versions}})).await?;
    }
    Ok(())
}

#[tokio::test]
async fn nothing_changes_while_a_kind_is_not_served() -> Result<()> {
    let stack = &Stack::without_controllers().await?;
    let _process = Process::spawn(stack.composites.command())?;
    let (gitlab, github) = (GitLab::of(stack, Team::new(stack).await?)?, GitHub::within(stack).await?);
    stack.apply(&gitlab.runner("Project", "build")).await?;
    let (fixed, elastic) = (gitlab.fleet(DEPLOYMENT, json!({})).await?, github.fleet(AUTOSCALED, json!({})).await?);
    fixed.running(1).await.and(elastic.running(0).await)?;
    github.start_job(LONG).await?;
    elastic.running(1).await?;
    let state = async || {
        let mut objects = [fixed.children().await?, elastic.children().await?].concat();
        objects.push(stack.get(&secret(&github.namespace, "github", json!({}))).await?);
        ensure!(objects.iter().all(|it| it["metadata"]["deletionTimestamp"].is_null()), "something is being deleted");
        let finalizers: Vec<_> = objects.iter().map(|it| it["metadata"]["finalizers"].clone()).collect();
        Ok((names(&objects), finalizers, gitlab.managers(), github.sim.runners().len(), github.session()))
    };
    let before = state().await?;
    let unchanged = async || consistently(HALF, "nothing changes", async || that(state().await? == before)).await;

    serve(stack, &RUNNERS, false).await?;
    // Has the fleet reconciled while only its Runner is out of reach.
    stack.annotate(&fixed.object, "longeron.dev/touched", Some("true")).await?;
    unchanged().await?;
    serve(stack, &FLEETS, false).await?;
    unchanged().await?;
    serve(stack, &RUNNERS, true).await?;
    unchanged().await?;
    serve(stack, &FLEETS, true).await?;
    fixed.running(1).await.and(elastic.running(1).await)?;
    that(state().await? == before)
}

#[tokio::test]
async fn no_scale_set_is_imported_until_both_kinds_of_fleet_have_been_listed() -> Result<()> {
    let stack = &Stack::without_controllers().await?;
    let process = Process::spawn(stack.composites.command())?;
    let site = GitHub::within(stack).await?;
    site.fleet(AUTOSCALED, json!({})).await?.running(0).await?;
    let id = site.only_set()?.id;
    process.kill()?;
    let second = site.named("second", DEPLOYMENT, json!({"github": {"runnerScaleSetName": "ci"}})).await?;
    stack.annotate(&second.object, "crossplane.io/external-name", Some(&id.to_string())).await?;
    serve(stack, &FLEETS[1..], false).await?;
    eventually("the kind is not served", async || that(stack.cluster.list(POOLS, AUTOSCALED, None).await.is_err()))
        .await?;

    let _process = Process::spawn(stack.composites.command())?;
    second.pending("has not listed the AutoscalingRunnerSet objects").await?;
    serve(stack, &FLEETS[1..], true).await?;
    second.pending("already managed by the fleet ci").await?;
    second.delete().await?;
    that(site.only_set()?.id == id)
}
