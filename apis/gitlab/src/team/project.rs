//! `Project`.

use longeron_core::{Column, KeySelector, ManagedKind, Reference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Group, ProjectState};

/// A project.
#[derive(Clone, Copy, Debug)]
pub struct Project;

impl ManagedKind for Project {
    type Parameters = ProjectParameters;
    type State = ProjectState;

    const KIND: &str = "Project";
    const PLURAL: &str = "projects";
    const DESCRIPTION: &str = "A GitLab project. Its external name is its numeric ID. Deleting this object deletes the \
                               project with its repository, unless the object's policies say otherwise.";
    const GROUP: Option<&str> = Some("projects");
    const COLUMNS: &[Column] = &[Column::new("PATH WITH NAMESPACE", ".status.atProvider.pathWithNamespace")];
    const REFERENCES: &[Reference] = &[Reference::to::<Group>("namespaceId").integer()];
}

/// The project's place and settings. A setting that is left out is left alone in GitLab.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectParameters {
    /// The numeric ID of the group to put the project in. Without it, the project belongs to the credential's user. The
    /// provider never moves a project.
    pub namespace_id: Option<i64>,
    /// The last part of the project's address, such as `api`. By default GitLab makes it from the name. Changing it
    /// renames the project.
    pub path: Option<String>,
    /// The display name. A new project gets this object's name by default.
    #[schemars(length(max = 255))]
    pub name: Option<String>,
    /// The text on the project's page.
    pub description: Option<String>,
    /// Who can see the project: `private`, `internal` or `public`.
    pub visibility: Option<String>,
    /// The labels by which the project is found. Order and case do not matter.
    pub topics: Option<Vec<String>>,
    /// An old name for `topics`, which decides if both are set.
    pub tag_list: Option<Vec<String>>,
    /// The branch that GitLab shows and merges into. While the repository is empty, this waits for the first push.
    pub default_branch: Option<String>,
    /// Gives a new project a first commit, with a README.
    pub initialize_with_readme: Option<bool>,
    /// The template that a new project is copied from.
    pub template_name: Option<String>,
    /// Takes the template from the instance's or a group's own. It needs GitLab Premium.
    pub use_custom_template: Option<bool>,
    /// The numeric ID of such a template, in place of `templateName`.
    pub template_project_id: Option<i64>,
    /// The numeric ID of the group that has the template.
    pub group_with_project_templates_id: Option<i64>,
    /// The Git repository that a new project is copied from, and that a mirror pulls from. Use `importUrlSecretRef` if
    /// it holds a password.
    pub import_url: Option<String>,
    /// The Secret key that holds such an address. It takes the place of `importUrl`.
    pub import_url_secret_ref: Option<KeySelector>,
    /// Keeps pulling from that repository. It needs GitLab Premium.
    pub mirror: Option<bool>,
    /// Lets the mirror overwrite a branch that has diverged.
    pub mirror_overwrites_diverged_branches: Option<bool>,
    /// Runs pipelines, as the mirror's user, for what the mirror pulls.
    pub mirror_trigger_builds: Option<bool>,
    /// The numeric ID of the user that the mirror acts as. Only an administrator can choose another user.
    pub mirror_user_id: Option<i64>,
    /// Mirrors protected branches alone.
    pub only_mirror_protected_branches: Option<bool>,
    /// Who can use the repository: `disabled`, `private` for members, or `enabled` for all who see the project.
    pub repository_access_level: Option<String>,
    /// Who can use issues: `disabled`, `private` for members, or `enabled` for all who see the project.
    pub issues_access_level: Option<String>,
    /// Who can use merge requests: `disabled`, `private` for members, or `enabled` for all who see the project.
    pub merge_requests_access_level: Option<String>,
    /// Who can use forks: `disabled`, `private` for members, or `enabled` for all who see the project.
    pub forking_access_level: Option<String>,
    /// Who can use CI/CD: `disabled`, `private` for members, or `enabled` for all who see the project.
    pub builds_access_level: Option<String>,
    /// Who can use the wiki: `disabled`, `private` for members, or `enabled` for all who see the project.
    pub wiki_access_level: Option<String>,
    /// Who can use snippets: `disabled`, `private` for members, or `enabled` for all who see the project.
    pub snippets_access_level: Option<String>,
    /// Who can use the container registry: `disabled`, `private` for members, or `enabled` for all who see the project.
    pub container_registry_access_level: Option<String>,
    /// Who can see the project's site: `disabled`, `private`, `enabled` or `public`.
    pub pages_access_level: Option<String>,
    /// An old form of `containerRegistryAccessLevel`, which decides if both are set.
    pub container_registry_enabled: Option<bool>,
    /// Which container images GitLab deletes.
    pub container_expiration_policy_attributes: Option<CleanupPolicy>,
    /// Turns on the package registry.
    pub packages_enabled: Option<bool>,
    /// Allows Git LFS.
    pub lfs_enabled: Option<bool>,
    /// Lets people open issues by email.
    pub service_desk_enabled: Option<bool>,
    /// Stops GitLab from sending notifications about the project.
    pub emails_disabled: Option<bool>,
    /// Lets users ask to join.
    pub request_access_enabled: Option<bool>,
    /// The label that an external authorisation service is asked about. It needs GitLab Premium.
    pub external_authorization_classification_label: Option<String>,
    /// Closes an issue when a commit that says so reaches the default branch.
    pub autoclose_referenced_issues: Option<bool>,
    /// The text that a new issue starts with. It needs GitLab Premium.
    pub issues_template: Option<String>,
    /// The text that a new merge request starts with. It needs GitLab Premium.
    pub merge_requests_template: Option<String>,
    /// How changes are merged: `merge`, `rebase_merge` or `ff`.
    pub merge_method: Option<String>,
    /// How many approvals a merge request needs. It needs GitLab Premium.
    pub approvals_before_merge: Option<i64>,
    /// Refuses to merge until the pipeline has passed.
    pub only_allow_merge_if_pipeline_succeeds: Option<bool>,
    /// Counts a skipped pipeline as passed.
    pub allow_merge_on_skipped_pipeline: Option<bool>,
    /// Refuses to merge while a thread is open.
    pub only_allow_merge_if_all_discussions_are_resolved: Option<bool>,
    /// Resolves a thread when a push changes the lines that it is about.
    pub resolve_outdated_diff_discussions: Option<bool>,
    /// Has new merge requests delete their branch by default.
    pub remove_source_branch_after_merge: Option<bool>,
    /// Prints a link to the merge request after a push.
    pub printing_merge_request_link_enabled: Option<bool>,
    /// The message of a commit that applies a reviewer's suggestion.
    pub suggestion_commit_message: Option<String>,
    /// Runs a merge request's pipeline on the result of the merge. It needs GitLab Premium.
    pub merge_pipelines_enabled: Option<bool>,
    /// Queues merges, and tests each after those before it. It needs GitLab Premium.
    pub merge_trains_enabled: Option<bool>,
    /// Lets a merge pass that queue. It needs GitLab Premium.
    pub merge_trains_skip_train_allowed: Option<bool>,
    /// What a push must satisfy. It needs GitLab Premium.
    pub push_rules: Option<PushRules>,
    /// Where the pipeline is defined, if not in `.gitlab-ci.yml`.
    pub ci_config_path: Option<String>,
    /// How many commits a job fetches. 0 means all.
    pub ci_default_git_depth: Option<i64>,
    /// Refuses a deployment that is older than the one in place.
    pub ci_forward_deployment_enabled: Option<bool>,
    /// Whether a job reuses its checkout (`fetch`) or starts afresh (`clone`).
    pub build_git_strategy: Option<GitStrategy>,
    /// The longest that a job may run, in seconds: at least 600.
    pub build_timeout: Option<i64>,
    /// `enabled` cancels a pipeline when a newer one makes it needless; `disabled` does not.
    pub auto_cancel_pending_pipelines: Option<String>,
    /// Runs the Auto DevOps pipeline if the project has none of its own.
    pub auto_devops_enabled: Option<bool>,
    /// How that pipeline deploys: `continuous`, `manual` or `timed_incremental`.
    pub auto_devops_deploy_strategy: Option<String>,
    /// Lets the instance's runners take the project's jobs.
    pub shared_runners_enabled: Option<bool>,
    /// Shows jobs' logs and artifacts to all who see the project.
    pub public_jobs: Option<bool>,
    /// An old name for `publicJobs`, which decides if both are set.
    pub public_builds: Option<bool>,
    /// GitLab no longer has this setting, so a value is reported in the condition `SettingsApplied`.
    pub build_coverage_regex: Option<String>,
    /// GitLab no longer has this setting, so a value is reported in the condition `SettingsApplied`.
    pub operations_access_level: Option<String>,
    /// Removes a deleted project at once, with no time in which to restore it.
    pub permanently_remove: Option<bool>,
    /// Lets this object go as soon as GitLab has marked the project for deletion. By default it stays until the project
    /// is gone, which can take weeks.
    pub remove_finalizer_on_pending_deletion: Option<bool>,
}

/// How a job gets the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GitStrategy {
    /// It updates an earlier checkout.
    Fetch,
    /// It makes a new one.
    Clone,
}

/// Which container images GitLab deletes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CleanupPolicy {
    /// Turns the clean-up on.
    pub enabled: Option<bool>,
    /// How often it runs: `1d`, `7d`, `14d`, `1month` or `3month`.
    pub cadence: Option<String>,
    /// How many tags of each image it always keeps.
    pub keep_n: Option<i64>,
    /// How old a tag must be for it to go, such as `30d`.
    pub older_than: Option<String>,
    /// The tags that may go.
    pub name_regex_delete: Option<String>,
    /// An old name for `nameRegexDelete`, which decides if both are set.
    #[serde(rename = "name_regex")]
    pub name_regex: Option<String>,
    /// The tags that always stay.
    pub name_regex_keep: Option<String>,
}

/// What a push must satisfy. A rule that is left out is left alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PushRules {
    /// What each author's address must match.
    pub author_email_regex: Option<String>,
    /// What each branch's name must match.
    pub branch_name_regex: Option<String>,
    /// What each commit's message must match.
    pub commit_message_regex: Option<String>,
    /// What no commit's message may match.
    pub commit_message_negative_regex: Option<String>,
    /// What no file's name may match.
    pub file_name_regex: Option<String>,
    /// The largest file, in megabytes. 0 means no limit.
    pub max_file_size: Option<i64>,
    /// The committer's address must be a verified one of the user who pushes.
    pub commit_committer_check: Option<bool>,
    /// The author's name must be that of the user who pushes.
    pub commit_committer_name_check: Option<bool>,
    /// Each author must be a GitLab user.
    pub member_check: Option<bool>,
    /// A push may not delete a tag.
    pub deny_delete_tag: Option<bool>,
    /// Files whose names suggest a secret are refused.
    pub prevent_secrets: Option<bool>,
    /// Each commit needs a `Signed-off-by` line.
    pub reject_non_dco_commits: Option<bool>,
    /// Each commit must be signed.
    pub reject_unsigned_commits: Option<bool>,
}
