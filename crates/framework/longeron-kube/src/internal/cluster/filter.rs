use kube::core::params::ListParams;

use super::{Key, Object};
use crate::internal::share::{Namespaces, Selector};

/// Which objects of a kind are cached.
#[derive(Clone, Debug)]
pub enum Filter {
    All,
    /// Those with this label and value.
    Label(&'static str, String),
    /// Those with this label, whatever its value.
    HasLabel(String),
    Named(Key),
    /// A share's part of another filter.
    Narrowed(Box<Narrowed>),
}

#[derive(Clone, Debug)]
pub struct Narrowed {
    base: Filter,
    namespaces: Namespaces,
    selector: Selector,
    is_optional: bool,
}

impl Filter {
    /// Keeps the objects in `namespaces`. The kind must be namespaced.
    ///
    /// A listed namespace is optional, so that one with no Role does not hold up the others.
    #[must_use]
    pub fn within(self, namespaces: &Namespaces) -> Self {
        if namespaces.is_all() {
            return self;
        }
        self.narrow(|it| (it.namespaces, it.is_optional) = (namespaces.clone(), namespaces.listed().is_some()))
    }

    /// Keeps the objects that `selector` matches.
    #[must_use]
    pub fn matching(self, selector: &Selector) -> Self {
        if selector.is_empty() { self } else { self.narrow(|it| it.selector.extend(selector)) }
    }

    /// Lets the process run without the objects for as long as it may not list them.
    pub(crate) fn optional(self) -> Self {
        self.narrow(|it| it.is_optional = true)
    }

    pub(super) fn in_namespace(self, namespace: &str) -> Self {
        self.within(&Namespaces::Only([namespace.into()].into()))
    }

    fn narrow(self, edit: impl FnOnce(&mut Narrowed)) -> Self {
        let mut narrowed = match self {
            Self::Narrowed(narrowed) => narrowed,
            base => {
                let (namespaces, selector) = Default::default();
                Box::new(Narrowed { base, namespaces, selector, is_optional: false })
            }
        };
        edit(&mut narrowed);
        Self::Narrowed(narrowed)
    }

    fn narrowed(&self) -> Option<&Narrowed> {
        if let Self::Narrowed(narrowed) = self { Some(narrowed) } else { None }
    }

    /// Filters that one watch each can serve, in the order of their namespaces.
    pub(super) fn split(self) -> Vec<Self> {
        match self.narrowed().and_then(|it| it.namespaces.listed()) {
            Some(names) => names.iter().map(|name| self.clone().in_namespace(name)).collect(),
            None => vec![self],
        }
    }

    pub(super) fn is_optional(&self) -> bool {
        self.narrowed().is_some_and(|it| it.is_optional)
    }

    /// The namespace to list and watch, for a filter that has been [split](Self::split).
    pub(super) fn namespace(&self) -> Option<&str> {
        match self {
            Self::Named(key) => key.namespace.as_deref(),
            _ => self.narrowed()?.namespaces.listed()?.first().map(String::as_str),
        }
    }

    pub(super) fn selector(&self) -> ListParams {
        let all = ListParams::default();
        match self {
            Self::All => all,
            Self::Label(label, value) => all.labels(&format!("{label}={value}")),
            Self::HasLabel(label) => all.labels(label),
            Self::Named(key) => all.fields(&format!("metadata.name={}", key.name)),
            Self::Narrowed(narrowed) => narrowed.selector(),
        }
    }

    /// Whether it has any objects in `namespace`.
    pub(super) fn covers(&self, namespace: Option<&str>) -> bool {
        self.narrowed().is_none_or(|it| it.namespaces.contains(namespace))
    }

    pub(super) fn admits(&self, object: &Object) -> bool {
        let meta = &object.meta;
        match self {
            Self::Label(label, value) => meta.labels.get(label) == Some(value),
            Self::HasLabel(label) => meta.labels.get(label).is_some(),
            Self::All | Self::Named(_) => true,
            Self::Narrowed(it) => {
                self.covers(meta.namespace.as_deref()) && it.selector.matches(&meta.labels) && it.base.admits(object)
            }
        }
    }
}

impl Narrowed {
    fn selector(&self) -> ListParams {
        let join = |first: Option<String>, more: Vec<String>| {
            Some(first.into_iter().chain(more).collect::<Vec<_>>().join(",")).filter(|all| !all.is_empty())
        };
        let labels = Vec::from_iter((!self.selector.is_empty()).then(|| self.selector.to_string()));
        let fields = match &self.namespaces {
            Namespaces::Except(names) => names.iter().map(|name| format!("metadata.namespace!={name}")).collect(),
            Namespaces::Only(_) => Vec::new(),
        };
        let base = self.base.selector();
        let (label_selector, field_selector) = (join(base.label_selector, labels), join(base.field_selector, fields));
        ListParams { label_selector, field_selector, ..ListParams::default() }
    }
}
