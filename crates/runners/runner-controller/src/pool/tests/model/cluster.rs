//! What an API server stores, and its rules for versions, finalizers and status.

use std::{collections::BTreeMap, fmt, rc::Rc};

use longeron_core::{Time, wire::seconds};
use serde_json::{Value, json};
use tokio::time::Instant;

/// A kind's group and version, its name, and its plural.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind(pub(crate) &'static str, pub(crate) &'static str, pub(crate) &'static str);

pub(crate) const POOLS: &str = "runners.longeron.dev/v1alpha1";
pub(crate) const CLAIMS: Kind = Kind(POOLS, "RunnerPool", "runnerpools");
pub(crate) const COMPOSITES: Kind = Kind(POOLS, "XRunnerPool", "xrunnerpools");
pub(crate) const FLEETS: Kind = Kind(POOLS, "RunnerDeployment", "runnerdeployments");
pub(crate) const RUNNERS: Kind = Kind("projects.gitlab.m.crossplane.io/v1alpha1", "Runner", "runners");
pub(crate) const SECRETS: Kind = Kind("v1", "Secret", "secrets");
pub(crate) const OFFERS: Kind = Kind("claims.longeron.dev/v1alpha1", "ClaimOffer", "claimoffers");
pub(crate) const CRDS: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
/// Those that a pool is made of.
pub(crate) const PARTS: [Kind; 5] = [SECRETS, FLEETS, CLAIMS, RUNNERS, COMPOSITES];

impl Kind {
    pub(crate) fn group(self) -> &'static str {
        self.0.split_once('/').map_or("", |(group, _)| group)
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.1)
    }
}

/// Where an object is. A cluster-scoped one has an empty namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) kind: Kind,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Place {
    pub(crate) fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }
}

/// The simulated time, which passes only while every task waits.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Instant);

impl Clock {
    pub(crate) fn now(self) -> Time {
        Time::UNIX_EPOCH + self.0.elapsed()
    }
}

/// One write. Its version is its position in the log, counted from 1.
pub(crate) struct Change {
    pub(crate) place: Place,
    pub(crate) old: Option<Rc<Value>>,
    pub(crate) new: Option<Rc<Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    NotFound,
    Conflict,
}

pub(crate) struct Cluster {
    objects: BTreeMap<Place, Rc<Value>>,
    pub(crate) log: Vec<Change>,
    pub(crate) clock: Clock,
}

impl Cluster {
    pub(crate) fn new() -> Self {
        Self { objects: BTreeMap::new(), log: Vec::new(), clock: Clock(Instant::now()) }
    }

    pub(crate) fn get(&self, place: &Place) -> Option<Rc<Value>> {
        self.objects.get(place).cloned()
    }

    pub(crate) fn list(&self, kinds: &[Kind]) -> Vec<(Place, Rc<Value>)> {
        let matches = self.objects.iter().filter(|(place, _)| kinds.contains(&place.kind));
        matches.map(|(place, object)| (place.clone(), object.clone())).collect()
    }

    pub(crate) fn create(&mut self, place: &Place, mut object: Value) -> Result<Rc<Value>, Refusal> {
        if self.objects.contains_key(place) {
            return Err(Refusal::Conflict);
        }
        let metadata = json!({
            "name": place.name,
            "namespace": Some(&place.namespace).filter(|it| !it.is_empty()),
            "uid": format!("uid-{}", self.log.len()),
            "generation": 1,
            "creationTimestamp": seconds(self.clock.now()),
        });
        let fixed = json!({"apiVersion": place.kind.0, "kind": place.kind.1, "metadata": metadata, "status": null});
        json_patch::merge(&mut object, &fixed);
        Ok(self.store(place, object))
    }

    /// A merge patch, guarded by its `resourceVersion` if it has one.
    pub(crate) fn patch(&mut self, place: &Place, patch: &Value) -> Result<Rc<Value>, Refusal> {
        let old = self.expect(place, &patch["metadata"])?;
        let mut new = (*old).clone();
        json_patch::merge(&mut new, patch);
        if new == *old {
            return Ok(old);
        }
        if new["spec"] != old["spec"] || is_deleting(&new) != is_deleting(&old) {
            new["metadata"]["generation"] = json!(old["metadata"]["generation"].as_u64().map(|it| it + 1));
        }
        if is_deleting(&new) && items(&new["metadata"]["finalizers"]).is_empty() {
            self.remove(place);
            new["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
            return Ok(new.into());
        }
        Ok(self.store(place, new))
    }

    pub(crate) fn delete(&mut self, place: &Place, preconditions: &Value) -> Result<Rc<Value>, Refusal> {
        let old = self.expect(place, preconditions)?;
        if is_deleting(&old) {
            return Ok(old);
        }
        self.patch(place, &json!({"metadata": {"deletionTimestamp": seconds(self.clock.now())}}))
    }

    /// Takes the object away at once, whatever its finalizers.
    pub(crate) fn remove(&mut self, place: &Place) {
        let old = self.objects.remove(place);
        self.log.push(Change { place: place.clone(), old, new: None });
    }

    fn expect(&self, place: &Place, metadata: &Value) -> Result<Rc<Value>, Refusal> {
        let object = self.get(place).ok_or(Refusal::NotFound)?;
        let holds = |field: &&str| metadata[field].is_null() || metadata[field] == object["metadata"][field];
        if ["uid", "resourceVersion"].iter().all(holds) { Ok(object) } else { Err(Refusal::Conflict) }
    }

    fn store(&mut self, place: &Place, mut object: Value) -> Rc<Value> {
        object["metadata"]["resourceVersion"] = json!((self.log.len() + 1).to_string());
        let new = Rc::new(object);
        let old = self.objects.insert(place.clone(), new.clone());
        self.log.push(Change { place: place.clone(), old, new: Some(new.clone()) });
        new
    }
}

pub(crate) fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// The elements of an array that may be absent.
pub(crate) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// A string that may be absent.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
