//! Reconciles the provider configs themselves: their finalizers, their users and whether their credential works.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use anyhow::Result;
use chrono::Utc;
use kube::core::ApiResource;
use longeron_core::{
    Time,
    plan::{Event, backoff},
    wire::{Condition, Conditions},
};
use longeron_kube::internal::{
    cluster::{Object, Write, merge},
    dispatch::{Reconciled, Worker},
    queue::{Due, Queue, WorkItem},
    text::describe,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::{Configs, expiry, session::Session};
use crate::{config_key::ConfigKey, context::Context, erased::guarded};

/// The last test of a config's credential.
#[derive(Clone)]
struct Check {
    of: Weak<Session>,
    at: Instant,
    outcome: Outcome,
}

/// When the credential expires, or why it does not work.
type Outcome = Result<Expiry, String>;

#[derive(Clone, Copy)]
enum Expiry {
    /// `None` if it never does, or the server does not say.
    Known(Option<Time>),
    /// The server could not be asked, so the status keeps what it has.
    Unchanged,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    credential_expires_at: Option<Time>,
    users: Option<usize>,
    conditions: Conditions,
}

pub(crate) struct ConfigController {
    shared: Arc<Context>,
    configs: Arc<Configs>,
    checks: Mutex<HashMap<ConfigKey, Check>>,
}

impl Worker for ConfigController {
    type Key = ConfigKey;
    type State = ();

    const IS_COUNTED: bool = false;

    fn queue(&self) -> &Queue<ConfigKey> {
        &self.shared.index.config_queue
    }

    fn kind(&self, key: &ConfigKey) -> &ApiResource {
        &self.configs.cache.stores[&key.kind].api.resource
    }

    async fn reconcile(&self, item: &WorkItem<ConfigKey>, (): &mut ()) -> Result<Reconciled> {
        let (key, options) = (&item.key, &self.shared.options);
        let failed = Reconciled::Failed(item.backoff(options.retry, false));
        Ok(match self.shared.lifecycle.stopping.run_until_cancelled(self.sync(key)).await {
            None => Reconciled::Interrupted(None),
            Some(Ok(None)) => Reconciled::Gone,
            Some(Ok(Some(true))) => Reconciled::Settled(Due::after(options.poll.min(options.sync), false)),
            Some(Ok(Some(false))) => failed,
            // These errors are not shown in the config's status, so each one is logged.
            Some(Err(error)) => {
                warn!(config = %key, error = describe(&error, []), "Cannot reconcile the provider config");
                // The usual cause is a stale cache.
                _ = self.configs.cache.stores[&key.kind].refresh(&key.key).await;
                failed
            }
        })
    }
}

impl ConfigController {
    pub(crate) fn new(configs: &Arc<Configs>) -> Arc<Self> {
        Arc::new(Self { shared: configs.cache.shared.clone(), configs: configs.clone(), checks: Mutex::default() })
    }

    /// Reconciles configs until the provider stops.
    pub(crate) async fn run(self: Arc<Self>) {
        let lifecycle = &self.shared.lifecycle;
        let reconciles = self.shared.dispatcher.run(lifecycle, self.clone());
        tokio::join!(reconciles, lifecycle.stopping.run_until_cancelled(self.clean_up_restored()));
    }

    /// Cleans up what belongs to no existing config: the finalizers on the inputs of a config that was deleted while no
    /// provider ran, and the inputs and usages that a restore brings back.
    async fn clean_up_restored(&self) {
        let mut failures = 0;
        loop {
            let (swept, adopted) =
                (self.configs.finalizers.sweep_restored().await, self.configs.usages.adopt_restored().await);
            if let Err(error) = swept.and(adopted) {
                warn!(error = describe(&error, []), "Cannot release unused credentials and usages");
                sleep(backoff(self.shared.options.retry, failures)).await;
                failures += 1;
            } else {
                failures = 0;
                self.configs.restored.appeared().await;
            }
        }
    }

    /// Reconciles one config. Returns whether its credential works, or `None` if it is gone.
    async fn sync(&self, key: &ConfigKey) -> Result<Option<bool>> {
        let (store, users) = (&self.configs.cache.stores[&key.kind], self.shared.index.users(key));
        let config = store.get(&key.key);
        if config.as_ref().is_none_or(|config| config.meta.is_deleting() && users == 0) {
            if let Some(config) = config {
                self.configs.finalizers.remove_from_config(key, &config).await?;
            }
            self.configs.sessions.forget(key);
            self.checks.lock().remove(key);
            self.shared.metrics.set_credential_expiry(key, None);
            return self.configs.finalizers.sweep().await.map(|()| None);
        }
        let session = self.configs.sessions.get(key).await;
        // An error here is returned only after the status has been written.
        let finalizers = self.configs.finalizers.update(key).await;
        let outcome = match session {
            Ok(session) => self.check(key, &session).await,
            Err(why) => {
                // Forgetting the check makes the next one queue the users, even if the same credential comes back.
                self.checks.lock().remove(key);
                Err(why)
            }
        };
        if let Some(config) = store.get(&key.key) {
            self.report(key, &config, users, &outcome).await?;
        }
        finalizers.map(|()| Some(outcome.is_ok()))
    }

    /// Tests the credential. One that works is not tested again until the next poll.
    async fn check(&self, key: &ConfigKey, session: &Arc<Session>) -> Outcome {
        let options = &self.shared.options;
        let last = self.checks.lock().get(key).cloned();
        let same = last.as_ref().filter(|last| last.of.as_ptr() == Arc::as_ptr(session));
        if let Some(last) = same {
            let good_for = if last.outcome.is_err() { options.retry } else { options.poll.min(options.sync) };
            if last.at.elapsed() < good_for {
                return last.outcome.clone();
            }
        }
        let result = guarded(options.call_timeout, self.configs.cache.connect.check(&session.client)).await;
        // Failing users are retried at once for a new credential, or when the server is back.
        if same.is_none_or(|last| last.outcome.is_err() && result.is_ok()) {
            self.shared.index.enqueue_users(key, false);
        }
        let outcome = match result {
            Ok(()) => Ok(self.expiry(key, session, last.is_some() && same.is_none()).await),
            Err(error) => Err(describe(&error, session.inputs.secrets())),
        };
        let check = Check { of: Arc::downgrade(session), at: Instant::now(), outcome: outcome.clone() };
        self.checks.lock().insert(key.clone(), check);
        outcome
    }

    /// When the credential expires. `is_replaced` says that the status is about an earlier credential.
    async fn expiry(&self, key: &ConfigKey, session: &Session, is_replaced: bool) -> Expiry {
        let asked =
            guarded(self.shared.options.call_timeout, self.configs.cache.connect.credential_expiry(&session.client))
                .await;
        asked.map(Expiry::Known).unwrap_or_else(|error| {
            let error = describe(&error, session.inputs.secrets());
            debug!(config = %key, error, "Cannot learn when the credential expires");
            if is_replaced { Expiry::Known(None) } else { Expiry::Unchanged }
        })
    }

    async fn report(&self, key: &ConfigKey, config: &Object, users: usize, outcome: &Outcome) -> Result<()> {
        let (store, old) = (&self.configs.cache.stores[&key.kind], config.status::<Status>()?);
        let mut new = Status { users: Some(users).filter(|users| *users > 0), ..old.clone() };
        let ready = match outcome {
            // An expired credential cannot be asked about, so the last known expiry stays.
            Err(why) => Condition::new("Ready", false, "Unavailable").because(why),
            Ok(expiry) => {
                if let Expiry::Known(expires_at) = expiry {
                    new.credential_expires_at = *expires_at;
                }
                Condition {
                    message: self.configs.finalizers.terminating_input(key, config),
                    ..Condition::new("Ready", true, "Available")
                }
            }
        };
        new.conditions.set(ready, config.meta.generation, Utc::now());
        self.shared.metrics.set_credential_expiry(key, new.credential_expires_at);
        let warning = new.credential_expires_at.and_then(|at| expiry::warning(at, Utc::now()));
        let known = old.conditions.get(expiry::EXPIRING).and_then(|known| known.message.as_ref());
        let new_message = warning.as_ref().and_then(|it| it.message.clone()).filter(|message| Some(message) != known);
        let mut events = Vec::from_iter(new_message.map(|message| Event::warning(expiry::EXPIRING, message)));
        match warning {
            Some(warning) => new.conditions.set(warning, config.meta.generation, Utc::now()),
            None => new.conditions.retain(|type_| type_ != expiry::EXPIRING),
        }
        let why = "it cannot be deleted while managed resources use it";
        if config.meta.is_deleting() {
            let terminating = Condition::new("Terminating", true, "InUse").because(why);
            new.conditions.set(terminating, config.meta.generation, Utc::now());
        }
        if let Some(patch) = merge::diff(&old, &new) {
            store.patch(config, json!({"status": patch}), Write::Status).await?;
        }
        if new.conditions.is_true("Terminating") && !old.conditions.is_true("Terminating") {
            events.push(Event::warning("UsageAccounting", why));
        }
        for event in &events {
            self.shared.recorder.record(&store.api.resource, &config.meta, event).await;
        }
        Ok(())
    }
}
