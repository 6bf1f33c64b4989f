//! The cluster's other controllers, which act at once and never fail.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_core::{
    Time,
    wire::{
        keys::{EXTERNAL_NAME, FINALIZER, OBJECT_UID, OWNER, SECRET_TYPE},
        parse_time,
    },
};
use serde_json::{Value, json};

use super::cluster::{CLAIMS, COMPOSITES, Cluster, FLEETS, PARTS, Place, RUNNERS, SECRETS, is_deleting, items, text};

/// The project that does not exist.
pub(crate) const TYPO: u64 = 404;
/// How many seconds after a restore a provider takes a deletion for the garbage collector's.
const COLLECTED_WITHIN: i64 = 300;

fn is_stale(cluster: &Cluster, namespace: &str, owner: &Value) -> bool {
    let (kind, namespace) = if owner["kind"] == CLAIMS.1 { (CLAIMS, namespace) } else { (COMPOSITES, "") };
    cluster
        .get(&Place::new(kind, namespace, text(&owner["name"])))
        .is_none_or(|it| it["metadata"]["uid"] != owner["uid"])
}

/// Deletes what has only stale owners, and removes the stale owners of the rest.
pub(crate) fn collect_garbage(cluster: &mut Cluster) {
    for (place, object) in cluster.list(&PARTS) {
        let owners = items(&object["metadata"]["ownerReferences"]);
        let live: Vec<_> = owners.iter().filter(|it| !is_stale(cluster, &place.namespace, it)).collect();
        _ = match live.len() {
            count if count == owners.len() || is_deleting(&object) => continue,
            0 => cluster.delete(&place, &Value::Null),
            _ => cluster.patch(&place, &json!({"metadata": {"ownerReferences": live}})),
        };
    }
}

/// Reports each fleet as serving the runner that it names.
pub(crate) fn run_fleets(cluster: &mut Cluster) {
    for (place, fleet) in cluster.list(&[FLEETS]) {
        let runner =
            cluster.get(&Place::new(RUNNERS, &place.namespace, text(&fleet["spec"]["gitlab"]["runnerRef"]["name"])));
        let id = runner.map(|runner| runner["status"]["atProvider"]["id"].clone());
        _ = cluster
            .patch(&place, &json!({"status": {"runnerId": id, "conditions": true_conditions(["Ready", "Available"])}}));
    }
}

fn true_conditions(types: [&str; 2]) -> Value {
    types
        .map(
            |type_| json!({"type": type_, "status": "True", "reason": "Model", "lastTransitionTime": Time::UNIX_EPOCH}),
        )
        .into()
}

/// provider-gitlab and its GitLab, as far as the composite can tell.
#[derive(Default)]
pub(crate) struct Provider {
    /// The project of each runner in GitLab, by ID.
    pub(crate) runners: BTreeMap<u64, u64>,
    pub(crate) created: u64,
}

/// A runner's token, as a Secret holds it.
pub(crate) fn token(id: u64) -> String {
    BASE64_STANDARD.encode(format!("token-{id}"))
}

/// Whether a Runner was restored a moment before `at`, and still has the controller from its backup.
///
/// Like the real provider, this does not know whether that controller exists.
fn may_be_collected(meta: &Value, at: Option<Time>) -> bool {
    let age = at.zip(parse_time(text(&meta["creationTimestamp"]))).map(|(at, created)| (at - created).num_seconds());
    let saved = text(&meta["annotations"][OBJECT_UID]).split_once(' ');
    age.is_some_and(|age| age < COLLECTED_WITHIN)
        && saved.is_some_and(|(uid, owner)| meta["uid"] != uid && controller(meta) == Some(owner))
}

fn controller(meta: &Value) -> Option<&str> {
    items(&meta["ownerReferences"]).iter().find(|it| it["controller"] == true)?["uid"].as_str()
}

impl Provider {
    pub(crate) fn run(&mut self, cluster: &mut Cluster) {
        for (place, runner) in cluster.list(&[RUNNERS]) {
            if let Some(project) = runner["spec"]["forProvider"]["projectId"].as_u64().filter(|it| *it != TYPO) {
                self.reconcile(cluster, &place, &runner, project);
            }
        }
    }

    fn reconcile(&mut self, cluster: &mut Cluster, place: &Place, runner: &Value, project: u64) {
        let (meta, uid) = (&runner["metadata"], &runner["metadata"]["uid"]);
        let secret = Place::new(SECRETS, &place.namespace, text(&runner["spec"]["writeConnectionSecretToRef"]["name"]));
        let named = text(&meta["annotations"][EXTERNAL_NAME]).parse::<u64>().ok();
        if is_deleting(runner) {
            let is_collected = may_be_collected(meta, parse_time(text(&meta["deletionTimestamp"])));
            if let Some(id) = named.filter(|_| !is_collected) {
                self.runners.remove(&id);
                _ = cluster.delete(&secret, &Value::Null);
            }
            _ = cluster.patch(place, &json!({"metadata": {"finalizers": null}}));
            return;
        }
        let id = match (named, cluster.get(&secret)) {
            (Some(id), _) => id,
            // A Runner of the same name takes over what the garbage collector's delete left.
            (None, Some(left)) if left["metadata"]["annotations"]["runner"] == place.name => {
                left["metadata"]["annotations"]["id"].as_str().and_then(|id| id.parse().ok()).unwrap_or_default()
            }
            (None, Some(_)) => return,
            (None, None) => {
                self.created += 1;
                self.runners.insert(self.created, project);
                let metadata = json!({"annotations": {"runner": place.name, "id": self.created.to_string()}});
                let data = json!({"token": token(self.created)});
                _ = cluster.create(&secret, json!({"metadata": metadata, "type": SECRET_TYPE, "data": data}));
                self.created
            }
        };
        if named.is_none() {
            let annotations = json!({EXTERNAL_NAME: id.to_string()});
            _ = cluster.patch(place, &json!({"metadata": {"annotations": annotations, "finalizers": [FINALIZER]}}));
        }
        if !may_be_collected(meta, Some(cluster.clock.now())) {
            let uids: Vec<_> = [text(uid)].into_iter().chain(controller(meta)).collect();
            _ = cluster.patch(place, &json!({"metadata": {"annotations": {OBJECT_UID: uids.join(" ")}}}));
        }
        _ = cluster.patch(&secret, &json!({"metadata": {"annotations": {OWNER: uid}}}));
        let status = json!({"atProvider": {"id": id}, "conditions": true_conditions(["Ready", "Synced"])});
        _ = cluster.patch(place, &json!({"status": status}));
    }
}
