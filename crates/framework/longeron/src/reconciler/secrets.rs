//! The cache of connection Secrets, and the rule that says which object a Secret belongs to.

use std::{collections::HashMap, sync::Arc};

use kube::core::ApiResource;
use longeron_core::{
    ConnectionDetails,
    plan::Secret,
    wire::{Managed, Meta, TokenInfo, keys},
};
use longeron_kube::internal::{
    children::Owner,
    cluster::{Api, ApiError, Filter, Key, Metadata, Object, Store},
    share::Share,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    context::Context,
    family::Scope,
    index::ResourceIndex,
    shares::{Lists, OtherShares, labels},
};

/// One watch, by label, on the Secrets that this provider publishes.
pub(crate) struct Secrets {
    pub(crate) store: Arc<Store>,
    /// The value of our label.
    publisher: String,
    by_owner: Arc<Mutex<ByOwner>>,
    index: Arc<ResourceIndex>,
    share: Share,
    other_shares: Option<Arc<OtherShares>>,
    /// By namespace, the Secrets of this share's objects that have another share's labels.
    left_behind: Lists<Option<String>, ByOwner>,
}

/// Secrets by the UID of their object.
type ByOwner = HashMap<String, Vec<Key>>;

/// What is known of a Secret's owner that is not in the index. In a share, it may be another share's object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UncachedOwner {
    MayExist,
    Gone,
}

impl Secrets {
    pub(crate) fn new(shared: &Context) -> Arc<Self> {
        let publisher = shared.family.group(Scope::Cluster);
        let by_owner = Arc::<Mutex<ByOwner>>::default();
        let (owners, index) = (by_owner.clone(), shared.index.clone());
        let share = shared.options.share.clone();
        let filter = labels::secrets(&share, Filter::Label(keys::PUBLISHER, publisher.clone()));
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
        let (other_shares, left_behind) = (shared.other_shares.clone(), Lists::new(shared.options.retry));
        Arc::new(Self { store, publisher, by_owner, index: shared.index.clone(), share, other_shares, left_behind })
    }

    /// The labels that bring a Secret of `owner` into the cache.
    pub(super) fn labels(&self, owner: &Meta) -> Metadata {
        let labels = labels::for_secret(&self.share, owner);
        Metadata { labels, ..Metadata::default() }.label(keys::PUBLISHER, Some(&self.publisher))
    }

    /// The Secrets that `owner` had published before it came into this share, and that the cache lacks.
    pub(super) async fn in_other_shares(&self, owner: &Meta) -> Result<Vec<Key>, ApiError> {
        let Some(OtherShares { own, .. }) = self.other_shares.as_deref() else { return Ok(Vec::new()) };
        let list = async {
            let (mut all, label) = (ByOwner::new(), format!("{}={}", keys::PUBLISHER, self.publisher));
            let keep = |secret: Object| {
                let uid = secret.meta.annotation(keys::OWNER).filter(|uid| own.contains(uid));
                if let Some(uid) = uid.filter(|_| !self.store.admits(&secret)) {
                    all.entry(uid.into()).or_default().push(secret.key());
                }
            };
            self.store.api.clone().metadata_only().for_each(owner.namespace.as_deref(), &label, keep).await?;
            Ok(all)
        };
        let arrived_at = own.arrived_at(&owner.uid);
        let all = self.left_behind.get(owner.namespace.clone(), |_, age| age.began > arrived_at, list).await?;
        Ok(all.get(owner.uid.as_str()).cloned().unwrap_or_default())
    }

    /// In a share, the UID that `secret` names as its owner, unless that is `viewer` or another cached object.
    pub(super) fn uncached_owner<'a>(&self, secret: &'a Object, viewer: &Managed) -> Option<&'a str> {
        let (own, uid) = (&self.other_shares.as_ref()?.own, secret.meta.annotation(keys::OWNER)?);
        (uid != viewer.meta.uid && !own.contains(uid)).then_some(uid)
    }

    /// Asks the API server about the Secret's [uncached owner](Self::uncached_owner), which is beside it or is
    /// cluster-scoped.
    pub(super) async fn look_up_owner(&self, secret: &Object, viewer: &Managed) -> Result<UncachedOwner, ApiError> {
        let Some((others, uid)) = self.other_shares.as_ref().zip(self.uncached_owner(secret, viewer)) else {
            return Ok(UncachedOwner::MayExist);
        };
        // The object that `viewer` was restored or copied from is older than it, and has the same scope.
        let is_former = viewer.former_uid() == Some(uid);
        let since = if is_former { others.own.arrived_at(&viewer.meta.uid) } else { Instant::now() };
        for namespace in [secret.meta.namespace.as_deref(), None] {
            match others.tallies.exists(uid, namespace, since).await {
                Ok(false) => {}
                Err(error) if error.is_forbidden() && namespace.is_none() && is_former => {}
                Err(error) if !error.is_forbidden() => return Err(error),
                _ => return Ok(UncachedOwner::MayExist),
            }
        }
        Ok(UncachedOwner::Gone)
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

    /// The version of `secret`, or `None` if it lacks our labels and so would not be cached.
    pub(super) fn version(&self, secret: Option<&Object>) -> Option<u64> {
        secret.filter(|secret| self.store.admits(secret)).map(Object::version)
    }

    fn is_labelled(&self, secret: &Object) -> bool {
        secret.meta.labels.get(keys::PUBLISHER) == Some(&self.publisher)
    }

    /// Describes `secret` for the planner, including whether `owner` may write it.
    pub(super) fn inspect(
        &self,
        secret: &Object,
        kind: &ApiResource,
        owner: &Managed,
        uncached: UncachedOwner,
    ) -> Secret {
        let (meta, uid) = (&secret.meta, owner.meta.uid.as_str());
        let (token_info, named) = (TokenInfo::read(meta), meta.annotation(keys::OWNER) == Some(uid));
        let as_owner = Owner { kind, meta: &owner.meta };
        let owned = as_owner.controls(meta);
        let foreign = match as_owner.other_controller(meta) {
            Some(other) => Some(format!("is controlled by {} {}", other.kind, other.name)),
            None if !owned && uncached == UncachedOwner::MayExist && self.uncached_owner(secret, owner).is_some() => {
                Some("belongs to an object outside this share".into())
            }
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
