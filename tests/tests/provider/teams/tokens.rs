//! Access tokens and deploy tokens are shown once, and replaced by successors.

use anyhow::{Context, Result};
use chrono::{NaiveTime, TimeDelta, Utc};
use longeron_testkit::{eventually, that};
use longeron_tests::{Installation, Managed, World};
use serde_json::{Value, json};
use sim_gitlab::{Config, Fault, PROJECT_ID};

use super::{await_quiet, spec};

fn access<'a>(world: &'a World, name: &str) -> Managed<'a> {
    let parameters = json!({"projectId": "acme/app", "name": "bot", "scopes": ["read_api"], "renewalPeriodDays": 2});
    world.managed("AccessToken.projects", name, parameters)
}

fn deploy<'a>(world: &'a World, name: &str) -> Managed<'a> {
    world.managed("DeployToken.projects", name, json!({"projectId": PROJECT_ID, "scopes": ["read_registry"]}))
}

/// Waits until GitLab has one token that works, which is the published one and is not `old`.
async fn only_token(world: &World, object: &Managed<'_>, old: &str) -> Result<String> {
    eventually("the published token is the only one that works", async || {
        let (published, live) =
            (object.details().await?.remove("token").context("there is none")?, world.gitlab.live_tokens());
        that(live.len() == 1 && live[0].secret == published && published != old).map(|()| published)
    })
    .await
}

#[tokio::test]
async fn a_token_is_renewed_on_time_between_polls_and_overlaps_its_successor() -> Result<()> {
    let provider = Installation::with_every_kind("renewal.test".into()).await?;
    let is_needed = |name: &str| {
        name.contains(".m.") && (name.starts_with("provider") || name.starts_with("accesstokens.projects"))
    };
    let crds: Vec<_> =
        provider.crds.iter().filter(|crd| crd.metadata.name.as_deref().is_some_and(is_needed)).cloned().collect();
    provider.cluster.install_crds(&crds).await?;
    let world = World::with(provider, Config::default()).await?;
    world.provider.start(&["--poll=1h", "--token-overlap=5s", "--kinds=AccessToken.projects"])?;
    world.condition(&world.config(true), "Ready", "True", "").await?;
    // The token is due a day before it expires, which is then the server's next midnight.
    let now = Utc::now();
    let midnight = (now + TimeDelta::days(1)).with_time(NaiveTime::MIN).single().unwrap_or(now);
    world.gitlab.set_clock_offset(midnight - now - TimeDelta::seconds(15));
    let token = access(&world, "bot").with_parameters(json!({"renewBeforeDays": 1})).create().await?;
    let (first, status) = (token.details().await?["token"].clone(), token.get().await?["status"].take());
    assert!(status["renewAt"].is_string() && status["renewAt"] == status["tokenRenewAt"], "{status}");
    eventually("both tokens work", async || that(world.gitlab.live_tokens().len() == 2)).await?;
    only_token(&world, &token, &first).await?;
    assert_eq!(world.gitlab.owned_tokens().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_lost_secret_a_revocation_and_an_edit_each_give_one_new_token() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let token = deploy(&world, "pull").create().await?;
    let first = only_token(&world, &token, "").await?;
    world.remove_secret("pull").await?;
    let second = only_token(&world, &token, &first).await?;
    world.gitlab.call("DELETE", "/projects/1/deploy_tokens/2", Value::Null)?;
    let third = only_token(&world, &token, &second).await?;
    token.patch(spec(json!({"scopes": ["read_repository", "read_registry"], "renewalPeriodDays": 30}))).await?;
    only_token(&world, &token, &third).await?;
    await_quiet(&world, &[&token]).await?;
    assert_eq!(token.details().await?["username"], "gitlab+deploy-token-4");
    assert!(token.get().await?["status"]["tokenRenewAt"].is_string());
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_leaks_no_token_wherever_the_marker_has_to_go() -> Result<()> {
    let (world, _) = World::for_teams("17.1").await?;
    let described = access(&world, "bot").with_parameters(json!({"description": "Reads the API"}));
    for (token, route) in [(deploy(&world, "gitlab-deploy-token"), "deploy_tokens"), (described, "access_tokens")] {
        world
            .gitlab
            .inject(Fault::on("POST", format!("/api/v4/projects/1/{route}")).times(1).commit_then_reply(502, "lost"));
        let token = token.create().await?;
        only_token(&world, &token, "").await?;
        match route {
            "deploy_tokens" => assert_eq!(world.gitlab.live_tokens()[0].name, "gitlab-deploy-token"),
            _ => token.condition("SettingsApplied", "False", "description needs GitLab 17.7").await?,
        }
        token.delete().await?;
    }
    assert_eq!((world.gitlab.owned_tokens().len(), world.gitlab.live_tokens().len()), (4, 0));
    Ok(())
}

#[tokio::test]
async fn a_token_whose_spec_names_another_project_is_still_revoked_in_its_own() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let token = deploy(&world, "pull").create().await?;
    token.patch(spec(json!({"projectId": world.gitlab.add_project("acme/other")}))).await?;
    token.condition("Synced", "False", "a token cannot move").await?;
    token.delete().await?;
    assert_eq!((world.gitlab.owned_tokens().len(), world.gitlab.live_tokens().len()), (1, 0));
    Ok(())
}

#[tokio::test]
async fn an_imported_token_and_a_past_expiry_make_no_new_token() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    world.gitlab.call("POST", "/projects/1/deploy_tokens", json!({"name": "theirs", "scopes": ["read_repository"]}))?;
    let imported = deploy(&world, "imported").importing(1).apply().await?;
    imported.condition("Synced", "False", "the token cannot be edited (scopes").await?;
    let expired =
        deploy(&world, "expired").with_parameters(json!({"expiresAt": "2020-01-01T00:00:00Z"})).apply().await?;
    expired.condition("Synced", "False", "expiresAt has passed").await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_successor_keeps_its_role_and_a_token_that_is_its_own_credential_says_so() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let expires_at = (Utc::now() + TimeDelta::days(2)).date_naive();
    let theirs = json!({"name": "bot", "scopes": ["api"], "access_level": 50, "expires_at": expires_at});
    let old = world.gitlab.call("POST", "/projects/1/access_tokens", theirs)?["token"].as_str().map(String::from);
    let token = access(&world, "bot").with_parameters(json!({"scopes": ["api"]})).importing(1).create().await?;
    token.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
    let new = only_token(&world, &token, &old.unwrap_or_default()).await?;
    assert_eq!(world.gitlab.call("GET", "/projects/1/access_tokens/2", Value::Null)?["access_level"], 50);
    world.set_credential(&new).await?;
    token.condition("SettingsApplied", "False", "its own config's credential").await
}
