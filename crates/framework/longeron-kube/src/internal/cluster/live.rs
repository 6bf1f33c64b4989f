//! What a read from the API server, and not from a cache, has shown.

use std::sync::Arc;

use kube::core::ApiResource;

use super::{Key, Object};

/// The answer to a live read of one object.
#[derive(Clone)]
pub enum Live<T = Arc<Object>> {
    Found(T),
    Gone(Gone),
}

impl<T> Live<T> {
    pub fn found(self) -> Option<T> {
        if let Self::Found(object) = self { Some(object) } else { None }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Live<U> {
        match self {
            Self::Found(object) => Live::Found(convert(object)),
            Self::Gone(gone) => Live::Gone(gone),
        }
    }
}

/// Evidence that an object does not exist: a GET was answered with a 404 whose `Status` names it.
///
/// Only [`Api::lookup`](super::Api::lookup) and [`Store::lookup`](super::Store::lookup) make one. An empty cache, a 404
/// for the kind and a proxy's 404 do not. Nor does a deleted CRD: if its finalizer was removed by hand, its objects are
/// still stored, and come back with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Gone {
    kind: Arc<ApiResource>,
    key: Key,
}

impl Gone {
    pub(super) fn new(kind: &Arc<ApiResource>, key: &Key) -> Self {
        Self { kind: kind.clone(), key: key.clone() }
    }

    pub fn kind(&self) -> &ApiResource {
        &self.kind
    }

    pub fn key(&self) -> &Key {
        &self.key
    }
}
