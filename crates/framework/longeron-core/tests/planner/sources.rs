//! The Secrets and ConfigMaps that a spec names, and what else a connector learns and reports.

use longeron_core::{
    KeySelector, Source,
    plan::{Event, RotationReason},
    wire::{Condition, keys},
};

use crate::fixture::{Fixture, Next, check};

fn naming(source: Option<&'static str>, fixture: Fixture) -> Fixture {
    let named = Source::Secret(KeySelector::new("", "password", "value"));
    Fixture { source, ..fixture }.with(|it| it.spec_info.sources = vec![named])
}

#[test]
fn a_missing_source_stops_creates_and_updates_and_nothing_else() {
    check(
        2,
        [
            ("no create", naming(None, Fixture::new()), Next::Idle),
            ("no update", naming(None, Fixture::created().drifted()), Next::Idle),
            ("until it exists", naming(Some("a"), Fixture::created().drifted()), Next::Update("1")),
            ("a deletion does not read it", naming(None, Fixture::created().deleted()), Next::Delete("1")),
        ],
    );
}

#[test]
fn an_update_with_another_value_first_withdraws_the_record_of_the_old_one() {
    let mut fixture = naming(Some("b"), Fixture::created().drifted());
    let mut facts = fixture.connected(2);
    facts.sources_digest = Some("a".into());
    facts.note_sources_applied();
    assert!(facts.has_applied_sources("1"));
    fixture.object.status.external = facts.record;
    assert_eq!(fixture.next(2), Next::Update("1"));
    assert_eq!(fixture.object.status.external.applied_sources, None);
}

#[test]
fn only_an_external_name_that_the_user_gave_counts_as_theirs() {
    let choosing = || Fixture::new().with(|it| it.spec_info.chosen_name = Some("1".into()));
    for (rule, fixture, is_theirs) in [
        ("the server chose it", Fixture::created(), false),
        ("the connector chose it", choosing().create(), false),
        ("and is still creating it", choosing().interrupt(), false),
        ("an import", Fixture::importing().after(1), true),
        ("the user named a new resource", choosing().annotated(keys::EXTERNAL_NAME, "1").create(), true),
    ] {
        assert_eq!(fixture.connected(2).is_named_by_user("1"), is_theirs, "{rule}");
    }
}

#[test]
fn a_connector_s_conditions_come_and_go_and_its_events_are_recorded_once() {
    let event = Event::warning("DiskFull", "98%");
    let fixture = Fixture::created().showing(|it| {
        it.conditions = vec![Condition::new("BackedUp", true, "Done"), Condition::new("Ready", false, "Hijacked")];
        it.events = vec![event.clone()];
    });
    let first = fixture
        .with(|it| it.object.status.conditions.set(Condition::new("Theirs", true, "Set"), 0, Default::default()));
    let first = first.after(2);
    assert!(["BackedUp", "Ready"].iter().all(|type_| first.object.status.conditions.is_true(type_)));
    assert_eq!((first.events.clone(), first.clone().after(3).events), (vec![event], vec![]));
    let conditions = first.showing(|it| it.conditions.clear()).after(4).object.status.conditions;
    assert!(conditions.get("BackedUp").is_none() && conditions.is_true("Theirs"));
}

#[test]
fn a_reset_withdraws_the_record_of_a_source_that_the_spec_no_longer_names() {
    let mut fixture = Fixture::created();
    let mut facts = fixture.connected(2);
    facts.sources_digest = Some("a".into());
    facts.note_sources_applied();
    fixture.object.status.external = facts.record;
    assert_eq!(fixture.next(200), Next::Rotate(RotationReason::Due));
    assert_eq!(fixture.object.status.external.applied_sources, None);
}
