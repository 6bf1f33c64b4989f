//! How tokens are refreshed, left to expire and rotated.

use std::time::Duration;

use anyhow::Result;
use chrono::{SecondsFormat, TimeDelta, Utc};
use longeron_testkit::{eventually, that};
use serde_json::json;

use crate::{env::authenticate, token::Token};

/// Sets the token's expiry to `minutes` from now and reconciles, so that a test need not wait.
pub(crate) async fn set_minutes_left(token: &Token, value: &str, minutes: i64) -> Result<()> {
    let expiry = (Utc::now() + TimeDelta::minutes(minutes)).to_rfc3339_opts(SecondsFormat::Secs, true);
    token.edit_secret(value, "expiration", Some(&expiry)).await?;
    token.reconcile().await
}

#[tokio::test]
async fn a_single_token_outlives_its_ttl_until_a_node_joins_and_is_never_created_again() -> Result<()> {
    for (name, config) in [("single-local", "default"), ("single-remote", "remote")] {
        let token = Token::apply(name, config, json!({"ttl": "6s"})).await?;
        let value = token.wait_for_valid_token().await?;
        let user = eventually("it works", async || {
            anyhow::Context::context(authenticate(token.target, &value).await?, "refused")
        })
        .await?;
        assert_eq!(user["username"], format!("system:bootstrap:{}", &value[..6]));
        assert!(user["groups"].to_string().contains("system:bootstrappers:kubeadm:default-node-token"), "{user}");
        let first = token.expiry(&value).await?;
        eventually("its first expiry has passed", async || that(Utc::now() > first)).await?;
        assert_eq!(token.wait_for_valid_token().await?, value);

        token.issue_certificate(&value, name).await?;
        token.reconcile().await?;
        assert_eq!(token.get().await?["status"]["atProvider"]["consumed"], false, "a certificate alone is too early");
        token.add_node(name).await?;
        token.wait_for_consumed(true).await?;
        token.wait_for_rejection(&value).await?;

        // Delete what Kubernetes' cleaners would, and the Node too.
        token.remove_secret(&value).await?;
        token.delete_csr(name).await?;
        token.target.remove("v1", "Node", None, name).await?;
        token.reconcile().await?;
        token.wait_for_condition("Ready", "True", "").await?;
        assert_eq!((token.secrets().await?.len(), token.detail("token").await?), (0, value.clone()));
        token.delete_and_check(&[&value]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn extra_reconciles_write_nothing_and_say_how_long_is_left() -> Result<()> {
    let token = Token::apply("quiet", "default", json!({})).await?;
    let value = token.wait_for_valid_token().await?;
    let before = token.secrets().await?;
    for _ in 0..3 {
        token.reconcile().await?;
    }
    assert_eq!(token.secrets().await?, before);
    let log = token.env.provider.output();
    let skipped =
        log.lines().find(|it| it.contains("Skipped a refresh") && it.contains(&value[..6])).unwrap_or_default();
    assert!(skipped.contains("DEBUG") && skipped.contains("time_left"), "{skipped}");

    set_minutes_left(&token, &value, 12).await?;
    assert!(token.expiry(&value).await? > Utc::now() + TimeDelta::minutes(13));
    token.delete_and_check(&[&value]).await
}

#[tokio::test]
async fn a_full_pool_rotates_and_leaves_the_old_token_to_expire() -> Result<()> {
    let token = Token::apply("pool", "remote", json!({"mode": "Pool", "expectedNodes": 2})).await?;
    let first = token.wait_for_valid_token().await?;
    for node in ["pool-a", "pool-b"] {
        set_minutes_left(&token, &first, 5).await?;
        assert_eq!(token.detail("token").await?, first);
        token.issue_certificate(&first, node).await?;
        token.add_node(node).await?;
    }
    set_minutes_left(&token, &first, 8).await?;
    assert!(token.expiry(&first).await? < Utc::now() + TimeDelta::minutes(9), "a consumed token is not refreshed");
    assert_eq!(token.detail("token").await?, first);

    // Once a certificate request is deleted, the join that status records must still count.
    token.delete_csr("pool-a").await?;
    set_minutes_left(&token, &first, 7).await?;
    let (second, object) = (token.wait_for_valid_token().await?, token.get().await?);
    assert_ne!(first[..6], second[..6]);
    assert_eq!(object["metadata"]["annotations"]["crossplane.io/external-name"], second[..6]);
    assert_eq!(object["status"]["atProvider"]["joinedNodes"], json!(["pool-a", "pool-b"]));
    assert!(authenticate(token.target, &first).await?.is_some());

    // A pool that is scaling goes back to refreshing, and a late join with the old token counts.
    token.target.remove("v1", "Node", None, "pool-a").await?;
    set_minutes_left(&token, &second, 5).await?;
    assert_eq!(token.detail("token").await?, second);
    token.issue_certificate(&first, "pool-c").await?;
    token.add_node("pool-c").await?;
    token.reconcile().await?;
    token.wait_for_consumed(true).await?;
    token.delete_and_check(&[&first, &second]).await
}

#[tokio::test]
async fn a_pool_rotates_by_itself_and_removes_what_has_expired() -> Result<()> {
    let token =
        Token::apply("labelled", "remote", json!({"mode": "Pool", "ttl": "3s", "nodeSelector": {"pool": "labelled"}}))
            .await?;
    let first = token.wait_for_valid_token().await?;
    token.add_node("labelled-a").await?;
    eventually("the first Secret is removed", async || that(token.expiry(&first).await.is_err())).await?;
    let later = token.wait_for_valid_token().await?;
    assert_ne!(first, later);
    token.delete_and_check(&[&first, &later]).await
}

#[tokio::test]
async fn max_lifetime_ends_refreshing() -> Result<()> {
    let token =
        Token::apply("capped", "default", json!({"ttl": "3s", "maxLifetime": "6s", "nodeName": "never"})).await?;
    token.wait_for_condition("Ready", "False", "maxLifetime").await?;
    let value = token.detail("token").await?;
    token.wait_for_rejection(&value).await?;
    token.remove_secret(&value).await?;
    token.reconcile().await?;
    assert!(token.secrets().await?.is_empty());

    token.patch(json!({"spec": {"forProvider": {"maxLifetime": "1h"}}})).await?;
    assert_eq!(token.wait_for_valid_token().await?, value);
    token.delete_and_check(&[&value]).await
}

/// Joins a node while the object is paused, then expires the token and deletes the certificate request.
async fn join_while_paused(token: &Token, value: &str) -> Result<()> {
    token.pause(true).await?;
    token.issue_certificate(value, token.name).await?;
    token.add_node(token.name).await?;
    token.delete_csr(token.name).await?;
    // Times are stored in whole seconds, and the expiry must come after the last check.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let expiry = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
    token.edit_secret(value, "expiration", Some(&expiry)).await?;
    token.pause(false).await
}

#[tokio::test]
async fn a_token_that_a_node_may_have_used_while_the_provider_was_not_running_expires() -> Result<()> {
    let token = Token::apply("unseen", "remote", json!({})).await?;
    let value = token.wait_for_valid_token().await?;
    join_while_paused(&token, &value).await?;
    assert!(token.expiry(&value).await? <= Utc::now(), "it was extended");
    token.wait_for_condition("Synced", "False", "registered while the provider was not running").await?;
    token.remove_secret(&value).await?;
    token.reconcile().await?;
    assert!(token.secrets().await?.is_empty());

    token.patch(json!({"spec": {"forProvider": {"nodeName": "still-to-come"}}})).await?;
    eventually("it is back for the node that the user names", async || token.expiry(&value).await).await?;
    assert_eq!(token.wait_for_valid_token().await?, value);
    token.delete_and_check(&[&value]).await
}

#[tokio::test]
async fn a_pool_that_may_have_filled_while_the_provider_was_not_running_rotates() -> Result<()> {
    let token = Token::apply("unseen-pool", "remote", json!({"mode": "Pool"})).await?;
    let first = token.wait_for_valid_token().await?;
    join_while_paused(&token, &first).await?;
    let second = token.wait_for_valid_token().await?;
    assert_ne!(first, second);
    token.delete_and_check(&[&first, &second]).await
}
