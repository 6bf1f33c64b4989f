//! A Crossplane provider for a link shortener.

use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use longeron::{
    Connect, ConnectionDetails, Connector, Created, Credentials, Diff, ErrorClass, Inputs, ManagedKind, Marker,
    Observed, Provider, Resource, Source, Updated, async_trait,
};
use reqwest::{Method, Response, StatusCode, Url, redirect::Policy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Target {
    /// Where the link leads.
    url: String,
}

struct Link;

impl ManagedKind for Link {
    type Parameters = Target;
    type State = Target;

    const KIND: &str = "Link";
    const PLURAL: &str = "links";
    const DESCRIPTION: &str = "A short link.";
}

#[derive(Deserialize, JsonSchema)]
struct Config {
    /// The service's address, such as `https://links.example.org`.
    endpoint: String,
    /// Its API token.
    credentials: Credentials,
}

struct Client {
    http: reqwest::Client,
    endpoint: Url,
    token: String,
}

struct Shortener;

#[async_trait]
impl Connect for Shortener {
    type Config = Config;
    type Client = Client;

    fn sources(&self, config: &Config) -> Result<Vec<Source>> {
        Ok(vec![config.credentials.required()?])
    }

    async fn connect(&self, config: &Config, inputs: &Inputs) -> Result<Client> {
        let endpoint = config.endpoint.parse().map_err(|why| anyhow!("spec.endpoint is not a URL: {why}"))?;
        let token = inputs.text(&config.credentials.required()?)?.into();
        Ok(Client { http: reqwest::Client::builder().redirect(Policy::none()).build()?, endpoint, token })
    }

    fn server(&self, client: &Client) -> String {
        client.endpoint.origin().ascii_serialization()
    }
}

impl Client {
    /// `None` if there is no such link.
    async fn send(&self, method: Method, link: &Resource<Link>) -> Result<Option<Response>> {
        let mut request = self.http.request(method.clone(), self.url("/api/links", link)?).bearer_auth(&self.token);
        if method == Method::PUT {
            request = request.json(&link.parameters);
        }
        let response = request.send().await?;
        match response.status() {
            status if status.is_success() => Ok(Some(response)),
            StatusCode::NOT_FOUND if method != Method::PUT => Ok(None),
            // A refusal changed nothing. After any other failure there is no telling, which is the default.
            status if status.is_client_error() => Err(ErrorClass::Rejected.wrap(anyhow!("the service said {status}"))),
            status => Err(anyhow!("the service failed with {status}")),
        }
    }

    fn url(&self, prefix: &str, link: &Resource<Link>) -> Result<Url> {
        // Users can set the external name to anything.
        let is_plain = link.external_name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(is_plain, "crossplane.io/external-name may hold only letters, digits and dashes");
        Ok(self.endpoint.join(&format!("{prefix}/{}", link.external_name))?)
    }
}

#[async_trait]
impl Connector for Link {
    type Kind = Self;
    type Client = Client;

    fn external_name(&self, link: &Resource<Self>) -> Option<String> {
        Some(link.uid.clone())
    }

    async fn observe(&self, client: &Client, link: &Resource<Self>) -> Result<Option<Observed<Self>>> {
        let Some(response) = client.send(Method::GET, link).await? else { return Ok(None) };
        let target: Target = response.json().await?;
        let diff = Diff::new().compare("url", Some(&link.parameters.url), &target.url);
        let details = ConnectionDetails::new().with("url", client.url("/go", link)?.as_str());
        Ok(Some(Observed::new(target).with_diff(diff).with_details(details)))
    }

    async fn create(&self, client: &Client, link: &Resource<Self>, _: &Marker) -> Result<Created<Self>> {
        client.send(Method::PUT, link).await?;
        Ok(Created::new(&link.external_name))
    }

    async fn update(&self, client: &Client, link: &Resource<Self>, _: &Diff) -> Result<Updated<Self>> {
        client.send(Method::PUT, link).await?;
        Ok(Updated::default())
    }

    async fn delete(&self, client: &Client, link: &Resource<Self>) -> Result<()> {
        client.send(Method::DELETE, link).await.map(drop)
    }
}

fn main() -> ExitCode {
    Provider::new("links", "example.org", Shortener).serve(Link).main()
}
