//! The Actions service: groups, scale sets and runners.

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::Utc;
use serde_json::{Value, json};

use crate::{
    queue,
    wire::{Handled, Reply, Request, exception, refuse, scale_set_not_found},
    world::{Grant, JobState, Runner, ScaleSet, World, secret},
};

pub(crate) fn handle(world: &mut World, segments: &[&str], request: &Request) -> Handled {
    let (method, query) = (request.method.as_str(), |name: &str| request.query.get(name).map_or("", String::as_str));
    if query("api-version") != "6.0-preview" {
        return Err(refuse(400, "No api-version was supplied"));
    }
    if let ("POST", ["runtime", "runnerscalesets", set, "acquirejobs"]) = (method, segments) {
        return queue::acquire(world, set, request);
    }
    let scope = match world.tokens.get(request.token("Bearer")) {
        Some(Grant::Admin { scope, until }) if Utc::now() < *until => scope.clone(),
        _ => return Err(refuse(401, "The token is not valid")),
    };
    match (method, segments) {
        ("GET", ["runtime", "runnergroups", ""]) => {
            let named = (1..).zip(&world.groups).filter(|(_, name)| name.eq_ignore_ascii_case(query("groupName")));
            Ok(list(named.map(|(id, name): (u64, _)| json!({"id": id, "name": name, "isDefaultGroup": id == 1}))))
        }
        ("GET", ["runtime", "runnerscalesets"]) => {
            let group = query("runnerGroupId").parse().map_err(|_| refuse(400, "runnerGroupId is not valid"))?;
            Ok(list(world.find_set(&scope, group, query("name")).map(|set| show(world, set)).into_iter()))
        }
        ("POST", ["runtime", "runnerscalesets"]) => create(world, &scope, &request.json()?),
        (_, ["runtime", "runnerscalesets", id, rest @ ..]) => {
            let set = id
                .parse()
                .ok()
                .and_then(|id| world.sets.get(&id))
                .filter(|set| set.scope == scope)
                .ok_or_else(scale_set_not_found)?;
            match (method, rest, set.id) {
                ("GET", [], _) => Ok(Reply(200, show(world, set))),
                ("PATCH", [], _) => update(world, set.clone(), &request.json()?),
                // The scale set's runners are kept, so that tests catch a client that expects them to be deleted.
                ("DELETE", [], id) => {
                    world.sets.remove(&id).map(|_| Reply(204, Value::Null)).ok_or_else(scale_set_not_found)
                }
                ("POST", ["generatejitconfig"], id) => register(world, id, &request.json()?),
                (_, ["sessions", rest @ ..], id) => queue::session(world, id, rest.first().copied(), request),
                _ => Err(refuse(404, "Not Found")),
            }
        }
        ("GET", ["distributedtask", "pools", "0", "agents"]) => {
            let is_asked_for =
                |runner: &&Runner| request.query.get("agentName").is_none_or(|name| runner.name == *name);
            Ok(list(world.runners.values().filter(is_asked_for).map(show_runner)))
        }
        ("DELETE", ["distributedtask", "pools", "0", "agents", id]) => {
            match id.parse().ok().and_then(|id| world.runners.get(&id)) {
                None => Err(exception(404, "TaskAgentNotFound", "No agent was found")),
                Some(Runner { job: Some(_), .. }) => {
                    Err(exception(400, "TaskAgentJobStillRunning", "The runner is still running a job"))
                }
                Some(&Runner { id, .. }) => {
                    world.runners.remove(&id);
                    Ok(Reply(204, Value::Null))
                }
            }
        }
        _ => Err(refuse(404, "Not Found")),
    }
}

fn list(items: impl Iterator<Item = Value>) -> Reply {
    let items: Vec<_> = items.collect();
    Reply(200, json!({"count": items.len(), "value": items}))
}

fn show(world: &World, set: &ScaleSet) -> Value {
    json!({
        "id": set.id,
        "name": set.name,
        "runnerGroupId": set.group,
        "runnerGroupName": world.groups.get(set.group as usize - 1),
        "labels": set.labels.iter().map(|name| json!({"type": "System", "name": name})).collect::<Value>(),
        "createdOn": set.created_on.to_rfc3339(),
        "runnerSetting": {"disableUpdate": true},
        "statistics": world.statistics(set.id),
    })
}

fn show_runner(runner: &Runner) -> Value {
    json!({"id": runner.id, "name": runner.name, "runnerScaleSetId": runner.set})
}

/// The group must exist, and no other scale set in it may have the name.
fn validate_name_and_group(world: &World, scope: &str, group: u64, name: &str, own_id: u64) -> Result<(), Reply> {
    if name.is_empty() || !(1..=world.groups.len() as u64).contains(&group) {
        return Err(refuse(400, "The name or the runner group is not valid"));
    }
    match world.find_set(scope, group, name) {
        Some(other) if other.id != own_id => {
            Err(exception(400, "RunnerScaleSetExists", "A runner scale set of that name exists"))
        }
        _ => Ok(()),
    }
}

fn create(world: &mut World, scope: &str, body: &Value) -> Handled {
    let (name, group) = (body["name"].as_str().unwrap_or_default(), body["runnerGroupId"].as_u64().unwrap_or_default());
    validate_name_and_group(world, scope, group, name, 0)?;
    if !body["RunnerSetting"].is_object() {
        return Err(refuse(400, "RunnerSetting is missing"));
    }
    let labels = labels_in(world, body);
    let id = world.add_set(scope, group, name, if labels.is_empty() { vec![name.into()] } else { labels });
    Ok(Reply(200, show(world, &world.sets[&id])))
}

fn labels_in(world: &World, body: &Value) -> Vec<String> {
    let given = body["labels"].as_array().into_iter().flatten().filter_map(|label| label["name"].as_str());
    given.take(if world.settings.drops_labels { 1 } else { usize::MAX }).map(Into::into).collect()
}

fn update(world: &mut World, mut set: ScaleSet, body: &Value) -> Handled {
    set.name = body["name"].as_str().map_or(set.name, Into::into);
    set.group = body["runnerGroupId"].as_u64().unwrap_or(set.group);
    if body["labels"].is_array() && !world.settings.fixes_labels {
        set.labels = labels_in(world, body);
    }
    validate_name_and_group(world, &set.scope, set.group, &set.name, set.id)?;
    let shown = show(world, &set);
    world.sets.insert(set.id, set);
    Ok(Reply(200, shown))
}

fn register(world: &mut World, set: u64, body: &Value) -> Handled {
    let name = body["name"].as_str().filter(|name| (1..=64).contains(&name.len()) && body["workFolder"].is_string());
    let name = name.ok_or_else(|| refuse(400, "The name or the work folder is not valid"))?;
    if world.runners.values().any(|runner| runner.name == name) {
        return Err(exception(409, "TaskAgentExists", "A runner of that name exists"));
    }
    let (id, token) = (world.next_id(), secret("jit_"));
    let config = BASE64_STANDARD.encode(json!({"url": world.settings.public_url, "token": token}).to_string());
    let runner = world.runners.entry(id).or_insert(Runner { id, name: name.into(), set, job: None, config, token });
    Ok(Reply(200, json!({"runner": show_runner(runner), "encodedJITConfig": runner.config})))
}

/// What a stand-in agent calls.
pub(crate) fn for_agent(world: &mut World, action: &str, request: &Request) -> Handled {
    let runner = world.runners.values_mut().find(|runner| runner.token == request.token("Bearer"));
    let runner = runner.ok_or_else(|| refuse(401, "The runner's registration has been deleted"))?;
    match (action, runner.job) {
        ("take", None) => {
            let job = world.jobs.iter_mut().find(|job| job.set == runner.set && job.state == JobState::Assigned);
            let Some(job) = job else { return Ok(Reply(204, Value::Null)) };
            (runner.job, job.runner) = (Some(job.id), Some(runner.name.clone()));
            let (id, seconds) = (job.id, job.duration.as_secs_f64());
            world.set_job_state(id, JobState::Running);
            Ok(Reply(200, json!({"seconds": seconds})))
        }
        ("check", Some(_)) => Ok(Reply(204, Value::Null)),
        ("finish", Some(job)) => {
            world.set_job_state(
                job,
                if request.json()?["succeeded"] == true { JobState::Succeeded } else { JobState::Canceled },
            );
            Ok(Reply(204, Value::Null))
        }
        _ => Err(refuse(409, "A JIT config is for one job")),
    }
}
