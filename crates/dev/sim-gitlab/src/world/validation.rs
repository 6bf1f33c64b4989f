//! The rules that a runner must meet to be saved.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};

use super::{LastContact, Owner, Runner, Status, World};

const MAX_TEXT_CHARS: usize = 1024;
const MAX_TAGS: usize = 50;
const MIN_TIMEOUT_SECONDS: u64 = 600;

/// A broken rule, under the field name that GitLab files it by.
#[derive(Clone, Copy)]
pub(crate) struct Violation {
    pub(crate) field: &'static str,
    pub(crate) message: &'static str,
}

impl Violation {
    /// The field and message as one phrase: `Maximum timeout needs to be ...`.
    pub(crate) fn sentence(self) -> String {
        let (initial, rest) = self.field.split_at(1);
        format!("{}{} {}", initial.to_uppercase(), rest.replace('_', " "), self.message)
    }
}

/// Judges the whole runner. The number of tags counts only if they differ from `former_tags`.
pub(crate) fn violations(runner: &Runner, former_tags: &[String]) -> Vec<Violation> {
    let too_long = |text: &Option<String>| text.as_ref().is_some_and(|text| text.chars().count() > MAX_TEXT_CHARS);
    let too_many = runner.tags.len() > MAX_TAGS && set(&runner.tags) != set(former_tags);
    let no_jobs = runner.tags.is_empty() && !runner.run_untagged;
    let too_short = runner.maximum_timeout.is_some_and(|seconds| seconds < MIN_TIMEOUT_SECONDS);
    let rules = [
        (no_jobs, "tags_list", "can not be empty when runner is not allowed to pick untagged jobs"),
        (too_many, "tags_list", "Too many tags specified. Please limit the number of tags to 50"),
        (too_short, "maximum_timeout", "needs to be at least 10 minutes"),
        (too_long(&runner.description), "description", "is too long (maximum is 1024 characters)"),
        (too_long(&runner.maintenance_note), "maintenance_note", "is too long (maximum is 1024 characters)"),
    ];
    rules.into_iter().filter(|(broken, ..)| *broken).map(|(_, field, message)| Violation { field, message }).collect()
}

/// The rule that this runner breaks once it has no group or project. An instance runner needs none.
pub(crate) fn unassigned(runner: &Runner) -> Option<Violation> {
    let message = match runner.owner? {
        Owner::Group(_) => "needs to be assigned to exactly one group",
        Owner::Project(_) => "needs to be assigned to at least one project",
    };
    Some(Violation { field: "runner", message })
}

fn set(tags: &[String]) -> HashSet<&String> {
    tags.iter().collect()
}

/// Why the owner has no room for another runner, if so. Stale runners do not count.
pub(crate) fn over_limit(world: &World, owner: Owner) -> Option<String> {
    let limit = world.settings.runner_limit;
    let runners = world.runners.assigned_to([Some(owner)]);
    let counted = runners.iter().filter(|runner| LastContact::of_runner(world, runner).status() != Status::Stale);
    let kind = match owner {
        Owner::Group(_) => "group",
        Owner::Project(_) => "project",
    };
    (runners.len() >= limit && counted.count() >= limit)
        .then(|| format!("Maximum number of ci registered {kind} runners ({limit}) exceeded"))
}

/// What is wrong with the dates asked for a first token, given the expiry that the settings would give it.
pub(crate) fn bad_token_dates(
    expiry: Option<DateTime<Utc>>,
    deadline: Option<DateTime<Utc>>,
    latest: Option<DateTime<Utc>>,
    now: DateTime<Utc>,
) -> Option<&'static str> {
    let Some(expiry) = expiry else { return deadline.map(|_| "Token rotation deadline requires token_expires_at") };
    let rules = [
        (expiry < now + TimeDelta::minutes(5), "Token expires at must be at least 5 minutes in the future"),
        (expiry > now + TimeDelta::days(21), "Token expires at must be at most 21 days in the future"),
        (latest.is_some_and(|latest| expiry > latest), "Token expires at is later than the settings allow"),
        (deadline.is_some_and(|deadline| deadline > expiry), "Token rotation deadline is later than token_expires_at"),
    ];
    rules.into_iter().find_map(|(broken, message)| broken.then_some(message))
}
