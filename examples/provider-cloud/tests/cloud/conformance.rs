//! The conformance stories, and the careless connectors that they catch.

use std::{collections::BTreeMap, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron::async_trait;
use longeron_testkit::conformance::{External, Service, Site, Story, Suite};
use serde_json::{Value, json};

use crate::stand_in::{KEY_PREFIX, StandIn, config, object, secret};

struct Cloud {
    kind: &'static str,
    stand_in: StandIn,
}

#[async_trait]
impl Service for Cloud {
    fn external(&self) -> Result<External> {
        External::http(&self.stand_in.url, |method, _| method != "GET")
    }

    fn prerequisites(&self, site: &Site) -> Vec<Value> {
        config(&site.domain, &site.namespace, &site.url)
    }

    fn resource(&self, site: &Site) -> Value {
        let parameters = match self.kind {
            "Machine" => json!({"cores": 2, "image": "debian"}),
            "Bucket" => json!({"passwordSecretRef": {"name": "password", "key": "value"}}),
            _ => json!({}),
        };
        object(&site.domain, &site.namespace, self.kind, "thing", parameters)
    }

    fn source(&self, site: &Site, is_changed: bool) -> Option<Value> {
        Some(secret(&site.namespace, "password", if is_changed { "the-second-password" } else { "the-first-password" }))
    }

    fn edit(&self) -> Value {
        json!({"spec": {"forProvider": {"cores": 4}}})
    }

    async fn things(&self) -> Result<Vec<Value>> {
        Ok(self.stand_in.data().things.values().map(|it| json!([it["settings"], it["password"], it["note"]])).collect())
    }

    async fn delete_things(&self) -> Result<()> {
        self.stand_in.data().things.clear();
        Ok(())
    }

    async fn take_name(&self, _: &Site) -> Result<()> {
        let bucket = json!({"url": "https://thing.test", "isFull": false, "password": "theirs"});
        self.stand_in.data().things.insert(("buckets".into(), "thing".into()), bucket);
        Ok(())
    }

    async fn slow_down(&self, duration: Duration) -> Result<()> {
        self.stand_in.data().delay = duration;
        Ok(())
    }

    async fn verify(&self, details: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        let Some(key) = details.get("key").map(|key| String::from_utf8_lossy(key)) else {
            ensure!(self.kind != "ApiKey", "there is no key");
            return Ok(());
        };
        ensure!(self.stand_in.all("keys").iter().any(|it| it["secret"] == *key), "the cloud does not know the key");
        Ok(())
    }

    fn secrets(&self) -> Vec<String> {
        vec!["the-cloud-token".into(), KEY_PREFIX.into()]
    }
}

async fn run(suite: Suite, kind: &'static str) -> Result<()> {
    let report = suite.run(async || Ok(Cloud { kind, stand_in: StandIn::start().await? })).await?;
    println!("{kind}\n{report}");
    Ok(())
}

fn suite(stories: &[Story]) -> Suite {
    Suite::new(|| Command::new(env!("CARGO_BIN_EXE_provider-cloud"))).stories(stories)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_machine_survives_every_fault_in_slow_operations() -> Result<()> {
    run(suite(&[Story::SlowCreate, Story::SlowUpdate, Story::SlowDelete]), "Machine").await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_survives_every_fault_in_its_succession() -> Result<()> {
    run(suite(&[Story::Create, Story::Successor, Story::Restore]), "ApiKey").await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bucket_spares_a_stranger_s_and_follows_its_password() -> Result<()> {
    run(suite(&[Story::NameTaken, Story::ChangeSource]), "Bucket").await
}

#[tokio::test(flavor = "multi_thread")]
async fn careless_connectors_are_caught() -> Result<()> {
    let cases = [
        ("overwrites-a-stranger", "Bucket", Story::NameTaken, None, "it is not refused"),
        ("ignores-its-source", "Bucket", Story::ChangeSource, None, "the new value changed nothing outside"),
        ("needs-its-source", "Bucket", Story::ChangeSource, None, "the deletion needs the Secret"),
        ("does-not-wait", "Machine", Story::SlowCreate, None, "POST /machines #2"),
        (
            "unmarked-successor",
            "ApiKey",
            Story::Successor,
            Some("the reply to POST /keys is lost"),
            "2 external resources",
        ),
    ];
    let checks = cases.map(async |(flaw, kind, story, fault, finding)| {
        let suite = Suite::new(move || {
            let mut command = Command::new(env!("CARGO_BIN_EXE_careless-cloud"));
            command.env("FLAW", flaw);
            command
        });
        let suite = suite.stories(&[story]).patience(Duration::from_secs(25));
        let result = run(if let Some(fault) = fault { suite.only(fault) } else { suite }, kind).await;
        let error = format!("{:#}", result.err().with_context(|| format!("the connector that {flaw} passed"))?);
        ensure!(error.contains(fault.unwrap_or("with no fault")) && error.contains(finding), "{flaw}: {error}");
        Ok(())
    });
    try_join_all(checks).await.map(drop)
}
