//! The value of `--namespaces`.

use std::{collections::BTreeSet, fmt, str::FromStr};

use anyhow::{Error, Result, ensure};

use super::Selector;
use crate::internal::cluster::is_name;

const MAX_NAME: usize = 63;

/// A set of namespaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Namespaces {
    /// These, and no cluster-scoped object.
    Only(BTreeSet<String>),
    /// All but these, and cluster-scoped objects too.
    Except(BTreeSet<String>),
}

impl Default for Namespaces {
    fn default() -> Self {
        Self::Except(BTreeSet::new())
    }
}

impl Namespaces {
    pub fn is_all(&self) -> bool {
        matches!(self, Self::Except(names) if names.is_empty())
    }

    /// The namespaces, if the set is a list of them. Each then needs its own watches, for which a Role is enough.
    pub fn listed(&self) -> Option<&BTreeSet<String>> {
        if let Self::Only(names) = self { Some(names) } else { None }
    }

    /// `None` stands for the cluster scope.
    pub fn contains(&self, namespace: Option<&str>) -> bool {
        match self {
            Self::Only(names) => namespace.is_some_and(|it| names.contains(it)),
            Self::Except(names) => namespace.is_none_or(|it| !names.contains(it)),
        }
    }

    /// Selects the objects whose `label` names one of the namespaces. An object with no such label counts as
    /// cluster-scoped.
    pub fn in_label(&self, label: &str) -> Selector {
        match self {
            Self::Only(names) => Selector::one_of(label, names),
            Self::Except(names) => Selector::none_of(label, names),
        }
    }
}

impl FromStr for Namespaces {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut only, mut except) = (BTreeSet::new(), BTreeSet::new());
        for word in text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()) {
            let (set, name) = word.strip_prefix('!').map_or((&mut only, word), |name| (&mut except, name));
            ensure!(!name.contains('*'), "{word:?} is a pattern: list each namespace, or use --selector");
            ensure!(
                is_name(name) && !name.contains('.') && name.len() <= MAX_NAME,
                "{word:?} is not a namespace's name: use up to {MAX_NAME} lower-case letters, digits and '-'"
            );
            set.insert(name.to_owned());
        }
        ensure!(
            only.is_empty() || except.is_empty(),
            "names with and without '!' cannot be mixed: list what to serve, as in a,b, or what not to, as in '!a,!b'"
        );
        // A template that expands to nothing must not make a share serve everything.
        ensure!(only.len() + except.len() > 0, "expected at least one name: to serve them all, leave the flag out");
        Ok(if only.is_empty() { Self::Except(except) } else { Self::Only(only) })
    }
}

impl fmt::Display for Namespaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, names) = match self {
            Self::Only(names) => ("", names),
            Self::Except(names) => ("!", names),
        };
        f.write_str(&names.iter().map(|name| format!("{prefix}{name}")).collect::<Vec<_>>().join(","))
    }
}
