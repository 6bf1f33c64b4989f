//! The shell around the planner: one controller per served kind, and the passes that it runs.

mod external;
mod handover;
mod issuing;
mod object;
mod pass;
mod publishing;
mod references;
mod secrets;
mod start;
mod survey;

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc};

use chrono::Utc;
use futures::FutureExt;
use longeron_core::{
    plan::backoff,
    wire::{Managed, parse_time},
};
use longeron_kube::{
    cluster::{Api, Change, Filter, Key, Object, Store},
    queue::{Done, Due, Queue, Turn},
};
use parking_lot::Mutex;
pub(crate) use secrets::Secrets;
use tracing::{Instrument, debug_span};

use crate::{
    configs::{ConfigKey, Configs},
    context::Context,
    directory::{Directory, Entry, GATHERING, Kind},
    erased::AnyConnector,
    family::Scope,
};

/// Reconciles one kind in one scope.
pub(crate) struct Controller {
    shared: Arc<Context>,
    configs: Arc<Configs>,
    secrets: Arc<Secrets>,
    connector: Arc<dyn AnyConnector>,
    pub(crate) kind: Arc<Kind>,
    pub(crate) store: Arc<Store>,
    /// Running passes, by provider config.
    in_flight: Mutex<HashMap<Option<ConfigKey>, usize>>,
    waiting: start::WaitingRoom,
}

impl Controller {
    pub(crate) fn new(
        shared: &Arc<Context>,
        configs: &Arc<Configs>,
        secrets: &Arc<Secrets>,
        (index, connector): (usize, &Arc<dyn AnyConnector>),
        scope: Scope,
    ) -> Arc<Self> {
        let resource = connector.resource(&shared.family, scope);
        let cluster_scoped = connector.resource(&shared.family, Scope::Cluster);
        let kind = Arc::new(Kind {
            sealed_as: format!("{}.{}", cluster_scoped.plural, cluster_scoped.group).into(),
            connector: index,
            gvk: format!("{}, Kind={}", resource.api_version, resource.kind),
            name: format!("{}.{}", resource.kind.to_lowercase(), resource.group),
            queue: Queue::new(shared.options.max_reconcile_rate),
        });
        let (directory, changed, reader) = (shared.directory.clone(), kind.clone(), connector.clone());
        let api = Api::new(&shared.client, resource);
        let store = Store::new(api, Filter::All, move |change| on_change(&directory, &changed, &*reader, change));
        shared.directory.register(&kind, &store);
        let (shared, configs, secrets) = (shared.clone(), configs.clone(), secrets.clone());
        Arc::new(Self {
            shared,
            configs,
            secrets,
            connector: connector.clone(),
            kind,
            store,
            in_flight: Mutex::default(),
            waiting: start::WaitingRoom::new(),
        })
    }

    /// Reconciles until the provider stops. Until every cache is `filled`, it only creates.
    pub(crate) async fn run(self: Arc<Self>, filled: impl Future<Output = ()>) {
        let term = &self.shared.term;
        let polls = async {
            self.start(filled).await;
            self.survey().await;
        };
        tokio::select! {
            biased;
            () = polls => {}
            () = term.work(&self.kind.queue, |turn| self.clone().take(turn)) => {}
        }
    }

    async fn take(self: Arc<Self>, turn: Turn<Key>) {
        let (queue, key) = (&self.kind.queue, &turn.key);
        let mut seen = pass::Seen { object: self.store.get(key), secret: None, events: Vec::new() };
        let done = queue.run(&turn, self.pass(&turn, &mut seen)).await;

        // From here on a change wakes the object by itself. Those that came during the pass are made up for now.
        let (object, failing) = (self.store.get(key), matches!(done, Done::Unsettled(_)));
        let object_changed = object.as_ref().is_some_and(|now| is_news(seen.object.as_deref(), now, || failing));
        let secret_changed = seen.secret.is_some_and(|(key, version)| self.secrets.cached_version(&key) != version);
        if object_changed || (secret_changed && object.is_some()) {
            queue.nudge(key, Due::now(true));
        }
        let Some(about) = &seen.object else { return };
        for event in &seen.events {
            self.shared.recorder.record(&self.store.api.resource, &about.meta, event).await;
        }
    }

    async fn pass(&self, turn: &Turn<Key>, seen: &mut pass::Seen) -> Done {
        let options = &self.shared.options;
        let config = seen.object.as_ref().and_then(|object| self.shared.directory.config_of(&object.meta.uid));
        // Only passes that have stalled, and so given up their workers, can bring a config to this limit.
        match self.in_flight.lock().entry(config.clone()).or_default() {
            passes if *passes < options.max_reconcile_rate.max(1) => *passes += 1,
            _ => return Done::Postponed(Due::after(options.retry, turn.urgent)),
        }
        let span = debug_span!("pass", kind = self.kind.name, object = %turn.key);
        let done = AssertUnwindSafe(pass::run(self, turn, seen)).catch_unwind().instrument(span).await;
        let mut in_flight = self.in_flight.lock();
        in_flight.entry(config).and_modify(|passes| *passes -= 1);
        in_flight.retain(|_, passes| *passes > 0);
        done.unwrap_or_else(|_| Done::Unsettled(Due::after(backoff(options.retry, turn.failures), false)))
    }
}

fn on_change(
    directory: &Directory,
    kind: &Arc<Kind>,
    connector: &dyn AnyConnector,
    Change { key, old, new }: Change<'_>,
) {
    if let Some(old) = old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid)) {
        directory.set(&old.meta.uid, None);
    }
    let Some(new) = new else { return kind.queue.nudge(key, Due::now(false)) };
    let (object, _) = object::decode(new);
    let entry = Entry::new(kind, &object, &connector.traits(&object).placement);
    let urgent = old.is_some() || needs_attention(&object);
    directory.set(&new.meta.uid, Some(entry));
    // Deletion raises the generation too.
    if old.is_some_and(|old| old.meta.generation != new.meta.generation) {
        kind.queue.forgive(key);
    }
    if is_news(old, new, || kind.queue.is_failing(key)) {
        kind.queue.nudge(key, if urgent { Due::now(true) } else { Due::batched(GATHERING) });
    }
}

/// Whether `new` calls for a pass. Two overlapping controllers must not wake each other with every new error message.
fn is_news(old: Option<&Object>, new: &Object, is_failing: impl FnOnce() -> bool) -> bool {
    old.is_none_or(|old| {
        old.meta.resource_version != new.meta.resource_version && (new.is_edit_of(old) || !is_failing())
    })
}

/// Whether this object goes ahead of those that are only due for a look.
fn needs_attention(Managed { meta, status, .. }: &Managed) -> bool {
    !status.conditions.is_true("Ready")
        || status.observed_generation != Some(meta.generation)
        || status.token_renew_at.as_deref().and_then(parse_time).is_some_and(|at| at <= Utc::now())
}
