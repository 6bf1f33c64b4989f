//! Runs reconciles that write nothing, to predict what real ones would do.
//!
//! A rehearsal asks the same planner, and reads through the same code. Writes of the object go to a draft in the cache,
//! where the rehearsals of other objects see them. A step that would change the external system is only noted.

mod steps;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::AtomicUsize},
};

use futures::{StreamExt, stream};
use longeron_core::Reference;
use longeron_kube::internal::cluster::Object;
use parking_lot::Mutex;
use serde_json::Value;

use self::steps::Rehearsal;
use super::context::KindContext;
use crate::{config_key::ConfigKey, erased::guarded, prediction::Action, sources::Input};

/// How many objects are rehearsed at a time.
const OBJECTS_AT_ONCE: usize = 48;
const BATCHES_AT_ONCE: usize = 16;
const BATCH: usize = 100;

/// What the rehearsals of one run share.
#[derive(Default)]
pub(crate) struct Scene {
    /// The provider configs that must not be used, each with the reason.
    pub(crate) barred_configs: HashMap<ConfigKey, String>,
    /// The Secrets and ConfigMaps that would change.
    pub(crate) changed_inputs: HashSet<Input>,
    /// The references of every kind.
    pub(crate) references: Vec<&'static Reference>,
    /// The chosen names and the Secrets that predicted creates would take, each with its object.
    taken: Mutex<HashMap<String, String>>,
    placeholders: AtomicUsize,
}

/// The result of one rehearsal.
#[derive(Default)]
pub(crate) struct Rehearsed {
    /// It is never empty.
    pub(crate) actions: Vec<Action>,
    pub(crate) external_name: Option<String>,
    /// What the prediction could not take into account.
    pub(crate) notes: Vec<String>,
    /// The server and the placement of the external resource.
    pub(crate) place: (String, String),
    /// The placement of what is inside it.
    pub(crate) contents: Option<String>,
}

impl Scene {
    /// Rehearses objects that do not depend on each other, and answers in their order. Each comes whole and parsed.
    pub(crate) async fn rehearse(&self, objects: Vec<(&KindContext, Value, Arc<Object>)>) -> Vec<Rehearsed> {
        let mut all: Vec<_> =
            objects.into_iter().map(|(context, draft, object)| Rehearsal::new(self, context, draft, object)).collect();
        stream::iter(&mut all).for_each_concurrent(OBJECTS_AT_ONCE, |it| it.run(true)).await;

        let mut paused: Vec<_> = all.iter_mut().filter_map(|it| Some((it.batch()?, it))).collect();
        paused.sort_by(|(a, _), (b, _)| a.cmp(b));
        let batches = paused.chunk_by_mut(|(a, _), (b, _)| a.0 == b.0).flat_map(|same| same.chunks_mut(BATCH));
        stream::iter(batches).for_each_concurrent(BATCHES_AT_ONCE, observe_batch).await;

        stream::iter(&mut all).for_each_concurrent(OBJECTS_AT_ONCE, |it| it.run(false)).await;
        all.into_iter().map(Rehearsal::finish).collect()
    }
}

/// An object that gets no answer here, as after any failure, is observed by itself.
async fn observe_batch<K>(batch: &mut [(K, &mut Rehearsal<'_>)]) {
    let Some((context, Ok(session))) = batch.first().map(|(_, it)| (it.context, it.external.session())) else { return };
    let subjects = batch.iter().map(|(_, it)| it.paused_subject()).collect();
    let call = guarded(context.shared.options.call_timeout, context.connector.observe_many(&session.client, subjects));
    let answers = call.await.into_iter().flatten();
    for ((_, rehearsal), present) in batch.iter_mut().zip(answers) {
        present.into_iter().for_each(|present| rehearsal.resume_with(present));
    }
}
