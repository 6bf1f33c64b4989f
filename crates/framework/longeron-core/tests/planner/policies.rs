use longeron_core::{
    Diff,
    plan::RotationReason,
    wire::{Action, DeletionPolicy, Policies},
};

use crate::fixture::{Fixture, Next, at};

/// The supported sets that do not pause the object.
fn sets() -> Vec<Vec<Action>> {
    let all = [Action::Observe, Action::Create, Action::Update, Action::Delete, Action::LateInitialize, Action::All];
    let sets = (1..64).map(|bits| (0..6).filter(|i| bits >> i & 1 == 1).map(|i| all[i]).collect::<Vec<_>>());
    sets.filter(|set| Policies::resolve(set, DeletionPolicy::Delete, true).is_ok()).collect()
}

#[test]
fn each_action_is_taken_exactly_when_its_policy_is_there() {
    assert_eq!(sets().len(), 14);
    for set in sets() {
        let may = |action| set.contains(&action) || set == [Action::All];
        let created = Fixture::created().allowing(&set);
        let (mut drifted, mut sparse) = (created.clone(), created.clone());
        drifted.resources[0].1.diff = Diff::new().compare("size", Some(&2), &1);
        sparse.resources[0].1.defaults = Some(serde_json::json!({"size": 1}));

        assert_eq!(Fixture::new().allowing(&set).next(2) == Next::Create(at(2)), may(Action::Create), "{set:?}");
        assert_eq!(drifted.next(2) == Next::Update("1"), may(Action::Update), "{set:?}");
        assert_eq!(sparse.next(2) == Next::LateInitialize, may(Action::LateInitialize), "{set:?}");
        assert_eq!(created.clone().next(200) == Next::Rotate(RotationReason::Due), may(Action::Update), "{set:?}");
        let deletion = if may(Action::Delete) { Next::Delete("1") } else { Next::Finalize { keep_secret: true } };
        assert_eq!(created.deleted().next(2), deletion, "{set:?}");
    }
}
