//! Finds the objects of any share that claim the same external names as this share's objects.

use std::{collections::HashMap, sync::Arc, time::Duration};

use longeron_core::{
    plan::{ExternalNameClaim, Facts, ListNeed, ListedClaim, Present},
    wire::{ExternalName, Managed, Uid},
};
use longeron_kube::internal::cluster::{ApiError, Key, Object};

use super::{
    kinds::ManagedKind,
    lists::{Age, Lists},
    own::OwnObjects,
};
use crate::{
    config_key::ConfigKey,
    index::{describe, kind_name},
    reconciler::decode,
};

pub(crate) struct Claims {
    kinds: Arc<[ManagedKind]>,
    own: Arc<OwnObjects>,
    /// By connector.
    lists: Lists<usize, ClaimList>,
}

/// What is kept of one list of a connector's kinds. Each object comes with the name of its kind.
#[derive(Default)]
struct ClaimList {
    /// The objects that claim or intend a name in which another object, of this share, has an interest.
    contested: HashMap<ExternalName, Vec<(Arc<str>, Managed)>>,
    /// The objects whose marker may be on a resource that they do not claim yet.
    creating: HashMap<Uid, (Arc<str>, Key)>,
}

impl ClaimList {
    fn add(&mut self, kind: &Arc<str>, object: &Object, interested: &HashMap<ExternalName, Vec<Uid>>) {
        let (object, _) = decode(object);
        let (uid, record) = (&object.meta.uid, &object.status.external);
        if record.name.is_none() || !record.unsettled.is_empty() || object.pending_create().is_some() {
            self.creating.insert(uid.clone(), (kind.clone(), Key::of(&object.meta)));
        }
        let claimed = ExternalNameClaim::all_of(&object).into_iter().map(|claim| claim.name);
        for name in claimed.chain(object.intent().map(|(_, name)| name)) {
            if interested.get(&name).is_some_and(|all| all.iter().any(|own| own != uid)) {
                self.contested.entry(name).or_default().push((kind.clone(), object.clone()));
            }
        }
    }

    /// What the objects other than `viewer` have for `name`.
    fn claims(&self, name: &str, viewer: &Managed) -> Vec<ListedClaim> {
        let others = self.contested.get(name).into_iter().flatten().filter(|(_, it)| it.meta.uid != viewer.meta.uid);
        let claims = others.flat_map(|(kind, other)| {
            let has_same_config = ConfigKey::of(other).ok() == ConfigKey::of(viewer).ok();
            ListedClaim::all_of(other, name, has_same_config, &describe(kind, &Key::of(&other.meta), &viewer.meta))
        });
        claims.collect()
    }

    /// Describes the other object whose marker `present` carries.
    fn maker(&self, present: Option<&Present>, viewer: &Managed) -> Option<String> {
        let uid = present?.marker.as_ref().map(|marker| marker.uid()).filter(|uid| *uid != viewer.meta.uid)?;
        self.creating.get(uid).map(|(kind, key)| describe(kind, key, &viewer.meta))
    }
}

impl Claims {
    pub(super) fn new(kinds: Arc<[ManagedKind]>, own: Arc<OwnObjects>, retry: Duration) -> Self {
        Self { kinds, own, lists: Lists::new(retry) }
    }

    /// Tells the planner who else claims `name`, where `present` has been observed. It fails if the planner must not go
    /// on without knowing.
    pub(crate) async fn note(
        &self,
        connector: usize,
        facts: &mut Facts,
        name: &str,
        present: Option<&mut Present>,
    ) -> Result<(), ApiError> {
        let (need, object) = (facts.list_need(name, present.as_deref()), &facts.object);
        if need == ListNeed::None || (need == ListNeed::IfPossible && self.own.is_created(&object.meta.uid)) {
            return Ok(());
        }
        let (claimed_at, lacks_intent) = (self.own.claimed_at(&object.meta.uid), facts.lacks_intent(name));
        let is_enough = |list: &ClaimList, age: Age| {
            // An old list that shows a rival may be out of date. An import or a create needs a recent one in any case.
            let is_clear = list.claims(name, object).is_empty() && list.maker(present.as_deref(), object).is_none();
            let may_be_old = is_clear && (lacks_intent || need == ListNeed::IfPossible);
            (lacks_intent || age.began > claimed_at) && (age.is_recent || may_be_old)
        };
        let list = match self.lists.get(connector, is_enough, self.list(connector)).await {
            Ok(list) => list,
            // Any other failure could hide an object with a later seal, whose resource this one would then change.
            Err(error) if need != ListNeed::Always && error.is_forbidden() => return Ok(()),
            Err(error) => return Err(error),
        };
        if let Some(present) = present {
            present.other_owner = list.maker(Some(&*present), object);
        }
        facts.note_listed_claims(name, list.claims(name, &facts.object));
        Ok(())
    }

    async fn list(&self, connector: usize) -> Result<ClaimList, ApiError> {
        let (interested, mut list) = (self.own.by_name(connector), ClaimList::default());
        let kinds: Vec<_> = self.kinds.iter().filter(|kind| kind.connector == connector).map(|it| &it.live).collect();
        for kind in &kinds {
            let name = kind_name(&kind.api.resource).into();
            if let Err(mut error) = kind.for_each(None, |object| list.add(&name, &object, &interested)).await {
                if error.is_forbidden() {
                    let all = kinds.iter().map(|kind| kind.api.name()).collect::<Vec<_>>().join(" and ");
                    error.message =
                        format!("this share may not list {all} in the whole cluster: grant that in a ClusterRole");
                }
                return Err(error);
            }
        }
        Ok(list)
    }
}
