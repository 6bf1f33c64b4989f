use kube::core::params::ListParams;

use super::{Key, Object};

/// Which objects of a kind are cached.
#[derive(Clone, Debug)]
pub enum Filter {
    All,
    /// Those with this label and value.
    Label(&'static str, String),
    /// Those with this label, whatever its value.
    HasLabel(String),
    Named(Key),
}

impl Filter {
    pub(super) fn namespace(&self) -> Option<&str> {
        if let Self::Named(key) = self { key.namespace.as_deref() } else { None }
    }

    pub(super) fn selector(&self) -> ListParams {
        let all = ListParams::default();
        match self {
            Self::All => all,
            Self::Label(label, value) => all.labels(&format!("{label}={value}")),
            Self::HasLabel(label) => all.labels(label),
            Self::Named(key) => all.fields(&format!("metadata.name={}", key.name)),
        }
    }

    pub(super) fn admits(&self, object: &Object) -> bool {
        match self {
            Self::Label(label, value) => object.meta.labels.get(label) == Some(value),
            Self::HasLabel(label) => object.meta.labels.get(label).is_some(),
            Self::All | Self::Named(_) => true,
        }
    }
}
