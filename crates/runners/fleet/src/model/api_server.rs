//! As much of an API server as the reconciler uses, for one namespace.

use std::collections::BTreeMap;

use longeron_core::Time;
use serde_json::{Value, json};

/// An object's plural and its name.
pub(super) type Address = (String, String);

pub(super) fn address(plural: &str, name: &str) -> Address {
    (plural.into(), name.into())
}

pub(super) fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(super) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub(super) struct Request {
    pub(super) method: http::Method,
    pub(super) group: String,
    /// The name is empty for a list or a create.
    pub(super) address: Address,
    is_for_status: bool,
    query: BTreeMap<String, String>,
    body: Value,
}

impl Request {
    pub(super) fn new(method: http::Method, uri: &http::Uri, body: &[u8]) -> Self {
        let (prefix, path) = uri.path().split_once("/namespaces/").unwrap();
        let group = prefix.strip_prefix("/apis/").map_or("", |it| it.split_once('/').unwrap().0).into();
        let mut parts = path.split('/').skip(1);
        let address = address(parts.next().unwrap(), parts.next().unwrap_or_default());
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let body = if body.is_empty() { Value::Null } else { serde_json::from_slice(body).unwrap() };
        Self { method, group, address, is_for_status: parts.next().is_some(), query, body }
    }

    pub(super) fn is_write(&self) -> bool {
        self.method != http::Method::GET && !self.query.contains_key("dryRun")
    }
}

#[derive(Default)]
pub(super) struct ApiServer {
    pub(super) objects: BTreeMap<Address, Value>,
    pub(super) now: Time,
    pub(super) version: u64,
}

pub(super) fn refusal(code: u16, reason: &str, details: Value) -> (u16, Value) {
    (code, json!({"kind": "Status", "code": code, "reason": reason, "message": reason, "details": details}))
}

impl ApiServer {
    pub(super) fn all<'a>(&'a self, plural: &'a str) -> impl Iterator<Item = (&'a Address, &'a Value)> {
        self.objects.iter().filter(move |((own, _), _)| own == plural)
    }

    pub(super) fn handle(&mut self, request: &Request) -> (u16, Value) {
        let (Request { address, body, .. }, (plural, name)) = (request, &request.address);
        if name.is_empty() {
            return if body.is_null() { (200, self.list(request)) } else { self.post(request) };
        }
        let Some(object) = self.objects.get(address).cloned() else {
            return refusal(404, "NotFound", json!({"name": name, "group": request.group, "kind": plural}));
        };
        let seen = body.get("preconditions").unwrap_or(&body["metadata"]);
        match request.method.as_str() {
            "GET" => (200, object),
            _ if seen["resourceVersion"] != object["metadata"]["resourceVersion"] => {
                refusal(409, "Conflict", json!({}))
            }
            "DELETE" => {
                self.delete(address);
                (200, object)
            }
            _ if request.is_for_status => (200, self.patch(address, &json!({"status": body["status"]}))),
            _ => (200, self.patch(address, body)),
        }
    }

    fn list(&self, request: &Request) -> Value {
        let label = request.query.get("labelSelector").map(|it| it.split_once('=').unwrap());
        let matches = |it: &&Value| label.is_none_or(|(key, value)| it["metadata"]["labels"][key] == value);
        let items: Vec<_> = self.all(&request.address.0).map(|(_, it)| it).filter(matches).collect();
        json!({"metadata": {"resourceVersion": self.version.to_string()}, "items": items})
    }

    fn post(&mut self, request: &Request) -> (u16, Value) {
        let address = address(&request.address.0, request.body["metadata"]["name"].as_str().unwrap());
        match self.objects.contains_key(&address) {
            true => refusal(409, "AlreadyExists", json!({})),
            false if !request.is_write() => (201, request.body.clone()),
            false => (201, self.create(&address, &request.body)),
        }
    }

    /// It gets a new UID, and no status.
    pub(super) fn create(&mut self, address: &Address, body: &Value) -> Value {
        let metadata = json!({
            "name": address.1,
            "namespace": "ci",
            "uid": format!("uid-{}", self.version),
            "generation": 1,
            "creationTimestamp": self.now,
            "deletionTimestamp": null,
        });
        let mut object = json!({});
        json_patch::merge(&mut object, body);
        json_patch::merge(&mut object, &json!({"metadata": metadata, "status": null}));
        self.store(address, object)
    }

    /// Does nothing to an object that does not exist.
    pub(super) fn patch(&mut self, address: &Address, patch: &Value) -> Value {
        let Some(old) = self.objects.get(address) else { return Value::Null };
        let mut object = old.clone();
        json_patch::merge(&mut object, patch);
        if object["spec"] != old["spec"] {
            object["metadata"]["generation"] = json!(old["metadata"]["generation"].as_u64().unwrap() + 1);
        }
        if object == *old { object } else { self.store(address, object) }
    }

    pub(super) fn delete(&mut self, address: &Address) {
        if self.objects.get(address).is_some_and(|it| !is_deleting(it)) {
            self.patch(address, &json!({"metadata": {"deletionTimestamp": self.now}}));
        }
    }

    /// A deleted object goes once it has no finalizer and, for a pod, once it no longer runs.
    fn store(&mut self, address: &Address, mut object: Value) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let is_kept = !items(&object["metadata"]["finalizers"]).is_empty()
            || (address.0 == "pods" && object["status"]["phase"] == "Running");
        match is_deleting(&object) && !is_kept {
            true => self.objects.remove(address),
            false => self.objects.insert(address.clone(), object.clone()),
        };
        object
    }

    /// Deletes each object whose owners are all gone, and drops the stale references of the rest.
    pub(super) fn collect_garbage(&mut self) {
        let uids: Vec<_> = self.objects.values().map(|it| it["metadata"]["uid"].clone()).collect();
        let owners =
            self.objects.iter().map(|(address, it)| (address.clone(), it["metadata"]["ownerReferences"].clone()));
        for (address, owners) in owners.collect::<Vec<_>>() {
            let live: Vec<_> = items(&owners).iter().filter(|it| uids.contains(&it["uid"])).collect();
            match live.len() {
                count if count == items(&owners).len() => {}
                0 => self.delete(&address),
                _ => _ = self.patch(&address, &json!({"metadata": {"ownerReferences": live}})),
            }
        }
    }
}
