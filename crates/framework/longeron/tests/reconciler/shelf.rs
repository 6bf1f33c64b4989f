//! A provider of named jars on a shelf in memory, run in the test's own process.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use longeron::*;
use longeron_testkit::{Cluster, eventually, that};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Jar {
    /// `explosive` makes the connector panic. A create gets no answer if it is `slow` or `lost`, and takes effect if it
    /// is `slow`. With `late`, someone else is quicker. A jar that is `signed` is known to be someone else's.
    pub(crate) label: Option<String>,
    pub(crate) grams: Option<u32>,
    /// The schema admits text that does not decode.
    pub(crate) lid: Option<std::net::IpAddr>,
}

impl ManagedKind for Jar {
    type Parameters = Self;
    type State = Self;
    const KIND: &str = "Jar";
    const PLURAL: &str = "jars";
    const DESCRIPTION: &str = "A jar.";
}

impl Jar {
    pub(crate) fn labelled(label: &str) -> Self {
        Self { label: Some(label.into()), ..Self::default() }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Config {}

#[derive(Clone, Default)]
pub(crate) struct Shelf(pub(crate) Arc<Mutex<BTreeMap<String, Jar>>>);

#[async_trait]
impl Connect for Shelf {
    type Config = Config;
    type Client = Self;

    fn sources(&self, _: &Config) -> Result<Vec<Source>> {
        Ok(Vec::new())
    }

    async fn connect(&self, _: &Config, _: &Inputs) -> Result<Self> {
        Ok(self.clone())
    }
}

#[async_trait]
impl Connector for Jar {
    type Kind = Self;
    type Client = Shelf;

    fn external_name(&self, jar: &Resource<Self>) -> Option<String> {
        Some(jar.name.clone())
    }

    async fn observe(&self, shelf: &Shelf, jar: &Resource<Self>) -> Result<Option<Observed<Self>>> {
        assert_ne!(jar.parameters.label.as_deref(), Some("explosive"));
        Ok(shelf.0.lock().get(&jar.external_name).map(|found| {
            let diff =
                Diff::new().compare("label", jar.parameters.label.as_ref().map(Some).as_ref(), &found.label.as_ref());
            let details = ConnectionDetails::new().with("label", found.label.clone().unwrap_or_default());
            let mut observed = Observed::new(found.clone()).with_diff(diff).with_details(details);
            observed.defaults = Some(found.clone());
            if found.label.as_deref() == Some("signed") {
                observed.creator = Creator::SomeoneElse;
            }
            observed
        }))
    }

    async fn create(&self, shelf: &Shelf, jar: &Resource<Self>, _: &Marker) -> Result<Created<Self>> {
        let filled = Self { grams: jar.parameters.grams.or(Some(500)), ..jar.parameters.clone() };
        let put = |filled| _ = shelf.0.lock().insert(jar.external_name.clone(), filled);
        match jar.parameters.label.as_deref() {
            Some("lost") => bail!("no answer"),
            Some("slow") => {
                put(filled);
                bail!("no answer")
            }
            Some("late") => {
                put(Self::labelled("theirs"));
                return Err(ErrorClass::Rejected.wrap(anyhow::anyhow!("it already exists")));
            }
            _ => put(filled),
        }
        Ok(Created::new(&jar.external_name).with_details(ConnectionDetails::new().with("seal", "shown once")))
    }

    async fn update(&self, shelf: &Shelf, jar: &Resource<Self>, _: &Diff) -> Result<Updated<Self>> {
        shelf.0.lock().entry(jar.external_name.clone()).and_modify(|it| it.label.clone_from(&jar.parameters.label));
        Ok(Updated::default())
    }

    async fn delete(&self, shelf: &Shelf, jar: &Resource<Self>) -> Result<()> {
        shelf.0.lock().remove(&jar.external_name);
        Ok(())
    }
}

/// The provider, running under Crossplane's role and an API domain of its own.
pub(crate) struct Pantry {
    pub(crate) cluster: &'static Cluster,
    pub(crate) shelf: Shelf,
    pub(crate) api: String,
    _task: AbortOnDropHandle<Result<()>>,
}

impl Pantry {
    pub(crate) async fn open(name: &str) -> Result<Self> {
        let (cluster, shelf, mut options) = (Cluster::shared().await?, Shelf::default(), Options::default());
        (options.api_domain, options.metrics_bind_address) = (Some(format!("{name}.test")), None);
        (options.poll, options.retry) = (Duration::from_millis(300), Duration::from_millis(50));
        (options.creation_grace, options.search_window) = (Duration::from_secs(1), Duration::from_secs(1));
        let provider = Provider::new("shelf", "example.org", shelf.clone()).cluster_scoped_only().serve(Jar::default());
        let crds = provider.crds(&options)?;
        cluster.install_crds(&crds).await?;
        let client = cluster.provider_identity(name, &crds).await?.client()?;
        let task = AbortOnDropHandle::new(tokio::spawn(provider.run(client, options, std::future::pending())));
        let pantry = Self { cluster, shelf, api: format!("shelf.{name}.test/v1alpha1"), _task: task };
        pantry.apply("ProviderConfig", "default", json!({})).await?;
        Ok(pantry)
    }

    pub(crate) async fn apply(&self, kind: &str, name: &str, spec: Value) -> Result<()> {
        let object = json!({"apiVersion": self.api, "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.cluster.apply(&object.to_string()).await
    }

    pub(crate) async fn annotate(&self, name: &str, annotations: Value) -> Result<()> {
        let patch = json!({"metadata": {"annotations": annotations}});
        self.cluster.patch(&self.api, "Jar", None, name, patch).await.map(drop)
    }

    /// Deletes the jar's object, and waits until it is gone.
    pub(crate) async fn delete(&self, name: &str) -> Result<()> {
        self.cluster.remove(&self.api, "Jar", None, name).await?;
        eventually("it is gone", async || that(self.cluster.get(&self.api, "Jar", None, name).await?.is_none())).await
    }

    /// Waits until the jar's `Synced` condition is false and has `text` in its message.
    pub(crate) async fn refuses(&self, name: &str, text: &str) -> Result<()> {
        eventually(&format!("{name} says {text:?}"), async || {
            let (_, why) = self.condition(name, "Synced", "False").await?;
            ensure!(why.contains(text), "{why}");
            Ok(())
        })
        .await
    }

    /// Waits until the jar's condition has this status for its current generation, and returns the jar and the message.
    pub(crate) async fn condition(&self, name: &str, type_: &str, status: &str) -> Result<(Value, String)> {
        eventually(&format!("{name} has {type_}={status}"), async || {
            let jar = self.cluster.get(&self.api, "Jar", None, name).await?.context("it does not exist")?;
            let mut conditions = jar["status"]["conditions"].as_array().into_iter().flatten();
            let found = conditions.find(|it| it["type"] == type_).context("no such condition")?;
            ensure!(
                found["status"] == status && found["observedGeneration"] == jar["metadata"]["generation"],
                "{found}"
            );
            Ok((jar.clone(), found["message"].as_str().unwrap_or_default().into()))
        })
        .await
    }
}
