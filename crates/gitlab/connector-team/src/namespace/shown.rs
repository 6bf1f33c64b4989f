//! A group or a project as GitLab shows it.

use anyhow::{Result, ensure};
use chrono::NaiveDate;
use gitlab_client::{Client, Collection, Endpoint, Error, GroupId, Owner, PathKind};
use longeron::{Marker, Time};
use serde::Deserialize;
use serde_json::Value;

use crate::json::decode;

/// It has no `Debug`, since the reply may hold a registration token.
#[derive(Deserialize)]
pub(super) struct Shown {
    pub(super) id: u64,
    pub(super) path: String,
    #[serde(alias = "path_with_namespace")]
    pub(super) full_path: String,
    pub(super) created_at: Option<Time>,
    pub(super) marked_for_deletion_on: Option<NaiveDate>,
    #[serde(skip)]
    pub(super) marker: Option<Marker>,
    /// The whole reply, without the marker.
    #[serde(skip)]
    pub(super) reply: Value,
}

impl Shown {
    pub(super) fn new(mut reply: Value) -> Result<Self> {
        let mut shown: Self = decode(&reply)?;
        if let Some(Value::String(description)) = reply.get_mut("description") {
            let (text, marker) = Marker::strip_from(description);
            (*description, shown.marker) = (text.into(), marker);
        }
        Ok(Self { reply, ..shown })
    }

    /// The reply to a read of `id`.
    pub(super) fn of(id: u64, reply: Value) -> Result<Self> {
        let shown = Self::new(reply)?;
        ensure!(shown.id == id, "GitLab answered about {}, and not {id}: check baseURL, and any proxy", shown.id);
        Ok(shown)
    }

    pub(super) async fn read(client: &Client, kind: PathKind, id: u64) -> Result<Self> {
        Self::of(id, client.get(&Endpoint::one(kind, id)).await?)
    }

    /// Adds the project's push rule to the reply as `push_rule`, unless the edition or the licence has none.
    pub(super) async fn read_push_rule(&mut self, client: &Client, is_routine: bool) -> Result<(), Error> {
        match client.get(&push_rule(self.id).polled(is_routine)).await {
            Ok(rule) => self.reply["push_rule"] = rule,
            Err(error) if error.has_status(404) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(super) fn parent(&self) -> Option<GroupId> {
        self.reply["parent_id"].as_u64().or(self.reply["namespace"]["id"].as_u64()).map(GroupId)
    }

    /// The whole path that it would have with `path` as its last part.
    pub(super) fn renamed(&self, path: &str) -> String {
        format!("{}{path}", self.full_path.strip_suffix(&self.path).unwrap_or(&self.full_path))
    }

    /// Whether its whole path is `path`, or was until GitLab renamed it for deletion.
    pub(super) fn was_at(&self, path: &str) -> bool {
        let is_before = |suffix: String| self.full_path.eq_ignore_ascii_case(&format!("{path}{suffix}"));
        [String::new(), format!("-deletion_scheduled-{}", self.id), format!("-deleted-{}", self.id)]
            .into_iter()
            .any(is_before)
    }
}

pub(super) fn push_rule(project: u64) -> Endpoint {
    Endpoint::of(PathKind::Project.with_id(project), Collection::PushRule)
}

pub(super) fn group_id(owner: Owner) -> Option<GroupId> {
    match owner {
        Owner::Group(id) => Some(id),
        Owner::Project(_) | Owner::Instance => None,
    }
}
