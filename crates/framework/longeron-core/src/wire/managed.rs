use chrono::{SubsecRound, TimeDelta};
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Conditions, DeletionPolicy, ExternalName, Meta, Record, Seal, keys, parse_time, seconds};
use crate::Time;

/// Any managed resource, of either scope, with its provider's own fields left as JSON.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "Kubernetes' own fields")]
pub struct Managed {
    pub meta: Meta,
    pub spec: Spec,
    pub status: Status,
}

/// Crossplane's common spec fields.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "described in the CRD")]
pub struct Spec {
    pub for_provider: Value,
    pub provider_config_ref: Option<ConfigRef>,
    pub write_connection_secret_to_ref: Option<SecretRef>,
    pub management_policies: Vec<Action>,
    pub deletion_policy: DeletionPolicy,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            for_provider: Value::Object(Default::default()),
            provider_config_ref: None,
            write_connection_secret_to_ref: None,
            management_policies: vec![Action::All],
            deletion_policy: DeletionPolicy::Delete,
        }
    }
}

/// Names a provider config. Cluster-scoped resources give no kind.
#[derive(Clone, Debug, Deserialize)]
#[expect(missing_docs, reason = "described in the CRD")]
pub struct ConfigRef {
    pub kind: Option<String>,
    pub name: String,
}

/// Names a connection Secret. Namespaced resources give no namespace.
#[derive(Clone, Debug, PartialEq, serde::Serialize, Deserialize)]
#[expect(missing_docs, reason = "described in the CRD")]
pub struct SecretRef {
    pub namespace: Option<String>,
    pub name: String,
}

/// The status fields that the reconciler owns.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "described in the CRD")]
pub struct Status {
    pub at_provider: Option<Value>,
    pub conditions: Conditions,
    pub observed_generation: Option<i64>,
    pub last_handled_reconcile_at: Option<String>,
    pub last_handled_rotate_at: Option<String>,
    pub token_renew_at: Option<String>,
    pub renew_at: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reported: Vec<String>,
    pub external: Record,
}

impl Status {
    /// The field of `atProvider` that holds the token's issue time.
    pub const TOKEN_CREATED_AT: &str = "tokenCreatedAt";
    /// The field of `atProvider` that holds the token's expiry.
    pub const TOKEN_EXPIRES_AT: &str = "tokenExpiresAt";

    /// The token's issue time, as last reported.
    pub fn token_created_at(&self) -> Option<Time> {
        self.date(Self::TOKEN_CREATED_AT)
    }

    /// The token's expiry, as last reported.
    pub fn token_expires_at(&self) -> Option<Time> {
        self.date(Self::TOKEN_EXPIRES_AT)
    }

    fn date(&self, field: &str) -> Option<Time> {
        parse_time(self.at_provider.as_ref()?.get(field)?.as_str()?)
    }
}

/// Where a create was sent, and when by the server's clock. A search for its result starts from these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CreateTarget {
    /// The connector's placement.
    pub placement: String,
    /// What the server's clock showed, if the connector knew.
    pub server_time: Option<Time>,
}

impl CreateTarget {
    /// The value of [`keys::ATTEMPT`] for the create that begins at `attempt`.
    pub fn annotation(&self, attempt: Time) -> String {
        let server_time = self.server_time.map(|time| format!("@{}", seconds(time))).unwrap_or_default();
        format!("{}{server_time} {}", seconds(attempt), self.placement).trim_end().into()
    }
}

impl Managed {
    /// The value of the annotation `crossplane.io/external-name`.
    pub fn external_name(&self) -> Option<&str> {
        self.meta.annotation(keys::EXTERNAL_NAME)
    }

    /// Whether the reconciler's finalizer is present.
    pub fn has_finalizer(&self) -> bool {
        self.meta.has_finalizer(keys::FINALIZER)
    }

    /// The seal in its annotations. The signature is not checked.
    pub fn annotated_seal(&self) -> Option<Seal> {
        Seal::parse(self.meta.annotation(keys::SEAL)?)
    }

    /// The server and the external name in the annotation [`keys::INTENT`].
    pub fn intent(&self) -> Option<(String, ExternalName)> {
        serde_json::from_str(self.meta.annotation(keys::INTENT)?).ok()
    }

    /// The UID of the object that this one was restored or copied from.
    pub fn former_uid(&self) -> Option<&str> {
        self.meta.annotation(keys::OBJECT_UID)?.split(' ').next().filter(|uid| *uid != self.meta.uid)
    }

    /// Whether the object is a restored one whose owner references came with the backup, and so may be stale.
    pub fn has_owners_from_backup(&self) -> bool {
        let owners = &self.meta.owner_references;
        let is_unchanged = |uids: &str| owners.iter().all(|owner| uids.split(' ').any(|uid| uid == owner.uid));
        !owners.is_empty() && self.is_restored() && self.meta.annotation(keys::OBJECT_UID).is_none_or(is_unchanged)
    }

    /// Whether the object's annotations were written on an earlier object.
    pub fn is_restored(&self) -> bool {
        match self.meta.annotation(keys::OBJECT_UID) {
            Some(_) => self.former_uid().is_some(),
            None => self.dated(keys::TOKEN_PUBLISHED).is_some_and(|(at, _)| self.is_created_after(at)),
        }
    }

    /// Whether the object was created after `at`, allowing for the difference between two clocks.
    pub(crate) fn is_created_after(&self, at: Time) -> bool {
        self.meta.creation_timestamp - at > crate::time::CLOCK_MARGIN
    }

    /// A key that the object shares with the one of the same kind and namespace that replaces it.
    ///
    /// Crossplane derives a composed resource's name from its composite's UID, so the name changes with a restore.
    pub fn role(&self) -> String {
        match self.meta.controller().zip(self.meta.annotation(keys::COMPOSITION_RESOURCE_NAME)) {
            Some((composite, resource)) => format!("{}/{}/{resource}", composite.kind, composite.name),
            None => self.meta.name.clone(),
        }
    }

    /// When the pending create began, if a create has no recorded result.
    pub fn pending_create(&self) -> Option<Time> {
        self.meta.time(keys::CREATE_PENDING).filter(|pending| Some(*pending) > self.last_outcome())
    }

    /// The time for a new create-pending annotation. It is later than all three create annotations, so the create
    /// counts as pending.
    pub fn next_attempt(&self, now: Time) -> Time {
        let last = self.last_outcome().max(self.meta.time(keys::CREATE_PENDING));
        last.map_or(now, |last| now.max(last + TimeDelta::seconds(1))).trunc_subsecs(0)
    }

    /// The time for a create-succeeded or create-failed annotation. It is no earlier than the pending time, so the
    /// create counts as finished.
    pub fn outcome_time(&self, now: Time) -> Time {
        let pending = self.meta.time(keys::CREATE_PENDING).unwrap_or(now);
        now.max(pending + TimeDelta::nanoseconds(999_999_999)).trunc_subsecs(0)
    }

    /// What was noted about the create that began at `attempt`, if a Longeron provider made it.
    pub fn target_of(&self, attempt: Time) -> Option<CreateTarget> {
        let value = self.meta.annotation(keys::ATTEMPT)?;
        let (times, placement) = value.split_once(' ').unwrap_or((value, ""));
        let (time, server_time) = times.split_once('@').unwrap_or((times, ""));
        (parse_time(time)? == attempt)
            .then(|| CreateTarget { placement: placement.into(), server_time: parse_time(server_time) })
    }

    /// The placement of the last create, if a Longeron provider made it.
    pub fn created_at_placement(&self) -> Option<&str> {
        Some(self.meta.annotation(keys::ATTEMPT)?.split_once(' ').map_or("", |(_, placement)| placement))
    }

    /// An annotation of the form `<time> <text>`.
    pub fn dated(&self, key: &str) -> Option<(Time, &str)> {
        let value = self.meta.annotation(key)?;
        let (time, text) = value.split_once(' ').unwrap_or((value, ""));
        Some((parse_time(time)?, text))
    }

    fn last_outcome(&self) -> Option<Time> {
        self.meta.time(keys::CREATE_SUCCEEDED).max(self.meta.time(keys::CREATE_FAILED))
    }
}
