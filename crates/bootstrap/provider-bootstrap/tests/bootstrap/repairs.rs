//! What others do to a token's Secret.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::{
    stage::{Stage, authenticate},
    token::Token,
};

#[tokio::test]
async fn a_damaged_or_deleted_secret_is_restored_with_the_same_value() -> Result<()> {
    let token = Token::apply("damaged", "remote", json!({})).await?;
    let value = token.working().await?;
    for (key, damage) in
        [("expiration", None), ("token-secret", Some("short")), ("auth-extra-groups", Some("system:masters"))]
    {
        token.tamper(&value, key, damage).await?;
        token.reconcile().await?;
        assert!(token.expiry(&value).await? < Utc::now() + TimeDelta::minutes(16));
        assert_eq!(token.working().await?, value, "{key}");
    }
    token.remove_secret(&value).await?;
    token.reconcile().await?;
    token.expiry(&value).await?;
    assert_eq!(token.working().await?, value);
    token.finish(&[&value]).await
}

#[tokio::test]
async fn a_pool_replaces_a_deleted_secret_with_a_new_token() -> Result<()> {
    let token = Token::apply("revoked", "remote", json!({"mode": "Pool"})).await?;
    let first = token.working().await?;
    token.remove_secret(&first).await?;
    token.reconcile().await?;
    let second = token.working().await?;
    token.refused(&first).await?;
    token.finish(&[&first, &second]).await
}

#[tokio::test]
async fn an_unparsable_expiry_is_reported_and_does_not_stop_deletion() -> Result<()> {
    let token = Token::apply("garbled", "remote", json!({})).await?;
    let value = token.working().await?;
    token.tamper(&value, "expiration", Some("tomorrow")).await?;
    token.reconcile().await?;
    token.condition("Synced", "False", "not an RFC 3339 time").await?;
    token.condition("Ready", "False", "does not work").await?;
    token.patch(json!({"spec": {"forProvider": {"ttl": "1d"}}})).await?;
    token.condition("Synced", "False", "spec.forProvider.ttl").await?;
    token.finish(&[&value]).await
}

#[tokio::test]
async fn a_token_that_we_did_not_make_is_neither_adopted_nor_deleted() -> Result<()> {
    let (stage, value) = (Stage::shared().await?, "theirs.0123456789abcdef");
    let data = json!({"token-id": "theirs", "token-secret": &value[7..], "usage-bootstrap-authentication": "true"});
    let metadata = json!({"name": "bootstrap-token-theirs", "namespace": "kube-system"});
    let type_ = "bootstrap.kubernetes.io/token";
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type_, "stringData": data});
    stage.remote.apply(&secret.to_string()).await?;

    let token = Token::apply("thief", "remote", json!({})).await?;
    let own = token.working().await?;
    token.patch(json!({"metadata": {"annotations": {"crossplane.io/external-name": "theirs"}}})).await?;
    token.condition("Synced", "False", "was not made by this object").await?;
    assert_eq!(token.detail("token").await?, own);
    token.finish(&[&own]).await?;
    assert!(authenticate(&stage.remote, value).await?.is_some());
    Ok(())
}
