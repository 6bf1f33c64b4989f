//! The claims that objects make to external names, and the signer that checks them.

use std::sync::Arc;

use crate::{
    Identity, Time,
    wire::{ExternalName, Managed, Policies, Seal, SealKey, SealSubject, Uid, keys},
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

/// An object's claim to one external name. Nothing in it has been checked.
#[derive(Clone, Debug)]
pub struct ExternalNameClaim {
    /// The external name.
    pub name: ExternalName,
    pub(super) seal: Option<Seal>,
    /// The server, if status records the name.
    pub(super) recorded_on: Option<String>,
    /// The server that the annotations give, if status does not record the name.
    pub(super) annotated_on: Option<String>,
    pub(super) identity: Identity,
    /// Whether a create by the object may still take effect.
    pub(super) is_creating: bool,
}

/// Another object that claims an external name.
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

impl ExternalNameClaim {
    /// Everything that `object` claims.
    pub fn all_of(object: &Managed) -> Vec<Self> {
        let (spec, record) = (&object.spec, &object.status.external);
        if object.meta.is_deleting() && !object.has_finalizer() {
            return Vec::new();
        }
        // An object keeps its claims while it is paused or has invalid policies. An object that becomes observe-only
        // keeps its recorded claim until its next reconcile, because until then it could switch back with no import
        // checks.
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
                annotated_on: object.meta.annotation(keys::SERVER).filter(|_| !is_recorded).map(Into::into),
                identity: record.identity.clone().filter(|_| is_current).unwrap_or_default(),
                is_creating: object.pending_create().is_some() || !record.unsettled.is_empty(),
            }
        };
        names.into_iter().map(claim).collect()
    }

    /// The claim's seal, if `key` made it for `holder`.
    pub(super) fn seal_for(&self, key: &SealKey, holder: SealSubject<'_>) -> Option<&Seal> {
        // Only the signature ties a seal to its server. A stand-in cannot check that, so it goes by the object's word.
        let stated = self.recorded_on.as_deref().or(self.annotated_on.as_deref());
        let is_elsewhere = key.is_stand_in() && stated.is_some_and(|server| server != holder.server);
        self.seal.as_ref().filter(|seal| !is_elsewhere && key.has_signed(holder, seal))
    }
}
