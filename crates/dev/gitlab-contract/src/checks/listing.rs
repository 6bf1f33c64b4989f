//! Lists of runners and of jobs.

use serde_json::json;

use super::assumption::{Assumption, PASSED};
use crate::{Context, Problem, Verdict};

/// Enough for two pages of the size that the check of paging asks for.
const MIN_RUNNERS: usize = 3;
const SMALL_PAGE: usize = 2;
const FULL_PAGE: usize = 100;

pub(super) fn assumptions() -> Vec<Assumption> {
    vec![
        Assumption::new("list-order", "a project lists its runners in ascending order of ID", order),
        Assumption::new("list-paging", "x-next-page and x-total-pages lead through the whole list", paging),
        Assumption::new("list-created-at", "created_at in a list agrees with the Date header", created_at),
        Assumption::new("pending-jobs", "a project lists its pending jobs", pending_jobs),
    ]
}

/// The IDs of the runners that the run has made and not deleted, in ascending order.
async fn live_runners(cx: &Context<'_>) -> Result<Vec<u64>, Problem> {
    let missing = MIN_RUNNERS.saturating_sub(cx.session.inventory.lock().runners.len());
    for _ in 0..missing {
        cx.create_runner(json!({})).await?;
    }
    Ok(cx.session.inventory.lock().runners.keys().copied().collect())
}

/// Waits until one page lists all the run's runners, and returns that page's IDs.
async fn whole_list(cx: &Context<'_>) -> Result<Vec<u64>, Problem> {
    let (live, path) = (live_runners(cx).await?, cx.runner_list(FULL_PAGE, 1));
    let judged = cx.session.read(&path, |reply| {
        let ids = reply.ids()?;
        match live.iter().find(|id| !ids.contains(id)) {
            Some(id) => Err(reply.broken(format!("lacks runner {id}"))),
            None => Ok(ids),
        }
    });
    judged.await
}

async fn order(cx: &Context<'_>) -> Verdict {
    let ids = whole_list(cx).await?;
    if ids.is_sorted_by(|a, b| a < b) { PASSED } else { Err(Problem::Broken(format!("the order is {ids:?}"))) }
}

/// Each page is awaited by itself, since two pages may come from different replicas.
async fn paging(cx: &Context<'_>) -> Verdict {
    let ids = whole_list(cx).await?;
    let last = ids.len().div_ceil(SMALL_PAGE);
    for (number, expected) in (1..).zip(ids.chunks(SMALL_PAGE)) {
        let next = if number == last { String::new() } else { (number + 1).to_string() };
        let path = cx.runner_list(SMALL_PAGE, number);
        let judged = cx.session.read(&path, |reply| {
            let found = reply.ids()?;
            if found != expected {
                return Err(reply.broken(format!("has {found:?} on page {number}, not {expected:?}")));
            }
            [("x-next-page", &next), ("x-total-pages", &last.to_string())].into_iter().try_for_each(|(name, wanted)| {
                match reply.header(name) {
                    Some(found) if found == wanted => Ok(()),
                    Some(found) => Err(reply.broken(format!("has {name} {found:?} on page {number} of {last}"))),
                    None => Err(reply.broken(format!("has no {name} header"))),
                }
            })
        });
        judged.await?;
    }
    let beyond = cx.runner_list(SMALL_PAGE, last + 1);
    let judged = cx.session.read(&beyond, |reply| match reply.ids()?.as_slice() {
        [] => PASSED,
        found => Err(reply.broken(format!("has {found:?} on the page after the last"))),
    });
    judged.await
}

async fn created_at(cx: &Context<'_>) -> Verdict {
    let (runner, path) = (cx.shared_runner().await?, cx.runner_list(FULL_PAGE, 1));
    let judged = cx.session.read(&path, |reply| {
        let row = reply.ids()?.iter().position(|id| *id == runner.id);
        let row = row.ok_or_else(|| reply.broken(format!("lacks runner {}", runner.id)))?;
        let pointer = format!("/{row}/created_at");
        if reply.at(&pointer).is_none() {
            return Err(Problem::NotChecked("this version's lists have no created_at".into()));
        }
        runner.check_creation_time(reply, &pointer)?;
        PASSED
    });
    judged.await
}

async fn pending_jobs(cx: &Context<'_>) -> Verdict {
    let path = format!("projects/{}/jobs?scope%5B%5D=pending&per_page={FULL_PAGE}&page=1", cx.project.id);
    let judged = cx.session.read(&path, |reply| match reply.list("")?.len() {
        0 => PASSED,
        count => Err(reply.broken(format!("has {count} jobs for a project that has none"))),
    });
    judged.await
}
