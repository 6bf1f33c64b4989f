use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ExternalName;
use crate::{Identity, Time};

/// How many earlier external resources are remembered.
const MAX_FORMER: usize = 4;

/// What the provider has established about the external resource.
///
/// Unlike annotations, it survives `kubectl replace` and cannot be set from a manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The server that holds it.
    pub server: Option<String>,
    /// Its external name, once this object has created it or passed the checks to import it.
    pub name: Option<ExternalName>,
    /// What the server fixed when it made it. This tells it from a later one with the same name.
    pub identity: Option<Identity>,
    /// The provider's signature on this object's claim to it. A record without one is checked as an import is.
    pub seal: Option<String>,
    /// The first and the latest few that this object managed before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<Known>,
    /// An external name that this object was refused, because another object managed it.
    pub refused: Option<ExternalName>,
    /// When this object created it. Absent if it was imported.
    pub created_at: Option<Time>,
    /// Set from its creation until it is first seen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unseen: bool,
    /// When the server confirmed that this object had deleted it.
    pub deleted_at: Option<Time>,
    /// When the token that last reached the connection Secret was issued.
    pub token_issued_at: Option<Time>,
    /// When a token reset got no answer, for as long as it may still take effect.
    pub reset_unanswered_at: Option<Time>,
    /// Creates whose outcome is unknown, and which are still being searched for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsettled: Vec<UnconfirmedCreate>,
}

/// An external resource that this object has managed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Known {
    /// Its external name.
    pub name: ExternalName,
    /// What tells it from a later one with that name.
    #[serde(flatten)]
    pub identity: Identity,
}

/// A create that may or may not have happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnconfirmedCreate {
    /// When it began.
    pub attempt: Time,
    /// When it began by the server's clock, if that was known.
    pub server_time: Option<Time>,
    /// When its outcome was found to be unknown.
    pub since: Time,
    /// Where it would have landed. Absent if another provider made the attempt.
    pub placement: Option<String>,
    /// Set if no such create is known of, but the object has lost the annotations that would show one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub presumed: bool,
}

impl Record {
    /// The external name, if the server has confirmed its deletion.
    pub fn deleted(&self) -> Option<&str> {
        self.deleted_at.and(self.name.as_deref())
    }

    /// The record for another external resource on the same server.
    #[must_use]
    pub fn renamed(&self, name: Option<&str>) -> Self {
        Self {
            server: self.server.clone(),
            name: name.map(Into::into),
            former: self.former.iter().filter(|known| Some(known.name.as_str()) != name).cloned().collect(),
            refused: self.refused.clone().filter(|_| name.is_none()),
            unsettled: self.unsettled.clone(),
            ..Self::default()
        }
    }

    /// Like [`renamed`](Self::renamed), and remembers the resource that `name` replaces.
    #[must_use]
    pub fn succeeded_by(&self, name: &str) -> Self {
        let mut record = self.renamed(Some(name));
        if let Some((old, identity)) = self.name.clone().filter(|old| old != name).zip(self.identity.clone()) {
            // The first is the one most likely to have been copied into a manifest.
            if record.former.len() >= MAX_FORMER {
                record.former.remove(1);
            }
            record.former.push(Known { name: old, identity });
        }
        record
    }
}
