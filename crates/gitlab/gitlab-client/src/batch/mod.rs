//! Reads many runners in few GraphQL requests.

mod plan;
mod query;
mod response;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use chrono::Utc;
use serde_json::Value;

use self::{plan::Plan, query::MAX_COMPLEXITY, response::Node};
pub use self::{query::RunnerList, response::BatchedRunner};
use crate::{
    OwnerPath, PathKind,
    graphql::{self, BACKOFF_AFTER_REFUSAL},
    route::Route,
    transport::Transport,
};

/// No request starts after this long, so that a partial result is returned before the caller times out.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The largest batch of runners read by ID, and the largest of lists, as text and variables.
pub(crate) fn largest_queries(kind: Option<PathKind>) -> [(String, Value); 2] {
    let source = |n: u64| match kind {
        Some(kind) => OwnerPath::parse(kind, &format!("longeron-sample/{n}")).ok().map(RunnerList::At),
        None => Some(RunnerList::Instance),
    };
    let by_id = Plan::new(kind, (1..=1000).map(|id| (id, None)));
    let by_list = Plan::new(kind, (1..=1000).map(|id| (id, source(id % 50))));
    [by_id, by_list].map(|mut plan| query::build(kind, &plan.next(MAX_COMPLEXITY)))
}

/// Sends queries until every runner has been asked for. A query that fails is retried in halves.
///
/// A runner that is left out may be gone, hidden or just not read: only REST can say. Once GraphQL has failed, this
/// sends nothing for a while.
pub(crate) async fn get_runners(
    transport: &Transport,
    kind: Option<PathKind>,
    runners: impl IntoIterator<Item = (u64, Option<RunnerList>)>,
) -> HashMap<u64, BatchedRunner> {
    let (account, mut plan, mut read) = (&transport.account, Plan::new(kind, runners), HashMap::new());
    let (began, timeout, mut complexity) = (Instant::now(), transport.timeout / 2, MAX_COMPLEXITY);
    while let Some(allowed) = account.batch_complexity(Utc::now()).filter(|_| began.elapsed() < TIME_LIMIT) {
        let sent = Instant::now();
        let parts = plan.next(allowed.min(complexity));
        if parts.is_empty() {
            break;
        }
        let (text, variables) = query::build(kind, &parts);
        match graphql::query::<HashMap<String, Option<Node>>>(transport, Route::BATCH, &text, variables, timeout).await
        {
            // With an error, a null may stand for a value that could not be read.
            Ok(Some(mut response)) if !response.is_partial => {
                for (index, part) in parts.into_iter().enumerate() {
                    let found = response.data.remove(&query::alias(index)).flatten();
                    let (nodes, next) = found.map(Node::into_page).unwrap_or_default();
                    let shown = nodes.into_iter().filter_map(|node| node.into_runner(kind, response.skew));
                    let wanted: Vec<_> = shown.filter(|it| plan.mark_read(it.runner.id)).collect();
                    read.extend(wanted.into_iter().map(|it| (it.runner.id, it)));
                    plan.queue_next_page(part, next);
                }
            }
            // One runner or list is at fault, which is no reason to give up on the others.
            Ok(Some(_)) if parts.len() == 1 => complexity = MAX_COMPLEXITY,
            Ok(Some(_)) => complexity = plan.requeue(parts) / 2,
            // The limits differ between servers, and the wording of a refusal is not documented.
            Ok(None) if parts.len() > 1 => {
                account.limit_batches(plan.requeue(parts) / 2, Utc::now() + BACKOFF_AFTER_REFUSAL)
            }
            Err(_) if sent.elapsed() < timeout => break,
            // Waiting for a server that hangs would delay every poll.
            Ok(None) | Err(_) => account.limit_batches(0, Utc::now() + BACKOFF_AFTER_REFUSAL),
        }
    }
    read
}
