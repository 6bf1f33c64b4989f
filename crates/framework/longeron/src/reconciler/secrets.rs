//! The cache of connection Secrets, and the rule that says which object a Secret belongs to.

use std::{collections::HashMap, sync::Arc};

use kube::core::ApiResource;
use longeron_core::{
    ConnectionDetails,
    plan::Secret,
    wire::{Managed, TokenInfo, keys},
};
use longeron_kube::internal::{
    children::Owner,
    cluster::{Api, Filter, Key, Object, Store},
};
use parking_lot::Mutex;

use crate::{context::Context, family::Scope, index::ResourceIndex};

/// One watch, by label, on the Secrets that this provider publishes.
pub(crate) struct Secrets {
    pub(crate) store: Arc<Store>,
    /// The value of our label.
    pub(super) publisher: String,
    by_owner: Arc<Mutex<HashMap<String, Vec<Key>>>>,
    index: Arc<ResourceIndex>,
}

impl Secrets {
    pub(crate) fn new(shared: &Context) -> Arc<Self> {
        let publisher = shared.family.group(Scope::Cluster);
        let by_owner = Arc::<Mutex<HashMap<String, Vec<Key>>>>::default();
        let (owners, index) = (by_owner.clone(), shared.index.clone());
        let filter = Filter::Label(keys::PUBLISHER, publisher.clone());
        let store = Store::new(Api::core(&shared.client, "Secret"), filter, move |change| {
            let [old, new] = [change.old, change.new].map(|secret| secret?.meta.annotation(keys::OWNER));
            let mut owners = owners.lock();
            if let Some((uid, mut owned)) = old.and_then(|uid| owners.remove_entry(uid)) {
                owned.retain(|key| key != change.key);
                owners.extend((!owned.is_empty()).then_some((uid, owned)));
            }
            if let Some(uid) = new {
                owners.entry(uid.into()).or_insert_with(|| Vec::with_capacity(1)).push(change.key.clone());
            }
            // A Secret that merely appears, as all do at start-up, matters only to an object that was restored before
            // it.
            if change.old.is_some() {
                [old, new].into_iter().flatten().for_each(|uid| index.enqueue(&uid.into()));
            } else if let Some(uid) = new {
                index.enqueue_restored(&uid.into());
            }
        });
        Arc::new(Self { store, publisher, by_owner, index: shared.index.clone() })
    }

    /// The cached Secrets that name `owner`, and that are where it may publish.
    pub(super) fn of(&self, owner: &Managed) -> Vec<Arc<Object>> {
        let keys = self.by_owner.lock().get(owner.meta.uid.as_str()).cloned().unwrap_or_default();
        let in_reach =
            |key: &&Key| owner.meta.namespace.as_deref().is_none_or(|own| key.namespace.as_deref() == Some(own));
        keys.iter().filter(in_reach).filter_map(|key| self.store.get(key)).collect()
    }

    pub(super) fn cached_version(&self, key: &Key) -> Option<u64> {
        self.version(self.store.get(key).as_deref())
    }

    /// The version of `secret`, or `None` if it lacks our label and so would not be cached.
    pub(super) fn version(&self, secret: Option<&Object>) -> Option<u64> {
        secret.filter(|secret| self.is_labelled(secret)).map(Object::version)
    }

    fn is_labelled(&self, secret: &Object) -> bool {
        secret.meta.labels.get(keys::PUBLISHER) == Some(&self.publisher)
    }

    /// Describes `secret` for the planner, including whether `owner` may write it.
    pub(super) fn inspect(&self, secret: &Object, kind: &ApiResource, owner: &Managed) -> Secret {
        let (meta, uid) = (&secret.meta, owner.meta.uid.as_str());
        let (token_info, named) = (TokenInfo::read(meta), meta.annotation(keys::OWNER) == Some(uid));
        let as_owner = Owner { kind, meta: &owner.meta };
        let owned = as_owner.controls(meta);
        let foreign = match as_owner.other_controller(meta) {
            Some(other) => Some(format!("is controlled by {} {}", other.kind, other.name)),
            None if !named && !owned => self.why_not_adoptable(secret, token_info.as_ref(), owner),
            _ => None,
        };
        let fix = "name another in spec.writeConnectionSecretToRef, or delete it";
        Secret {
            data: secret.secret_data().into_iter().fold(ConnectionDetails::new(), |all, (key, it)| all.with(key, it)),
            foreign: foreign.map(|why| format!("the Secret {} {why}: {fix}", secret.key())),
            claimed: named && self.is_labelled(secret),
            token_info,
            owned,
        }
    }

    /// Why a Secret that nothing controls may not be taken over.
    fn why_not_adoptable(&self, secret: &Object, token_info: Option<&TokenInfo>, owner: &Managed) -> Option<String> {
        let names = [owner.external_name(), owner.status.external.name.as_deref()];
        if secret.type_.as_deref() != Some(keys::SECRET_TYPE) {
            Some(format!("already exists, and is not of the type {}", keys::SECRET_TYPE))
        } else if secret.immutable == Some(true) {
            Some("is immutable".into())
        } else if let Some(other) = secret.meta.labels.get(keys::PUBLISHER).filter(|it| **it != self.publisher) {
            Some(format!("belongs to an object of the provider for {other}"))
        } else if let Some(other) =
            secret.meta.annotation(keys::OWNER).and_then(|uid| self.index.describe(&uid.into(), &owner.meta))
        {
            Some(format!("belongs to {other}"))
        } else {
            let orphan = &token_info.filter(|token_info| !names.contains(&Some(&token_info.name)))?.name;
            Some(format!("holds the only copy of the token of {orphan}, which {} can import", keys::EXTERNAL_NAME))
        }
    }
}
