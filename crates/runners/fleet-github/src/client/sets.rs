//! Runner groups, scale sets, and the runners in them.

use longeron_core::{Time, wire::parse_time};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Client, Exception, List, Repeat, Result};

pub(super) const SETS: &str = "_apis/runtime/runnerscalesets";
const AGENTS: &str = "_apis/distributedtask/pools/0/agents";

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScaleSet {
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) runner_group_id: u64,
    pub(crate) runner_group_name: Option<String>,
    labels: Option<Vec<Named>>,
    created_on: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Named {
    #[serde(default)]
    id: u64,
    name: String,
}

/// A registered runner.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Runner {
    id: u64,
    pub(crate) name: String,
    /// Absent for a runner that is in no scale set.
    pub(crate) runner_scale_set_id: Option<u64>,
}

impl ScaleSet {
    /// `None` if GitHub does not say. A time that is not set comes as the year 1.
    pub(crate) fn created_at(&self) -> Option<Time> {
        parse_time(self.created_on.as_deref()?).filter(|at| *at > Time::UNIX_EPOCH)
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().flatten().map(|label| label.name.as_str())
    }
}

/// GitHub's own client gives every label this type.
fn with_types(labels: &[String]) -> Value {
    labels.iter().map(|label| json!({"type": "System", "name": label})).collect()
}

/// The endpoints for runner groups, scale sets and runners.
#[derive(Clone, Copy)]
pub(crate) struct ScaleSets<'a>(pub(crate) &'a Client);

impl ScaleSets<'_> {
    pub(crate) async fn group_id(&self, name: &str) -> Result<Option<u64>> {
        let path = "_apis/runtime/runnergroups/";
        let reply = self.0.call("find the runner group", Method::GET, path, &[("groupName", name)], None).await?;
        match reply.json::<List<Named>>()?.value.as_slice() {
            [] => Ok(None),
            [group] => Ok(Some(group.id)),
            _ => Err(reply.unexpected()),
        }
    }

    pub(crate) async fn find_set(&self, group: u64, name: &str) -> Result<Option<ScaleSet>> {
        let query = [("runnerGroupId", &*group.to_string()), ("name", name)];
        let reply = self.0.call("look for the scale set", Method::GET, SETS, &query, None).await?;
        let mut found = reply.json::<List<ScaleSet>>()?.value;
        if found.len() > 1 { Err(reply.unexpected()) } else { Ok(found.pop()) }
    }

    /// `None` only if GitHub itself says that there is no such scale set.
    pub(crate) async fn set(&self, id: u64) -> Result<Option<ScaleSet>> {
        let reply = match self.0.call("read the scale set", Method::GET, &format!("{SETS}/{id}"), &[], None).await {
            Err(error) if error.is(Exception::RunnerScaleSetNotFound) => return Ok(None),
            reply => reply?,
        };
        reply.json().and_then(|set: ScaleSet| if set.id == id { Ok(Some(set)) } else { Err(reply.unexpected()) })
    }

    pub(crate) async fn create_set(&self, group: u64, name: &str, labels: &[String]) -> Result<ScaleSet> {
        let labels = with_types(labels);
        // A pod's runner is as new as its image. One that updated itself would do so before every job.
        let body =
            json!({"name": name, "runnerGroupId": group, "labels": labels, "RunnerSetting": {"disableUpdate": true}});
        self.0.call("create the scale set", Method::POST, SETS, &[], Some(&body)).await?.json()
    }

    pub(crate) async fn update_set(&self, id: u64, changes: &Value) -> Result<()> {
        self.0.call("update the scale set", Method::PATCH, &format!("{SETS}/{id}"), &[], Some(changes)).await.map(drop)
    }

    /// Asks for these labels. A server may ignore that, so read the scale set again.
    pub(crate) async fn set_labels(&self, id: u64, labels: &[String]) -> Result<()> {
        self.update_set(id, &json!({"labels": with_types(labels)})).await
    }

    pub(crate) async fn delete_set(&self, id: u64) -> Result<()> {
        match self.0.call("delete the scale set", Method::DELETE, &format!("{SETS}/{id}"), &[], None).await {
            Err(error) if !error.is(Exception::RunnerScaleSetNotFound) => Err(error),
            _ => Ok(()),
        }
    }

    /// Registers a runner for one job, and returns its secret config.
    ///
    /// A name can be registered only once, so the repeat of a lost request fails with [`Exception::AgentExists`].
    pub(crate) async fn jit_config(&self, set: u64, name: &str, work_folder: &str) -> Result<String> {
        let (path, body) =
            (format!("{SETS}/{set}/generatejitconfig"), json!({"name": name, "workFolder": work_folder}));
        let reply = self.0.call_with(Repeat::Safe, "register a runner", Method::POST, &path, &[], Some(&body)).await?;
        let config = reply.json::<Value>()?["encodedJITConfig"].as_str().filter(|it| !it.is_empty()).map(Into::into);
        config.ok_or_else(|| reply.unexpected())
    }

    /// The runners of this name.
    pub(crate) async fn runners_named(&self, name: &str) -> Result<Vec<Runner>> {
        let found = self.0.call("look for a runner", Method::GET, AGENTS, &[("agentName", name)], None).await?;
        Ok(found.json::<List<Runner>>()?.value.into_iter().filter(|runner| runner.name == name).collect())
    }

    /// The runners in a scale set. GitHub can list only those of the whole repository, organization or enterprise.
    pub(crate) async fn runners_in(&self, set: u64) -> Result<Vec<Runner>> {
        let all = self.0.call("list the runners", Method::GET, AGENTS, &[], None).await?.json::<List<Runner>>()?.value;
        Ok(all.into_iter().filter(|runner| runner.runner_scale_set_id == Some(set)).collect())
    }

    /// It fails with [`Exception::JobStillRunning`] while the runner is busy.
    pub(crate) async fn remove_runner(&self, runner: &Runner) -> Result<()> {
        match self.0.call("remove a runner", Method::DELETE, &format!("{AGENTS}/{}", runner.id), &[], None).await {
            Err(error) if !error.is(Exception::AgentNotFound) => Err(error),
            _ => Ok(()),
        }
    }
}
