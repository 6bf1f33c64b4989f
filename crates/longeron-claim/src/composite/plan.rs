//! Matches the children that an XR should have with those that it has, or has named.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use longeron_core::wire::Meta;
use longeron_kube::cluster::{Object, merge};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Child, Children, Desired, Observed};
use crate::{keys, reference::ObjectRef};

/// An entry of `spec.resourceRefs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ChildRef {
    #[serde(flatten)]
    pub(super) object: ObjectRef,
    pub(super) role: String,
}

/// A child that exists, or a name that is saved for one and still free.
pub(super) struct Candidate {
    pub(super) reference: ChildRef,
    pub(super) object: Option<Arc<Object>>,
    /// Set unless it is missing or being deleted.
    pub(super) observed: Option<Observed>,
}

impl Candidate {
    fn fits(&self, child: &Child) -> bool {
        self.reference.object.is_a(&child.kind) && self.reference.object.namespace == child.namespace
    }
}

/// Calls `compose` with what exists. Of two candidates for a role, the later counts.
///
/// An object of the wrong kind or namespace for its role is about to be replaced, so nothing may be taken from it.
pub(super) fn compose<S>(
    candidates: &[Candidate],
    compose: impl Fn(&Children) -> Result<Desired<S>>,
) -> Result<Desired<S>> {
    let observe = |keep: &dyn Fn(&Candidate) -> bool| -> Children {
        let by_role: BTreeMap<_, _> =
            candidates.iter().filter(|it| keep(it)).map(|it| (&it.reference.role, it)).collect();
        by_role.into_iter().filter_map(|(role, it)| Some((role.clone(), it.observed.clone()?))).collect()
    };
    let first = compose(&observe(&|_| true))?;
    let suits = |it: &Candidate| first.children.get(&it.reference.role).is_none_or(|child| it.fits(child));
    if candidates.iter().all(suits) { Ok(first) } else { compose(&observe(&suits)) }
}

/// What becomes of each child.
pub(super) struct Assignment<'a> {
    /// Each role, what it should be, and who fills it. A role with nobody needs a name.
    pub(super) wanted: Vec<(&'a str, &'a Child, Option<&'a Candidate>)>,
    /// Those that exist and fill no role.
    pub(super) unwanted: Vec<&'a Candidate>,
}

pub(super) fn assign<'a>(candidates: &'a [Candidate], children: &'a BTreeMap<String, Child>) -> Assignment<'a> {
    let fill = |role: &str, child| candidates.iter().rfind(|it| it.reference.role == role && it.fits(child));
    let wanted: Vec<_> = children.iter().map(|(role, child)| (role.as_str(), child, fill(role, child))).collect();
    let is_wanted = |it: &Candidate| {
        wanted.iter().any(|(.., filler)| filler.is_some_and(|filler| filler.reference.object == it.reference.object))
    };
    let unwanted = candidates.iter().filter(|it| it.object.is_some() && !is_wanted(it)).collect();
    Assignment { wanted, unwanted }
}

/// The child's content, with the keys by which it is found again.
pub(super) fn content(xr_kind: &str, xr: &Meta, role: &str, child: &Child) -> Result<Value> {
    let mut content = merge::stored(&child.content)?;
    let labels = json!({keys::COMPOSED_BY: xr_kind, keys::COMPOSITE: xr.name});
    merge::extend(&mut content, json!({"metadata": {"labels": labels, "annotations": {keys::ROLE: role}}}));
    for label in [keys::CLAIM_NAME, keys::CLAIM_NAMESPACE] {
        if let Some(value) = xr.labels.get(label) {
            content["metadata"]["labels"][label] = json!(value);
        }
    }
    Ok(content)
}

#[cfg(test)]
mod tests {
    use longeron_kube::cluster::Key;

    use super::*;

    fn jar(namespace: &str) -> Child {
        Child::new(&crate::kind("e.org", "v1", "Jar", "jars"), json!({})).in_namespace(namespace)
    }

    fn candidate(role: &str, namespace: &str, name: &str, exists: bool) -> Candidate {
        let object = ObjectRef::new(&jar(namespace).kind, &Key::new(Some(namespace), name));
        let observed = exists.then(|| Observed { name: name.into(), ..Observed::default() });
        Candidate { reference: ChildRef { object, role: role.into() }, object: exists.then(Arc::default), observed }
    }

    #[test]
    fn each_role_is_filled_once_and_the_rest_go() {
        let candidates = [
            candidate("a", "ns", "duplicate", true),
            candidate("a", "ns", "saved", false),
            candidate("b", "elsewhere", "moved", true),
            candidate("c", "ns", "dropped", true),
            candidate("d", "ns", "never-made", false),
        ];
        let children = [("a".into(), jar("ns")), ("b".into(), jar("ns"))].into();
        let Assignment { wanted, unwanted } = assign(&candidates, &children);
        let name = |it: &Candidate| it.reference.object.name.clone();
        assert_eq!(wanted.iter().map(|it| it.2.map(name)).collect::<Vec<_>>(), [Some("saved".into()), None]);
        assert_eq!(unwanted.into_iter().map(name).collect::<Vec<_>>(), ["duplicate", "moved", "dropped"]);
    }

    #[test]
    fn nothing_is_taken_from_a_child_in_the_wrong_namespace() {
        let candidates = [candidate("a", "elsewhere", "forged", true)];
        let desired = compose(&candidates, |seen| Ok(Desired::new(seen.len()).with_child("a", jar("ns"))));
        assert_eq!(desired.unwrap().status, 0);
    }
}
