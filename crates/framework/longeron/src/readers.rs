//! Which managed resources read which other objects, so that a change can queue them.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

use longeron_core::wire::Uid;

/// The readers of each `T`.
pub(crate) struct Readers<T> {
    by_target: HashMap<T, HashSet<Uid>>,
    by_reader: HashMap<Uid, Vec<T>>,
}

impl<T> Default for Readers<T> {
    fn default() -> Self {
        Self { by_target: HashMap::new(), by_reader: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Readers<T> {
    /// Records that `reader` now reads `targets`. Returns the targets that have lost their last reader.
    pub(crate) fn set(&mut self, reader: &Uid, targets: Vec<T>) -> Vec<T> {
        let mut before = self.by_reader.remove(reader).unwrap_or_default();
        before.iter().for_each(|target| _ = self.by_target.get_mut(target).map(|readers| readers.remove(reader)));
        for target in &targets {
            self.by_target.entry(target.clone()).or_default().insert(reader.clone());
        }
        self.by_reader.extend((!targets.is_empty()).then(|| (reader.clone(), targets)));
        before.retain(|target| self.by_target.get(target).is_some_and(|it| it.is_empty()));
        before.iter().for_each(|target| _ = self.by_target.remove(target));
        before
    }

    pub(crate) fn of(&self, target: &T) -> Vec<Uid> {
        self.by_target.get(target).into_iter().flatten().cloned().collect()
    }

    pub(crate) fn has(&self, target: &T) -> bool {
        self.by_target.contains_key(target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_dropped_with_its_last_reader() {
        let (mut readers, [a, b]) = (Readers::default(), ["a", "b"].map(Uid::from));
        assert_eq!([readers.set(&a, vec![1, 2]), readers.set(&b, vec![2]), readers.set(&a, vec![1])], [[0; 0]; 3]);
        assert_eq!((readers.of(&2), readers.set(&b, Vec::new())), (vec![b.clone()], vec![2]));
        assert!(readers.has(&1) && !readers.has(&2));
    }
}
