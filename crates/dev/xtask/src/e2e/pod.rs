//! The package's image as a real pod, under Crossplane's role, taking a runner through its lifecycle over TLS.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use longeron_testkit::that;
use serde_json::json;

use crate::e2e::{
    environment::Environment,
    kubectl::{apply, condition, delete, get, kubectl, until},
    local::{DOMAIN, NAME},
    team::Team,
};

pub(crate) async fn run(env: &Environment) -> Result<()> {
    println!("The image {} as a pod", env.image("provider-gitlab"));
    let pod = [json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "provider", "namespace": NAME},
        "spec": {
            "serviceAccountName": NAME,
            "restartPolicy": "Never",
            "containers": [{
                "name": "provider",
                "image": env.image("provider-gitlab"),
                "imagePullPolicy": "Always",
                "args": ["--api-domain", DOMAIN, "--poll=2s", "--leader-election"],
                "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8080}, "periodSeconds": 1},
                // runAsUser is left unset, to check the user that the image sets.
                "securityContext": {
                    "runAsNonRoot": true,
                    "readOnlyRootFilesystem": true,
                    "allowPrivilegeEscalation": false,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
        },
    })];
    apply(&pod).await?;
    let result = lifecycle(env).await;
    let log = kubectl(&format!("logs -n {NAME} provider")).await.unwrap_or_else(|error| error.to_string());
    result.with_context(|| format!("the provider's log:\n{log}\n"))?;
    ensure!(log.contains("RotatedToken"), "the log shows no token rotation: {log}");
    ensure!(!log.contains("glrt-") && !log.contains("glpat-"), "a token shows in the log");
    delete(&pod).await
}

async fn lifecycle(env: &Environment) -> Result<()> {
    condition(&format!("-n {NAME} pod provider"), "Ready", "True").await?;
    println!("  ok: it is ready, as a non-root user on a read-only root");

    let team = Team::new(DOMAIN, env.gitlab().await?).await?;
    let (sim, runner) = (&team.gitlab.sim, team.args("runners.projects.DOMAIN build"));
    sim.set_token_lifetime(Some(Duration::from_secs(15)));
    apply(&[team.runner("projects", "build", json!({"projectPath": "acme/app", "tagList": ["docker"]}))]).await?;
    condition(&runner, "Ready", "True").await?;
    let first = team.working_token("build").await?;
    println!("  ok: a runner is Ready, through {} under a private CA", team.gitlab.url);

    let id = get(&runner).await?["status"]["atProvider"]["id"].as_u64().context("status has no ID")?;
    sim.edit_runner(id, |it| it.tags.clear());
    until("the drift is repaired", async || that(sim.runner(id).is_some_and(|it| it.tags == ["docker"]))).await?;
    until("the token is renewed", async || that(team.working_token("build").await? != first)).await?;
    ensure!(sim.runners().iter().map(|it| it.id).eq([id]), "the runner was replaced");
    team.delete_namespace(0).await?;
    println!("  ok: drift is repaired, the token is renewed, and deletion leaves nothing");
    Ok(())
}
