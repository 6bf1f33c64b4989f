//! A token that cannot be reset, only replaced by another.

use anyhow::{Context, Result};
use longeron::{
    ConnectionDetails, Connector, Created, Diff, Findings, ManagedKind, Marker, Observed, Replacement, Resource,
    Search, TokenSpec, Updated, async_trait,
};
use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::{Client, Noted};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Nothing {}

#[derive(Deserialize)]
struct NewKey {
    id: String,
    secret: String,
}

pub struct ApiKey;

impl ManagedKind for ApiKey {
    type Parameters = Nothing;
    type State = Nothing;

    const KIND: &str = "ApiKey";
    const PLURAL: &str = "apikeys";
    const DESCRIPTION: &str = "A key for the cloud's API.";
    const TOKEN: Option<TokenSpec> = Some(TokenSpec::new("key").replaced_by(Replacement::Successor));
}

#[async_trait]
impl Connector for ApiKey {
    type Kind = Self;
    type Client = Client;

    async fn observe(&self, client: &Client, key: &Resource<Self>) -> Result<Option<Observed<Self>>> {
        let Some(found) = client.get::<Noted>(&["keys", &key.external_name]).await? else { return Ok(None) };
        let mut observed = Observed::new(Nothing {});
        observed.marker = found.marker();
        Ok(Some(observed))
    }

    async fn create(&self, client: &Client, _: &Resource<Self>, marker: &Marker) -> Result<Created<Self>> {
        let key = client.send(Method::POST, &["keys"], json!({"note": marker.to_string()})).await?;
        let NewKey { id, secret } = key.context("the cloud has no keys")?;
        Ok(Created::new(id).with_details(ConnectionDetails::new().with("key", secret)))
    }

    async fn find(&self, client: &Client, _: &Resource<Self>, _: &Search) -> Result<Findings> {
        client.marked("keys").await
    }

    async fn unmark(&self, client: &Client, key: &Resource<Self>) -> Result<()> {
        client.unmark("keys", &key.external_name).await
    }

    async fn update(&self, _: &Client, _: &Resource<Self>, _: &Diff) -> Result<Updated<Self>> {
        Ok(Updated::default())
    }

    async fn delete(&self, client: &Client, key: &Resource<Self>) -> Result<()> {
        client.send::<Value>(Method::DELETE, &["keys", &key.external_name], Value::Null).await.map(drop)
    }
}
