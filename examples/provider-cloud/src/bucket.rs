//! A resource with a chosen name, and a password that cannot be read back.

use anyhow::Result;
use longeron::{
    Condition, Connector, Created, Diff, Event, KeySelector, ManagedKind, Marker, Observed, Resource, Source, Updated,
    Version, async_trait,
};
use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Client;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    /// The password that protects the bucket.
    password_secret_ref: KeySelector,
}

impl Parameters {
    pub fn password(&self) -> Source {
        Source::Secret(self.password_secret_ref.clone())
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// Where its content is served.
    url: String,
    /// Whether it can take no more.
    is_full: bool,
}

pub struct Bucket;

impl ManagedKind for Bucket {
    type Parameters = Parameters;
    type State = State;

    const KIND: &str = "Bucket";
    const PLURAL: &str = "buckets";
    const DESCRIPTION: &str = "A storage bucket.";
    const VERSION: &str = "v1beta1";
    const OTHER_VERSIONS: &[Version] = &[Version::new("v1alpha1").deprecated()];
}

#[async_trait]
impl Connector for Bucket {
    type Kind = Self;
    type Client = Client;

    fn external_name(&self, bucket: &Resource<Self>) -> Option<String> {
        Some(bucket.name.clone())
    }

    fn sources(&self, bucket: &Resource<Self>) -> Vec<Source> {
        vec![bucket.parameters.password()]
    }

    async fn observe(&self, client: &Client, bucket: &Resource<Self>) -> Result<Option<Observed<Self>>> {
        let Some(state) = client.get::<State>(&["buckets", &bucket.external_name]).await? else { return Ok(None) };
        let is_full = state.is_full;
        let diff = Diff::new().changed_if("password", !bucket.are_inputs_applied);
        let mut observed = Observed::new(state).with_diff(diff);
        observed =
            observed.with_condition(Condition::new("Writable", !is_full, if is_full { "Full" } else { "HasRoom" }));
        if is_full {
            observed = observed.with_event(Event::warning("BucketFull", "Delete some content to make room"));
        }
        if bucket.is_named_by_user {
            observed = observed.with_event(Event::normal("CustomName", "Links use the name that you gave"));
        }
        Ok(Some(observed))
    }

    async fn create(&self, client: &Client, bucket: &Resource<Self>, _: &Marker) -> Result<Created<Self>> {
        self.update(client, bucket, &Diff::new()).await?;
        Ok(Created::new(&bucket.external_name))
    }

    async fn update(&self, client: &Client, bucket: &Resource<Self>, _: &Diff) -> Result<Updated<Self>> {
        let password = bucket.inputs.text(&bucket.parameters.password())?;
        client.send::<Value>(Method::PUT, &["buckets", &bucket.external_name], json!({"password": password})).await?;
        Ok(Updated::default())
    }

    async fn delete(&self, client: &Client, bucket: &Resource<Self>) -> Result<()> {
        client.send::<Value>(Method::DELETE, &["buckets", &bucket.external_name], Value::Null).await.map(drop)
    }
}
