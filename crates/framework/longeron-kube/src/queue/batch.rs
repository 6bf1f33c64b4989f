//! Polls that are answered many at a time, with no worker.

use std::hash::Hash;

use tokio::time::{Instant, sleep_until};

use super::{Due, Entry, Lane, Queue, State};

/// A key that a batch has taken. Anything that is pushed meanwhile goes ahead, and makes the batch's answer moot.
pub struct Poll<K> {
    pub key: K,
    due: Due,
    pushes: u32,
}

/// What a batch learned about one key.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    /// A pass would do nothing. The next is wanted then.
    Unchanged(Due),
    /// A pass is needed.
    Changed,
    /// Nothing. It gets a pass of its own when it is due.
    None,
}

impl<K: Clone + Ord + Hash> Queue<K> {
    /// Waits until a poll is due, and takes it with all that soon will be. There must be one caller, which must
    /// [conclude](Self::conclude) each.
    pub async fn next_batch(&self) -> Vec<Poll<K>> {
        loop {
            let taken = self.state.lock().take_batch();
            match taken {
                Ok(polls) => return polls,
                Err(None) => self.batch_changed.notified().await,
                Err(Some(at)) => tokio::select! {
                    () = sleep_until(at) => {}
                    () = self.batch_changed.notified() => {}
                },
            }
        }
    }

    pub fn conclude(&self, Poll { key, due, pushes }: &Poll<K>, answer: Answer) {
        let mut state = self.state.lock();
        let is_current = |entry: &&mut Entry| entry.due == Some(*due) && entry.pushes == *pushes;
        let Some(entry) = state.entries.get_mut(key).filter(is_current) else { return };
        let next = match answer {
            Answer::Unchanged(next) => {
                entry.settled_at = Some(Instant::now());
                next
            }
            Answer::Changed => Due::now(false),
            Answer::None => Due { lane: Lane::Routine, ..*due },
        };
        entry.due = None;
        self.schedule(&mut state, key, next);
    }
}

impl<K: Clone + Ord + Hash> State<K> {
    fn take_batch(&mut self) -> Result<Vec<Poll<K>>, Option<Instant>> {
        let (now, lane) = (Instant::now(), &mut self.lanes[Lane::Batch as usize]);
        let (at, first) = lane.first().ok_or(None)?;
        if *at > now {
            return Err(Some(*at));
        }
        let poll = |key: &K| {
            let entry = self.entries.get(key)?;
            Some(Poll { key: key.clone(), due: entry.due?, pushes: entry.pushes })
        };
        // An object with a short interval must not hurry all the others along.
        let horizon = now + poll(first).map(|poll| poll.due.slack).unwrap_or_default();
        let near = lane.iter().take_while(|(at, _)| *at <= horizon).filter_map(|(_, key)| poll(key));
        let polls: Vec<_> = near.filter(|poll| poll.due.at <= now + poll.due.slack).collect();
        for poll in &polls {
            lane.remove(&(poll.due.at, poll.key.clone()));
        }
        Ok(polls)
    }
}
