//! Times `diff` on runners that the provider has created.

use std::{path::Path, process::Command, time::Instant};

use anyhow::{Result, ensure};
use longeron_testkit::{Cluster, Finished, Process};
use longeron_tests::{ONLY_RUNNERS, crds_of};
use serde_json::{Value, json};

use crate::bench::load::{Load, Shape};

const RUNS: usize = 3;

/// A table of the median times.
pub(super) async fn measure(binary: &Path, runners: usize) -> Result<String> {
    let (cluster, crds) = (Cluster::start().await?, crds_of(binary, &[ONLY_RUNNERS])?);
    cluster.install_crds(&crds).await?;
    let identity = cluster.provider_identity("bench", &crds).await?;
    let command = || {
        let mut command = Command::new(binary);
        command.env("KUBECONFIG", identity.kubeconfig()).env("NO_PROXY", "127.0.0.1,localhost");
        command
    };
    let load = Load::prepare(&cluster, Shape::OneCredential, runners).await?;
    let manifests: Vec<_> = (0..runners).map(|number| load.runner(number)).collect();
    let edited = |every: usize| {
        let edit = |(number, mut manifest): (usize, Value)| {
            if number % every == every - 1 {
                manifest["spec"]["forProvider"]["description"] = json!("edited");
            }
            format!("---\n{manifest}\n")
        };
        manifests.iter().cloned().enumerate().map(edit).collect::<String>()
    };
    let mut table = String::from("| `diff` of | Time | GitLab requests |\n|---|---|---|\n");
    let mut row = async |what: &str, input: String, summary: String| {
        let mut times = Vec::new();
        for _ in 0..RUNS {
            let (mut command, began) = (command(), Instant::now());
            command.arg("diff").args((!input.is_empty()).then_some("--filename=-"));
            load.gitlab.clear_requests();
            let Finished { stdout, stderr, .. } = Finished::run(command, &input).await?;
            times.push(began.elapsed().as_secs_f64());
            ensure!(
                stdout.contains(&summary),
                "diff did not say {summary:?}, but {:?} {stderr}",
                stdout.lines().last()
            );
        }
        times.sort_by(f64::total_cmp);
        table += &format!("| {what} | {:.1} s | {} |\n", times[RUNS / 2], load.gitlab.requests().len());
        Ok(())
    };
    row("Manifests that are all new", edited(usize::MAX), format!("{runners} to create")).await?;

    let ready = load.create_runners(0..runners).await?;
    let mut run = command();
    run.arg("--metrics-bind-address=0");
    let provider = Process::spawn(run)?;
    ready.await?;
    provider.terminate().await?;
    let unchanged = format!("No changes in {runners} ");
    row("The cluster, with no `-f`", String::new(), unchanged.clone()).await?;
    row("Manifests that are unchanged", edited(usize::MAX), unchanged).await?;
    row("Manifests of which a tenth are edited", edited(10.min(runners)), " to update".into()).await?;
    row("Manifests that are all edited", edited(1), format!("{runners} to update")).await?;
    Ok(table)
}
