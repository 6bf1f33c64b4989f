//! Jobs, as agents take and finish them and as users list them.

use serde_json::json;

use super::call::{Call, Handled, forbidden};
use super::{agent, entities, lookup, paging::Paging};
use crate::wire::{Params, Reply, Request};
use crate::world::{Job, JobState, Owner, Viewer, World};

const STATES: [(&str, JobState); 5] = [
    ("pending", JobState::Pending),
    ("running", JobState::Running),
    ("success", JobState::Success),
    ("failed", JobState::Failed),
    ("canceled", JobState::Canceled),
];

pub(super) fn request(world: &mut World, request: &Request) -> Handled {
    let (runner, system_id) = agent::make_contact(world, request, agent::Purpose::Poll)?;
    let now = world.now();
    let job = world.runners.get(runner).and_then(|runner| world.jobs.take(runner, &system_id, &world.namespaces, now));
    let Some(job) = job else { return Ok(Reply::no_content()) };
    let (script, commit) = (format!("sleep {}", job.duration.as_secs_f64()), "0".repeat(40));
    let body = json!({
        "id": job.id,
        "token": job.token,
        "job_info": {"name": "sleep", "stage": "test", "project_id": job.project, "project_name": "app"},
        "git_info": {"repo_url": format!("{}/acme/app.git", request.base_url), "ref": "main", "sha": commit},
        "runner_info": {"timeout": 3600},
        "variables": [{"key": "GIT_STRATEGY", "value": "none", "public": true}],
        "steps": [{"name": "script", "script": [script], "timeout": 3600, "when": "on_success"}],
    });
    Ok(Reply::json(201, &body))
}

/// Accepts a part of a job's log, and discards it.
pub(super) fn append_log(world: &mut World, id: &str, request: &Request) -> Handled {
    let job = id.parse().ok().and_then(|id| world.jobs.on_primary(id));
    job.filter(|job| Some(job.token.as_str()) == request.header("job-token")).ok_or_else(forbidden)?;
    Ok(Reply::json(202, &json!(202)).header("job-status", "running"))
}

/// Authenticates with the job's token, so it works even after the runner's token was reset.
pub(super) fn update(world: &mut World, id: &str, request: &Request) -> Handled {
    let mut params = Params::of(request)?;
    params.require("token");
    let (token, state) = (params.string("token").flatten(), params.choice("state", &STATES[1..4]).flatten());
    params.check()?;
    let job = id.parse().ok().and_then(|id| world.jobs.on_primary(id));
    let job =
        job.filter(|job| Some(&job.token) == token.as_ref() && job.state == JobState::Running).ok_or_else(forbidden)?;
    world.jobs.set_state(job.id, state.unwrap_or(job.state));
    Ok(Reply::json(200, &json!(200)))
}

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

pub(super) fn projects_of_group(world: &mut World, call: &mut Call<'_>) -> Handled {
    let (paging, deep) = (Paging::read(&mut call.params), call.params.boolean("include_subgroups").flatten());
    call.params.check()?;
    let viewer = Viewer::new(world, &call.token);
    let group = lookup::find_group(viewer, call)?.key;
    let projects = world.namespaces.all().filter(|it| matches!(it.key, Owner::Project(_)) && viewer.can_see(it.key));
    let within = projects
        .filter(|it| it.parent == Some(group) || (deep == Some(true) && world.namespaces.contains(group, it.key)));
    Ok(paging.reply(call.request, &within.collect::<Vec<_>>(), |project| entities::project(world, project)))
}
