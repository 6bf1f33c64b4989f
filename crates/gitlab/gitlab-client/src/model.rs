//! What is sent to GitLab and read from it.

use longeron_core::Time;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::{GroupId, Owner, OwnerPath, PathKind, ProjectId, Server};

/// Settings to send. One that is `None` keeps its value, or takes GitLab's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Settings {
    /// The text shown beside the runner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The note for its administrators.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance_note: Option<String>,
    /// Whether it is kept from taking jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// Whether it is kept from being shared further.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locked: Option<bool>,
    /// Whether it takes jobs that have no tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_untagged: Option<bool>,
    /// All its tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag_list: Option<Vec<String>>,
    /// `not_protected` or `ref_protected`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_level: Option<&'static str>,
    /// The longest that a job may run, in seconds. `Some(None)` removes the limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maximum_timeout: Option<Option<i64>>,
}

/// A runner's details.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Runner {
    /// Its ID.
    pub id: u64,
    /// `instance_type`, `group_type` or `project_type`.
    pub runner_type: String,
    /// Whether it serves the whole instance.
    pub is_shared: Option<bool>,
    /// The name that its agent reported.
    pub name: Option<String>,
    /// The text shown beside it.
    pub description: Option<String>,
    /// The note for its administrators.
    #[serde(default)]
    pub maintenance_note: Note,
    /// Whether it is kept from taking jobs.
    pub paused: bool,
    /// Whether it is kept from being shared further.
    pub locked: bool,
    /// Whether it takes jobs that have no tags.
    pub run_untagged: bool,
    /// Its tags, in no fixed order.
    pub tag_list: Vec<String>,
    /// `not_protected` or `ref_protected`.
    pub access_level: String,
    /// The longest that a job may run, in seconds.
    pub maximum_timeout: Option<i64>,
    /// Whether an agent made contact lately. `None` if none ever did.
    pub online: Option<bool>,
    /// GitLab's one-word summary.
    pub status: Option<String>,
    /// `active` or `idle`. A server that leaves it out does not say which of the runner's agents are busy either.
    pub job_execution_status: Option<String>,
    /// When it was made, by the server's clock. Servers before about 18.0 do not say.
    pub created_at: Option<Time>,
    /// When an agent last made contact, by the server's clock.
    pub contacted_at: Option<Time>,
    /// When its token expires, by this machine's clock. Only recent servers say.
    pub token_expires_at: Option<Time>,
    /// The projects that use it, among those that the credential belongs to.
    #[serde(default)]
    pub projects: Vec<Project>,
    /// The group that owns it, if the credential belongs to that.
    #[serde(default)]
    pub groups: Vec<Group>,
}

impl Runner {
    /// Those of its [assignments](Self::assignments) whose present path its details show.
    pub fn paths(&self, server: &Server) -> impl Iterator<Item = (Owner, OwnerPath)> {
        let projects = self.projects.iter().filter_map(|project| {
            let path = OwnerPath::parse(PathKind::Project, project.path_with_namespace.as_deref()?).ok()?;
            Some((Owner::Project(project.id), path))
        });
        let groups = self.groups.iter().filter_map(|group| {
            Some((Owner::Group(group.id), OwnerPath::of_group(group.web_url.as_deref()?, server)?))
        });
        projects.chain(groups)
    }

    /// Its [`projects`](Self::projects) and [`groups`](Self::groups).
    pub fn assignments(&self) -> impl Iterator<Item = Owner> {
        let projects = self.projects.iter().map(|project| Owner::Project(project.id));
        projects.chain(self.groups.iter().map(|group| Owner::Group(group.id)))
    }
}

/// A runner's maintenance note, as a reply shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Option<String>")]
pub enum Note {
    /// The reply has no such field.
    #[default]
    Omitted,
    /// There is none, or the credential may not edit the runner.
    Null,
    /// Its text.
    Text(String),
}

impl Note {
    /// The text, which is empty for a null. `None` if the reply left the note out.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Omitted => None,
            Self::Null => Some(""),
            Self::Text(text) => Some(text),
        }
    }
}

impl From<Option<String>> for Note {
    fn from(text: Option<String>) -> Self {
        text.map_or(Self::Null, Self::Text)
    }
}

/// A project that uses a runner.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Project {
    /// Its ID.
    pub id: ProjectId,
    /// Its display name.
    pub name: Option<String>,
    /// Its display name, after those of its groups.
    pub name_with_namespace: Option<String>,
    /// The last part of its path.
    pub path: Option<String>,
    /// Its whole path.
    pub path_with_namespace: Option<String>,
}

/// The group that owns a runner.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Group {
    /// Its ID.
    pub id: GroupId,
    /// Its display name.
    pub name: Option<String>,
    /// The address of its page.
    pub web_url: Option<String>,
}

/// A runner in a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// Its ID.
    pub id: u64,
    /// When it was made, by the server's clock. Servers before about 18.0 do not say.
    pub created_at: Option<Time>,
}

/// A runner's authentication token, which GitLab shows only once. `Debug` hides it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Token {
    /// The token.
    pub value: SecretString,
    /// When it expires, by this machine's clock.
    pub expires_at: Option<Time>,
}

/// One agent that has used a runner's token.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Manager {
    /// What it calls itself.
    pub system_id: String,
    job_execution_status: Option<String>,
}

impl Manager {
    /// Whether it has a job. Older servers do not say.
    pub fn is_busy(&self) -> Option<bool> {
        self.job_execution_status.as_deref().map(|status| !status.eq_ignore_ascii_case("idle"))
    }
}

/// Any REST object, of which only the ID is read.
#[derive(Deserialize)]
pub(crate) struct Identified {
    pub(crate) id: u64,
}
