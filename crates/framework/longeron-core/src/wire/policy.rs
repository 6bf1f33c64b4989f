use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that the provider may do to the external resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    /// Read it.
    Observe,
    /// Create it.
    Create,
    /// Change it.
    Update,
    /// Delete it.
    Delete,
    /// Copy its settings into unset fields of the spec.
    LateInitialize,
    /// All of these.
    #[serde(rename = "*")]
    All,
}

/// What becomes of the external resource when the object is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// It stays.
    Orphan,
    /// It is deleted.
    #[default]
    Delete,
}

/// What `managementPolicies` and `deletionPolicy` allow together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "one per action")]
pub struct Policies {
    pub observe: bool,
    pub create: bool,
    pub update: bool,
    pub delete: bool,
    pub late_initialize: bool,
}

impl Policies {
    /// Applies Crossplane's table. The error says what to change.
    pub fn resolve(actions: &[Action], deletion: DeletionPolicy, enabled: bool) -> Result<Self, String> {
        let has = |action| actions.contains(&action);
        let default = actions.iter().all(|action| *action == Action::All);
        if default && (has(Action::All) || !enabled) {
            let delete = deletion == DeletionPolicy::Delete;
            return Ok(Self { observe: true, create: true, update: true, delete, late_initialize: true });
        }
        if !enabled {
            return Err("spec.managementPolicies is set, but the provider runs with management policies off: \
                        set it to [\"*\"], or start the provider with --enable-management-policies"
                .into());
        }
        let policies = Self {
            observe: has(Action::Observe),
            create: has(Action::Create),
            update: has(Action::Update),
            delete: has(Action::Delete),
            late_initialize: has(Action::LateInitialize),
        };
        let fix = if has(Action::All) {
            "\"*\" must stand alone"
        } else if !policies.observe && !actions.is_empty() {
            "add Observe"
        } else if policies.delete && !policies.create && (policies.update || policies.late_initialize) {
            "add Create, or remove Delete"
        } else {
            return Ok(policies);
        };
        Err(format!("spec.managementPolicies is not a set that Crossplane supports: {fix}"))
    }

    /// Whether the object may change the external resource at all.
    pub fn manages(self) -> bool {
        self.create || self.update || self.delete
    }
}

#[cfg(test)]
mod tests {
    use super::{Action::*, *};

    fn every_set() -> impl Iterator<Item = Vec<Action>> {
        let all = [Observe, Create, Update, Delete, LateInitialize, All];
        (0..64).map(move |bits| (0..6).filter(|i| bits >> i & 1 == 1).map(|i| all[i]).collect())
    }

    #[test]
    fn exactly_crossplanes_fifteen_sets_are_accepted() {
        let listed: [&[Action]; 7] = [
            &[All],
            &[],
            &[Observe],
            &[Observe, Delete],
            &[Observe, Update],
            &[Observe, LateInitialize],
            &[Observe, Update, LateInitialize],
        ];
        let accepted = |set: &Vec<Action>| Policies::resolve(set, DeletionPolicy::Delete, true).is_ok();
        for set in every_set() {
            let expected =
                listed.contains(&set.as_slice()) || (set.starts_with(&[Observe, Create]) && !set.contains(&All));
            assert_eq!(accepted(&set), expected, "{set:?}");
        }
        assert_eq!(every_set().filter(accepted).count(), 15);
    }

    #[test]
    fn an_explicit_delete_beats_orphan() {
        for (actions, deletion, deletes) in [
            (&[All][..], DeletionPolicy::Delete, true),
            (&[All], DeletionPolicy::Orphan, false),
            (&[Observe, Delete], DeletionPolicy::Orphan, true),
            (&[Observe, Create], DeletionPolicy::Delete, false),
        ] {
            assert_eq!(Policies::resolve(actions, deletion, true).unwrap().delete, deletes, "{actions:?} {deletion:?}");
        }
    }

    #[test]
    fn with_the_feature_off_only_the_defaults_pass_and_allow_everything() {
        for set in every_set() {
            let manages = Policies::resolve(&set, DeletionPolicy::Delete, false).map(Policies::manages).ok();
            assert_eq!(manages, (set.is_empty() || set == [All]).then_some(true), "{set:?}");
        }
    }
}
