//! Reconciles the provider configs themselves: their finalizers, their users and whether their credential works.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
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
    cluster::{Object, Write, is_stale, merge},
    dispatch::{Reconciled, Worker},
    queue::{Due, Queue, WorkItem},
    text::describe,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::{Configs, expiry, release::CANNOT_UPDATE, session::Session};
use crate::{config_key::ConfigKey, context::Context, erased::guarded};

/// For how many poll intervals a successful poll stands for the test of the credential. The next poll may be late.
const PROVEN_POLLS: u32 = 2;
/// How many poll intervals pass between reconciles of a config whose users' polls succeed.
const QUIET_POLLS: u32 = 10;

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
        Ok(match self.shared.lifecycle.stopping.run_until_cancelled(self.sync(key, failed)).await {
            None => Reconciled::Interrupted(None),
            Some(Ok(reconciled)) => reconciled,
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
        let releases = self.shared.dispatcher.run(lifecycle, self.configs.finalizers.releaser.clone());
        tokio::join!(reconciles, releases, lifecycle.stopping.run_until_cancelled(self.adopt_restored_usages()));
    }

    async fn adopt_restored_usages(&self) {
        let mut failures = 0;
        loop {
            if let Err(error) = self.configs.usages.adopt_restored().await {
                warn!(error = describe(&error, []), "Cannot give restored usages an owner");
                sleep(backoff(self.shared.options.retry, failures)).await;
                failures += 1;
            } else {
                failures = 0;
                self.configs.restored.appeared().await;
            }
        }
    }

    /// Reconciles one config. The result is `failed` if the config's status shows a problem.
    async fn sync(&self, key: &ConfigKey, failed: Reconciled) -> Result<Reconciled> {
        let (store, users) = (&self.configs.cache.stores[&key.kind], self.shared.index.users(key));
        let config = store.get(&key.key);
        if config.as_ref().is_none_or(|config| config.meta.is_deleting() && users == 0) {
            if let Some(config) = config {
                self.configs.finalizers.remove_from_config(key, &config).await?;
            }
            self.configs.sessions.forget(key);
            self.checks.lock().remove(key);
            self.shared.metrics.set_credential_expiry(key, None);
            // A release that fails is retried, and reported on the input.
            _ = self.configs.finalizers.releaser.update(key);
            return Ok(Reconciled::Gone);
        }
        let session = self.configs.sessions.get(key).await;
        let finalizers = self.configs.finalizers.update(key).await;
        let is_proven = users > 0 && session.as_ref().is_ok_and(|it| it.has_worked_within(self.poll() * PROVEN_POLLS));
        let outcome = match session {
            Ok(session) => self.check(key, &session, is_proven).await,
            Err(why) => {
                // Forgetting the check makes the next one queue the users, even if the same credential comes back.
                self.checks.lock().remove(key);
                Err(why)
            }
        };
        let problem = finalizers.as_ref().err().filter(|error| !is_stale(error)).map(|error| describe(error, []));
        if let Some(config) = store.get(&key.key) {
            self.report(key, &config, users, &outcome, problem.as_deref()).await?;
        }
        if problem.is_some() || outcome.is_err() {
            return Ok(failed);
        }
        // A user whose call fails has the config reconciled at once.
        let wait = if is_proven { (self.poll() * QUIET_POLLS).min(self.shared.options.sync) } else { self.poll() };
        finalizers.map(|()| Reconciled::Settled(Due::after(wait, false)))
    }

    fn poll(&self) -> Duration {
        self.shared.options.poll.min(self.shared.options.sync)
    }

    /// Tests the credential. One that works is not tested again until the next poll, nor while it `is_proven` by polls.
    async fn check(&self, key: &ConfigKey, session: &Arc<Session>, is_proven: bool) -> Outcome {
        let options = &self.shared.options;
        let last = self.checks.lock().get(key).cloned();
        let same = last.as_ref().filter(|last| last.of.as_ptr() == Arc::as_ptr(session));
        if let Some(last) = same {
            let good_for = if last.outcome.is_err() { options.retry } else { self.poll() };
            if last.at.elapsed() < good_for {
                return last.outcome.clone();
            }
            if is_proven && last.outcome.is_ok() {
                return Ok(self.expiry(key, session, false).await);
            }
        }
        let result = guarded(options.call_timeout, self.configs.cache.connect.check(&session.client)).await;
        // Failing users are retried at once for a new credential, or when the server is back.
        if same.is_none_or(|last| last.outcome.is_err() && result.is_ok()) {
            self.shared.index.enqueue_users(key, false, last.is_none());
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

    /// Writes the status. `problem` says why a finalizer cannot be added or removed.
    async fn report(
        &self,
        key: &ConfigKey,
        config: &Object,
        users: usize,
        outcome: &Outcome,
        problem: Option<&str>,
    ) -> Result<()> {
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
                    message: self.configs.finalizers.terminating_input(key),
                    ..Condition::new("Ready", true, "Available")
                }
            }
        };
        new.conditions.set(ready, config.meta.generation, Utc::now());
        match problem {
            Some(why) => {
                let refused =
                    Condition::new("Synced", false, CANNOT_UPDATE).because(format!("cannot update a finalizer: {why}"));
                new.conditions.set(refused, config.meta.generation, Utc::now());
            }
            None => new.conditions.retain(|type_| type_ != "Synced"),
        }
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
