//! What a user's token can learn about itself, and its expiry.

use chrono::{NaiveDate, TimeDelta, Utc};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_ID, ADMIN_TOKEN, Scope};

use crate::graphql::ask;
use crate::support::{Api, on_each_version, send};

const SELF: &str = "/personal_access_tokens/self";

#[tokio::test]
async fn a_classic_token_of_any_scope_reads_its_expiry() {
    for profile in ["17.1", "18.3", "newest", "sub-path"] {
        let api = Api::on(profile).await;
        let narrow = api.with_token(api.sim.add_token(ADMIN_ID, &[Scope::ManageRunner]));
        assert_eq!(narrow.get(SELF).await.body.get("expires_at"), Some(&Value::Null));
        api.sim.set_credential_expiry(&narrow.token, NaiveDate::from_ymd_opt(2999, 1, 31));
        let body = narrow.get(SELF).await.body;
        assert_eq!((&body["expires_at"], &body["scopes"]), (&json!("2999-01-31"), &json!(["manage_runner"])));
    }
}

#[tokio::test]
async fn an_oauth_token_cannot_ask() {
    for (api, status) in on_each_version([500, 400, 400]).await {
        let oauth = api.sim.add_oauth_token(ADMIN_ID, &[Scope::Api]);
        assert_eq!(send(api.anonymous("GET", SELF).bearer_auth(oauth)).await.status, status);
    }
}

#[tokio::test]
async fn a_fine_grained_token_needs_the_permission_to_ask() {
    let api = Api::on("fine-grained").await;
    assert_eq!(api.get(SELF).await.body["scopes"], json!(["granular"]));
    let narrow = api.with_token(api.sim.add_token(ADMIN_ID, &[Scope::ManageRunner]));
    assert_eq!(narrow.get(SELF).await.body["error"], "insufficient_granular_scope");
}

#[tokio::test]
async fn a_token_expires_as_its_date_begins() {
    let api = Api::start().await;
    let date = NaiveDate::from_ymd_opt(2999, 1, 31).unwrap();
    api.sim.set_credential_expiry(ADMIN_TOKEN, Some(date));
    let until_midnight = date.and_hms_opt(0, 0, 0).unwrap().and_utc() - Utc::now();
    api.sim.set_clock_offset(until_midnight - TimeDelta::minutes(5));
    assert_eq!(api.get("/user").await.status, 200);
    api.sim.set_clock_offset(until_midnight + TimeDelta::seconds(1));
    let refused = api.get(SELF).await;
    assert_eq!((refused.status, &refused.body["error"]), (401, &json!("invalid_token")));
    assert_eq!(ask(&api, "{ currentUser { id } }").await["errors"][0]["message"], "Invalid token");
}
