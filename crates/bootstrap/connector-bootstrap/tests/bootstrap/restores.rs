//! Restores from a backup, which give the object a new UID and no status.

use anyhow::{Context, Result, ensure};
use longeron_testkit::{Backup, Restore, eventually, that};
use serde_json::json;

use crate::{
    lifecycle::set_minutes_left,
    token::{Token, secret_name},
};

/// Backs up the object and its connection Secret.
async fn back_up(token: &Token) -> Result<Backup> {
    token.reconcile().await?;
    let secret = token.env.local.get("v1", "Secret", Some("default"), &format!("join-{}", token.name)).await?;
    Backup::of(token.env.local, [token.get().await?, secret.context("there is no connection Secret")?]).await
}

async fn restore(token: &Token, backup: &Backup, how: Restore) -> Result<()> {
    let taken = backup.restore(token.env.local, how).await?;
    ensure!(taken.is_empty(), "a {} was made before its restore", taken[0]["kind"]);
    token.env.local.collect_garbage(backup.objects()).await.map(drop)
}

async fn check_healthy(token: &Token, value: &str) -> Result<()> {
    token.reconcile().await?;
    token.wait_for_condition("Synced", "True", "").await?;
    token.wait_for_condition("Ready", "True", "").await?;
    assert_eq!(token.detail("token").await?, value);
    Ok(())
}

#[tokio::test]
async fn a_waiting_token_keeps_its_value_and_is_refreshed_and_revoked() -> Result<()> {
    for (name, how, is_named) in
        [("velero", Restore::Velero, true), ("dump", Restore::Apply, true), ("unnamed", Restore::Velero, false)]
    {
        let token = Token::apply(name, "remote", json!({"nodeName": "never"})).await?;
        let (value, backup) = (token.wait_for_valid_token().await?, back_up(&token).await?);
        token.env.local.lose(backup.objects()).await?;
        if !is_named {
            let as_in_0_1 = json!({"metadata": {"labels": {"longeron.dev/bootstrap-token-name": null}}});
            token.target.patch("v1", "Secret", Some("kube-system"), &secret_name(&value), as_in_0_1).await?;
        }
        restore(&token, &backup, how).await?;
        check_healthy(&token, &value).await?;
        set_minutes_left(&token, &value, 1).await?;
        assert!(token.expiry(&value).await? > chrono::Utc::now() + chrono::TimeDelta::minutes(13), "{name}");
        token.delete_and_check(&[&value]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_used_token_stays_gone_even_if_its_object_is_restored_first() -> Result<()> {
    let token = Token::apply("used", "remote", json!({})).await?;
    let value = token.wait_for_valid_token().await?;
    token.issue_certificate(&value, "used").await?;
    token.add_node("used").await?;
    let backup = back_up(&token).await?;
    token.env.local.lose(backup.objects()).await?;
    token.remove_secret(&value).await?;
    token.delete_csr("used").await?;

    let (secret, object) = backup.partition(|it| it["kind"] == "Secret");
    restore(&token, &object, Restore::Velero).await?;
    token.reconcile().await?;
    assert!(token.expiry(&value).await.is_err(), "a token was created");
    restore(&token, &secret, Restore::Velero).await?;
    check_healthy(&token, &value).await?;
    token.wait_for_consumed(true).await?;
    assert!(token.expiry(&value).await.is_err(), "the token was created again");
    token.delete_and_check(&[&value]).await
}

#[tokio::test]
async fn a_join_before_the_first_observation_leaves_the_secret_irreplaceable() -> Result<()> {
    const IRREPLACEABLE: &str = "longeron.dev/irreplaceable-details";
    let token = Token::apply("quick", "remote", json!({})).await?;
    let value = token.wait_for_valid_token().await?;
    token.pause(true).await?;
    token.issue_certificate(&value, "quick").await?;
    token.add_node("quick").await?;
    token.patch(json!({"metadata": {"annotations": {IRREPLACEABLE: null, "crossplane.io/paused": null}}})).await?;
    token.wait_for_consumed(true).await?;

    let secret = token.env.local.get("v1", "Secret", Some("default"), "join-quick").await?;
    assert_eq!(secret.context("there is no connection Secret")?["metadata"]["ownerReferences"], json!(null));
    assert_eq!(token.get().await?["metadata"]["annotations"][IRREPLACEABLE], "true");
    token.delete_and_check(&[&value]).await
}

#[tokio::test]
async fn a_pool_catches_up_with_the_rotations_since_its_backup_and_keeps_its_count() -> Result<()> {
    let token = Token::apply("behind", "remote", json!({"mode": "Pool"})).await?;
    let mut values = vec![token.wait_for_valid_token().await?];
    token.issue_certificate(&values[0], "behind").await?;
    token.add_node("behind").await?;
    let backup = back_up(&token).await?;
    token.delete_csr("behind").await?;
    for old in 0..2 {
        set_minutes_left(&token, &values[old], 1).await?;
        values.push(token.wait_for_valid_token().await?);
        token.remove_secret(&values[old]).await?;
    }
    token.env.local.lose(backup.objects()).await?;
    restore(&token, &backup, Restore::Velero).await?;
    eventually("the newest token is published", async || that(token.detail("token").await? == values[2])).await?;
    check_healthy(&token, &values[2]).await?;
    assert_eq!(token.get().await?["status"]["atProvider"]["joinedNodes"], json!(["behind"]));
    token.delete_and_check(&[&values[2]]).await
}

#[tokio::test]
async fn a_copy_under_another_name_does_not_adopt_the_original_token() -> Result<()> {
    let token = Token::apply("original", "remote", json!({})).await?;
    let value = token.wait_for_valid_token().await?;
    token.reconcile().await?;
    let mut object = token.get().await?;
    let copy = Token { name: "copy", ..token };
    object["metadata"]["name"] = json!(copy.name);
    object["spec"]["writeConnectionSecretToRef"]["name"] = json!("join-copy");
    restore(&copy, &Backup::of(token.env.local, [object]).await?, Restore::Velero).await?;
    copy.wait_for_condition("Synced", "False", "").await?;
    assert!(copy.detail("token").await.is_err());
    copy.delete_and_check(&[]).await?;
    token.expiry(&value).await?;
    token.delete_and_check(&[&value]).await
}
