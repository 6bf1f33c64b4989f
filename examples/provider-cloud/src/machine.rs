//! A resource whose creates, updates and deletes take time, and which refers to others.

use anyhow::{Context, Result};
use longeron::{
    Connector, Created, Deleted, Diff, Findings, ManagedKind, Marker, Observed, Operation, Progress, Reference,
    Resource, Rule, Search, Updated, async_trait,
};
use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{ApiKey, Bucket, Client, client::Noted};

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parameters {
    /// How many processors it has.
    cores: u8,
    /// The image that it starts from.
    image: Option<String>,
    /// The snapshot that it starts from.
    snapshot: Option<String>,
    /// The IDs of the keys that may sign in to it.
    #[serde(default)]
    keys: Vec<String>,
    /// The buckets that it mounts.
    #[serde(default)]
    mounts: Vec<Mount>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
struct Mount {
    /// Where the bucket is mounted.
    path: String,
    /// The bucket's address.
    url: String,
}

#[derive(Deserialize)]
struct Found {
    #[serde(flatten)]
    noted: Noted,
    settings: Parameters,
}

/// The cloud's answer to a write.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    id: String,
    is_done: bool,
    error: Option<String>,
    /// The ID of the machine that it has made.
    made: Option<String>,
}

pub struct Machine;

impl ManagedKind for Machine {
    type Parameters = Parameters;
    type State = Parameters;

    const KIND: &str = "Machine";
    const PLURAL: &str = "machines";
    const DESCRIPTION: &str = "A virtual machine.";
    const HAS_OPERATIONS: bool = true;
    const REFERENCES: &[Reference] = &[
        Reference::to::<ApiKey>("keys").list().named("key"),
        Reference::to::<Bucket>("mounts.url").named("bucket").from_status("url").when_ready(),
    ];
    const RULES: &[Rule] = &[
        Rule::ExactlyOneOf(&["image", "snapshot"]),
        Rule::Immutable("image"),
        Rule::Immutable("snapshot"),
        Rule::MaxBytes("image", 63),
    ];
}

#[async_trait]
impl Connector for Machine {
    type Kind = Self;
    type Client = Client;

    async fn observe(&self, client: &Client, machine: &Resource<Self>) -> Result<Option<Observed<Self>>> {
        let Some(found) = client.get::<Found>(&["machines", &machine.external_name]).await? else { return Ok(None) };
        let (wanted, actual) = (&machine.parameters, &found.settings);
        let diff = Diff::new()
            .compare("cores", Some(&wanted.cores), &actual.cores)
            .compare("keys", Some(&wanted.keys), &actual.keys)
            .compare("mounts", Some(&wanted.mounts), &actual.mounts);
        let mut observed = Observed::new(found.settings).with_diff(diff);
        observed.marker = found.noted.marker();
        Ok(Some(observed))
    }

    async fn create(&self, client: &Client, machine: &Resource<Self>, marker: &Marker) -> Result<Created<Self>> {
        let body = json!({"settings": machine.parameters, "note": marker.to_string()});
        let job: Job = client.send(Method::POST, &["machines"], body).await?.context("the cloud has no machines")?;
        Ok(Created::pending(job.id))
    }

    async fn progress(&self, client: &Client, _: &Resource<Self>, operation: &Operation) -> Result<Progress<Self>> {
        Ok(match client.get(&["jobs", &operation.id]).await? {
            Some(Job { is_done: false, .. }) => Progress::Running,
            Some(Job { error: Some(why), .. }) => Progress::Failed(why),
            Some(Job { made: Some(id), .. }) => Progress::Created(Created::new(id)),
            Some(_) | None => Progress::Ended,
        })
    }

    async fn update(&self, client: &Client, machine: &Resource<Self>, _: &Diff) -> Result<Updated<Self>> {
        let body = json!({"settings": machine.parameters});
        let job: Option<Job> = client.send(Method::PUT, &["machines", &machine.external_name], body).await?;
        Ok(Updated::pending(job.context("the machine is gone")?.id))
    }

    async fn delete(&self, client: &Client, machine: &Resource<Self>) -> Result<()> {
        self.delete_and_confirm(client, machine).await.map(drop)
    }

    async fn delete_and_confirm(&self, client: &Client, machine: &Resource<Self>) -> Result<Deleted> {
        let job: Option<Job> = client.send(Method::DELETE, &["machines", &machine.external_name], Value::Null).await?;
        Ok(job.map_or(Deleted::NotFound, |job| Deleted::pending(job.id)))
    }

    async fn find(&self, client: &Client, _: &Resource<Self>, _: &Search) -> Result<Findings> {
        client.marked("machines").await
    }

    async fn unmark(&self, client: &Client, machine: &Resource<Self>) -> Result<()> {
        client.unmark("machines", &machine.external_name).await
    }
}
