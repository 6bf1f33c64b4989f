//! Decides which object may manage an external resource that several objects claim.
//!
//! Tenants can write annotations and status, so these are only claims. A [`Seal`] shows that the provider checked the
//! claim.

use std::cmp::Reverse;

use chrono::TimeDelta;

use super::{
    claim::{ExternalNameClaim, OtherOwner, Sealer},
    facts::Facts,
    observation::Present,
};
use crate::{
    Time,
    access::Access,
    time::CLOCK_MARGIN,
    wire::{Record, Seal, SealKind, SealSubject, keys},
};

/// How many restores in a row an object may come through before its first reconcile.
const MAX_PREDECESSORS: usize = 8;

/// The strength of a claim, from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ClaimStrength {
    /// Nothing that the provider wrote supports the claim.
    Unproven,
    /// Status records the name, and the object is older than the seal key, so the provider may have written the record.
    Recorded,
    /// The provider sealed the claim at this time. The later of two seals wins: a seal is made only while no other is
    /// in force, so the earlier one was given up, or is for a resource whose ID was reused.
    Sealed(Time),
}

impl Facts {
    /// Notes that the provider config points at `server`, and drops from the record whatever no valid seal supports.
    pub fn note_connected(&mut self, server: &str, sealer: Sealer) {
        (self.server, self.sealer) = (server.into(), Some(sealer));
        // Seals for another server cannot be checked. `check_server` stops the reconcile or drops the record before it
        // is used.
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
            None if self.predates_seals() && !self.has_tenant_seal() => self.record.seal = None,
            None => self.record = self.record.renamed(None),
        }
    }

    /// Notes which other objects claim `name`.
    pub fn note_other_owners(&mut self, name: &str, other_owners: Vec<OtherOwner>) {
        self.other_owners.retain(|other_owner| other_owner.claim.name != name);
        self.other_owners.extend(other_owners);
    }

    /// Updates the record from a seal that is only in the annotation, as after a crash or a restore.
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
        self.record_replaced();
    }

    /// Whether the object is older than the seal key, and so may have a true record with no seal.
    pub(super) fn predates_seals(&self) -> bool {
        self.sealer.as_ref().is_none_or(|sealer| sealer.key.is_newer_than(self.object.meta.creation_timestamp))
    }

    /// The object's own seal on `name`, which has been checked.
    pub(super) fn seal_on(&self, name: &str) -> Option<Seal> {
        Seal::parse(self.record.seal.as_deref()?).filter(|seal| seal.name == name)
    }

    /// Makes a seal on `name`. It is dated after every other seal on that name, even if those came from a clock that
    /// was ahead.
    pub(super) fn new_seal(&self, kind: SealKind, name: &str, now: Time) -> Option<String> {
        let sealer = self.sealer.as_ref()?;
        let own = [self.record.seal.as_deref(), self.object.meta.annotation(keys::SEAL)];
        let own = own.into_iter().flatten().filter_map(Seal::parse).filter(|seal| self.is_own(seal));
        let others = self.other_owners_of(name).filter_map(|other_owner| Some(self.seal_of(other_owner)?.since));
        let latest = own.map(|seal| seal.since).chain(others).max();
        let since = latest.map_or(now, |latest| now.max(latest + TimeDelta::milliseconds(1)));
        Some(sealer.key.seal(self.holder(sealer), kind, name, sealer.route.as_deref(), since).to_string())
    }

    /// Describes another object with a stronger claim to `name`, if there is one. `present` is the resource under that
    /// name.
    pub(super) fn other_owner<'a>(&'a self, name: &str, present: Option<&'a Present>) -> Option<&'a str> {
        if !self.allowed().manages() {
            return None;
        }
        let named = present.and_then(|present| present.other_owner.as_deref()).filter(|_| !self.has_verified(name));
        named.or_else(|| {
            let stronger = self.other_owners_of(name).find(|other_owner| self.yields_to(other_owner, present));
            Some(&stronger.or_else(|| self.unchecked_owner(name, present))?.description)
        })
    }

    /// Whether the provider has let another object manage `present`, and not only an earlier resource of its name.
    pub(super) fn is_sealed_by_another(&self, name: &str, present: &Present) -> bool {
        let created_at = present.identity.as_ref().and_then(|seen| seen.created_at);
        let is_earlier =
            |seal: &Seal| created_at.is_some_and(|at| at - seal.since - present.server_clock_ahead > CLOCK_MARGIN);
        let others = self.other_owners_of(name).filter(|it| !self.is_for_other_resource(&it.claim, Some(present)));
        others.filter_map(|it| self.seal_of(it)).any(|seal| self.has_route_of(seal) && !is_earlier(seal))
    }

    fn other_owners_of(&self, name: &str) -> impl Iterator<Item = &OtherOwner> {
        self.other_owners
            .iter()
            .filter(move |other_owner| other_owner.claim.name == name)
            .chain(self.listed_owners(name))
    }

    /// Whether `claim` is for an earlier resource that had the ID of `present`.
    pub(super) fn is_for_other_resource(&self, claim: &ExternalNameClaim, present: Option<&Present>) -> bool {
        let seen = present.and_then(|present| present.identity.as_ref());
        self.spec_info.chosen_name.is_none() && seen.is_some_and(|seen| seen.contradicts(&claim.identity))
    }

    fn yields_to(&self, other_owner: &OtherOwner, present: Option<&Present>) -> bool {
        let (meta, claim, seal) = (&self.object.meta, &other_owner.claim, self.seal_of(other_owner));
        let own = match self.seal_on(&claim.name) {
            Some(seal) => ClaimStrength::Sealed(seal.since),
            None if self.has_verified(&claim.name) => ClaimStrength::Recorded,
            None => ClaimStrength::Unproven,
        };
        let seen = present.and_then(|present| present.identity.as_ref());
        if self.is_for_other_resource(claim, present) {
            return false;
        }
        let is_old = self.sealer.as_ref().is_none_or(|sealer| sealer.key.is_newer_than(other_owner.creation_timestamp));
        let theirs = match seal {
            // The other object reserved the name, but its create has ended, so it did not make this resource.
            Some(seal) if seal.kind == SealKind::Reserved && present.is_some() && !claim.is_creating => return false,
            // The other object's own proxy could have faked the server. Its claim counts only if it has recorded the
            // creation time that the real server shows.
            Some(seal) if seal.route.is_some() && !self.has_route_of(seal) => {
                let is_confirmed = seen.and_then(|seen| seen.has_creation_time_of(&claim.identity)) == Some(true);
                return is_confirmed && own <= ClaimStrength::Recorded;
            }
            Some(seal) => ClaimStrength::Sealed(seal.since),
            None if is_old && claim.recorded_on.as_ref() == Some(&self.server) => ClaimStrength::Recorded,
            // The other object's server is known only if it has the same provider config. This also keeps a forged
            // claim from blocking other tenants.
            None if other_owner.has_same_config && claim.recorded_on.as_ref().is_none_or(|it| *it == self.server) => {
                ClaimStrength::Unproven
            }
            None => return false,
        };
        // Between equal claims, this object yields if it has no finalizer yet. Otherwise the older object wins.
        (theirs, true, Reverse((other_owner.creation_timestamp, &other_owner.uid)))
            > (own, self.object.has_finalizer(), Reverse((meta.creation_timestamp, &meta.uid)))
    }

    /// The other object's seal, if our key made it.
    pub(super) fn seal_of<'a>(&self, other_owner: &'a OtherOwner) -> Option<&'a Seal> {
        let sealer = self.sealer.as_ref()?;
        let holder =
            SealSubject { namespace: other_owner.namespace.as_deref(), name: &other_owner.name, ..self.holder(sealer) };
        other_owner.claim.seal_for(&sealer.key, holder)
    }

    fn is_own(&self, seal: &Seal) -> bool {
        self.is_usable(seal) && self.sealer.as_ref().is_some_and(|it| it.key.has_signed(self.holder(it), seal))
    }

    /// Whether `seal` was made in a way that counts for the present provider config.
    ///
    /// A tenant's own credential may be able to read a resource that it cannot change. So an import through that
    /// credential gives no right to use a shared one on the resource.
    pub(super) fn is_usable(&self, seal: &Seal) -> bool {
        self.has_route_of(seal) && !(seal.is_own_import && matches!(self.access, Access::Shared(_)))
    }

    /// Whether the record was sealed on the word of the namespace's own config: after an import, or through its proxy.
    fn has_tenant_seal(&self) -> bool {
        let seal = self.record.seal.as_deref().and_then(Seal::parse);
        seal.is_some_and(|seal| seal.is_own_import || seal.route.is_some())
    }

    /// Whether a restored object that this one replaces, in the same namespace, had a seal on `name`.
    pub(super) fn has_inherited_seal(&self, name: &str) -> bool {
        let Some(sealer) = &self.sealer else { return false };
        let seal = self.object.annotated_seal().filter(|it| it.name == name && it.kind == SealKind::Managed);
        seal.filter(|seal| self.is_usable(seal)).is_some_and(|seal| {
            let is_signed_for = |name| sealer.key.has_signed(SealSubject { name, ..self.holder(sealer) }, &seal);
            self.predecessor_names().any(is_signed_for)
        })
    }

    /// The names of the restored objects that this one replaces.
    pub(super) fn predecessor_names(&self) -> impl Iterator<Item = &str> {
        let names = self.object.meta.annotation(keys::SEALED_FOR);
        names.into_iter().flat_map(|names| names.split(' ')).take(MAX_PREDECESSORS)
    }

    /// As [`new_seal`](Self::new_seal), for a resource that the object has no record of, and did not create.
    pub(super) fn new_import_seal(&self, name: &str) -> Option<String> {
        let (sealer, seal) = (self.sealer.as_ref()?, self.new_seal(SealKind::Managed, name, self.began)?);
        if !matches!(self.access, Access::OwnConfig) {
            return Some(seal);
        }
        let mut seal = Seal::parse(&seal)?;
        seal.is_own_import = true;
        Some(sealer.key.sign(self.holder(sealer), seal).to_string())
    }

    fn has_route_of(&self, seal: &Seal) -> bool {
        seal.route.as_deref() == self.sealer.as_ref().and_then(|sealer| sealer.route.as_deref())
    }

    pub(super) fn holder<'a>(&'a self, sealer: &'a Sealer) -> SealSubject<'a> {
        let meta = &self.object.meta;
        SealSubject { kind: &sealer.kind, namespace: meta.namespace.as_deref(), name: &meta.name, server: &self.server }
    }
}
