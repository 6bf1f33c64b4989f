//! Removes what a run made: the runners first, since GitLab leaves those of a deleted project without an owner.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    Problem,
    api::escaped,
    inventory::{LiveRunner, Scratch, ScratchState},
    runner::list_path,
    session::Session,
};

/// Removes everything in the inventory. What it cannot remove stays there.
pub(crate) async fn remove_all(session: &Session) -> Result<(), Problem> {
    let project = async {
        find_lost(session, Scratch::Project).await?;
        remove_runners(session).await?;
        remove_project(session).await
    };
    project.await.and(remove_group(session).await)
}

pub(crate) async fn remove_project(session: &Session) -> Result<(), Problem> {
    remove(session, Scratch::Project).await
}

pub(crate) async fn remove_group(session: &Session) -> Result<(), Problem> {
    find_lost(session, Scratch::Group).await?;
    remove(session, Scratch::Group).await
}

fn project_id(session: &Session) -> Option<u64> {
    match session.inventory.lock().project {
        ScratchState::Exists { id, .. } | ScratchState::Scheduled { id, .. } => Some(id),
        ScratchState::Absent | ScratchState::InDoubt { .. } => None,
    }
}

/// Looks for the result of a create that got no reply. If nothing shows within the lag, the create had no effect.
async fn find_lost(session: &Session, scratch: Scratch) -> Result<(), Problem> {
    let ScratchState::InDoubt { path } = session.inventory.lock().state(scratch).clone() else { return Ok(()) };
    let start = Instant::now();
    let look = || async {
        let is_conclusive = start.elapsed() >= session.max_lag;
        let reply = session.api.get(&scratch.url(escaped(&path))).await?;
        if reply.says_no_project() && is_conclusive {
            return Ok(ScratchState::Absent);
        }
        let reply = reply.with_status(200)?;
        reply.has("", &json!({"path": path.rsplit('/').next()}))?;
        Ok(ScratchState::Exists { id: reply.number("/id")?, path: path.clone() })
    };
    let found = session.eventually(look).await?;
    *session.inventory.lock().state(scratch) = found;
    Ok(())
}

pub(crate) async fn remove_runners(session: &Session) -> Result<(), Problem> {
    // The known runners go even if the search for the others fails.
    let searched = find_lost_runners(session).await;
    let round = || async {
        let runners = session.inventory.lock().runners.clone();
        join_all(runners.iter().map(|(id, live)| remove_runner(session, *id, live)))
            .await
            .into_iter()
            .collect::<Result<(), _>>()
    };
    session.eventually(round).await.and(searched)
}

/// Like [`find_lost`]. A runner that someone else has put in the project has another description, and stays.
async fn find_lost_runners(session: &Session) -> Result<(), Problem> {
    let is_in_doubt = session.inventory.lock().runners_in_doubt > 0;
    let Some(project) = project_id(session).filter(|_| is_in_doubt) else { return Ok(()) };
    let start = Instant::now();
    let look = || async {
        let is_conclusive = start.elapsed() >= session.max_lag;
        // A run makes far fewer runners than fit on one page.
        let reply = session.api.get(&list_path(project, 100, 1)).await?.with_status(200)?;
        let mut inventory = session.inventory.lock();
        for (id, row) in reply.ids()?.into_iter().zip(reply.list("")?) {
            if row["description"] == session.name && !inventory.runner_ids.contains(&id) {
                inventory.add_runner(id, None);
            }
        }
        if inventory.runners_in_doubt > 0 && !is_conclusive {
            return Err(reply.broken("lacks a runner that may have been made"));
        }
        inventory.runners_in_doubt = 0;
        Ok(())
    };
    session.eventually(look).await
}

async fn remove_runner(session: &Session, id: u64, live: &LiveRunner) -> Result<(), Problem> {
    // A replica also says 404 about a runner that it has not yet heard of.
    let is_on_every_replica = live.known_since.elapsed() >= session.max_lag;
    let reply = session.api.delete(&format!("runners/{id}")).await?;
    let is_gone = match (reply.status, &live.token) {
        (204, _) => true,
        // Without an owner, it is hidden from everyone but administrators. Its own token can still delete it.
        (403 | 404, Some(token)) => {
            let unregistered = session.api.as_agent(token, Method::DELETE, "runners", json!({})).await?;
            unregistered.status == 204 || (reply.says_no_runner() && unregistered.is_refusal() && is_on_every_replica)
        }
        _ => reply.says_no_runner() && is_on_every_replica,
    };
    if !is_gone {
        return Err(reply.unexpected());
    }
    session.inventory.lock().runners.remove(&id);
    Ok(())
}

/// Deletes the project or the subgroup, permanently if GitLab allows that.
///
/// Depending on the version and the licence, a first DELETE destroys it, or only renames it and marks it for
/// deletion. A second, which must name the new path, then destroys it.
async fn remove(session: &Session, scratch: Scratch) -> Result<(), Problem> {
    let ScratchState::Exists { id, .. } = session.inventory.lock().state(scratch).clone() else { return Ok(()) };
    let url = scratch.url(id);
    let delete = || async {
        let reply = session.api.delete(&url).await?;
        // If an earlier attempt lost its reply, this one is refused because the project is marked or gone.
        let is_marked = reply.status == 400 && reply.message().is_some_and(|text| text.contains("already marked"));
        if reply.status == 202 || is_marked || reply.says_no_project() { Ok(()) } else { Err(reply.unexpected()) }
    };
    session.eventually(delete).await?;
    let state = session.eventually(|| destroy_marked(session, scratch, id)).await?;
    *session.inventory.lock().state(scratch) = state;
    Ok(())
}

/// Fails, to be called again, until it is gone or GitLab has refused to destroy it.
async fn destroy_marked(session: &Session, scratch: Scratch, id: u64) -> Result<ScratchState, Problem> {
    let project = session.api.get(&scratch.url(id)).await?;
    if project.says_no_project() {
        return Ok(ScratchState::Absent);
    }
    let project = project.with_status(200)?;
    let path = project.text("/path_with_namespace").or_else(|_| project.text("/full_path"))?.to_owned();
    *session.inventory.lock().state(scratch) = ScratchState::Exists { id, path: path.clone() };
    let marks = ["/marked_for_deletion_on", "/marked_for_deletion_at"];
    if !marks.iter().any(|mark| project.at(mark).is_some_and(Value::is_string)) {
        return Err(project.broken("shows the project as it was before its deletion"));
    }
    let url = format!("{}?permanently_remove=true&full_path={}", scratch.url(id), escaped(&path));
    let reply = session.api.delete(&url).await?;
    let is_stale = reply.message().is_some_and(|text| text.contains("deletion first") || text.contains("full_path"));
    match reply.status {
        202 => Err(project.broken("still shows the project")),
        400 | 403 if !is_stale => Ok(ScratchState::Scheduled { id, path, refusal: reply.unexpected().to_string() }),
        _ => Err(reply.unexpected()),
    }
}
