//! Decides what each request asks for.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::query::{Part, RunnerList};
use crate::PathKind;

/// A page of a list costs about as much as this many runners read one by one.
const RUNNERS_PER_PAGE_COST: usize = 3;

/// The queries that remain. Lists are read first, and runners that no list showed are then read by ID.
pub(super) struct Plan {
    kind: Option<PathKind>,
    lists: HashMap<RunnerList, Vec<u64>>,
    pages: VecDeque<Part>,
    unread: BTreeSet<u64>,
    /// Every runner up to this ID has been asked for.
    asked: u64,
}

impl Plan {
    pub(super) fn new(kind: Option<PathKind>, runners: impl IntoIterator<Item = (u64, Option<RunnerList>)>) -> Self {
        let (mut lists, mut unread) = (HashMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (id, source) in runners {
            unread.insert(id);
            source.into_iter().for_each(|source| lists.entry(source).or_default().push(id));
        }
        lists.retain(|_, ids| ids.len() >= RUNNERS_PER_PAGE_COST);
        let pages = lists.keys().map(|source| Part::Page { source: source.clone(), after: None, number: 1 }).collect();
        Self { kind, lists, pages, unread, asked: 0 }
    }

    /// The parts of the next query: as many as fit in `complexity`, and at least one. Empty when nothing remains.
    pub(super) fn next(&mut self, complexity: u32) -> Vec<Part> {
        let fitting = |part: &Part| (complexity / part.cost(self.kind)).max(1) as usize;
        if let Some(page) = self.pages.front() {
            return self.pages.drain(..fitting(page).min(self.pages.len())).collect();
        }
        let ids = self.unread.range(self.asked + 1..).take(fitting(&Part::Runner(0)));
        ids.inspect(|id| self.asked = **id).map(|id| Part::Runner(*id)).collect()
    }

    /// Records that a runner was read, and returns whether it was still needed.
    pub(super) fn mark_read(&mut self, id: u64) -> bool {
        self.unread.remove(&id)
    }

    /// Queues a list's `next` page, unless reading by ID would be cheaper. A list may mostly hold runners that we do
    /// not manage.
    pub(super) fn queue_next_page(&mut self, part: Part, next: Option<String>) {
        let (Part::Page { source, number, .. }, Some(_)) = (part, &next) else { return };
        let ids = self.lists.get(&source).map_or(&[][..], Vec::as_slice);
        if ids.len() > number * RUNNERS_PER_PAGE_COST
            && ids.iter().filter(|id| self.unread.contains(id)).count() >= RUNNERS_PER_PAGE_COST
        {
            self.pages.push_back(Part::Page { source, after: next, number: number + 1 });
        }
    }

    /// Queues the parts of a failed query again, and returns their total complexity.
    pub(super) fn requeue(&mut self, parts: Vec<Part>) -> u32 {
        let cost = parts.iter().map(|part| part.cost(self.kind)).sum();
        for part in parts {
            match part {
                Part::Runner(id) => self.asked = self.asked.min(id - 1),
                page => self.pages.push_back(page),
            }
        }
        cost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_shows_none_of_ours_is_given_up_for_their_ids() {
        let mut plan = Plan::new(None, (1..=7).map(|id| (id, Some(RunnerList::Instance))));
        let mut asked = Vec::new();
        while let Some(part) = plan.next(1).pop() {
            asked.push(if let Part::Runner(id) = part { id } else { 0 });
            plan.queue_next_page(part, Some("more".into()));
        }
        assert_eq!(asked, [0, 0, 0, 1, 2, 3, 4, 5, 6, 7]);
    }
}
