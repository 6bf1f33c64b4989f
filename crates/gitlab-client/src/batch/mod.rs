//! Reads many runners in few GraphQL requests.

mod plan;
mod query;
mod snapshot;

use std::{collections::HashMap, sync::atomic::Ordering::Relaxed};

use chrono::Utc;

pub(crate) use self::query::COMPLEXITY;
pub use self::{plan::Home, snapshot::Snapshot};
use self::{plan::Plan, snapshot::Found};
use crate::{Client, PathKind, graphql::AFTER_REFUSAL, route::Route};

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
        while account.may_try_batches(Utc::now()) {
            let parts = plan.next(account.complexity.load(Relaxed));
            if parts.is_empty() {
                break;
            }
            let (text, variables) = query::build(kind, &parts);
            match self.query::<HashMap<String, Option<Found>>>(Route::BATCH, &text, variables, self.timeout).await {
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
                // The limits differ between servers, and the wording of a refusal is not documented.
                Ok(_) if parts.len() > 1 => {
                    account.complexity.fetch_min(parts.iter().map(|part| part.cost(kind)).sum::<u32>() / 2, Relaxed);
                    plan.put_back(parts);
                }
                Ok(_) => {
                    account.complexity.store(COMPLEXITY, Relaxed);
                    account.avoid_batches(Utc::now() + AFTER_REFUSAL);
                }
                Err(_) => break,
            }
        }
        read
    }
}
