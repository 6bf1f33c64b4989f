use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Labels or annotations, in key order.
///
/// Every cached object has them, and a map of strings would take more memory than the rest of the object. Most objects
/// of a kind have the same keys, so maps share those.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StringMap {
    /// `None` if there are none.
    keys: Option<Arc<Strings>>,
    values: Strings,
}

/// A list of strings in two allocations.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Strings {
    text: Box<str>,
    ends: Box<[usize]>,
}

impl Strings {
    fn new<'a>(strings: impl Iterator<Item = &'a str> + Clone) -> Self {
        let mut text = String::with_capacity(strings.clone().map(str::len).sum());
        let append = |string| {
            text.push_str(string);
            text.len()
        };
        Self { ends: strings.map(append).collect(), text: text.into() }
    }

    fn at(&self, index: usize) -> &str {
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    /// The planner calls this dozens of times in a reconcile, and most keys differ in length.
    fn position(&self, string: &str) -> Option<usize> {
        let mut start = 0;
        self.ends
            .iter()
            .position(|&end| self.text.as_bytes()[std::mem::replace(&mut start, end)..end] == *string.as_bytes())
    }

    /// An equal list that other maps may already use.
    fn shared(self) -> Arc<Self> {
        static KNOWN: LazyLock<Mutex<HashSet<Arc<Strings>>>> = LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shared) = known.get(&self) {
            return shared.clone();
        }
        // Lists that no map uses are dropped before the set would grow.
        if known.len() == known.capacity() {
            known.retain(|keys| Arc::strong_count(keys) > 1);
            let in_use = known.len();
            known.reserve(in_use);
        }
        let shared = Arc::new(self);
        known.insert(shared.clone());
        shared
    }
}

impl StringMap {
    /// Every key and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.keys.iter().flat_map(|keys| (0..keys.ends.len()).map(|index| (keys.at(index), self.values.at(index))))
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        Some(self.values.at(self.keys.as_ref()?.position(key)?))
    }

    /// Sets `key`, or with `None` removes it.
    pub fn set(&mut self, key: &str, value: Option<&str>) {
        if self.get(key) != value {
            *self = self.iter().filter(|(known, _)| *known != key).chain(value.map(|value| (key, value))).collect();
        }
    }
}

impl<K: AsRef<str> + Ord, V: AsRef<str>> FromIterator<(K, V)> for StringMap {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let sorted = BTreeMap::from_iter(pairs);
        let keys = (!sorted.is_empty()).then(|| Strings::new(sorted.keys().map(K::as_ref)).shared());
        Self { keys, values: Strings::new(sorted.values().map(V::as_ref)) }
    }
}

impl<'de> Deserialize<'de> for StringMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<String, String>::deserialize(deserializer).map(Self::from_iter)
    }
}

impl Serialize for StringMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl fmt::Debug for StringMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_a_map() {
        let mut pairs: StringMap = serde_json::from_str(r#"{"é": "", "a": "b\u0000c", "ab": "gone"}"#).unwrap();
        pairs.set("ab", None);
        pairs.set("b", Some("new"));
        assert_eq!(pairs, StringMap::from_iter([("b", "new"), ("a", "b\0c"), ("é", "")]));
        assert_eq!(["a", "é", "ab"].map(|key| pairs.get(key)), [Some("b\0c"), Some(""), None]);
    }

    #[test]
    fn maps_with_the_same_keys_share_them() {
        let keys = |pairs: [(&str, &str); 2]| StringMap::from_iter(pairs).keys.unwrap();
        let first = keys([("a", "1"), ("bc", "2")]);
        assert!(Arc::ptr_eq(&first, &keys([("bc", "3"), ("a", "")])));
        assert!(first != keys([("ab", "1"), ("c", "2")]));
    }
}
