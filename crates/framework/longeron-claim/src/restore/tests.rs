use super::*;

fn at(seconds: i64) -> RestoreWindow {
    RestoreWindow { now: Time::UNIX_EPOCH + TimeDelta::seconds(seconds), length: Duration::from_secs(300) }
}

fn object(original_uid: Option<&str>, finalizers: &[&str]) -> Meta {
    let annotations = original_uid.map(|uid| (keys::ORIGINAL_UID, uid)).into_iter().collect();
    let finalizers = finalizers.iter().map(|&it| it.into()).collect();
    Meta { uid: "own".into(), annotations, finalizers, ..Meta::default() }
}

#[test]
fn only_a_new_copy_of_an_object_that_we_knew_is_being_restored() {
    for (rule, object, age, left) in [
        ("a new object does not wait", object(None, &[]), 10, None),
        ("the original does not wait", object(Some("own"), &["ours"]), 10, None),
        ("a copy waits for the rest of the window", object(Some("earlier"), &["ours"]), 10, Some(290)),
        ("a copy from the future counts as new", object(Some("earlier"), &[]), -5, Some(300)),
        ("the wait ends with the window", object(Some("earlier"), &["ours"]), 300, None),
        ("a new object with only our finalizer is a copy", object(None, &["ours"]), 10, Some(290)),
        ("an old object with only our finalizer does not wait", object(None, &["ours"]), 86_400, None),
    ] {
        assert_eq!(at(age).check("Db", &object, "ours").err().map(|it| it.duration.as_secs()), left, "{rule}");
    }
}

#[test]
fn an_object_from_an_earlier_version_gains_its_uid_once_the_window_has_closed() {
    for (original, age, gains) in [(None, 300, true), (None, 10, false), (Some("earlier"), 300, false)] {
        assert_eq!(at(age).needs_uid(&object(original, &[])), gains, "{original:?} {age}");
    }
}

#[test]
fn adding_the_finalizer_does_not_hide_a_restore() {
    let recorded = |object| add_finalizer(&object, "ours").annotations.remove(keys::ORIGINAL_UID).flatten();
    assert_eq!(recorded(object(None, &[])).as_deref(), Some("own"));
    assert_eq!(recorded(object(Some("earlier"), &[])), None);
}

#[test]
fn only_an_early_deletion_of_a_restored_object_with_owners_may_be_the_garbage_collectors() {
    for (rule, original, owners, deleted_at, expected) in [
        ("stale owners get a copy collected", "earlier", 1, 10, true),
        ("the collector ignores an object with no owner", "earlier", 0, 10, false),
        ("the owners of an original are not stale", "own", 1, 10, false),
        ("a deletion after the window is meant", "earlier", 1, 300, false),
    ] {
        let (deletion_timestamp, owner_references) = (Some(at(deleted_at).now), vec![Default::default(); owners]);
        let object = Meta { deletion_timestamp, owner_references, ..object(Some(original), &["ours"]) };
        assert_eq!(at(86_400).may_be_collected(&object, "ours"), expected, "{rule}");
    }
}
