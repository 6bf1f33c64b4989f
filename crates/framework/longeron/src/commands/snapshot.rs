//! A provider's caches, filled once with the caller's rights and never watched.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result, anyhow};
use longeron_kube::internal::cluster::{ApiError, Object, Store};
use serde_json::Value;

use crate::{
    Options, Share,
    config_key::ConfigKey,
    configs::{Configs, Session},
    context::Context as Shared,
    controllers::{Controllers, Parts},
    erased::AnyConnect,
    family::Scope,
    reconciler::{KindContext, Secrets},
};

pub(crate) struct Snapshot {
    pub(super) shared: Arc<Shared>,
    pub(super) configs: Arc<Configs>,
    pub(super) secrets: Arc<Secrets>,
    pub(super) connect: Arc<dyn AnyConnect>,
    pub(super) scopes: &'static [Scope],
    /// Each managed kind in each scope.
    pub(super) kinds: Vec<(Scope, Arc<KindContext>)>,
}

/// The stored objects of one kind that the caller may list.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) objects: Vec<Value>,
    /// Why some may be missing.
    pub(super) gap: Option<ApiError>,
    /// Whether some may be missing even in the namespaces that were asked for.
    pub(super) is_refused: bool,
}

impl Snapshot {
    pub(crate) fn new(mut parts: Parts, client: kube::Client, options: Options) -> Self {
        let (scopes, options) = (parts.scopes, Options { share: Share::default(), ..options });
        let Controllers { shared, configs, secrets, managed } = Controllers::new(&mut parts, client, options, scopes);
        shared.targets.begin_rehearsal();
        let kinds = scopes.iter().copied().cycle().zip(managed.iter().map(|it| it.context.clone())).collect();
        Self { shared, configs, secrets, connect: parts.connect, scopes, kinds }
    }

    /// The namespace of the caller's context, unless one is `given`.
    pub(super) fn namespace<'a>(&'a self, given: Option<&'a str>) -> &'a str {
        given.unwrap_or(self.shared.client.default_namespace())
    }

    pub(super) async fn session(&self, key: &ConfigKey) -> Result<Arc<Session>> {
        self.configs.sessions.get(key).await.map_err(|why| anyhow!(why))
    }
}

impl Listing {
    /// Lists a kind in the whole cluster or, if that is forbidden, in `namespaces`. A kind with no CRD has no objects.
    pub(super) async fn read(store: &Store, scope: Scope, namespaces: &BTreeSet<String>) -> Result<Self> {
        let failed = || format!("cannot list {}", store.api.name());
        let gap = match store.api.list_whole(None).await {
            Ok(objects) => return Ok(Self { objects, ..Self::default() }),
            Err(error) if error.is_not_served() => return Ok(Self::default()),
            Err(error) if error.is_forbidden() => error,
            Err(error) => return Err(error).with_context(failed),
        };
        // The API server checks rights before it looks for the kind.
        if !store.api.is_discoverable().await.with_context(failed)? {
            return Ok(Self::default());
        }
        let mut listing = Self { objects: Vec::new(), gap: Some(gap), is_refused: scope == Scope::Cluster };
        for namespace in namespaces.iter().filter(|_| scope == Scope::Namespaced) {
            match store.api.list_whole(Some(namespace)).await {
                Ok(objects) => listing.objects.extend(objects),
                Err(error) if error.is_not_served() => {}
                Err(error) if error.is_forbidden() => (listing.gap, listing.is_refused) = (Some(error), true),
                Err(error) => return Err(error).with_context(failed),
            }
        }
        Ok(listing)
    }
}

/// Puts `whole` in the cache, whether or not the API server has it.
pub(super) fn assume(store: &Store, whole: &Value) -> Result<Arc<Object>> {
    let object = Arc::new(Object::parse(&whole.to_string()).map_err(ApiError::undecodable)?);
    store.assume(&object.key(), Some(object.clone()));
    Ok(object)
}
