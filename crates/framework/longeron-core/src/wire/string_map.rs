use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Labels or annotations, in key order.
///
/// Every cached object has them, and a map of strings would take more memory than the rest of the object.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StringMap {
    /// Each key, followed by its value.
    text: Box<str>,
    /// Where each key and its value end.
    ends: Box<[(usize, usize)]>,
}

impl StringMap {
    /// Every key and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let starts = [0].into_iter().chain(self.ends.iter().map(|(_, end)| *end));
        starts.zip(&self.ends).map(|(start, &(middle, end))| (&self.text[start..middle], &self.text[middle..end]))
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut start = 0;
        // The planner calls this dozens of times in a reconcile, and most keys differ in length.
        let (middle, end) = self.ends.iter().find(|(middle, end)| {
            let start = std::mem::replace(&mut start, *end);
            middle - start == key.len() && self.text.as_bytes()[start..].starts_with(key.as_bytes())
        })?;
        Some(&self.text[*middle..*end])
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
        let length = sorted.iter().map(|(key, value)| key.as_ref().len() + value.as_ref().len()).sum();
        let mut text = String::with_capacity(length);
        let mut append = |part: &str| {
            text.push_str(part);
            text.len()
        };
        let ends = sorted.iter().map(|(key, value)| (append(key.as_ref()), append(value.as_ref()))).collect();
        Self { text: text.into(), ends }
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
}
