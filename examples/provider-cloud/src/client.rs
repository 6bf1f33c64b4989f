//! The cloud's API. It has `GET`, `POST`, `PUT` and `DELETE` on collections of JSON objects.

use anyhow::{Context, Result, anyhow};
use longeron::{Connect, ErrorClass, Findings, Inputs, KeySelector, Marker, Source, async_trait};
use reqwest::{Method, StatusCode, Url, redirect::Policy};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// The cloud's address.
    endpoint: String,
    /// Its API token.
    token_secret_ref: KeySelector,
}

pub struct Client {
    http: reqwest::Client,
    endpoint: Url,
    token: String,
}

/// How to connect.
pub struct Cloud;

#[async_trait]
impl Connect for Cloud {
    type Config = Config;
    type Client = Client;

    fn sources(&self, config: &Config) -> Result<Vec<Source>> {
        Ok(vec![Source::Secret(config.token_secret_ref.clone())])
    }

    async fn connect(&self, config: &Config, inputs: &Inputs) -> Result<Client> {
        let endpoint = config.endpoint.parse().context("spec.endpoint is not a URL")?;
        let token = inputs.text(&Source::Secret(config.token_secret_ref.clone()))?.into();
        Ok(Client { http: reqwest::Client::builder().redirect(Policy::none()).build()?, endpoint, token })
    }

    fn server(&self, client: &Client) -> String {
        client.endpoint.origin().ascii_serialization()
    }
}

impl Client {
    /// `None` if there is nothing at `path`.
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        self.send(Method::GET, path, Value::Null).await
    }

    /// `None` if there is nothing at `path`.
    pub async fn send<T: DeserializeOwned>(&self, method: Method, path: &[&str], body: Value) -> Result<Option<T>> {
        let mut url = self.endpoint.clone();
        url.path_segments_mut().map_err(|()| anyhow!("spec.endpoint has no path"))?.pop_if_empty().extend(path);
        let response = self.http.request(method, url).bearer_auth(&self.token).json(&body).send().await?;
        match response.status() {
            status if status.is_success() => Ok(Some(response.json().await?)),
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_client_error() => Err(ErrorClass::Rejected.wrap(anyhow!("the cloud said {status}"))),
            status => Err(anyhow!("the cloud failed with {status}")),
        }
    }

    /// Everything in `collection` that has a marker in its note.
    pub async fn marked(&self, collection: &str) -> Result<Findings> {
        let all: Vec<Noted> = self.get(&[collection]).await?.context("the cloud cannot list them")?;
        Ok(Findings::Complete(all.into_iter().filter_map(|it| Some((it.id.clone(), it.marker()?))).collect()))
    }

    /// Empties the note of a machine or a key.
    pub async fn unmark(&self, collection: &str, id: &str) -> Result<()> {
        self.send::<Value>(Method::DELETE, &[collection, id, "note"], Value::Null).await.map(drop)
    }
}

/// What machines and keys both have.
#[derive(Deserialize)]
pub struct Noted {
    pub id: String,
    note: Option<String>,
}

impl Noted {
    pub fn marker(&self) -> Option<Marker> {
        Some(Marker::split_off(self.note.as_deref()?)?.1)
    }
}
