//! Which of several objects has the right to an external resource.
//!
//! Annotations and status say only what an object claims. Its [`Seal`] shows that the provider agreed.

use std::{cmp::Reverse, sync::Arc};

use chrono::TimeDelta;

use super::{Facts, Present};
use crate::{
    Identity, Time,
    wire::{ExternalName, Managed, Policies, Record, Seal, SealKey, SealKind, SealSubject, Uid, keys},
};

/// Makes and checks the seals of one kind, for one provider config.
#[derive(Clone, Debug)]
pub struct Sealer {
    /// The provider's key.
    pub key: Arc<SealKey>,
    /// The kind, which is the same for both scopes.
    pub kind: Arc<str>,
    /// The digest of the tenant's own proxy or certificate authority, through which anyone could answer as the server.
    pub route: Option<Arc<str>>,
}

/// What an object claims of one external name. None of it has been checked.
#[derive(Clone, Debug)]
pub struct ExternalNameClaim {
    /// The external name.
    pub name: ExternalName,
    seal: Option<Seal>,
    /// The server, if status records the name.
    recorded_on: Option<String>,
    identity: Identity,
    /// Whether a create by the object may still land.
    is_creating: bool,
}

/// Another object with a claim in an external name.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "Kubernetes' own fields")]
pub struct OtherOwner {
    pub namespace: Option<String>,
    pub name: String,
    pub uid: Uid,
    pub creation_timestamp: Time,
    /// What it claims.
    pub claim: ExternalNameClaim,
    /// Whether it names the same provider config.
    pub has_same_config: bool,
    /// How a message may refer to it.
    pub description: String,
}

/// How well a claim is founded, from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// The object only says so.
    Unproven,
    /// Its status says so, and it is older than the key, so the provider may have written that without a seal.
    Recorded,
    /// The provider sealed it at this time. A seal is made only while no other stands in the way, so the later of two
    /// is the current one: the earlier was given up, or is for a resource whose ID was handed out again.
    Sealed(Time),
}

impl ExternalNameClaim {
    /// Everything that `object` claims.
    pub fn all_of(object: &Managed) -> Vec<Self> {
        let (spec, record) = (&object.spec, &object.status.external);
        if object.meta.is_deleting() && !object.has_finalizer() {
            return Vec::new();
        }
        // Pausing an object, or mistyping its policies, does not give its resource away. An observer gives it up in
        // its next pass, and until then could still turn back into a manager with no checks.
        let policies = Policies::resolve(&spec.management_policies, spec.deletion_policy, true);
        let is_observer = policies.is_ok_and(|may| may.observe && !may.manages());
        let asked = object.external_name().filter(|_| object.has_finalizer() && !is_observer && record.name.is_none());
        let seals = [object.annotated_seal(), record.seal.as_deref().and_then(Seal::parse)];
        let mut names: Vec<_> = seals.iter().flatten().map(|seal| seal.name.as_str()).collect();
        names.extend(record.name.as_deref().or(asked));
        names.sort_unstable();
        names.dedup();
        let claim = |name: &str| {
            let seal = seals.iter().flatten().filter(|seal| seal.name == name).max_by_key(|seal| seal.since);
            let is_recorded = record.name.as_deref() == Some(name);
            // Status lags behind the annotation after a crash, and may then describe an earlier resource.
            let is_current = is_recorded && (seal.is_none() || seal == seals[1].as_ref());
            Self {
                name: name.into(),
                seal: seal.cloned(),
                recorded_on: is_recorded.then(|| record.server.clone().unwrap_or_default()),
                identity: record.identity.clone().filter(|_| is_current).unwrap_or_default(),
                is_creating: object.pending_create().is_some() || !record.unsettled.is_empty(),
            }
        };
        names.into_iter().map(claim).collect()
    }
}

impl Facts {
    /// The provider config points at `server`. From here on, the record holds only what a seal bears out.
    pub fn note_connected(&mut self, server: &str, sealer: Sealer) {
        (self.server, self.sealer) = (server.into(), Some(sealer));
        // Seals for another server cannot be checked, and the pass stops or drops the record before it relies on them.
        if self.recorded_server().is_some_and(|recorded| recorded != server) {
            return;
        }
        let recorded = self
            .record
            .seal
            .as_deref()
            .and_then(Seal::parse)
            .filter(|seal| seal.kind == SealKind::Managed && self.has_verified(&seal.name) && self.is_own(seal));
        let is_newer = |seal: &Seal| recorded.as_ref().is_none_or(|recorded| recorded.since < seal.since);
        let annotated = self.object.annotated_seal().filter(|seal| is_newer(seal) && self.is_own(seal));
        match annotated.filter(|_| self.object.external_name().is_some() && self.allowed().manages()) {
            Some(seal) => self.follow_seal(&seal),
            None if recorded.is_some() => {}
            None if self.predates_seals() => self.record.seal = None,
            None => self.record = self.record.renamed(None),
        }
    }

    /// These other objects claim `name`.
    pub fn note_other_owners(&mut self, name: &str, other_owners: Vec<OtherOwner>) {
        self.other_owners.retain(|other_owner| other_owner.claim.name != name);
        self.other_owners.extend(other_owners);
    }

    /// Brings the record up to a seal that only the annotation has, as after a crash or a restore.
    fn follow_seal(&mut self, seal: &Seal) {
        let name = seal.name.as_str();
        self.state = self.state_of(name).cloned();
        self.record = match seal.kind {
            SealKind::Reserved => self.record.renamed(None),
            SealKind::Managed => {
                let meta = &self.object.meta;
                let is_created = meta.annotation(keys::CREATED) == Some(name);
                let created_at = meta.time(keys::CREATE_SUCCEEDED).filter(|_| is_created);
                let server = Some(self.server.clone()).filter(|server| !server.is_empty());
                Record { created_at, server, ..self.record.succeeded_by(name) }
            }
        };
        self.record.seal = Some(seal.to_string());
    }

    /// Whether the object may have got its external resource when there were no seals.
    pub(super) fn predates_seals(&self) -> bool {
        self.sealer.as_ref().is_none_or(|sealer| sealer.key.is_newer_than(self.object.meta.creation_timestamp))
    }

    /// The object's own seal on `name`, which has been checked.
    pub(super) fn seal_on(&self, name: &str) -> Option<Seal> {
        Seal::parse(self.record.seal.as_deref()?).filter(|seal| seal.name == name)
    }

    /// A new seal on `name`. It is later than any other on that name, whatever the clocks that made those showed.
    pub(super) fn new_seal(&self, kind: SealKind, name: &str, now: Time) -> Option<String> {
        let sealer = self.sealer.as_ref()?;
        let own = [self.record.seal.as_deref(), self.object.meta.annotation(keys::SEAL)];
        let own = own.into_iter().flatten().filter_map(Seal::parse).filter(|seal| self.is_own(seal));
        let others = self.other_owners_of(name).filter_map(|other_owner| Some(self.seal_of(other_owner)?.since));
        let latest = own.map(|seal| seal.since).chain(others).max();
        let since = latest.map_or(now, |latest| now.max(latest + TimeDelta::milliseconds(1)));
        Some(sealer.key.seal(self.holder(sealer), kind, name, sealer.route.as_deref(), since).to_string())
    }

    /// Another object with a better claim to `name`. `present` is what exists under that name.
    pub(super) fn other_owner<'a>(&'a self, name: &str, present: Option<&'a Present>) -> Option<&'a str> {
        if !self.allowed().manages() {
            return None;
        }
        let named = present.and_then(|present| present.other_owner.as_deref()).filter(|_| !self.has_verified(name));
        named.or_else(|| {
            Some(&self.other_owners_of(name).find(|other_owner| self.yields_to(other_owner, present))?.description)
        })
    }

    fn other_owners_of(&self, name: &str) -> impl Iterator<Item = &OtherOwner> {
        self.other_owners.iter().filter(move |other_owner| other_owner.claim.name == name)
    }

    fn yields_to(&self, other_owner: &OtherOwner, present: Option<&Present>) -> bool {
        let (meta, claim, seal) = (&self.object.meta, &other_owner.claim, self.seal_of(other_owner));
        let own = match self.seal_on(&claim.name) {
            Some(seal) => Standing::Sealed(seal.since),
            None if self.has_verified(&claim.name) => Standing::Recorded,
            None => Standing::Unproven,
        };
        let seen = present.and_then(|present| present.identity.as_ref());
        if self.spec_info.chosen_name.is_none() && seen.is_some_and(|seen| seen.contradicts(&claim.identity)) {
            return false;
        }
        let is_old = self.sealer.as_ref().is_none_or(|sealer| sealer.key.is_newer_than(other_owner.creation_timestamp));
        let theirs = match seal {
            // Its create is over, so what now exists is not its own.
            Some(seal) if seal.kind == SealKind::Reserved && present.is_some() && !claim.is_creating => return false,
            // What it saw may have been made up. It counts only if it knows what the real server says.
            Some(seal) if seal.route.is_some() && !self.has_route_of(seal) => {
                let is_borne_out = seen.and_then(|seen| seen.has_creation_time_of(&claim.identity)) == Some(true);
                return is_borne_out && own <= Standing::Recorded;
            }
            Some(seal) => Standing::Sealed(seal.since),
            None if is_old && claim.recorded_on.as_ref() == Some(&self.server) => Standing::Recorded,
            // Its server is known only if the config is the same, which also keeps a forged claim to its own tenant.
            None if other_owner.has_same_config && claim.recorded_on.as_ref().is_none_or(|it| *it == self.server) => {
                Standing::Unproven
            }
            None => return false,
        };
        // Between equals, one that is not yet at work gives way, and otherwise the younger.
        (theirs, true, Reverse((other_owner.creation_timestamp, &other_owner.uid)))
            > (own, self.object.has_finalizer(), Reverse((meta.creation_timestamp, &meta.uid)))
    }

    fn seal_of<'a>(&self, other_owner: &'a OtherOwner) -> Option<&'a Seal> {
        let sealer = self.sealer.as_ref()?;
        let holder =
            SealSubject { namespace: other_owner.namespace.as_deref(), name: &other_owner.name, ..self.holder(sealer) };
        other_owner.claim.seal.as_ref().filter(|seal| sealer.key.has_signed(holder, seal))
    }

    fn is_own(&self, seal: &Seal) -> bool {
        self.has_route_of(seal) && self.sealer.as_ref().is_some_and(|it| it.key.has_signed(self.holder(it), seal))
    }

    fn has_route_of(&self, seal: &Seal) -> bool {
        seal.route.as_deref() == self.sealer.as_ref().and_then(|sealer| sealer.route.as_deref())
    }

    fn holder<'a>(&'a self, sealer: &'a Sealer) -> SealSubject<'a> {
        let meta = &self.object.meta;
        SealSubject { kind: &sealer.kind, namespace: meta.namespace.as_deref(), name: &meta.name, server: &self.server }
    }
}
