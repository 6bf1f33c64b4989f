//! The project-runner provider with one deliberate flaw, named by `FLAW`, for the conformance suite to catch.

use std::process::ExitCode;

use anyhow::Result;
use connector_project::ProjectRunners;
use gitlab_config::{Client, GitLab};
use longeron::{
    Connector, Created, Diff, ErrorClass, Findings, Issued, ManagedKind, Marker, Observed, Provider, Resource, Search,
    Updated, async_trait,
};

type Kind = <ProjectRunners as Connector>::Kind;

struct Careless {
    flaw: String,
    inner: ProjectRunners,
}

#[async_trait]
impl Connector for Careless {
    type Kind = Kind;
    type Client = Client;

    async fn observe(&self, client: &Client, resource: &Resource<Kind>) -> Result<Option<Observed<Kind>>> {
        let Some(mut observed) = self.inner.observe(client, resource).await? else { return Ok(None) };
        match self.flaw.as_str() {
            // Reports the published token as current without asking GitLab.
            "unchecked-token" => observed.token_is_current = Some(true),
            // Compares in a way that no update can satisfy.
            "endless-diff" => observed.diff = Diff::new().compare("tagList", Some("a,b"), "b,a"),
            // Compares nothing.
            "no-diff" => observed.diff = Diff::new(),
            _ => {}
        }
        Ok(Some(observed))
    }

    async fn create(&self, client: &Client, resource: &Resource<Kind>, marker: &Marker) -> Result<Created<Kind>> {
        let created = self.inner.create(client, resource, marker).await;
        match (self.flaw.as_str(), created) {
            // Takes every error to mean that nothing happened.
            ("errors-as-rejections", Err(error)) => Err(ErrorClass::Rejected.wrap(error)),
            ("logs-token", Ok(created)) => {
                eprintln!("got {}", String::from_utf8_lossy(created.details.get("token").unwrap_or_default()));
                Ok(created)
            }
            (_, created) => created,
        }
    }

    async fn update(&self, client: &Client, resource: &Resource<Kind>, diff: &Diff) -> Result<Updated<Kind>> {
        self.inner.update(client, resource, diff).await
    }

    async fn delete(&self, client: &Client, resource: &Resource<Kind>) -> Result<()> {
        self.inner.delete(client, resource).await
    }

    fn placement(&self, parameters: &<Kind as ManagedKind>::Parameters) -> String {
        self.inner.placement(parameters)
    }

    async fn find(&self, client: &Client, resource: &Resource<Kind>, search: &Search) -> Result<Findings> {
        self.inner.find(client, resource, search).await
    }

    async fn unmark(&self, client: &Client, resource: &Resource<Kind>) -> Result<()> {
        self.inner.unmark(client, resource).await
    }

    async fn reissue(&self, client: &Client, resource: &Resource<Kind>) -> Result<Issued> {
        self.inner.reissue(client, resource).await
    }
}

fn main() -> ExitCode {
    let careless = Careless { flaw: std::env::var("FLAW").unwrap_or_default(), inner: ProjectRunners::default() };
    Provider::new("gitlab", "crossplane.io", GitLab::default()).serve(careless).main()
}
