//! Lists a kind across shares.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kube::core::ApiResource;
use longeron_kube::internal::cluster::{Api, ApiError, Object};

use crate::family::Scope;

/// One of the provider's kinds, which may not be installed.
pub(crate) struct LiveKind {
    pub(super) api: Api,
    was_served: AtomicBool,
}

/// A kind of managed resource, in one scope.
pub(super) struct ManagedKind {
    /// The position of its connector in the provider.
    pub(super) connector: usize,
    pub(super) scope: Scope,
    pub(super) live: LiveKind,
}

impl LiveKind {
    pub(crate) fn new(client: &kube::Client, resource: ApiResource) -> Self {
        Self { api: Api::new(client, resource), was_served: AtomicBool::new(false) }
    }

    /// Visits each object in `namespace`, or in the whole cluster. A kind that is not installed has none.
    pub(crate) async fn for_each(&self, namespace: Option<&str>, visit: impl FnMut(Object)) -> Result<(), ApiError> {
        let Err(mut error) = self.api.for_each(namespace, "", visit).await else {
            self.was_served.store(true, Relaxed);
            return Ok(());
        };
        if self.is_uninstalled(&error).await {
            return Ok(());
        }
        let name = self.api.name();
        error.message = match namespace {
            _ if !error.is_forbidden() => format!("cannot list {name}: {error}"),
            Some(namespace) => format!("this share may not list {name} in {namespace}: grant that in a Role"),
            None => format!("this share may not list {name} in the whole cluster: grant that in a ClusterRole"),
        };
        Err(error)
    }

    /// A role may lack a kind that is not installed, so a 403 can mean that too.
    async fn is_uninstalled(&self, error: &ApiError) -> bool {
        if !error.is_not_served() && !error.is_forbidden() {
            return false;
        }
        match self.api.has_crd().await {
            Ok(has_crd) => !has_crd,
            // A share with only Roles cannot see CRDs. It believes a 404 unless it has seen the kind served.
            Err(refusal) => refusal.is_forbidden() && error.is_not_served() && !self.was_served.load(Relaxed),
        }
    }
}
