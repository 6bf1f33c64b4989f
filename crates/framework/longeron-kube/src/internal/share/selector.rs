//! The value of `--selector`. kube's own `Selector` cannot be parsed from text, and has no single spelling.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use anyhow::{Context, Error, Result, bail, ensure};
use longeron_core::wire::StringMap;

use crate::internal::cluster::is_name;

const MAX_WORD: usize = 63;
const FORMS: &str = "write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY";

/// Labels to set, and with `None` to remove.
pub type Labels = BTreeMap<String, Option<String>>;

/// A label selector: tests of labels, which must all pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(BTreeSet<(String, Test)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    In(BTreeSet<String>),
    /// The label is absent, or has another value. `notin` gives one of these for each value.
    Not(String),
    Present,
    Absent,
}

impl Test {
    fn passes(&self, value: Option<&str>) -> bool {
        match self {
            Self::In(values) => value.is_some_and(|it| values.contains(it)),
            Self::Not(other) => value != Some(other),
            Self::Present => value.is_some(),
            Self::Absent => value.is_none(),
        }
    }
}

impl Selector {
    pub(super) fn one_of(key: &str, values: &BTreeSet<String>) -> Self {
        Self([(key.into(), Test::In(values.clone()))].into())
    }

    pub(super) fn none_of(key: &str, values: &BTreeSet<String>) -> Self {
        Self(values.iter().map(|value| (key.into(), Test::Not(value.clone()))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        self.0.iter().all(|(key, test)| test.passes(labels.get(key)))
    }

    /// The keys that it tests. A key may come more than once.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    /// What `labels` has under each key that the selector tests. An object that is given these is in the same share.
    pub fn values_in(&self, labels: &StringMap) -> Labels {
        self.keys().map(|key| (key.into(), labels.get(key).map(Into::into))).collect()
    }

    /// The same tests, of other keys.
    #[must_use]
    pub fn renamed(&self, rename: impl Fn(&str) -> String) -> Self {
        Self(self.0.iter().map(|(key, test)| (rename(key), test.clone())).collect())
    }

    /// Adds the tests of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// Whether any value of the label `key`, or its absence, passes.
    fn can_pass(&self, key: &str) -> bool {
        let tests = || self.0.iter().filter(|(own, _)| own == key).map(|(_, test)| test);
        let listed = tests().filter_map(|test| if let Test::In(values) = test { Some(values) } else { None });
        // No test can name "?", so it stands for every other value.
        let mut candidates = listed.flatten().map(|value| Some(value.as_str())).chain([None, Some("?")]);
        candidates.any(|value| tests().all(|test| test.passes(value)))
    }
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut selector, mut is_in_list) = (Self::default(), false);
        let terms = text.split(|c| {
            is_in_list = c == '(' || (is_in_list && c != ')');
            c == ',' && !is_in_list
        });
        for term in terms.map(str::trim).filter(|term| !term.is_empty()) {
            let (key, tests) = parse_term(term).with_context(|| format!("{term:?} is not a requirement: {FORMS}"))?;
            check(key, &tests)?;
            selector.0.extend(tests.into_iter().map(|test| (key.into(), test)));
        }
        // A template that expands to nothing must not make a share serve everything.
        ensure!(!selector.is_empty(), "expected at least one requirement: to serve every object, leave the flag out");
        if let Some(key) = selector.keys().find(|key| !selector.can_pass(key)) {
            bail!("no object can meet every requirement for {key}: to accept several values, write {key} in (A,B)");
        }
        Ok(selector)
    }
}

fn parse_term(term: &str) -> Option<(&str, Vec<Test>)> {
    if let Some((head, list)) = term.split_once('(') {
        let values = list.strip_suffix(')')?.split(',').map(str::trim).filter(|value| !value.is_empty());
        let values = Some(values.map(String::from).collect::<BTreeSet<_>>()).filter(|values| !values.is_empty())?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => Some((key, vec![Test::In(values)])),
            [key, "notin"] => Some((key, values.into_iter().map(Test::Not).collect())),
            _ => None,
        };
    }
    let (key, test) = if let Some((key, value)) = term.split_once("!=") {
        (key, Test::Not(value.trim().into()))
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, Test::In([value.trim().into()].into()))
    } else {
        term.strip_prefix('!').map_or((term, Test::Present), |key| (key, Test::Absent))
    };
    Some((key.trim(), vec![test]))
}

/// Applies Kubernetes' rules for the keys and values of labels.
fn check(key: &str, tests: &[Test]) -> Result<()> {
    let is_word = |word: &str| {
        let plain = |c: char| c.is_ascii_alphanumeric();
        let is_allowed = word.chars().all(|c| plain(c) || "-_.".contains(c));
        is_allowed && word.len() <= MAX_WORD && word.starts_with(plain) && word.ends_with(plain)
    };
    let is_key = key.split_once('/').map_or_else(|| is_word(key), |(prefix, name)| is_name(prefix) && is_word(name));
    ensure!(is_key, "{key:?} is not a label's key: {FORMS}");
    let mut values = tests.iter().flat_map(|test| match test {
        Test::In(values) => values.iter().collect(),
        Test::Not(value) => vec![value],
        Test::Present | Test::Absent => Vec::new(),
    });
    if let Some(value) = values.find(|value| !value.is_empty() && !is_word(value)) {
        bail!(
            "{value:?} is not a label's value: use up to {MAX_WORD} letters and digits, with '-', '_' or '.' between"
        );
    }
    Ok(())
}

/// The form that the API server takes.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|(key, test)| match test {
            Test::In(values) => match &Vec::from_iter(values.iter().map(String::as_str))[..] {
                [value] => format!("{key}={value}"),
                values => format!("{key} in ({})", values.join(",")),
            },
            Test::Not(value) => format!("{key}!={value}"),
            Test::Present => key.clone(),
            Test::Absent => format!("!{key}"),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}
