//! Since when this process has known each of its objects and their claims, which says how new a list must be.

use std::{collections::HashMap, time::Duration};

use longeron_core::{
    plan::ExternalNameClaim,
    wire::{ExternalName, Managed, Uid},
};
use parking_lot::Mutex;
use tokio::time::Instant;

/// The managed resources of this share. The caches feed it.
#[derive(Default)]
pub(crate) struct OwnObjects(Mutex<HashMap<Uid, Box<Own>>>);

struct Own {
    connector: usize,
    names: Vec<(ExternalName, Interest)>,
    arrived_at: Instant,
    /// When it last gained an intent or a claim.
    claimed_at: Instant,
    /// Whether this process created the resource that it claims.
    is_created: bool,
    /// The last seal of another key that was found on it, and when.
    foreign_seal: Option<(String, Instant)>,
}

/// What an object has to do with an external name.
#[derive(Clone, Copy, PartialEq)]
enum Interest {
    Asks,
    Intends,
    Claims,
}

impl OwnObjects {
    /// Adds or updates an object. `chosen` is the name that its connector chooses.
    pub(crate) fn set(&self, connector: usize, object: &Managed, chosen: Option<ExternalName>) {
        let claims = ExternalNameClaim::all_of(object).into_iter().map(|claim| (claim.name, Interest::Claims));
        let mut names: Vec<_> = claims.chain(object.intent().map(|(_, name)| (name, Interest::Intends))).collect();
        let (mut all, now) = (self.0.lock(), Instant::now());
        let own = all.entry(object.meta.uid.clone()).or_insert_with(|| {
            let (arrived_at, claimed_at, names) = (now, now, Vec::new());
            Box::new(Own { connector, names, arrived_at, claimed_at, is_created: false, foreign_seal: None })
        });
        // A claim that replaces an intent needs no new list: other shares have seen the one or the other throughout.
        let is_known = |(name, interest): &(ExternalName, Interest)| {
            own.names.iter().any(|(old, was)| old == name && (was == interest || *was == Interest::Intends))
        };
        if !names.iter().all(is_known) {
            (own.claimed_at, own.is_created) = (now, false);
        }
        let asked = object.external_name().map(ExternalName::from).or(chosen);
        names.extend(asked.filter(|asked| names.iter().all(|(name, _)| name != asked)).map(|it| (it, Interest::Asks)));
        names.shrink_to_fit();
        own.names = names;
    }

    pub(crate) fn remove(&self, uid: &Uid) {
        self.0.lock().remove(uid);
    }

    pub(crate) fn contains(&self, uid: &str) -> bool {
        self.0.lock().contains_key(uid)
    }

    /// When the object came into the cache, or now if it has left.
    pub(crate) fn arrived_at(&self, uid: &Uid) -> Instant {
        self.0.lock().get(uid).map_or_else(Instant::now, |own| own.arrived_at)
    }

    /// When the object last gained an intent or a claim, or now if it has left.
    pub(super) fn claimed_at(&self, uid: &Uid) -> Instant {
        self.0.lock().get(uid).map_or_else(Instant::now, |own| own.claimed_at)
    }

    /// Notes that the object's resource has just been created, so that no other object can have a later seal on it.
    pub(crate) fn note_created(&self, uid: &Uid) {
        if let Some(own) = self.0.lock().get_mut(uid) {
            own.is_created = true;
        }
    }

    pub(super) fn is_created(&self, uid: &Uid) -> bool {
        self.0.lock().get(uid).is_some_and(|own| own.is_created)
    }

    /// The objects of this connector that ask for, intend or claim each external name.
    pub(super) fn by_name(&self, connector: usize) -> HashMap<ExternalName, Vec<Uid>> {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (uid, own) in self.0.lock().iter().filter(|(_, own)| own.connector == connector) {
            own.names.iter().for_each(|(name, _)| by_name.entry(name.clone()).or_default().push(uid.clone()));
        }
        by_name
    }

    /// Notes that the object has a `seal` that this share's key did not make. If it had a different one less than
    /// `period` ago, then an overlapping share with another key is sealing it too. Returns how long to leave it to that
    /// share, since the two would otherwise keep replacing each other's seal.
    pub(crate) fn note_foreign_seal(&self, uid: &Uid, seal: &str, period: Duration) -> Option<Duration> {
        let mut all = self.0.lock();
        let last = &mut all.get_mut(uid)?.foreign_seal;
        match last.as_ref().map(|(known, at)| (known == seal, period.checked_sub(at.elapsed()))) {
            Some((true, _)) => None,
            Some((false, Some(left))) => Some(left),
            _ => {
                *last = Some((seal.into(), Instant::now()));
                None
            }
        }
    }
}
