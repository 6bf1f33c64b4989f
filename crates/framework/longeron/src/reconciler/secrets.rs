//! The cache of connection Secrets, and the rule for whose a Secret is.

use std::{collections::HashMap, sync::Arc};

use kube::core::ApiResource;
use longeron_core::{
    ConnectionDetails,
    plan::Secret,
    wire::{Managed, Meta, OwnerRef, TokenInfo, keys},
};
use longeron_kube::cluster::{Api, Filter, Key, Object, Store};
use parking_lot::Mutex;

use crate::{context::Context, directory::Directory, family::Scope};

/// One watch, by label, on the Secrets that this provider publishes.
pub(crate) struct Secrets {
    pub(crate) store: Arc<Store>,
    /// The value of our label.
    pub(super) publisher: String,
    by_owner: Arc<Mutex<HashMap<String, Vec<Key>>>>,
    directory: Arc<Directory>,
}

impl Secrets {
    pub(crate) fn new(shared: &Context) -> Arc<Self> {
        let publisher = shared.family.group(Scope::Cluster);
        let by_owner = Arc::<Mutex<HashMap<String, Vec<Key>>>>::default();
        let (index, directory) = (by_owner.clone(), shared.directory.clone());
        let filter = Filter::Label(keys::PUBLISHER, publisher.clone());
        let store = Store::new(Api::core(&shared.client, "Secret"), filter, move |change| {
            let [old, new] = [change.old, change.new].map(|secret| secret?.meta.annotation(keys::OWNER));
            let mut index = index.lock();
            if let Some((uid, mut owned)) = old.and_then(|uid| index.remove_entry(uid)) {
                owned.retain(|key| key != change.key);
                index.extend((!owned.is_empty()).then_some((uid, owned)));
            }
            if let Some(uid) = new {
                index.entry(uid.into()).or_default().push(change.key.clone());
            }
            // One that only appears, as all do at start-up, is news only to an object that was restored before it.
            if change.old.is_some() {
                [old, new].into_iter().flatten().for_each(|uid| directory.nudge(uid));
            } else if let Some(uid) = new {
                directory.nudge_restored(uid);
            }
        });
        Arc::new(Self { store, publisher, by_owner, directory: shared.directory.clone() })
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

    /// The version at which the cache would hold `secret`.
    pub(super) fn version(&self, secret: Option<&Object>) -> Option<u64> {
        secret.filter(|secret| self.is_labelled(secret)).map(Object::version)
    }

    fn is_labelled(&self, secret: &Object) -> bool {
        secret.meta.labels.get(keys::PUBLISHER) == Some(&self.publisher)
    }

    /// What `secret` is to `owner`, which is of the kind `kind`.
    pub(super) fn assess(&self, secret: &Object, kind: &ApiResource, owner: &Managed) -> Secret {
        let (meta, uid) = (&secret.meta, owner.meta.uid.as_str());
        let (token_info, named) = (TokenInfo::read(meta), meta.annotation(keys::OWNER) == Some(uid));
        let owned = meta.controller().is_some_and(|controller| controller.uid == uid);
        let foreign = match meta.controller().filter(|controller| !is_predecessor(controller, kind, &owner.meta)) {
            Some(other) if !owned => Some(format!("is controlled by {} {}", other.kind, other.name)),
            None if !named => self.objection(secret, token_info.as_ref(), owner),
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
    fn objection(&self, secret: &Object, token_info: Option<&TokenInfo>, owner: &Managed) -> Option<String> {
        let names = [owner.external_name(), owner.status.external.name.as_deref()];
        if secret.type_.as_deref() != Some(keys::SECRET_TYPE) {
            Some(format!("already exists, and is not of the type {}", keys::SECRET_TYPE))
        } else if secret.immutable == Some(true) {
            Some("is immutable".into())
        } else if let Some(other) = secret.meta.labels.get(keys::PUBLISHER).filter(|it| **it != self.publisher) {
            Some(format!("belongs to an object of the provider for {other}"))
        } else if let Some(other) =
            secret.meta.annotation(keys::OWNER).and_then(|uid| self.directory.describe(uid, &owner.meta))
        {
            Some(format!("belongs to {other}"))
        } else {
            let orphan = &token_info.filter(|token_info| !names.contains(&Some(&token_info.name)))?.name;
            Some(format!("holds the only copy of the token of {orphan}, which {} can import", keys::EXTERNAL_NAME))
        }
    }
}

/// Whether `reference` is to an earlier object of the same kind and name as `owner`, as after a restore.
pub(super) fn is_predecessor(reference: &OwnerRef, kind: &ApiResource, owner: &Meta) -> bool {
    let is_of_kind = reference.kind == kind.kind && reference.api_version.split('/').next() == Some(&kind.group);
    is_of_kind && reference.name == owner.name && reference.uid != owner.uid
}
