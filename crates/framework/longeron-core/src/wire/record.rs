use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ExternalName;
use crate::{Identity, Time};

/// How many earlier external resources are remembered.
const MAX_FORMER: usize = 4;

/// What the provider has recorded about the external resource.
///
/// Unlike annotations, it survives `kubectl replace` and cannot be set from a manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The server that the external resource is on.
    pub server: Option<String>,
    /// The external name, once this object has created the resource or passed the checks to import it.
    pub name: Option<ExternalName>,
    /// The resource's owner and creation time, which tell it from a later resource with the same name.
    pub identity: Option<Identity>,
    /// The provider's signature, which shows that this object may manage the resource. A record with no signature must
    /// pass the import checks.
    pub seal: Option<String>,
    /// External resources that this object managed earlier: the first one, and the latest few.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<FormerResource>,
    /// An external name that this object was refused, because another object managed it.
    pub refused: Option<ExternalName>,
    /// When this object created the resource. Absent if the resource was imported.
    pub created_at: Option<Time>,
    /// True from the resource's creation until the provider first observes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unseen: bool,
    /// When the server confirmed that this object had deleted the resource.
    pub deleted_at: Option<Time>,
    /// When the token that last reached the connection Secret was issued.
    pub token_issued_at: Option<Time>,
    /// When a token reset got no reply. It is kept for as long as the reset may still take effect.
    pub reset_unanswered_at: Option<Time>,
    /// The tokens that successors have replaced, and when each is revoked, after the provider's signature.
    pub replaced: Option<String>,
    /// A keyed digest of the Secrets and ConfigMaps that the spec names, as they were at the last create or update.
    pub applied_sources: Option<String>,
    /// True if the user gave the external name, and this object then created the resource under it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub named_by_user: bool,
    /// Create requests whose result is unknown. The provider is still searching for what they may have made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsettled: Vec<UnconfirmedCreate>,
}

/// An external resource that this object has managed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FormerResource {
    /// Its external name.
    pub name: ExternalName,
    /// The owner and creation time, which tell the resource from a later one with that name.
    #[serde(flatten)]
    pub identity: Identity,
}

/// A create that may or may not have happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnconfirmedCreate {
    /// When the create began.
    pub attempt: Time,
    /// When the create began by the server's clock, if that was known.
    pub server_time: Option<Time>,
    /// When the provider found that the result was unknown.
    pub since: Time,
    /// Where the resource would have been created. Absent if another provider sent the request.
    pub placement: Option<String>,
    /// True if the create is only presumed, because the object has lost the annotations that would record it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub presumed: bool,
    /// True if the server has said that it is no longer working on the create.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ended: bool,
}

impl Record {
    /// The external name, if the server has confirmed its deletion.
    pub fn deleted(&self) -> Option<&str> {
        self.deleted_at.and(self.name.as_deref())
    }

    /// An empty record for `name`, which keeps the server and what is known of other resources and creates.
    #[must_use]
    pub fn renamed(&self, name: Option<&str>) -> Self {
        Self {
            server: self.server.clone(),
            name: name.map(Into::into),
            former: self.former.iter().filter(|known| Some(known.name.as_str()) != name).cloned().collect(),
            refused: self.refused.clone().filter(|_| name.is_none()),
            unsettled: self.unsettled.clone(),
            replaced: self.replaced.clone(),
            ..Self::default()
        }
    }

    /// Like [`renamed`](Self::renamed), and remembers the resource that `name` replaces.
    #[must_use]
    pub fn succeeded_by(&self, name: &str) -> Self {
        let mut record = self.renamed(Some(name));
        if let Some((old, identity)) = self.name.clone().filter(|old| old != name).zip(self.identity.clone()) {
            // Keep the first name, which is the most likely to have been copied into a manifest.
            if record.former.len() >= MAX_FORMER {
                record.former.remove(1);
            }
            record.former.push(FormerResource { name: old, identity });
        }
        record
    }
}
