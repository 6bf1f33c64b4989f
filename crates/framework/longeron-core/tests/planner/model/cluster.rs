//! The model of Kubernetes, with one namespace for each tenant.

use longeron_core::{
    ConnectionDetails, Time,
    plan::Secret,
    wire::{Handover, Managed, Meta, OwnerRef, SecretRef, Spec, TokenInfo, Uid},
};
use serde_json::json;

use super::{history::Tenant, server::Serial};

pub(super) const TOKEN: &str = "token";

/// A connection Secret as it is stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct StoredSecret {
    pub(super) data: ConnectionDetails,
    pub(super) token_info: Option<TokenInfo>,
    pub(super) owner_uid: Option<Uid>,
}

/// A value, with a version that guards writes, and the version before it for a cache that lags.
#[derive(Clone, Default)]
pub(super) struct Versioned<T> {
    pub(super) current: Option<T>,
    previous: Option<T>,
    pub(super) version: u32,
}

#[derive(Clone, Default)]
pub(super) struct Namespace {
    pub(super) object: Versioned<Managed>,
    pub(super) secret: Versioned<StoredSecret>,
    pub(super) handover: Option<Handover>,
    /// Whether the object has a provider config usage.
    pub(super) has_usage: bool,
}

impl<T: Clone> Versioned<T> {
    pub(super) fn set(&mut self, value: Option<T>) {
        self.previous = std::mem::replace(&mut self.current, value);
        self.version += 1;
    }

    pub(super) fn edit(&mut self, edit: impl FnOnce(&mut T)) {
        if let Some(mut value) = self.current.clone() {
            edit(&mut value);
            self.set(Some(value));
        }
    }

    /// A cache never falls behind the provider's own writes.
    pub(super) fn set_and_cache(&mut self, value: Option<T>) {
        (self.previous, self.current) = (value.clone(), value);
        self.version += 1;
    }

    /// What the cache holds, and its version.
    pub(super) fn cached(&self, is_stale: bool) -> (Option<T>, u32) {
        if is_stale {
            (self.previous.clone(), self.version.wrapping_sub(1))
        } else {
            (self.current.clone(), self.version)
        }
    }

    /// The cache has caught up.
    pub(super) fn refresh(&mut self) {
        self.previous.clone_from(&self.current);
    }
}

impl StoredSecret {
    pub(super) fn token(&self) -> Option<Serial> {
        str::from_utf8(self.data.get(TOKEN)?).ok()?.parse().ok()
    }

    /// The Secret as the planner sees it for `object`.
    pub(super) fn assess(&self, object: &Managed) -> Secret {
        let claimed = self.owner_uid.as_ref() == Some(&object.meta.uid);
        let names = [object.external_name(), object.status.external.name.as_deref()];
        let is_orphans = self.token_info.as_ref().is_some_and(|token_info| !names.contains(&Some(&token_info.name)));
        let is_foreign = is_orphans && !claimed;
        Secret {
            data: self.data.clone(),
            token_info: self.token_info.clone(),
            foreign: is_foreign.then(|| "the Secret holds the only copy of another token".into()),
            claimed,
            owned: false,
        }
    }
}

pub(super) fn token_details(token: Serial) -> ConnectionDetails {
    ConnectionDetails::new().with(TOKEN, token.to_string())
}

/// A new object, which a composite resource controls.
pub(super) fn new_object(tenant: Tenant, uid: Uid, now: Time) -> Managed {
    let owner = OwnerRef { uid: format!("owner-of-{uid}").into(), controller: Some(true), ..OwnerRef::default() };
    let meta = Meta {
        name: "object".into(),
        namespace: Some(tenant.to_string()),
        uid,
        generation: 1,
        creation_timestamp: now,
        owner_references: vec![owner],
        ..Meta::default()
    };
    let secret = SecretRef { namespace: None, name: "secret".into() };
    let spec = Spec { for_provider: json!(1), write_connection_secret_to_ref: Some(secret), ..Spec::default() };
    Managed { meta, spec, ..Managed::default() }
}
