//! Where a watch stands, and whether it may resume from there after an interruption.
//!
//! The API server refuses a version that is too old, but it accepts two others that would leave a cache wrong:
//!
//! - When a CRD changes, its watches go on for a moment with the old schema, dropping new fields, and are then ended.
//! - After a restore of etcd, a watch from a version in the future reports nothing until that version comes again.

use std::time::Duration;

use longeron_core::wire::Uid;

use super::{
    Api, ApiError, Filter, Key, Object,
    object::version,
    stream::{End, Event, Watch},
};

pub(super) struct Position {
    pub(super) version: String,
    pub(super) crd: Crd,
    /// The last change that we know of. If etcd still has it, then etcd has every change before it too.
    pub(super) witness: Option<Witness>,
    pub(super) doubt: Doubt,
}

/// What has happened since a position was last known to be sound, from the least serious to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    None,
    /// The last watch ended on time. If the CRD had just changed, its last events had the old schema.
    Events,
    /// The last watch did not end on time.
    Interruption,
    /// The API server could not be reached, as it cannot during a restore.
    Outage,
}

pub(super) struct Witness {
    key: Key,
    version: u64,
    exists: bool,
}

/// What a list of the kind's CRD showed.
pub(super) struct Crd {
    pub(super) schema: Schema,
    /// The list's version, which is the latest in etcd.
    listed_at: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Schema {
    BuiltIn,
    /// The CRD's UID and generation.
    Custom(Uid, i64),
    /// The role does not allow a list of CRDs.
    Unknown,
}

/// What the API server has now.
struct Present {
    schema: Schema,
    latest: u64,
    /// The version of the witness's object, if that exists.
    witness: Option<u64>,
}

impl Witness {
    pub(super) fn of(object: &Object, exists: bool) -> Self {
        Self { key: object.key(), version: object.version(), exists }
    }
}

impl Position {
    /// Asks the API server whether the watch may resume. If it may not, returns the reason to list.
    pub(super) async fn check(&mut self, api: &Api, filter: &Filter) -> Result<Option<&'static str>, ApiError> {
        let Crd { schema, listed_at } = Crd::list(api).await?;
        let latest = match &listed_at {
            Some(latest) => version(latest),
            None => version(&api.latest_version(filter).await?),
        };
        let live = match &self.witness {
            Some(witness) => api.clone().metadata_only().get(&witness.key).await,
            None => Ok(None),
        };
        let witness = match live {
            // A role may allow list and watch, but not get.
            Err(error) if error.is_refusal() => {
                self.witness = None;
                None
            }
            live => live?.map(|object| object.version()),
        };
        self.crd.listed_at = listed_at;
        Ok(self.reason_to_list(&Present { schema, latest, witness }))
    }

    fn reason_to_list(&self, now: &Present) -> Option<&'static str> {
        const RESTORED: Option<&str> = Some("versions have gone backwards, as after a restore of etcd");
        let position = version(&self.version);
        if now.latest < position {
            return RESTORED;
        }
        if now.schema != self.crd.schema {
            return Some("the CRD has changed");
        }
        let unproven = (self.doubt == Doubt::Outage).then_some("nothing shows that etcd was not restored meanwhile");
        let Some(seen) = &self.witness else { return unproven };
        match now.witness {
            Some(live) if live == seen.version => None,
            // The watch would have reported a change that is not after its position.
            Some(live) if live < seen.version || (seen.exists && live <= position) => RESTORED,
            None if seen.exists => Some("the object that changed last is gone, so etcd may have been restored"),
            _ => unproven,
        }
    }
}

impl Crd {
    /// The CRD as it is before a list of its objects.
    pub(super) async fn of(api: &Api) -> Result<Self, ApiError> {
        if api.resource.group.is_empty() {
            return Ok(Self { schema: Schema::BuiltIn, listed_at: None });
        }
        Self::list(api).await
    }

    async fn list(api: &Api) -> Result<Self, ApiError> {
        match api.own_crd().await {
            Ok(page) => {
                let custom = page.items.first().map(|crd| Schema::Custom(crd.meta.uid.clone(), crd.meta.generation));
                Ok(Self { schema: custom.unwrap_or(Schema::BuiltIn), listed_at: Some(page.version) })
            }
            Err(error) if error.is_forbidden() || error.is_not_served() => {
                let schema = if api.resource.group.is_empty() { Schema::BuiltIn } else { Schema::Unknown };
                Ok(Self { schema, listed_at: None })
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the CRD may have changed since it was listed. This asks with a watch of one second, which the API server
    /// answers from memory.
    pub(super) async fn may_have_changed(&self, api: &Api) -> bool {
        let (Schema::Custom(..), Some(mut version)) = (&self.schema, self.listed_at.clone()) else { return false };
        let (crds, selector) = api.own_crd_source();
        let watch = Watch { length: Duration::from_secs(1), ..Watch::new(&crds, None, &selector) };
        let mut has_changed = false;
        let end = watch.follow(&mut version, |event| has_changed |= matches!(event, Event::Change(..))).await;
        has_changed || !matches!(end, Ok(End::OnTime))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_resumes_only_on_the_same_schema_and_the_same_history() {
        use Doubt::{Interruption, Outage};
        // The watch is at version 50. Its last event was at 40, and the CRD's generation was 1.
        for (case, doubt, exists, (generation, latest, witness), lists) in [
            ("nothing changed", Outage, true, (1, 50, Some(40)), false),
            ("the object changed since", Interruption, true, (1, 70, Some(60)), false),
            ("the object stays deleted", Interruption, false, (1, 70, None), false),
            ("a new schema", Interruption, true, (2, 70, Some(40)), true),
            ("etcd is behind the watch", Interruption, true, (1, 45, Some(40)), true),
            ("the change is undone", Interruption, true, (1, 70, Some(30)), true),
            ("the deletion is undone", Interruption, false, (1, 70, Some(30)), true),
            ("the creation may be undone", Interruption, true, (1, 70, None), true),
            ("a change that the watch never saw", Interruption, true, (1, 70, Some(45)), true),
            ("an outage, and no proof", Outage, true, (1, 70, Some(60)), true),
        ] {
            let schema = |generation| Schema::Custom("crd".into(), generation);
            let position = Position {
                version: "50".into(),
                crd: Crd { schema: schema(1), listed_at: None },
                witness: Some(Witness { key: Key::new(None, "a"), version: 40, exists }),
                doubt,
            };
            let reason = position.reason_to_list(&Present { schema: schema(generation), latest, witness });
            assert_eq!(reason.is_some(), lists, "{case}");
        }
    }
}
