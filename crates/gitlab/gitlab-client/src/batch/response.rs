//! Converts the response to a batch query into REST's types.

use chrono::{TimeDelta, Utc};
use longeron_core::Time;
use serde::Deserialize;

use super::query::PROJECTS;
use crate::{Group, GroupId, PathKind, Project, ProjectId, Runner, RunnerMetadata, clock::Skew, graphql::PageInfo};

/// How long GitLab counts a runner as online after a contact.
const ONLINE_FOR: TimeDelta = TimeDelta::hours(2);

/// One runner of a batch.
#[non_exhaustive]
pub struct BatchedRunner {
    /// The runner as REST would return it, without its [`name`](Runner::name), creation time and job execution status.
    pub runner: Runner,
    /// The fields that only GraphQL has.
    pub metadata: RunnerMetadata,
}

/// A runner, a list of them, or the owner of a list. One struct takes them all, since an untagged enum would buffer.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Node {
    runners: Option<Box<Node>>,
    nodes: Option<Vec<Option<Node>>>,
    page_info: PageInfo,
    id: String,
    description: Option<String>,
    paused: Option<bool>,
    locked: Option<bool>,
    run_untagged: Option<bool>,
    tag_list: Option<Vec<String>>,
    access_level: Option<String>,
    maximum_timeout: Option<i64>,
    maintenance_note: Option<String>,
    status: String,
    contacted_at: Option<Time>,
    token_expires_at: Option<Time>,
    short_sha: Option<String>,
    projects: Option<Owners>,
    groups: Option<Owners>,
}

#[derive(Deserialize)]
struct Owners {
    nodes: Vec<Option<Namespace>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Namespace {
    id: String,
    name: Option<String>,
    web_url: Option<String>,
    full_path: Option<String>,
    name_with_namespace: Option<String>,
}

impl Node {
    /// Its runners, and the cursor of any page after them.
    pub(super) fn into_page(mut self) -> (Vec<Self>, Option<String>) {
        match (self.runners.take(), self.nodes.take()) {
            (Some(list), _) => list.into_page(),
            (_, Some(nodes)) => (nodes.into_iter().flatten().collect(), self.page_info.next_cursor()),
            (None, None) => (vec![self], None),
        }
    }

    /// `None` if a required field is missing, or the list of projects may be incomplete.
    pub(super) fn into_runner(self, kind: Option<PathKind>, skew: Skew) -> Option<BatchedRunner> {
        let (runner_type, projects, groups) = match kind {
            Some(PathKind::Project) => {
                let owners = self.projects.filter(|owners| owners.nodes.len() < PROJECTS)?;
                ("project_type", owners.each(Namespace::into_project)?, Vec::new())
            }
            Some(PathKind::Group) => ("group_type", Vec::new(), self.groups?.each(Namespace::into_group)?),
            None => ("instance_type", Vec::new(), Vec::new()),
        };
        let since_contact = self.contacted_at.map(|at| Utc::now() - skew.to_local(at));
        let (online, status) = online_and_status(&self.status, self.paused?, since_contact);
        let runner = Runner {
            id: number(&self.id)?,
            runner_type: runner_type.into(),
            is_shared: Some(kind.is_none()),
            name: None,
            description: self.description,
            maintenance_note: self.maintenance_note.into(),
            paused: self.paused?,
            locked: self.locked?,
            run_untagged: self.run_untagged?,
            tag_list: self.tag_list?,
            access_level: self.access_level?.to_ascii_lowercase(),
            maximum_timeout: self.maximum_timeout,
            online,
            status: Some(status.into()),
            job_execution_status: None,
            created_at: None,
            contacted_at: self.contacted_at,
            token_expires_at: None,
            projects,
            groups,
        };
        let token_expires_at = self.token_expires_at.map(|time| skew.to_local(time));
        Some(BatchedRunner {
            runner,
            metadata: RunnerMetadata {
                short_sha: self.short_sha,
                token_expires_at,
                created_at: None,
                owner: None,
                can_update: None,
            },
        })
    }
}

impl Owners {
    fn each<T>(self, convert: fn(Namespace) -> Option<T>) -> Option<Vec<T>> {
        self.nodes.into_iter().flatten().map(convert).collect()
    }
}

impl Namespace {
    fn into_project(self) -> Option<Project> {
        let last = |whole: &Option<String>, separator| Some(whole.as_ref()?.rsplit(separator).next()?.to_owned());
        Some(Project {
            id: ProjectId(number(&self.id)?),
            name: last(&self.name_with_namespace, " / "),
            path: last(&self.full_path, "/"),
            name_with_namespace: self.name_with_namespace,
            path_with_namespace: self.full_path,
        })
    }

    fn into_group(self) -> Option<Group> {
        Some(Group { id: GroupId(number(&self.id)?), name: self.name, web_url: self.web_url })
    }
}

fn number(global_id: &str) -> Option<u64> {
    global_id.rsplit('/').next()?.parse().ok()
}

/// REST's `online` and `status`. It has a word for paused, and counts any use of the token as contact, where GraphQL
/// says `NEVER_CONTACTED` or, in 18.3, `OFFLINE` until the first request for a job.
fn online_and_status(status: &str, paused: bool, since_contact: Option<TimeDelta>) -> (Option<bool>, &'static str) {
    let online = since_contact.map(|since| status == "ONLINE" || since < ONLINE_FOR);
    let word = match online {
        _ if status == "STALE" => "stale",
        None => "never_contacted",
        Some(_) if paused => "paused",
        Some(true) => "online",
        Some(false) => "offline",
    };
    (online, word)
}
