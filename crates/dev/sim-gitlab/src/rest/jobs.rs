//! Jobs, as users list them.

use serde_json::json;

use super::call::{Call, Handled, forbidden};
use super::{lookup, paging::Paging};
use crate::world::{Job, JobState, Viewer, World};

pub(super) const STATES: [(&str, JobState); 5] = [
    ("pending", JobState::Pending),
    ("running", JobState::Running),
    ("success", JobState::Success),
    ("failed", JobState::Failed),
    ("canceled", JobState::Canceled),
];

/// Newest first.
pub(super) fn of_project(world: &mut World, call: &mut Call<'_>) -> Handled {
    let (paging, scope) = (Paging::read(&mut call.params), call.params.list("scope").flatten());
    if scope.iter().flatten().any(|word| STATES.iter().all(|(known, _)| known != word)) {
        call.params.add_error("scope does not have a valid value");
    }
    call.params.check()?;
    let viewer = Viewer::new(world, &call.token);
    let project = lookup::find_project(viewer, call)?.key;
    if !viewer.can_read_jobs(project) {
        return Err(forbidden());
    }
    let is_in_scope = |job: &Job| scope.as_ref().is_none_or(|words| words.iter().any(|word| json!(job.state) == *word));
    let jobs: Vec<_> =
        world.jobs.all().iter().rev().filter(|job| job.project == project.id() && is_in_scope(job)).collect();
    Ok(paging.reply(call.request, &jobs, |job| {
        let waited = (job.started_at.unwrap_or_else(|| world.now()) - job.queued_at).as_seconds_f64();
        json!({"id": job.id, "status": job.state, "tag_list": job.tags, "queued_duration": waited})
    }))
}
