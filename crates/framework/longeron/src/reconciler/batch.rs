//! Polls many objects with one call to the connector.
//!
//! A batch never acts. It asks the planner what a reconcile would do, given the caches and the answer of the connector.
//! If that is anything at all, the object is queued, and its reconcile observes it again.

use std::{collections::BTreeMap, ops::RangeInclusive, panic::AssertUnwindSafe, pin::pin, sync::Arc};

use chrono::Utc;
use futures::{FutureExt, StreamExt, stream};
use longeron_core::plan::{self, DryRun, Outcome, Present};
use longeron_kube::internal::{
    cluster::Key,
    queue::{Answer, Poll, SLOW_AFTER, WorkItem},
    text::describe,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinSet,
    time::timeout,
};
use tracing::debug;

use super::{
    context::KindContext, dependents::Dependents, reconcile::Reconcile, references, slots::BUSY_CONFIGS,
    startup::Deferred,
};
use crate::{config_key::ConfigKey, configs::Session, erased::guarded};

/// A batch aims for a tenth of the polls that are due, within these sizes, and ends between placements. A larger batch
/// needs fewer requests, but keeps more objects decoded, and has only one timeout.
const BATCH: RangeInclusive<usize> = 100..=250;
const LARGEST_BATCH: usize = 2_000;
/// Calls in flight in one round for one provider config.
const CALLS: usize = 2;

/// Answers the polls of one kind.
pub(super) struct BatchObserver {
    pub(super) context: Arc<KindContext>,
    pub(super) deferred: Arc<Deferred>,
}

impl BatchObserver {
    /// Answers polls until dropped. A config whose server hangs delays no other.
    pub(super) async fn run(self: Arc<Self>) {
        let KindContext { shared, kind, store, .. } = &*self.context;
        let (queue, mut tasks) = (&kind.queue, JoinSet::new());
        let configs_at_once = shared.options.max_reconcile_rate.clamp(1, u16::MAX.into()) * BUSY_CONFIGS;
        let permits = Arc::new(Semaphore::new(configs_at_once));
        loop {
            // Configs come in the same order in each round, so each is polled at even intervals.
            let mut by_config = BTreeMap::<_, Vec<_>>::new();
            for poll in queue.next_batch().await {
                match store.get(&poll.key).and_then(|object| shared.index.batch_of(&object.meta.uid)) {
                    Some((config, placement)) => by_config.entry(config).or_default().push((placement, poll)),
                    None => queue.finish_poll(&poll, Answer::Changed),
                }
            }
            for (config, polls) in by_config {
                // The semaphore is never closed.
                let Ok(permit) = permits.clone().acquire_owned().await else { return };
                while tasks.try_join_next().is_some() {}
                tasks.spawn(with_permit(permit, self.clone().observe_users(config, polls)));
            }
        }
    }

    async fn observe_users(self: Arc<Self>, config: ConfigKey, polls: Vec<(u64, Poll<Key>)>) {
        let session = self.context.configs.sessions.get(&config).await.ok();
        let answer = async |polls: Vec<Poll<Key>>| {
            let answers = match &session {
                Some(session) => AssertUnwindSafe(self.answer(session, &polls)).catch_unwind().await.ok(),
                None => None,
            };
            let answers = answers.into_iter().flatten().chain(std::iter::repeat(Answer::None));
            polls.iter().zip(answers).for_each(|(poll, answer)| self.context.kind.queue.finish_poll(poll, answer));
        };
        let calls = CALLS.min(self.context.shared.options.max_reconcile_rate.max(1));
        stream::iter(batches(polls)).for_each_concurrent(calls, answer).await;
    }

    async fn answer(&self, session: &Arc<Session>, polls: &[Poll<Key>]) -> Vec<Answer> {
        let KindContext { shared, connector, kind, .. } = &*self.context;
        let item = |poll: &Poll<Key>| WorkItem { key: poll.key.clone(), failures: 0, settled_at: None, urgent: false };
        let items: Vec<_> = polls.iter().map(item).collect();
        let mut prepared = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            prepared.extend(self.prepare(session, item).await.map(|(reconcile, name)| (index, reconcile, name)));
        }
        let mut answers = vec![Answer::None; polls.len()];
        if prepared.is_empty() || !shared.lifecycle.leader.is_valid() {
            return answers;
        }
        let subjects = prepared.iter().map(|(_, it, name)| it.external.subject(&it.object.facts, name)).collect();
        let call = guarded(shared.options.call_timeout, connector.observe_many(&session.client, subjects));
        let seen = call.await.unwrap_or_else(|error| {
            let error = describe(&error, prepared.iter().flat_map(|(_, it, _)| it.external.secrets(&it.object.facts)));
            debug!(kind = kind.name, error, "Cannot observe a batch");
            Vec::new()
        });
        for ((index, reconcile, name), present) in prepared.into_iter().zip(seen) {
            answers[index] = present.map_or(Answer::None, |present| self.compare(reconcile, &name, present));
        }
        answers
    }

    /// Plans a reconcile up to its observation. Returns it with the external name to observe, or `None` if it would act
    /// before then.
    async fn prepare<'a>(&'a self, session: &Arc<Session>, item: &'a WorkItem<Key>) -> Option<(Reconcile<'a>, String)> {
        let mut reconcile = Reconcile::new(&self.context, &self.deferred, item, self.context.store.get(&item.key)?);
        let facts = &mut reconcile.object.facts;
        let (context, object) = (&*self.context, &facts.object);
        let is_labelled = Dependents { context, object }.are_labelled();
        if !session.serves(object) || !is_labelled || !references::are_current(context, object).await {
            return None;
        }
        reconcile.external.read_sources(facts).await.ok()?;
        reconcile.external.use_session(facts, session.clone(), self.context.shared.seal_key.key().await.ok()?).await;
        match plan::dry_run(facts, Utc::now()) {
            DryRun::Observe(name) => Some((reconcile, name.into())),
            DryRun::Idle | DryRun::Acts => None,
        }
    }

    fn compare(&self, mut reconcile: Reconcile<'_>, name: &str, present: Present) -> Answer {
        reconcile.external.note_observation(&mut reconcile.object.facts, name, Some(present));
        if plan::dry_run(&mut reconcile.object.facts, Utc::now()) != DryRun::Idle {
            return Answer::Changed;
        }
        self.context.shared.dispatcher.count_poll(&self.context.store.api.resource);
        // Polls of one round go together, so jitter would spread nothing and only make the rounds more frequent.
        Answer::Unchanged(reconcile.next_due(&Outcome::Idle, reconcile.poll_interval()))
    }
}

/// Like a slow reconcile, a slow call gives up its permit.
async fn with_permit<T>(permit: OwnedSemaphorePermit, call: impl Future<Output = T>) -> T {
    let mut call = pin!(call);
    let answer = timeout(SLOW_AFTER, &mut call).await;
    drop(permit);
    match answer {
        Ok(answer) => answer,
        Err(_) => call.await,
    }
}

/// Cuts `items` into batches that keep those with one placement together, if they are not too many.
fn batches<T>(mut items: Vec<(u64, T)>) -> Vec<Vec<T>> {
    items.sort_by_key(|(placement, _)| *placement);
    let size = (items.len() / 10).clamp(*BATCH.start(), *BATCH.end());
    let (mut batches, mut last) = (Vec::<Vec<T>>::new(), None);
    for (placement, item) in items {
        let limit = if last.replace(placement) == Some(placement) { LARGEST_BATCH } else { size };
        match batches.last_mut().filter(|batch| batch.len() < limit) {
            Some(batch) => batch.push(item),
            None => batches.push(vec![item]),
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(placements: u64, each: u64) -> Vec<usize> {
        let items = (0..placements * each).map(|n| (n % placements, ())).collect();
        batches(items).iter().map(Vec::len).collect()
    }

    #[test]
    fn a_batch_ends_between_placements_unless_it_is_full() {
        assert_eq!(sizes(4, 70), [140, 140]);
        assert_eq!(sizes(1, 2_500), [2_000, 500]);
    }

    #[test]
    fn a_larger_round_has_larger_batches_up_to_a_limit() {
        assert_eq!(sizes(20, 50), [100; 10]);
        assert_eq!(sizes(40, 50), [200; 10]);
        assert_eq!(sizes(200, 50), [250; 40]);
    }
}
