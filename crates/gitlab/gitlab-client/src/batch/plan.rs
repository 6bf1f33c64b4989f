//! Decides what each request asks for.

use std::collections::{BTreeSet, HashMap, VecDeque};

use crate::{OwnerPath, PathKind};

/// A page of a list costs about as much as this many runners read one by one.
const PAGE_WORTH: usize = 3;

/// Where a runner is listed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    /// Among the whole server's.
    Instance,
    /// In the project or group at this path.
    At(OwnerPath),
}

/// One field of a query.
#[derive(Debug, PartialEq)]
pub(super) enum Part {
    Runner(u64),
    Page { home: Home, after: Option<String>, number: usize },
}

/// Lists come first. What they do not show is then asked for by ID.
pub(super) struct Plan {
    kind: Option<PathKind>,
    homes: HashMap<Home, Vec<u64>>,
    pages: VecDeque<Part>,
    unread: BTreeSet<u64>,
    /// Every runner up to this ID has been asked for.
    asked: u64,
}

impl Plan {
    pub(super) fn new(kind: Option<PathKind>, runners: impl IntoIterator<Item = (u64, Option<Home>)>) -> Self {
        let (mut homes, mut unread) = (HashMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (id, home) in runners {
            unread.insert(id);
            home.into_iter().for_each(|home| homes.entry(home).or_default().push(id));
        }
        homes.retain(|_, ids| ids.len() >= PAGE_WORTH);
        let pages = homes.keys().map(|home| Part::Page { home: home.clone(), after: None, number: 1 }).collect();
        Self { kind, homes, pages, unread, asked: 0 }
    }

    /// As much as fits in `complexity`, and one part at least. Empty when all has been asked.
    pub(super) fn next(&mut self, complexity: u32) -> Vec<Part> {
        let fitting = |part: &Part| (complexity / part.cost(self.kind)).max(1) as usize;
        if let Some(page) = self.pages.front() {
            return self.pages.drain(..fitting(page).min(self.pages.len())).collect();
        }
        let ids = self.unread.range(self.asked + 1..).take(fitting(&Part::Runner(0)));
        ids.inspect(|id| self.asked = **id).map(|id| Part::Runner(*id)).collect()
    }

    /// Returns whether the runner was wanted.
    pub(super) fn cross_off(&mut self, id: u64) -> bool {
        self.unread.remove(&id)
    }

    /// Follows a list to its `next` page, unless it has cost as much as it could save: it may be mostly others' runners.
    pub(super) fn go_on(&mut self, part: Part, next: Option<String>) {
        let (Part::Page { home, number, .. }, Some(_)) = (part, &next) else { return };
        let ids = self.homes.get(&home).map_or(&[][..], Vec::as_slice);
        if ids.len() > number * PAGE_WORTH && ids.iter().filter(|id| self.unread.contains(id)).count() >= PAGE_WORTH {
            self.pages.push_back(Part::Page { home, after: next, number: number + 1 });
        }
    }

    /// Returns what they cost.
    pub(super) fn put_back(&mut self, parts: Vec<Part>) -> u32 {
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
        let mut plan = Plan::new(None, (1..=7).map(|id| (id, Some(Home::Instance))));
        let mut asked = Vec::new();
        while let Some(part) = plan.next(1).pop() {
            asked.push(if let Part::Runner(id) = part { id } else { 0 });
            plan.go_on(part, Some("more".into()));
        }
        assert_eq!(asked, [0, 0, 0, 1, 2, 3, 4, 5, 6, 7]);
    }
}
