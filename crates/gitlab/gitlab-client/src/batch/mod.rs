//! Reads many runners in few GraphQL requests.

mod plan;
mod query;
mod snapshot;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use chrono::Utc;
use serde_json::Value;

pub(crate) use self::query::COMPLEXITY;
pub use self::{plan::Home, snapshot::Snapshot};
use self::{plan::Plan, snapshot::Found};
use crate::{Client, OwnerPath, PathKind, graphql::AFTER_REFUSAL, route::Route};

/// No request begins later than this, so that what has been read is returned before the call times out.
const PATIENCE: Duration = Duration::from_secs(30);

/// The largest batch of runners read by ID, and the largest of lists, as text and variables.
pub(crate) fn largest_queries(kind: Option<PathKind>) -> [(String, Value); 2] {
    let home = |n: u64| match kind {
        Some(kind) => OwnerPath::parse(kind, &format!("longeron-sample/{n}")).ok().map(Home::At),
        None => Some(Home::Instance),
    };
    let by_id = Plan::new(kind, (1..=1000).map(|id| (id, None)));
    let by_list = Plan::new(kind, (1..=1000).map(|id| (id, home(id % 50))));
    [by_id, by_list].map(|mut plan| query::build(kind, &plan.next(COMPLEXITY)))
}

impl Client {
    /// Reads runners of projects, of groups or, with no `kind`, of the instance. Each comes with its last known home.
    ///
    /// A runner that is left out may be gone, hidden or just not read: only REST can say. Once GraphQL has failed, this
    /// sends nothing for a while.
    pub async fn snapshots(
        &self,
        kind: Option<PathKind>,
        runners: impl IntoIterator<Item = (u64, Option<Home>)>,
    ) -> HashMap<u64, Snapshot> {
        let (account, mut plan, mut read) = (&self.account, Plan::new(kind, runners), HashMap::new());
        let (began, timeout, mut complexity) = (Instant::now(), self.timeout / 2, COMPLEXITY);
        while let Some(allowed) = account.batch_complexity(Utc::now()).filter(|_| began.elapsed() < PATIENCE) {
            let sent = Instant::now();
            let parts = plan.next(allowed.min(complexity));
            if parts.is_empty() {
                break;
            }
            let (text, variables) = query::build(kind, &parts);
            match self.query::<HashMap<String, Option<Found>>>(Route::BATCH, &text, variables, timeout).await {
                // With an error, a null may stand for a value that could not be read.
                Ok(Some(mut answer)) if !answer.is_partial => {
                    for (index, part) in parts.into_iter().enumerate() {
                        let found = answer.data.remove(&query::alias(index)).flatten();
                        let (nodes, next) = found.map(Found::into_page).unwrap_or_default();
                        let shown = nodes.into_iter().filter_map(|node| node.into_snapshot(kind, answer.skew));
                        let wanted: Vec<_> = shown.filter(|it| plan.cross_off(it.runner.id)).collect();
                        read.extend(wanted.into_iter().map(|it| (it.runner.id, it)));
                        plan.go_on(part, next);
                    }
                }
                // One runner or list is at fault, which is no reason to give up on the others.
                Ok(Some(_)) if parts.len() == 1 => complexity = COMPLEXITY,
                Ok(Some(_)) => complexity = plan.put_back(parts) / 2,
                // The limits differ between servers, and the wording of a refusal is not documented.
                Ok(None) if parts.len() > 1 => {
                    account.limit_batches(plan.put_back(parts) / 2, Utc::now() + AFTER_REFUSAL)
                }
                Err(_) if sent.elapsed() < timeout => break,
                // Waiting for a server that hangs would delay every poll.
                Ok(None) | Err(_) => account.limit_batches(0, Utc::now() + AFTER_REFUSAL),
            }
        }
        read
    }
}
