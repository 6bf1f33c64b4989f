//! `status.atProvider` of a `Project`.

use longeron_core::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{IgnoredSettings, Unfilled};

/// The project as GitLab last showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProjectState {
    /// Its numeric ID.
    pub id: Option<i64>,
    /// Its display name, after those of its groups.
    pub name_with_namespace: Option<String>,
    /// Its whole path, such as `acme/payments/api`.
    pub path_with_namespace: Option<String>,
    /// The group or user that it belongs to.
    pub namespace: Option<NamespaceState>,
    /// The address of its page.
    pub web_url: Option<String>,
    /// The address to clone it from over HTTP.
    pub http_url_to_repo: Option<String>,
    /// The address to clone it from over SSH.
    pub ssh_url_to_repo: Option<String>,
    /// The address of its README.
    pub readme_url: Option<String>,
    /// The address of its picture.
    pub avatar_url: Option<String>,
    /// The email address that opens issues.
    pub service_desk_address: Option<String>,
    /// Its addresses in GitLab's API.
    pub links: Option<Links>,
    /// When it was created.
    pub created_at: Option<Time>,
    /// The numeric ID of the user who created it.
    pub creator_id: Option<i64>,
    /// When it was last worked on, to within an hour.
    pub last_activity_at: Option<Time>,
    /// The day on which it was marked for deletion.
    pub marked_for_deletion_on: Option<Time>,
    /// The same as `markedForDeletionOn`.
    pub marked_for_deletion_at: Option<Time>,
    /// Whether anyone can see it.
    pub public: Option<bool>,
    /// Whether it is read-only.
    pub archived: Option<bool>,
    /// Whether its repository has no commits.
    pub empty_repo: Option<bool>,
    /// How far the copy from `importUrl` or a template has come.
    pub import_status: Option<String>,
    /// Why that copy failed.
    pub import_error: Option<String>,
    /// The project that it is a fork of.
    pub forked_from_project: Option<ForkSource>,
    /// How many forks it has.
    pub forks_count: Option<i64>,
    /// How many users have starred it.
    pub star_count: Option<i64>,
    /// How many of its issues are open.
    pub open_issues_count: Option<i64>,
    /// Who can use CI/CD.
    pub builds_access_level: Option<String>,
    /// Who can use issues.
    pub issues_access_level: Option<String>,
    /// Who can use merge requests.
    pub merge_requests_access_level: Option<String>,
    /// Who can use snippets.
    pub snippets_access_level: Option<String>,
    /// Who can use the wiki.
    pub wiki_access_level: Option<String>,
    /// Whether the credential can use CI/CD.
    pub jobs_enabled: Option<bool>,
    /// Whether the credential can use issues.
    pub issues_enabled: Option<bool>,
    /// Whether the credential can use merge requests.
    pub merge_requests_enabled: Option<bool>,
    /// Whether the credential can use snippets.
    pub snippets_enabled: Option<bool>,
    /// Whether the credential can use the wiki.
    pub wiki_enabled: Option<bool>,
    /// Whether pipelines run on the result of a merge.
    pub merge_pipelines_enabled: Option<bool>,
    /// Whether merges are queued.
    pub merge_trains_enabled: Option<bool>,
    /// Whether a merge may pass that queue.
    pub merge_trains_skip_train_allowed: Option<bool>,
    /// The compliance frameworks that apply to it.
    pub compliance_frameworks: Option<Vec<String>>,
    /// Which container images GitLab deletes.
    pub container_expiration_policy: Option<CleanupPolicyState>,
    /// The groups whose members may use it.
    pub shared_with_groups: Option<Vec<ProjectShareState>>,
    /// The roles of the credential's user.
    pub permissions: Option<Permissions>,
    /// The settings that GitLab did not apply when they were sent. Each is sent again only if it changes, here or in
    /// GitLab.
    pub ignored_settings: Option<IgnoredSettings>,
    /// Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
    pub owner: Option<Unfilled>,
    /// Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
    pub license: Option<Unfilled>,
    /// Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
    pub license_url: Option<String>,
    /// Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
    pub custom_attributes: Option<Vec<Unfilled>>,
    /// Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
    pub statistics: Option<Unfilled>,
}

/// The group or user that a project belongs to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NamespaceState {
    /// Its numeric ID.
    #[serde(rename = "ID", alias = "id")]
    pub id: i64,
    /// `group` or `user`.
    pub kind: String,
    /// Its display name.
    pub name: String,
    /// The last part of its path.
    pub path: String,
    /// Its whole path.
    pub full_path: String,
    /// The address of its page.
    #[serde(rename = "webURL", alias = "webUrl")]
    pub web_url: String,
    /// The address of its picture.
    #[serde(rename = "avatarURL", alias = "avatarUrl")]
    pub avatar_url: String,
}

/// A project's addresses in GitLab's API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Links {
    /// The project itself.
    #[serde(rename = "self")]
    pub project: String,
    /// Its events.
    pub events: String,
    /// Its issues.
    pub issues: String,
    /// Its labels.
    pub labels: String,
    /// Its members.
    pub members: String,
    /// Its merge requests.
    pub merge_requests: String,
    /// Its branches.
    pub repo_branches: String,
}

/// The project that another is a fork of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ForkSource {
    /// Its numeric ID.
    #[serde(rename = "ID", alias = "id")]
    pub id: i64,
    /// Its display name.
    pub name: String,
    /// Its display name, after those of its groups.
    pub name_with_namespace: String,
    /// The last part of its path.
    pub path: String,
    /// Its whole path.
    pub path_with_namespace: String,
    /// The address of its page.
    #[serde(rename = "webURL", alias = "webUrl")]
    pub web_url: String,
    /// The address to clone it from over HTTP.
    #[serde(rename = "HTTPURLToRepo", alias = "httpUrlToRepo")]
    pub http_url_to_repo: String,
}

/// Which container images GitLab deletes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanupPolicyState {
    /// Whether the clean-up is on.
    pub enabled: bool,
    /// How often it runs.
    pub cadence: String,
    /// How many tags of each image it always keeps.
    pub keep_n: i64,
    /// How old a tag must be for it to go.
    pub older_than: String,
    /// The tags that may go.
    #[serde(alias = "nameRegex")]
    pub name_regex_delete: String,
    /// The tags that always stay.
    pub name_regex_keep: String,
    /// When it next runs.
    pub next_run_at: Option<Time>,
}

/// A group whose members may use a project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProjectShareState {
    /// Its numeric ID.
    #[serde(rename = "groupID", alias = "groupId")]
    pub group_id: Option<i64>,
    /// Its display name.
    pub group_name: Option<String>,
    /// The highest role that its members get.
    pub group_access_level: Option<i64>,
}

/// The roles of the credential's user.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Permissions {
    /// In the project itself.
    pub project_access: Option<Permission>,
    /// In its group.
    pub group_access: Option<Permission>,
}

/// One role.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Permission {
    /// The role's number.
    pub access_level: i64,
    /// The number of the user's setting for notifications.
    pub notification_level: i64,
}
