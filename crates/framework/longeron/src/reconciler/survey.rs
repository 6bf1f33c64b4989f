//! Polls many objects with one call to the connector.
//!
//! A survey never acts. It asks the planner what a pass would do, given the caches and the connector's answer. If that
//! is anything at all, the object gets a pass, which observes it again.

use std::{collections::HashMap, ops::RangeInclusive, panic::AssertUnwindSafe, pin::pin, sync::Arc};

use chrono::Utc;
use futures::{FutureExt, StreamExt, stream};
use longeron_core::plan::{self, DryRun, Outcome, Present};
use longeron_kube::{
    cluster::Key,
    queue::{Answer, Poll, STALL, Turn},
    text::describe,
};
use tokio::{sync::Semaphore, task::JoinSet, time::timeout};
use tracing::debug;

use super::{Controller, pass::Pass};
use crate::{
    configs::{ConfigKey, Session},
    erased::guarded,
};

/// A batch ends with the placement that brings it to a tenth of its round, within these sizes. Larger ones fill the
/// connector's requests better, but each object is held decoded meanwhile, and the call has one timeout.
const BATCH: RangeInclusive<usize> = 100..=250;
const LARGEST_BATCH: usize = 2_000;
/// Calls in flight in one round for one provider config.
const CALLS: usize = 2;

impl Controller {
    /// Answers polls until dropped. A config whose server hangs delays no other.
    pub(super) async fn survey(self: &Arc<Self>) {
        let (queue, mut surveys) = (&self.kind.queue, JoinSet::new());
        let places = Arc::new(Semaphore::new(self.shared.options.max_reconcile_rate.max(1)));
        loop {
            let mut by_config = HashMap::<_, Vec<_>>::new();
            for poll in queue.next_batch().await {
                match self.store.get(&poll.key).and_then(|object| self.shared.directory.batch_of(&object.meta.uid)) {
                    Some((config, placement)) => by_config.entry(config).or_default().push((placement, poll)),
                    None => queue.conclude(&poll, Answer::Changed),
                }
            }
            while surveys.try_join_next().is_some() {}
            for (config, polls) in by_config {
                surveys.spawn(self.clone().survey_users(config, polls, places.clone()));
            }
        }
    }

    async fn survey_users(self: Arc<Self>, config: ConfigKey, polls: Vec<(u64, Poll<Key>)>, places: Arc<Semaphore>) {
        let session = self.configs.session(&config).await.ok();
        let answer = async |polls: Vec<Poll<Key>>| {
            let answers = match &session {
                Some(session) => {
                    in_turn(&places, AssertUnwindSafe(self.answer(session, &polls)).catch_unwind()).await.ok()
                }
                None => None,
            };
            let answers = answers.into_iter().flatten().chain(std::iter::repeat(Answer::None));
            polls.iter().zip(answers).for_each(|(poll, answer)| self.kind.queue.conclude(poll, answer));
        };
        stream::iter(batches(polls)).for_each_concurrent(CALLS, answer).await;
    }

    async fn answer(&self, session: &Arc<Session>, polls: &[Poll<Key>]) -> Vec<Answer> {
        let turn = |poll: &Poll<Key>| Turn { key: poll.key.clone(), failures: 0, settled_at: None, urgent: false };
        let turns: Vec<_> = polls.iter().map(turn).collect();
        let mut asking = Vec::with_capacity(turns.len());
        for (index, turn) in turns.iter().enumerate() {
            asking.extend(self.question(session, turn).await.map(|(pass, name)| (index, pass, name)));
        }
        let mut answers = vec![Answer::None; polls.len()];
        if asking.is_empty() || !self.shared.term.mandate.is_valid() {
            return answers;
        }
        let subjects = asking.iter().map(|(_, pass, name)| pass.subject(name)).collect();
        let call = guarded(self.shared.options.call_timeout, self.connector.observe_many(&session.client, subjects));
        let seen = call.await.unwrap_or_else(|error| {
            let error = describe(&error, session.inputs.secrets());
            debug!(kind = self.kind.name, error, "Cannot observe a batch");
            Vec::new()
        });
        for ((index, pass, name), present) in asking.into_iter().zip(seen) {
            answers[index] = present.map_or(Answer::None, |present| pass.judge(&name, present));
        }
        answers
    }

    /// A pass that has got as far as observing with nothing to do, and the external name that it asks about.
    async fn question<'a>(&'a self, session: &Arc<Session>, turn: &'a Turn<Key>) -> Option<(Pass<'a>, String)> {
        let mut pass = Pass::new(self, turn, self.store.get(&turn.key)?);
        if pass.has_references_to_follow() || !session.serves(&pass.facts.object) {
            return None;
        }
        pass.join(session.clone(), self.shared.seal_key.key().await.ok()?).await;
        match plan::dry_run(&mut pass.facts, Utc::now()) {
            DryRun::Observe(name) => Some((pass, name.into())),
            DryRun::Idle | DryRun::Acts => None,
        }
    }
}

impl Pass<'_> {
    fn judge(mut self, name: &str, present: Present) -> Answer {
        self.note_observation(name, Some(present));
        if plan::dry_run(&mut self.facts, Utc::now()) != DryRun::Idle {
            return Answer::Changed;
        }
        self.controller.shared.metrics.count_pass(&self.controller.kind, "success");
        Answer::Unchanged(self.next_due(&Outcome::Idle))
    }
}

/// Keeps calls to `--max-reconcile-rate`. Like a pass, one that is slow gives up its place.
async fn in_turn<T>(places: &Semaphore, call: impl Future<Output = T>) -> T {
    let (place, mut call) = (places.acquire().await, pin!(call));
    let answer = timeout(STALL, &mut call).await;
    drop(place);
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
