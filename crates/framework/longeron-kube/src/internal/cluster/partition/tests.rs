use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use serde_json::json;

use super::*;

fn object(version: u64) -> Object {
    with_uid("first", version)
}

fn with_uid(uid: &str, version: u64) -> Object {
    let metadata = json!({"name": "a", "uid": uid, "resourceVersion": version.to_string()});
    Object::parse(&json!({"metadata": metadata}).to_string()).unwrap()
}

fn read(store: &Partition, live: Option<Object>) {
    let key = Key::new(None, "a");
    store.read(&key, Instant::now(), store.get(&key), live.map(Arc::new));
}

/// Runs a list at `version` that has `items`. `meanwhile` runs once it has been asked for.
fn list(store: &Partition, version: u64, items: impl IntoIterator<Item = Object>, meanwhile: impl FnOnce()) {
    let newest = store.list_begins();
    meanwhile();
    let mut listing = store.list_answered(newest, version);
    items.into_iter().for_each(|object| store.listed(&mut listing, object));
    store.list_ended(&listing);
}

fn store() -> (Arc<Partition>, impl Fn() -> (Option<u64>, usize)) {
    let client = kube::Client::try_from(kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
    let changes = Arc::new(AtomicUsize::new(0));
    let counter = changes.clone();
    let on_change: OnChange = Arc::new(move |_| _ = counter.fetch_add(1, Relaxed));
    let store = Arc::new(Partition::new(Api::core(&client, "Secret"), Filter::All, on_change));
    (store.clone(), move || (store.get(&Key::new(None, "a")).map(|it| it.version()), changes.load(Relaxed)))
}

#[tokio::test]
async fn a_lagging_watch_neither_undoes_nor_repeats_our_write() {
    let (store, state) = store();
    list(&store, 2, None, || _ = store.offer(object(5)));
    store.watched(object(3), false);
    store.watched(object(4), true);
    store.watched(object(5), true);
    assert_eq!(state(), (Some(5), 1));
}

#[tokio::test]
async fn a_late_reply_does_not_bring_back_a_deleted_object() {
    let (store, state) = store();
    store.watched(object(5), true);
    store.watched(object(6), false);
    store.offer(object(5));
    assert_eq!(state(), (None, 2));
}

#[tokio::test]
async fn a_lagging_watch_does_not_bring_back_what_a_read_found_gone() {
    let (store, state) = store();
    store.watched(object(5), true);
    read(&store, Some(with_uid("second", 8)));
    read(&store, None);
    store.offer(object(6));
    for (object, exists) in
        [(object(6), true), (object(7), false), (with_uid("second", 8), true), (with_uid("second", 9), false)]
    {
        store.watched(object, exists);
        assert_eq!(state(), (None, 3));
    }
    assert!(store.cache.lock().gone.is_empty());
}

#[tokio::test]
async fn a_miss_outdates_the_object_that_was_asked_about_and_no_successor() {
    for (meanwhile, left) in [(object(6), None), (with_uid("second", 7), Some(7))] {
        let ((store, state), key) = (store(), Key::new(None, "a"));
        store.watched(object(5), true);
        let before = store.get(&key);
        store.watched(meanwhile, true);
        store.read(&key, Instant::now(), before, None);
        assert_eq!(state().0, left);
    }
}

#[tokio::test]
async fn a_false_miss_is_undone_by_a_later_read_and_by_no_earlier_one() {
    let (store, state) = store();
    store.watched(object(5), true);
    let earlier = Instant::now() - Duration::from_millis(1);
    read(&store, None);
    store.read(&Key::new(None, "a"), earlier, None, Some(Arc::new(object(6))));
    assert_eq!(state().0, None);
    read(&store, Some(object(5)));
    assert_eq!(state().0, Some(5));
    store.watched(object(6), true);
    assert_eq!(state().0, Some(6));
}

#[tokio::test]
async fn a_list_in_flight_does_not_bring_back_what_a_read_found_gone() {
    let (store, state) = store();
    store.watched(object(5), true);
    list(&store, 10, [object(5)], || read(&store, None));
    store.watched(object(11), true);
    assert_eq!(state(), (None, 2));
}

#[tokio::test]
async fn a_lagging_watch_does_not_bring_back_what_our_create_replaced() {
    let (store, state) = store();
    store.watched(object(5), true);
    store.offer(with_uid("second", 8));
    read(&store, None);
    store.watched(object(6), true);
    assert_eq!(state(), (None, 3));
}

#[tokio::test]
async fn an_object_that_a_restore_brings_back_is_watched_again() {
    let (store, state) = store();
    store.watched(object(5), true);
    read(&store, None);
    list(&store, 3, [object(3)], || {});
    store.watched(object(4), true);
    assert_eq!(state(), (Some(4), 4));
}

#[tokio::test]
async fn a_new_list_restores_a_field_that_an_old_watch_pruned() {
    let (store, state) = store();
    store.watched(object(5), true);
    let whole = r#"{"metadata": {"name": "a", "uid": "first", "resourceVersion": "5"}, "spec": {"new": 1}}"#;
    list(&store, 5, [Object::parse(whole).unwrap()], || {});
    store.watched(object(5), true);
    assert_eq!((state(), store.all()[0].spec_text()), ((Some(5), 2), r#"{"new": 1}"#));
}

#[tokio::test]
async fn a_new_list_drops_what_was_deleted_meanwhile() {
    let (store, state) = store();
    store.watched(object(5), true);
    list(&store, 9, None, || {});
    assert_eq!(state(), (None, 2));
}

#[tokio::test]
async fn a_list_replaces_what_a_restore_of_etcd_lost() {
    // A restore may lower the list's version, or raise it on purpose. The object's own version is lower either way.
    for (version, restored) in [(30, Some(20)), (30, None), (1000, Some(20))] {
        let (store, state) = store();
        store.watched(object(50), true);
        list(&store, version, restored.map(object), || {});
        assert_eq!(state(), (restored, 2));
        store.offer(object(version + 1));
        assert_eq!(state().0, Some(version + 1));
    }
}
