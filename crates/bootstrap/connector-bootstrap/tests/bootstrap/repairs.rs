//! How the provider responds when something else edits, deletes or owns a token's Secret.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::{
    env::{TestEnv, authenticate},
    token::Token,
};

#[tokio::test]
async fn a_damaged_or_deleted_secret_is_restored_with_the_same_value() -> Result<()> {
    let token = Token::apply("damaged", "remote", json!({})).await?;
    let value = token.wait_for_valid_token().await?;
    for (key, damage) in
        [("expiration", None), ("token-secret", Some("short")), ("auth-extra-groups", Some("system:masters"))]
    {
        token.edit_secret(&value, key, damage).await?;
        token.reconcile().await?;
        assert!(token.expiry(&value).await? < Utc::now() + TimeDelta::minutes(16));
        assert_eq!(token.wait_for_valid_token().await?, value, "{key}");
    }
    token.remove_secret(&value).await?;
    token.reconcile().await?;
    token.expiry(&value).await?;
    assert_eq!(token.wait_for_valid_token().await?, value);
    token.delete_and_check(&[&value]).await
}

#[tokio::test]
async fn a_pool_replaces_a_deleted_secret_with_a_new_token() -> Result<()> {
    let token = Token::apply("revoked", "remote", json!({"mode": "Pool"})).await?;
    let first = token.wait_for_valid_token().await?;
    token.remove_secret(&first).await?;
    token.reconcile().await?;
    let second = token.wait_for_valid_token().await?;
    token.wait_for_rejection(&first).await?;
    token.delete_and_check(&[&first, &second]).await
}

#[tokio::test]
async fn an_unparsable_expiry_is_reported_and_does_not_stop_deletion() -> Result<()> {
    let token = Token::apply("garbled", "remote", json!({})).await?;
    let value = token.wait_for_valid_token().await?;
    token.edit_secret(&value, "expiration", Some("tomorrow")).await?;
    token.reconcile().await?;
    token.wait_for_condition("Synced", "False", "not an RFC 3339 time").await?;
    token.wait_for_condition("Ready", "False", "does not work").await?;
    token.patch(json!({"spec": {"forProvider": {"ttl": "1d"}}})).await?;
    token.wait_for_condition("Synced", "False", "spec.forProvider.ttl").await?;
    token.delete_and_check(&[&value]).await
}

#[tokio::test]
async fn a_token_that_we_did_not_make_is_neither_adopted_nor_deleted() -> Result<()> {
    let (env, value) = (TestEnv::shared().await?, "theirs.0123456789abcdef");
    let data = json!({"token-id": "theirs", "token-secret": &value[7..], "usage-bootstrap-authentication": "true"});
    let metadata = json!({"name": "bootstrap-token-theirs", "namespace": "kube-system"});
    let type_ = "bootstrap.kubernetes.io/token";
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type_, "stringData": data});
    env.remote.apply(&secret.to_string()).await?;

    let token = Token::apply("importer", "remote", json!({})).await?;
    let own = token.wait_for_valid_token().await?;
    token.patch(json!({"metadata": {"annotations": {"crossplane.io/external-name": "theirs"}}})).await?;
    token.wait_for_condition("Synced", "False", "was not made by this object").await?;
    assert_eq!(token.detail("token").await?, own);
    token.delete_and_check(&[&own]).await?;
    assert!(authenticate(&env.remote, value).await?.is_some());
    Ok(())
}
