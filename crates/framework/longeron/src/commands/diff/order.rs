//! Rehearses objects in the order in which they would settle.

use std::collections::{BTreeMap, HashSet};

use longeron_core::wire::keys;
use longeron_kube::internal::cluster::{Key, Object};

use super::drafts::Drafts;
use crate::{
    commands::Snapshot,
    prediction::Verb,
    reconciler::{Rehearsed, decode},
    references::Dependency,
};

/// An object that has yet to be rehearsed.
struct Pending<'a> {
    /// Its position among the drafts.
    index: usize,
    gvk: &'a str,
    object: &'a Object,
    dependencies: Vec<Dependency>,
}

/// The result for each draft that could be rehearsed, by its position.
pub(super) async fn rehearse(snapshot: &Snapshot, drafts: &Drafts<'_>) -> BTreeMap<usize, Rehearsed> {
    let pending = drafts.objects.iter().enumerate().filter_map(|(index, draft)| {
        let (_, object) = draft.state.as_ref().ok()?;
        let references = if object.meta.is_deleting() { &[] } else { draft.context.connector.references() };
        let dependencies = snapshot.shared.targets.dependencies(&decode(object).0, references);
        Some(Pending { index, gvk: &draft.context.kind.gvk, object, dependencies })
    });
    let (mut pending, mut results): (Vec<_>, _) = (pending.collect(), BTreeMap::new());
    while !pending.is_empty() {
        let wave = take_independent(&mut pending);
        let subjects = wave.iter().map(|it| &drafts.objects[it.index]).filter_map(|draft| {
            let (whole, object) = draft.state.clone().ok()?;
            Some((draft.context, whole, object))
        });
        let rehearsed = drafts.scene.rehearse(subjects.collect()).await;
        let ends_with = |it: &Rehearsed, verb| it.actions.last().is_some_and(|action| action.verb == verb);
        // A deletion may be waiting for one that has just been predicted.
        let has_progress = rehearsed.iter().any(|it| !ends_with(it, Verb::Wait));
        for (object, result) in wave.into_iter().zip(rehearsed) {
            let is_retried = has_progress && object.object.meta.is_deleting() && ends_with(&result, Verb::Wait);
            results.insert(object.index, result);
            pending.extend(is_retried.then_some(object));
        }
    }
    results
}

/// Takes those that refer to none of the others. If there is a cycle, it is broken at one of its objects.
fn take_independent<'a>(pending: &mut Vec<Pending<'a>>) -> Vec<Pending<'a>> {
    let names: HashSet<_> = pending.iter().map(|it| (it.gvk, it.object.key())).collect();
    let is_blocked = |user: &Pending<'_>| {
        user.dependencies.iter().any(|Dependency { gvk, namespace, name, labels }| match name {
            Some(name) => names.contains(&(gvk, Key::new(namespace.as_deref(), name))),
            None => pending.iter().filter(|it| it.index != user.index && it.gvk == gvk).any(|it| {
                let meta = &it.object.meta;
                meta.namespace == *namespace
                    && labels.iter().all(|(label, value)| meta.labels.get(label) == Some(value))
            }),
        })
    };
    let mut free: HashSet<_> = pending.iter().filter(|it| !is_blocked(it)).map(|it| it.index).collect();
    if free.is_empty() {
        let targets: HashSet<_> = pending.iter().flat_map(|it| &it.dependencies).map(|it| it.gvk.as_str()).collect();
        // An object that has an external name can be referred to before it is rehearsed.
        let has_name = |it: &Pending<'_>| it.object.meta.annotation(keys::EXTERNAL_NAME).is_some();
        free.extend(
            pending.iter().max_by_key(|it| (targets.contains(it.gvk), has_name(it), !it.index)).map(|it| it.index),
        );
    }
    pending.extract_if(.., |it| free.contains(&it.index)).collect()
}
