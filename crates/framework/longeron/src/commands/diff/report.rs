//! The whole result of a diff. `-o json` prints it as it is.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::drafts::Drafts;
use crate::{
    prediction::{Action, Verb},
    reconciler::Rehearsed,
};

#[derive(Default, Serialize)]
pub(super) struct Report {
    pub(super) objects: Vec<Entry>,
    /// How many actions have each verb.
    pub(super) summary: BTreeMap<Verb, usize>,
    pub(super) skipped: BTreeMap<String, usize>,
    pub(super) notes: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) api_version: String,
    pub(super) kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) namespace: Option<String>,
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) external_name: Option<String>,
    pub(super) actions: Vec<Action>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) notes: Vec<String>,
}

impl Report {
    pub(super) fn new(drafts: Drafts<'_>, mut rehearsed: BTreeMap<usize, Rehearsed>) -> Self {
        delete_contents(&drafts, &mut rehearsed);
        let mut report = Self { skipped: drafts.skipped, notes: drafts.notes, ..Self::default() };
        for (index, draft) in drafts.objects.into_iter().enumerate() {
            let Rehearsed { mut actions, external_name, notes, .. } = rehearsed.remove(&index).unwrap_or_default();
            actions.extend(draft.state.err());
            actions.iter().for_each(|action| *report.summary.entry(action.verb).or_default() += 1);
            let resource = &draft.context.store.api.resource;
            report.objects.push(Entry {
                api_version: resource.api_version.clone(),
                kind: resource.kind.clone(),
                namespace: draft.key.namespace.as_deref().map(Into::into),
                name: draft.key.name.to_string(),
                external_name,
                actions,
                notes,
            });
        }
        report
    }

    pub(super) fn exit_code(&self) -> u8 {
        self.summary.keys().map(|verb| verb.exit_code()).max().unwrap_or(0)
    }
}

/// A resource that its own object would leave still goes if what it is in is deleted.
fn delete_contents(drafts: &Drafts<'_>, rehearsed: &mut BTreeMap<usize, Rehearsed>) {
    let mut containers = HashMap::new();
    for (index, Rehearsed { actions, place: (server, _), contents, .. }) in &*rehearsed {
        if actions.last().is_some_and(|action| action.verb == Verb::Delete && action.reason.is_empty()) {
            containers.extend(contents.clone().map(|contents| ((server.clone(), contents), &drafts.objects[*index])));
        }
    }
    for Rehearsed { actions, place, .. } in rehearsed.values_mut() {
        if let Some((action, draft)) =
            actions.last_mut().filter(|it| it.verb == Verb::Orphan).zip(containers.get(place))
        {
            let kind = &draft.context.store.api.resource.kind;
            *action = Action::new(Verb::Delete, format!("it would be left, but it is inside the {kind} {}", draft.key));
        }
    }
}
