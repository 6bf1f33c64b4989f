use chrono::Timelike;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// The owner and creation time of an external resource.
///
/// They tell the resource from a later one with the same name. A server that is restored from a backup reuses IDs, and
/// someone else can take a chosen name once it is free.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Identity {
    /// What the resource belongs to on the server, such as a project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// When the resource was created, by the server's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
}

impl Identity {
    /// An identity of which the server shows these parts. Give the owner in one fixed spelling, such as its ID.
    pub fn new(owner: Option<String>, created_at: Option<Time>) -> Self {
        Self { owner, created_at }
    }

    /// Whether the two identities belong to different resources. If both have a creation time, only that counts,
    /// because owners can change.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        match self.has_creation_time_of(other) {
            Some(is_same) => !is_same,
            None => self.owner.as_ref().zip(other.owner.as_ref()).is_some_and(|(own, other)| own != other),
        }
    }

    /// Whether the creation times match, or `None` if either is missing. A time in whole seconds matches any other in
    /// that second.
    pub(crate) fn has_creation_time_of(&self, other: &Self) -> Option<bool> {
        let (own, other) = self.created_at.zip(other.created_at)?;
        let is_rounded = own.nanosecond() == 0 || other.nanosecond() == 0;
        Some(own == other || (is_rounded && own.timestamp() == other.timestamp()))
    }

    /// This identity, updated from a newer observation of the same resource.
    pub(crate) fn updated(&self, seen: &Self) -> Self {
        let is_same_time = self.has_creation_time_of(seen) != Some(false);
        Self {
            owner: seen.owner.clone().or_else(|| self.owner.clone()),
            created_at: self.created_at.filter(|_| is_same_time).or(seen.created_at),
        }
    }
}

/// Who made an external resource, as far as its connector can tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Creator {
    /// The resource does not show who made it.
    #[default]
    Unknown,
    /// The resource shows that this object made it, for example by holding the object's UID.
    ThisObject,
    /// The resource shows that this object did not make it. A user can still import it.
    ///
    /// Another UID does not show that, because a restore gives the object a new one.
    SomeoneElse,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_creation_time_decides_and_otherwise_the_owner() {
        let of = |owner: Option<&str>, millis: Option<i64>| {
            Identity::new(owner.map(Into::into), millis.and_then(Time::from_timestamp_millis))
        };
        for (one, other, differ) in [
            (of(Some("a"), Some(1_500)), of(Some("a"), Some(1_501)), true),
            (of(Some("a"), Some(1_500)), of(Some("b"), Some(1_500)), false),
            (of(None, Some(1_500)), of(None, Some(1_000)), false),
            (of(None, Some(2_500)), of(None, Some(1_000)), true),
            (of(Some("a"), Some(1_500)), of(Some("b"), None), true),
            (of(Some("a"), Some(1_500)), of(None, None), false),
        ] {
            assert_eq!((one.contradicts(&other), other.contradicts(&one)), (differ, differ), "{one:?} {other:?}");
        }
    }
}
