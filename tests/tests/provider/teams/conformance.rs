//! The conformance stories, for each kind that a team has.
//!
//! A kind runs the same code at each level. So one level has every story, and the others have those whose requests
//! differ most: the create, and the restore with its deletion.

use std::{collections::BTreeMap, process::Command};

use anyhow::{Context, Result, ensure};
use longeron::async_trait;
use longeron_testkit::conformance::{
    External, Service, Site,
    Story::{self, ChangeSource, Create, Delete, NameTaken, Recreate, Restore, Successor, Update},
    Suite,
};
use longeron_tests::provider_binary;
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, Owner, Role, Sim};

use crate::conformance::lock_machine;

/// The ID of the user whom the `Member` is for.
const ALICE: u64 = 2;

struct GitLab {
    sim: Sim,
    kind: &'static str,
    /// `groups`, `projects` or `instance`.
    level: &'static str,
}

impl GitLab {
    /// Where GitLab lists the things, under `/api/v4`. Only the object under test puts anything in the group 2.
    fn list(&self) -> String {
        let owner = if self.level == "instance" { "/admin/ci".into() } else { format!("/{}/2", self.level) };
        match self.kind {
            "Group" => "/groups/2/subgroups".into(),
            "Project" => "/groups/2/projects".into(),
            "Member" => format!("{owner}/members"),
            "Variable" => format!("{owner}/variables"),
            "AccessToken" => format!("{owner}/access_tokens?state=active"),
            _ => format!("{owner}/deploy_tokens"),
        }
    }

    fn rows(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.sim.call("GET", &self.list(), Value::Null)?)?)
    }
}

#[async_trait]
impl Service for GitLab {
    fn external(&self) -> Result<External> {
        External::http(&self.sim.url(), |method, _| method != "GET")
    }

    fn prerequisites(&self, site: &Site) -> Vec<Value> {
        let metadata = json!({"name": "credential", "namespace": site.namespace});
        let credentials = json!({"source": "Secret", "secretRef": {"name": "credential", "namespace": site.namespace, "key": "token"}});
        vec![
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": ADMIN_TOKEN}}),
            json!({
                "apiVersion": format!("gitlab.m.{}/v1beta1", site.domain),
                "kind": "ProviderConfig",
                "metadata": {"name": "a", "namespace": site.namespace},
                "spec": {"baseURL": site.url, "credentials": credentials},
            }),
        ]
    }

    fn resource(&self, site: &Site) -> Value {
        let mut parameters = match self.kind {
            "Group" => json!({"path": "a", "parentId": 2, "description": "ours", "permanentlyRemove": true}),
            "Project" => json!({"path": "a", "namespaceId": 2, "description": "ours", "permanentlyRemove": true}),
            "Member" => json!({"userName": "alice", "accessLevel": 30}),
            "Variable" => json!({"key": "KEY", "description": "ours", "valueSecretRef": {"name": "value", "key": "k"}}),
            "AccessToken" => json!({"name": "bot", "scopes": ["read_api"], "renewalPeriodDays": 30}),
            _ => json!({"scopes": ["read_registry"]}),
        };
        match (self.kind, self.level) {
            ("Group" | "Project", _) | (_, "instance") => {}
            (_, "groups") => parameters["groupId"] = json!(2),
            ("AccessToken", _) => parameters["projectId"] = json!("2"),
            _ => parameters["projectId"] = json!(2),
        }
        let mut spec = json!({"forProvider": parameters, "providerConfigRef": {"kind": "ProviderConfig", "name": "a"}});
        if !matches!(self.kind, "Member" | "Variable") {
            spec["writeConnectionSecretToRef"] = json!({"name": "details"});
        }
        json!({
            "apiVersion": format!("{}.gitlab.m.{}/v1alpha1", self.level, site.domain),
            "kind": self.kind,
            "metadata": {"name": "a", "namespace": site.namespace},
            "spec": spec,
        })
    }

    fn edit(&self) -> Value {
        super::spec(if self.kind == "Member" { json!({"accessLevel": 40}) } else { json!({"description": "edited"}) })
    }

    async fn things(&self) -> Result<Vec<Value>> {
        // A token keeps its marker, which differs between runs.
        let fields: &[&str] =
            if self.kind.ends_with("Token") { &["scopes"] } else { &["description", "access_level", "value"] };
        Ok(self.rows()?.iter().map(|row| fields.iter().map(|field| row[field].clone()).collect()).collect())
    }

    async fn delete_things(&self) -> Result<()> {
        for row in self.rows()? {
            let id = row["id"].as_u64().unwrap_or_default();
            let list = self.list().replace("?state=active", "");
            match self.kind {
                "Group" => self.sim.delete_group(id),
                "Project" => self.sim.delete_project(id),
                "Variable" => drop(self.sim.call("DELETE", &format!("{list}/KEY"), Value::Null)?),
                _ => drop(self.sim.call("DELETE", &format!("{list}/{id}"), Value::Null)?),
            }
        }
        Ok(())
    }

    async fn verify(&self, details: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        let text = |key| anyhow::Ok(str::from_utf8(details.get(key).with_context(|| format!("there is no {key}"))?)?);
        match self.kind {
            "Group" | "Project" => {
                let path = format!("/{}/{}", self.level, self.rows()?.first().context("there is none")?["id"]);
                ensure!(
                    self.sim.call("GET", &path, Value::Null)?["runners_token"] == text("runnersToken")?,
                    "it is another's"
                );
            }
            "Member" | "Variable" => ensure!(details.is_empty(), "there are connection details"),
            _ => {
                let secret = text("token")?;
                let token = self
                    .sim
                    .live_tokens()
                    .into_iter()
                    .find(|it| it.secret == secret)
                    .context("GitLab refuses the token")?;
                ensure!(
                    token.bot.is_some() || token.detail.as_deref() == Some(text("username")?),
                    "the username is another's"
                );
            }
        }
        Ok(())
    }

    async fn take_name(&self, _: &Site) -> Result<()> {
        match self.kind {
            "Group" => drop(self.sim.add_group("acme/team/a")),
            "Project" => drop(self.sim.add_project("acme/team/a")),
            "Member" => self.sim.grant(ALICE, Owner::Group(2), Role::Guest),
            _ => drop(self.sim.call("POST", &self.list(), json!({"key": "KEY", "value": "theirs"}))?),
        }
        Ok(())
    }

    fn source(&self, site: &Site, is_changed: bool) -> Option<Value> {
        let (metadata, value) = (
            json!({"name": "value", "namespace": site.namespace}),
            if is_changed { "second-value" } else { "first-value" },
        );
        (self.kind == "Variable")
            .then(|| json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"k": value}}))
    }

    fn has_successors(&self) -> bool {
        self.kind.ends_with("Token")
    }

    fn secrets(&self) -> Vec<String> {
        ["glpat-", "gldt-", "simulated-registration-token"].map(Into::into).into()
    }
}

async fn conforms(kind: &'static str, level: &'static str, stories: &[Story]) -> Result<()> {
    let (_guard, binary) = (lock_machine().await, provider_binary()?);
    let suite = Suite::new(move || {
        let mut command = Command::new(&binary);
        command.env("PROVIDER_GITLAB_KINDS", format!("{kind}.{level}"));
        command
    });
    let start = async || {
        let sim = Sim::start().await?;
        let ids = [sim.add_user("alice"), sim.add_group("acme/team"), sim.add_project("acme/second")];
        ensure!(ids == [ALICE, 2, 2], "the simulator has other IDs: {ids:?}");
        Ok(GitLab { sim, kind, level })
    };
    let report = suite.stories(stories).run(start).await?;
    println!("{kind}.{level}\n{report}");
    ensure!(report.restores > 0, "no restore ran");
    Ok(())
}

macro_rules! stories {
    ($($test:ident: $kind:literal in $level:literal, $stories:expr;)*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $test() -> Result<()> {
            conforms($kind, $level, &$stories).await
        }
    )*};
}

stories! {
    a_project_survives_every_fault: "Project" in "projects", [Create, Update, Recreate, Delete, NameTaken];
    a_group_survives_every_fault: "Group" in "groups", [Create, Delete];
    a_group_member_survives_every_fault: "Member" in "groups", [Create, Update, Recreate, Delete, NameTaken];
    a_project_member_survives_every_fault: "Member" in "projects", [Create, Restore];
    a_project_variable_survives_every_fault: "Variable" in "projects", [Create, ChangeSource, Recreate, Delete, NameTaken];
    a_group_variable_survives_every_fault: "Variable" in "groups", [Create, Restore];
    an_instance_variable_survives_every_fault: "Variable" in "instance", [Create, Restore];
    a_group_access_token_survives_every_fault: "AccessToken" in "groups", [Create, Successor, Recreate, Delete];
    a_project_access_token_survives_every_fault: "AccessToken" in "projects", [Create, Restore];
    a_project_deploy_token_survives_every_fault: "DeployToken" in "projects", [Create, Successor, Delete];
    a_group_deploy_token_survives_every_fault: "DeployToken" in "groups", [Create, Restore];
}
