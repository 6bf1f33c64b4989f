//! Reads runners in a way that suits either provider.

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use longeron_testkit::eventually;
use longeron_tests::{Kind, Runner, World};
use serde_json::{Value, json};

use crate::objects::{is_currently_true, is_true};

pub(crate) const CREATED_AT: &str = "runner.gitlab.crossplane.io/token-created-at";
pub(crate) const EXPIRES_AT: &str = "runner.gitlab.crossplane.io/token-expires-at";

/// The state of a runner that a migration must not change.
pub(crate) struct Snapshot {
    pub(crate) object: Value,
    pub(crate) id: u64,
    pub(crate) token: String,
    pub(crate) resets: u32,
}

impl Snapshot {
    pub(crate) async fn of(runner: &Runner<'_>) -> Result<Self> {
        let (token, sim_gitlab::Runner { id, resets, .. }) = (runner.working_token().await?, runner.in_gitlab().await?);
        Ok(Self { object: runner.get().await?, id, token, resets })
    }

    pub(crate) async fn of_all(runners: &[Runner<'_>]) -> Result<Vec<Self>> {
        futures::future::try_join_all(runners.iter().map(Self::of)).await
    }

    /// Fails unless `runner` manages the same GitLab runner, with the same token.
    pub(crate) async fn check_unchanged(&self, runner: &Runner<'_>) -> Result<()> {
        let (now, name) = (Self::of(runner).await?, name(runner));
        ensure!(now.id == self.id, "{name} was runner {} and is now {}", self.id, now.id);
        ensure!(now.resets == self.resets && now.token == self.token, "the token of {name} was reset");
        Ok(())
    }

    /// Two thirds of the token's life, by the dates in status.
    pub(crate) fn due(&self) -> Result<DateTime<Utc>> {
        let state = &self.object["status"]["atProvider"];
        let (created, expires) = (time(&state["tokenCreatedAt"])?, time(&state["tokenExpiresAt"])?);
        Ok(expires - (expires - created) / 3)
    }
}

pub(crate) fn time(value: &Value) -> Result<DateTime<Utc>> {
    Ok(value.as_str().with_context(|| format!("{value} is not a time"))?.parse()?)
}

pub(crate) fn name<'a>(runner: &'a Runner<'_>) -> &'a str {
    runner.manifest["spec"]["writeConnectionSecretToRef"]["name"].as_str().unwrap_or_default()
}

/// Applies one runner of each kind.
pub(crate) async fn apply_six<'a>(world: &'a World, prefix: &str) -> Result<Vec<Runner<'a>>> {
    let mut runners = Vec::new();
    for kind in Kind::all() {
        let scope = if kind.namespaced { "namespaced" } else { "cluster" };
        let name = format!("{prefix}-{scope}-{:?}", kind.owner).to_lowercase();
        let settings = json!({"description": name, "tagList": ["linux"], "runUntagged": false, "maximumTimeout": 3600});
        runners.push(world.runner_of(kind, &name).with_parameters(settings).apply().await?);
    }
    Ok(runners)
}

/// Upstream's `Ready` condition has no `observedGeneration`, so the generation is checked only on `Synced`.
pub(crate) fn is_ready(object: &Value) -> Result<()> {
    let conditions = &object["status"]["conditions"];
    ensure!(
        is_currently_true(object, "Synced") && is_true(object, "Ready"),
        "the conditions of {} are {conditions}",
        object["metadata"]["name"]
    );
    Ok(())
}

pub(crate) async fn all_ready(runners: &[Runner<'_>]) -> Result<()> {
    for runner in runners {
        eventually("the runner is Ready and Synced", async || is_ready(&runner.get().await?)).await?;
        runner.working_token().await?;
    }
    Ok(())
}

/// Proves that a provider is reconciling each runner. Conditions cannot, because the other provider may have set them.
pub(crate) async fn edit_all(runners: &[Runner<'_>], description: &str) -> Result<()> {
    for runner in runners {
        runner.patch(json!({"spec": {"forProvider": {"description": description}}})).await?;
    }
    for runner in runners {
        eventually("the edit reaches GitLab", async || {
            let found = runner.in_gitlab().await?.description;
            ensure!(found.as_deref() == Some(description), "{} is described as {found:?}", name(runner));
            Ok(())
        })
        .await?;
    }
    all_ready(runners).await
}

pub(crate) async fn delete_all(runners: &[Runner<'_>]) -> Result<()> {
    for runner in runners {
        runner.remove().await?;
    }
    for runner in runners {
        runner.gone().await?;
    }
    Ok(())
}

/// Deletes the world's provider configs, once its runners are gone.
pub(crate) async fn delete_configs(world: &World) -> Result<()> {
    let (cluster, name) = (world.cluster, &*world.namespace);
    for infix in ["", ".m"] {
        let api = format!("gitlab{infix}.{}/v1beta1", world.provider.domain);
        // A garbage collector would do this, but a bare API server has none.
        for usage in cluster.list(&api, "ProviderConfigUsage", Some(name)).await? {
            if usage["providerConfigRef"]["name"] == name {
                cluster.delete(&usage.to_string()).await?;
            }
        }
        cluster.remove(&api, "ProviderConfig", Some(name), name).await?;
        gone(world, &api, "ProviderConfig", name).await?;
    }
    Ok(())
}

pub(crate) async fn gone(world: &World, api: &str, kind: &str, name: &str) -> Result<()> {
    eventually(&format!("the {kind} is gone"), async || {
        let object = world.cluster.get(api, kind, Some(&world.namespace), name).await?;
        ensure!(object.is_none(), "it has the finalizers {}", json!(object)["metadata"]["finalizers"]);
        Ok(())
    })
    .await
}

/// The metadata of the credential's Secret.
pub(crate) async fn credential(world: &World) -> Result<Value> {
    let secret = world.cluster.get("v1", "Secret", Some(&world.namespace), &world.namespace).await?;
    Ok(secret.context("the credential is gone")?["metadata"].take())
}
