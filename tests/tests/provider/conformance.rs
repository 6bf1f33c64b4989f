//! The conformance suite on the real provider, and on careless ones to show that it can fail.

use std::{collections::BTreeMap, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron::async_trait;
use longeron_testkit::conformance::{External, Service, Site, Story, Suite};
use longeron_tests::{Kind, Owner, provider_binary};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, GROUP_ID, PROJECT_ID, Sim};
use tokio::sync::{Mutex, MutexGuard};

/// Makes full runs take turns, since each keeps a small machine busy. Sampled runs mostly wait, so they overlap.
pub(crate) async fn lock_machine() -> Option<MutexGuard<'static, ()>> {
    static MACHINE: Mutex<()> = Mutex::const_new(());
    if std::env::var_os("LONGERON_FAULT_SAMPLE").is_some() { None } else { Some(MACHINE.lock().await) }
}

struct GitLab(Sim, Kind);

impl GitLab {
    async fn start(kind: Kind) -> Result<Self> {
        let sim = Sim::start().await?;
        sim.set_token_lifetime(Some(Duration::from_secs(3600)));
        Ok(Self(sim, kind))
    }

    fn group(&self, site: &Site) -> String {
        format!("gitlab{}.{}", if self.1.namespaced { ".m" } else { "" }, site.domain)
    }

    fn metadata(&self, site: &Site) -> Value {
        if self.1.namespaced { json!({"name": "a", "namespace": site.namespace}) } else { json!({"name": "a"}) }
    }
}

#[async_trait]
impl Service for GitLab {
    fn external(&self) -> Result<External> {
        External::http(&self.0.url(), |method, path| method != "GET" && !path.ends_with("/graphql"))
    }

    fn prerequisites(&self, site: &Site) -> Vec<Value> {
        let metadata = json!({"name": "credential", "namespace": site.namespace});
        let selector = json!({"name": "credential", "namespace": site.namespace, "key": "token"});
        vec![
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": ADMIN_TOKEN}}),
            json!({
                "apiVersion": format!("{}/v1beta1", self.group(site)),
                "kind": "ProviderConfig",
                "metadata": self.metadata(site),
                "spec": {"baseURL": site.url, "credentials": {"source": "Secret", "secretRef": selector}},
            }),
        ]
    }

    fn resource(&self, site: &Site) -> Value {
        let (prefix, mut parameters) = match self.1.owner {
            Owner::Project => ("projects", json!({"projectId": PROJECT_ID})),
            Owner::Group => ("groups", json!({"groupId": GROUP_ID})),
            Owner::Instance => ("instance", json!({})),
        };
        (parameters["tagList"], parameters["maintenanceNote"]) = (json!(["a"]), json!("ours"));
        let (config, secret) = match self.1.namespaced {
            true => (json!({"kind": "ProviderConfig", "name": "a"}), json!({"name": "token"})),
            false => (json!({"name": "a"}), json!({"name": "token", "namespace": site.namespace})),
        };
        json!({
            "apiVersion": format!("{prefix}.{}/v1alpha1", self.group(site)),
            "kind": "Runner",
            "metadata": self.metadata(site),
            "spec": {"forProvider": parameters, "providerConfigRef": config, "writeConnectionSecretToRef": secret},
        })
    }

    fn edit(&self) -> Value {
        json!({"spec": {"forProvider": {"tagList": ["b"]}}})
    }

    async fn things(&self) -> Result<Vec<Value>> {
        Ok(self.0.runners().iter().map(|runner| json!([runner.tags, runner.maintenance_note])).collect())
    }

    async fn delete_things(&self) -> Result<()> {
        self.0.runners().iter().for_each(|runner| _ = self.0.delete_runner(runner.id));
        Ok(())
    }

    async fn verify(&self, details: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        for key in ["token", "runner-token"] {
            let token = str::from_utf8(details.get(key).with_context(|| format!("there is no {key}"))?)?;
            ensure!(self.0.accepts(token).is_some(), "GitLab does not accept the {key}");
        }
        Ok(())
    }

    fn secrets(&self) -> Vec<String> {
        self.0.runners().into_iter().map(|it| it.token).chain(["glrt-", ADMIN_TOKEN].map(Into::into)).collect()
    }
}

/// `documented` is the number of fault points that `docs/guarantees.md` claims.
async fn conforms(kind: Kind, stories: Option<&[Story]>, documented: usize) -> Result<()> {
    let (_guard, binary) = (lock_machine().await, provider_binary()?);
    let suite = Suite::new(move || {
        let mut command = Command::new(&binary);
        command.env("PROVIDER_GITLAB_KINDS", "Runner");
        command
    });
    let suite = if let Some(stories) = stories { suite.stories(stories) } else { suite };
    let report = suite.run(async || GitLab::start(kind).await).await?;
    println!("{kind:?}\n{report}");
    report.expect_fault_points(documented)?;
    let total = if stories.is_none_or(|it| it.contains(&Story::Restore)) { 10 } else { 0 };
    let expected = if report.seed.is_some() { total.min(2) } else { total };
    ensure!((report.restores, report.total_restores) == (expected, total), "the wrong number of restores ran");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_namespaced_project_runner_survives_every_fault() -> Result<()> {
    conforms(Kind::PROJECT, None, 205).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_scoped_group_runner_survives_a_restore() -> Result<()> {
    conforms(Kind { owner: Owner::Group, namespaced: false }, Some(&[Story::Restore]), 0).await
}

// Project, group and instance runners differ only in the create call and in the search for a lost create.
#[tokio::test(flavor = "multi_thread")]
async fn the_create_of_a_cluster_scoped_group_runner_survives_every_fault() -> Result<()> {
    conforms(Kind { owner: Owner::Group, namespaced: false }, Some(&[Story::Create]), 68).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_create_of_an_instance_runner_survives_every_fault() -> Result<()> {
    conforms(Kind { owner: Owner::Instance, namespaced: true }, Some(&[Story::Create]), 62).await
}

#[tokio::test(flavor = "multi_thread")]
async fn careless_connectors_are_caught() -> Result<()> {
    let _guard = lock_machine().await;
    let cases = [
        ("errors-as-rejections", Story::Create, Some("POST /api/v4/user/runners"), "there are 2 external resources"),
        (
            "unchecked-token",
            Story::Rotate,
            Some("reset_authentication_token lands late"),
            "GitLab does not accept the token",
        ),
        ("no-diff", Story::Update, None, "the edit changed nothing outside"),
        ("logs-token", Story::Create, None, "a secret shows in the provider's log"),
        ("endless-diff", Story::Create, None, "the provider keeps writing"),
    ];
    let checks = cases.map(async |(flaw, story, fault, finding)| {
        let suite = Suite::new(move || {
            let mut command = Command::new(env!("CARGO_BIN_EXE_careless-provider"));
            command.env("FLAW", flaw);
            command
        });
        let suite = suite.stories(&[story]).patience(Duration::from_secs(15));
        // Naming the fault makes it run whatever a sample would have chosen.
        let suite = if let Some(fault) = fault { suite.only(fault) } else { suite };
        let result = suite.run(async || GitLab::start(Kind::PROJECT).await).await;
        let error = result.err().with_context(|| format!("the {flaw} connector passed"))?;
        let fails_there = error.to_string().contains(fault.unwrap_or("with no fault"));
        ensure!(fails_there && format!("{error:#}").contains(finding), "{flaw}: {error:#}");
        Ok(())
    });
    try_join_all(checks).await.map(drop)
}
