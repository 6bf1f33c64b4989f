//! Jobs, as agents take, report on and finish them.
//!
//! All but the first call sign in with the job's token, so they work even after the runner's token was reset.

use serde_json::{Value, json};

use super::call::{Handled, forbidden};
use super::{agent, jobs::STATES};
use crate::wire::{Params, Reply, Request};
use crate::world::{Job, JobSpec, JobState, Owner, World};

pub(super) fn request(world: &mut World, request: &Request) -> Handled {
    let (runner, system_id) = agent::make_contact(world, request, agent::Purpose::Poll)?;
    let now = world.now();
    let job = world.runners.get(runner).and_then(|runner| world.jobs.take(runner, &system_id, &world.namespaces, now));
    Ok(job.cloned().map_or_else(Reply::no_content, |job| Reply::json(201, &describe(world, &job, &request.base_url))))
}

fn describe(world: &World, job: &Job, site: &str) -> Value {
    let (JobSpec { script, variables, services, artifacts, dependencies, cache }, token) = (&job.spec, &job.token);
    let commit = world.storage.repositories.get(&job.project).map(|it| it.commit.clone());
    let path = world.namespaces.get(Owner::Project(job.project)).map_or("", |it| &it.full_path);
    let own = [
        ("GIT_STRATEGY", if commit.is_some() { "fetch" } else { "none" }),
        ("CI_PROJECT_PATH", path),
        ("CI_SERVER_URL", site),
    ];
    let variables = own.into_iter().chain(variables.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    let variables = variables.map(|(key, value)| json!({"key": key, "value": value, "public": true}));
    let job_token = json!({"key": "CI_JOB_TOKEN", "value": token, "masked": true});
    let dependency =
        |id: &u64| json!({"id": id, "token": token, "name": "job", "artifacts_file": {"filename": "artifacts.zip"}});
    let unless_empty = |paths: &[String], entry: Value| Vec::from_iter((!paths.is_empty()).then_some(entry));
    json!({
        "id": job.id,
        "token": token,
        "job_info": {"name": "job", "stage": "test", "project_id": job.project, "project_name": path.rsplit('/').next()},
        "git_info": {
            "repo_url": format!("{}/{path}.git", site.replacen("://", &format!("://gitlab-ci-token:{token}@"), 1)),
            "ref": "main",
            "ref_type": "branch",
            "refspecs": ["+refs/heads/main:refs/remotes/origin/main"],
            "sha": commit.unwrap_or_else(|| "0".repeat(40)),
        },
        "runner_info": {"timeout": 3600},
        "variables": variables.chain([job_token]).collect::<Value>(),
        "steps": [{"name": "script", "script": script, "timeout": 3600, "when": "on_success"}],
        "services": services.iter().map(|image| json!({"name": image, "alias": "service"})).collect::<Value>(),
        "artifacts": unless_empty(artifacts, json!({"paths": artifacts, "artifact_type": "archive", "artifact_format": "zip"})),
        "cache": unless_empty(cache, json!({"key": "default", "paths": cache, "policy": "pull-push", "when": "on_success"})),
        "dependencies": dependencies.iter().map(dependency).collect::<Value>(),
        // With these, the Kubernetes executor makes a Secret for the job, as it does wherever GitLab has a registry.
        "credentials": [{"type": "registry", "url": "registry.test", "username": "gitlab-ci-token", "password": token}],
    })
}

/// The job's ID, if it runs and has this token. An agent learns of a cancellation from the refusal's header.
fn authenticate(world: &World, id: &str, token: Option<&str>) -> Result<u64, Reply> {
    let job = id.parse().ok().and_then(|id| world.jobs.on_primary(id));
    let job = job.filter(|job| Some(job.token.as_str()) == token).ok_or_else(forbidden)?;
    match job.state {
        JobState::Running => Ok(job.id),
        state => Err(forbidden().header("job-status", json!(state).as_str().unwrap_or_default())),
    }
}

pub(super) fn update(world: &mut World, id: &str, request: &Request) -> Handled {
    let mut params = Params::of(request)?;
    params.require("token");
    let (token, state) = (params.string("token").flatten(), params.choice("state", &STATES[1..4]).flatten());
    params.check()?;
    let id = authenticate(world, id, token.as_deref())?;
    world.jobs.set_state(id, state.unwrap_or(JobState::Running));
    Ok(Reply::json(200, &json!(200)))
}

/// A part may repeat what came before, but may leave no gap.
pub(super) fn append_log(world: &mut World, id: &str, request: &Request) -> Handled {
    let id = authenticate(world, id, request.header("job-token"))?;
    let start = request.header("content-range").and_then(|range| range.split('-').next()?.parse().ok());
    let start: usize = start.ok_or_else(|| Reply::error(400, "400 Missing header Content-Range"))?;
    let log = world.storage.logs.entry(id).or_default();
    if start > log.len() {
        return Err(Reply::error(416, "416 Range Not Satisfiable").header("range", format!("0-{}", log.len())));
    }
    log.splice(start.., request.body.iter().copied());
    Ok(Reply::json(202, &json!(202)).header("job-status", "running").header("range", format!("0-{}", log.len())))
}

/// The agent sends a form whose only part is the archive.
pub(super) fn upload_artifacts(world: &mut World, id: &str, request: &Request) -> Handled {
    let (id, body) = (authenticate(world, id, request.header("job-token"))?, &request.body);
    let start = body.windows(4).position(|it| it == b"\r\n\r\n").map(|at| at + 4);
    let end = body.windows(4).rposition(|it| it == b"\r\n--");
    let (start, end) =
        start.zip(end).filter(|(start, end)| start <= end).ok_or_else(|| Reply::error(400, "file is missing"))?;
    world.storage.artifacts.insert(id, body.slice(start..end));
    Ok(Reply::json(201, &json!({"id": id})))
}

pub(super) fn download_artifacts(world: &mut World, id: &str, request: &Request) -> Handled {
    let reader = request.header("job-token").and_then(|token| world.jobs.running_with(token)).ok_or_else(forbidden)?;
    let job = id.parse().ok().and_then(|id| world.jobs.on_primary(id)).filter(|job| job.project == reader.project);
    let archive = job.and_then(|job| world.storage.artifacts.get(&job.id));
    archive.cloned().map(Reply::file).ok_or_else(|| Reply::message(404, "Not Found"))
}
