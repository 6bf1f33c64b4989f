//! The runner record.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::Owner;

/// Whose jobs a runner takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum RunnerType {
    /// Everyone's.
    #[serde(rename = "instance_type")]
    Instance,
    /// Those of a group and all that it contains.
    #[serde(rename = "group_type")]
    Group,
    /// Those of the projects it is assigned to.
    #[serde(rename = "project_type")]
    Project,
}

impl RunnerType {
    /// The REST spelling, such as `project_type`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Instance => "instance_type",
            Self::Group => "group_type",
            Self::Project => "project_type",
        }
    }

    pub(crate) fn choices() -> [(&'static str, Self); 3] {
        [Self::Instance, Self::Group, Self::Project].map(|choice| (choice.as_str(), choice))
    }
}

/// Which branches and tags a runner serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessLevel {
    /// All of them.
    NotProtected,
    /// Only protected ones.
    RefProtected,
}

impl AccessLevel {
    /// The REST spelling, such as `ref_protected`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::NotProtected => "not_protected",
            Self::RefProtected => "ref_protected",
        }
    }

    pub(crate) fn choices() -> [(&'static str, Self); 2] {
        [Self::NotProtected, Self::RefProtected].map(|choice| (choice.as_str(), choice))
    }
}

/// A runner as GitLab stores it, including what the API never shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Runner {
    /// Never reused.
    pub id: u64,
    /// Its type.
    pub runner_type: RunnerType,
    /// `None` for an instance runner. An ownerless runner still names the group or project that was deleted.
    pub owner: Option<Owner>,
    /// The other projects that use this project runner.
    pub shared_with: Vec<u64>,
    /// Its description.
    pub description: Option<String>,
    /// Shown only to those who may update the runner.
    pub maintenance_note: Option<String>,
    /// Whether it is kept from taking jobs.
    pub paused: bool,
    /// Whether it is kept from being shared with more projects.
    pub locked: bool,
    /// Whether it takes jobs that have no tags.
    pub run_untagged: bool,
    /// Cleaned up, in the order last sent. Reads through the API return another order.
    pub tags: Vec<String>,
    /// Which branches and tags it serves.
    pub access_level: AccessLevel,
    /// The longest a job may take, in seconds.
    pub maximum_timeout: Option<u64>,
    /// Its one authentication token.
    pub token: String,
    /// When the token stops working.
    pub token_expires_at: Option<DateTime<Utc>>,
    /// When the API starts refusing to reset the token.
    pub token_rotation_deadline: Option<DateTime<Utc>>,
    /// How often the token has been reset, by any means.
    pub resets: u32,
    /// The ID of the user who made it.
    pub created_by: u64,
    /// When it was made.
    pub created_at: DateTime<Utc>,
    /// When the API last changed it.
    pub updated_at: DateTime<Utc>,
    /// When its token was last used.
    pub contacted_at: Option<DateTime<Utc>>,
    /// Whether an agent has asked for a job. From 18.3, GraphQL does not call the runner online until then.
    pub polled: bool,
    /// The agents that have used its token.
    pub managers: Vec<Manager>,
}

/// One agent process behind a runner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Manager {
    /// Unique among all managers.
    pub id: u64,
    /// What the agent calls itself, or `<legacy>`.
    pub system_id: String,
    /// When it first used the token.
    pub created_at: DateTime<Utc>,
    /// Its latest contact. `None` if it has only verified the token, on a version where that is no contact.
    pub contacted_at: Option<DateTime<Utc>>,
}

impl Runner {
    /// GitLab's defaults. The caller issues the token, and the store assigns the ID.
    pub(super) fn new(owner: Option<Owner>, created_by: u64, created_at: DateTime<Utc>) -> Self {
        let runner_type = match owner {
            None => RunnerType::Instance,
            Some(Owner::Group(_)) => RunnerType::Group,
            Some(Owner::Project(_)) => RunnerType::Project,
        };
        Self {
            id: 0,
            runner_type,
            owner,
            shared_with: Vec::new(),
            description: None,
            maintenance_note: None,
            paused: false,
            locked: false,
            run_untagged: true,
            tags: Vec::new(),
            access_level: AccessLevel::NotProtected,
            maximum_timeout: None,
            token: String::new(),
            token_expires_at: None,
            token_rotation_deadline: None,
            resets: 0,
            created_by,
            created_at,
            updated_at: created_at,
            contacted_at: None,
            polled: false,
            managers: Vec::new(),
        }
    }

    /// Takes the settings in which `edited` differs from `loaded`, as Rails writes only the columns that changed.
    ///
    /// So an update is lost if it was loaded from a stale replica that already shows the wanted value.
    pub(crate) fn save_changes(&mut self, loaded: &Self, edited: &Self) {
        fn save<T: Clone + PartialEq>(stored: &mut T, loaded: &T, edited: &T) {
            if loaded != edited {
                stored.clone_from(edited);
            }
        }
        save(&mut self.description, &loaded.description, &edited.description);
        save(&mut self.maintenance_note, &loaded.maintenance_note, &edited.maintenance_note);
        save(&mut self.paused, &loaded.paused, &edited.paused);
        save(&mut self.locked, &loaded.locked, &edited.locked);
        save(&mut self.run_untagged, &loaded.run_untagged, &edited.run_untagged);
        save(&mut self.tags, &loaded.tags, &edited.tags);
        save(&mut self.access_level, &loaded.access_level, &edited.access_level);
        save(&mut self.maximum_timeout, &loaded.maximum_timeout, &edited.maximum_timeout);
        self.updated_at = edited.updated_at;
    }

    /// The owner, where `None` is the instance, and then the projects that share the runner.
    pub(crate) fn assignments(&self) -> impl Iterator<Item = Option<Owner>> {
        std::iter::once(self.owner).chain(self.shared_with.iter().map(|id| Some(Owner::Project(*id))))
    }

    /// GitLab promises no order. The reverse exposes a client that counts on getting its own back.
    pub(crate) fn tags_as_read(&self) -> Vec<&str> {
        self.tags.iter().rev().map(String::as_str).collect()
    }

    pub(crate) fn has_tags(&self, wanted: &[String]) -> bool {
        wanted.iter().all(|tag| self.tags.contains(tag))
    }
}

/// A runner's or manager's `status`, as the API reports it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Stale,
    NeverContacted,
    Online,
    Offline,
}

impl Status {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stale => "stale",
            Self::NeverContacted => "never_contacted",
            Self::Online => "online",
            Self::Offline => "offline",
        }
    }
}
