//! The provider with one flaw, which the variable `FLAW` names. The tests require the conformance suite to catch each.

use std::process::ExitCode;

use anyhow::{Context, Result};
use longeron::{
    Connector, Created, Diff, Findings, Marker, Observed, Operation, Progress, Provider, Resource, Search, Source,
    Updated, async_trait,
};
use provider_cloud::{ApiKey, Bucket, Client, Cloud, Machine};
use reqwest::Method;
use serde_json::{Value, json};

fn has(flaw: &str) -> bool {
    std::env::var("FLAW").is_ok_and(|it| it == flaw)
}

struct Careless<C>(C);

#[async_trait]
impl<C: Connector<Client = Client>> Connector for Careless<C> {
    type Kind = C::Kind;
    type Client = Client;

    fn external_name(&self, resource: &Resource<C::Kind>) -> Option<String> {
        self.0.external_name(resource).filter(|_| !has("overwrites-a-stranger"))
    }

    fn sources(&self, resource: &Resource<C::Kind>) -> Vec<Source> {
        self.0.sources(resource)
    }

    async fn observe(&self, client: &Client, resource: &Resource<C::Kind>) -> Result<Option<Observed<C::Kind>>> {
        if has("needs-its-source") {
            self.0.sources(resource).iter().try_for_each(|source| resource.inputs.text(source).map(drop))?;
        }
        let observed = self.0.observe(client, resource).await?;
        Ok(observed.map(|it| if has("ignores-its-source") { it.with_diff(Diff::new()) } else { it }))
    }

    async fn create(&self, client: &Client, resource: &Resource<C::Kind>, marker: &Marker) -> Result<Created<C::Kind>> {
        if has("overwrites-a-stranger") {
            client.send::<Value>(Method::PUT, &["buckets", &resource.name], json!({"password": "mine"})).await?;
            return Ok(Created::new(&resource.name));
        }
        if has("does-not-wait") {
            let body = json!({"settings": resource.parameters, "note": marker.to_string()});
            let job: Value = client.send(Method::POST, &["machines"], body).await?.context("no job")?;
            return Ok(Created::new(job["making"].as_str().context("no ID")?));
        }
        self.0.create(client, resource, marker).await
    }

    async fn create_successor(
        &self,
        client: &Client,
        old: &Resource<C::Kind>,
        marker: &Marker,
    ) -> Result<Created<C::Kind>> {
        let unmarked = Marker::new("nobody", longeron::Time::UNIX_EPOCH);
        self.0.create(client, old, if has("unmarked-successor") { &unmarked } else { marker }).await
    }

    async fn progress(
        &self,
        client: &Client,
        resource: &Resource<C::Kind>,
        operation: &Operation,
    ) -> Result<Progress<C::Kind>> {
        self.0.progress(client, resource, operation).await
    }

    async fn update(&self, client: &Client, resource: &Resource<C::Kind>, diff: &Diff) -> Result<Updated<C::Kind>> {
        self.0.update(client, resource, diff).await
    }

    async fn delete(&self, client: &Client, resource: &Resource<C::Kind>) -> Result<()> {
        self.0.delete(client, resource).await
    }

    async fn find(&self, client: &Client, resource: &Resource<C::Kind>, search: &Search) -> Result<Findings> {
        self.0.find(client, resource, search).await
    }

    async fn unmark(&self, client: &Client, resource: &Resource<C::Kind>) -> Result<()> {
        self.0.unmark(client, resource).await
    }
}

fn main() -> ExitCode {
    Provider::new("cloud", "example.org", Cloud)
        .serve(Careless(ApiKey))
        .serve(Careless(Bucket))
        .serve(Careless(Machine))
        .main()
}
