//! Every difference between versions, with the file of GitLab's source that it comes from.
//!
//! The values for 18.3 are from that release's source, and the newest from gitlabhq at `00726ccc` and near it. Those
//! for 17.1 are from the nearest versions of each file that were to be had, which are of 16.x and of 17.3 to 17.8.

use super::Version;
use crate::world::{Status, token::TokenFormat};

/// What one version of GitLab does.
pub(crate) struct Behaviour {
    /// What `/version` and `/metadata` report. `lib/api/metadata.rb`
    pub(crate) release: &'static str,
    /// The 404's message for a missing runner, after the status. `get_runner` in `lib/api/ci/runners.rb`, and
    /// `rescue_from` in `lib/api/api.rb`
    pub(crate) missing_runner: &'static str,
    /// Whether a runner has `created_at` and `created_by` in REST. `lib/api/entities/ci/runner.rb`
    pub(crate) creation_in_rest: bool,
    /// Whether runners and managers have `job_execution_status` in REST. `lib/api/entities/ci/runner.rb` and
    /// `runner_manager.rb`
    pub(crate) execution_status_in_rest: bool,
    /// Whether REST details have `maintenance_note`. `lib/api/entities/ci/runner_details.rb`
    pub(crate) note_in_details: bool,
    /// Whether REST details have `token_expires_at`. `lib/api/entities/ci/runner_details.rb`
    pub(crate) expiry_in_details: bool,
    /// Whether `include_projects` exists, and the reply to an update has no `projects`. `lib/api/ci/runners.rb`
    pub(crate) projects_are_optional: bool,
    /// Whether the note is only for those who may update the runner, and an instance runner's expiry only for
    /// administrators. `lib/api/entities/ci/runner_details.rb`, `app/graphql/types/ci/runner_type.rb`
    pub(crate) hides_sensitive_fields: bool,
    /// Whether GraphQL shows an instance runner to a user who maintains nothing. `app/policies/ci/runner_policy.rb`
    pub(crate) anyone_queries_instance_runners: bool,
    /// Whether create takes `token_expires_at` and `token_rotation_deadline`. `lib/api/user_runners.rb`
    pub(crate) create_takes_token_dates: bool,
    /// Whether resetting the token of an invalid runner is a 422 with the reason, and not a 500.
    /// `app/services/ci/runners/reset_authentication_token_service.rb`
    pub(crate) explains_failed_reset: bool,
    /// What a runner's token looks like. `add_authentication_token_field` in `app/models/ci/runner.rb`
    pub(crate) token_format: TokenFormat,
    /// How many characters `shortSha` has. `short_sha` in `app/models/ci/runner.rb`
    pub(crate) short_sha_chars: usize,
    /// Whether a verify sets `contacted_at`. `lib/api/ci/runner.rb`
    pub(crate) verify_is_contact: bool,
    /// GraphQL's status for a runner that has made contact but has not asked for a job. `None` if that makes no
    /// difference. `app/models/concerns/ci/has_runner_status.rb`
    pub(crate) status_before_first_poll: Option<Status>,
    /// Whether `Query.jobs` takes `compatibleRunnerId`. `app/graphql/resolvers/ci/all_jobs_resolver.rb`
    pub(crate) job_matching: bool,
    /// Whether `CiRunner.projects` has a default `sort`, which is charged for as if the query had given it.
    /// `app/graphql/resolvers/concerns/project_search_arguments.rb`
    pub(crate) projects_sorted_by_default: bool,
    /// Whether a DELETE only marks a group or a project for deletion, even with no licence. `delete_project` in
    /// `lib/api/projects.rb`, and `delete_group` in `lib/api/groups.rb`
    pub(crate) delays_deletion: bool,
    /// What the path of a marked project gains, before its ID. `app/services/projects/mark_for_deletion_service.rb`
    pub(crate) marked_project_suffix: &'static str,
    /// The same for a group, if it is renamed. `app/services/groups/mark_for_deletion_service.rb`
    pub(crate) marked_group_suffix: Option<&'static str>,
    /// Whether a variable can be hidden. `lib/api/entities/ci/variable.rb`
    pub(crate) hides_variables: bool,
    /// Whether an access token has a description, and a list of them takes `state`. `lib/api/resource_access_tokens.rb`
    pub(crate) describes_access_tokens: bool,
    /// Whether the 404 for a missing access token repeats its ID. `lib/api/resource_access_tokens.rb`
    pub(crate) names_missing_access_token: bool,
    /// Whether an OAuth token that asks about itself gets a 400 with the reason, and not a 500.
    /// `lib/api/personal_access_tokens/self_information.rb`
    pub(crate) explains_wrong_token_kind: bool,
}

impl Behaviour {
    pub(crate) fn of(version: Version) -> Self {
        // Each row gives the value for 17.1, for 18.3 and for the newest.
        fn pick<T>(version: Version, [v17_1, v18_3, newest]: [T; 3]) -> T {
            match version {
                Version::V17_1 => v17_1,
                Version::V18_3 => v18_3,
                Version::Newest => newest,
            }
        }
        Self {
            release: pick(version, ["17.1.0-ee", "18.3.0-ee", "19.5.0-ee"]),
            missing_runner: pick(version, ["Not found", "Not found", "Runner Not Found"]),
            creation_in_rest: pick(version, [false, true, true]),
            execution_status_in_rest: pick(version, [false, true, true]),
            note_in_details: pick(version, [true, true, true]),
            expiry_in_details: pick(version, [false, false, true]),
            projects_are_optional: pick(version, [false, false, true]),
            hides_sensitive_fields: pick(version, [false, false, true]),
            anyone_queries_instance_runners: pick(version, [false, false, true]),
            create_takes_token_dates: pick(version, [false, false, true]),
            explains_failed_reset: pick(version, [false, false, true]),
            token_format: pick(version, [TokenFormat::Plain, TokenFormat::Routable, TokenFormat::Routable]),
            short_sha_chars: pick(version, [9, 8, 8]),
            verify_is_contact: pick(version, [false, true, true]),
            status_before_first_poll: pick(version, [None, Some(Status::Offline), Some(Status::NeverContacted)]),
            job_matching: pick(version, [false, true, true]),
            projects_sorted_by_default: pick(version, [true, false, false]),
            delays_deletion: pick(version, [false, true, true]),
            marked_project_suffix: pick(version, ["deleted", "deletion_scheduled", "deletion_scheduled"]),
            marked_group_suffix: pick(version, [None, Some("deletion_scheduled"), Some("deletion_scheduled")]),
            hides_variables: pick(version, [false, true, true]),
            describes_access_tokens: pick(version, [false, true, true]),
            names_missing_access_token: pick(version, [true, false, false]),
            explains_wrong_token_kind: pick(version, [false, true, true]),
        }
    }
}
