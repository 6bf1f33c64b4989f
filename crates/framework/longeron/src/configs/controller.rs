//! Reconciles the provider configs themselves: their finalizers, their users and whether their credential works.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Context as _, Result};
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
    share::Reports,
    text::describe,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::{
    Configs, expiry,
    finalizers::IN_USE,
    other_needs::recheck_interval,
    release::CANNOT_UPDATE,
    session::Session,
    user_counts::{Count, UserCounts},
};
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

#[derive(Clone, Copy, Debug)]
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
    observed_generation: Option<i64>,
    users: Option<usize>,
    conditions: Conditions,
}

pub(crate) struct ConfigController {
    shared: Arc<Context>,
    configs: Arc<Configs>,
    checks: Mutex<HashMap<ConfigKey, Check>>,
    counts: UserCounts,
    reports: Reports<ConfigKey>,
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
            // Shares often write one config at the same time.
            Some(Err(error)) if is_stale(&error) && !options.share.is_whole() => failed,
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
        let shared = configs.cache.shared.clone();
        let (counts, reports) = (UserCounts::new(&shared), Reports::new(&shared.flags));
        Arc::new(Self { shared, configs: configs.clone(), checks: Mutex::default(), counts, reports })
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
        let Some(config) = store.get(&key.key) else { return Ok(self.forget(key)) };
        let is_awaiting_others = config.meta.is_deleting() && users == 0;
        let other_users = if is_awaiting_others { Some(self.other_users(key, &config).await?) } else { None };
        if other_users == Some(0) {
            self.configs.finalizers.remove_from_config(key, &config).await?;
            return Ok(self.forget(key));
        }
        if users == 0 {
            self.configs.finalizers.releaser.check_outside(key);
        }
        let recheck = is_awaiting_others.then(|| recheck_interval(&self.shared.options));
        if users == 0 && !self.reports_unused(key, &config)? {
            let gone = self.forget(key);
            return Ok(recheck.map_or(gone, |wait| Reconciled::Settled(Due::after(wait, false))));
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
            // The config was read first, so the write conflicts if another share has written a later count.
            let count = match other_users {
                Some(total) => Count::Set(total),
                None => self.counts.count(key, users).await,
            };
            self.report(key, &config, count, &outcome, problem.as_deref()).await?;
            match count {
                Count::Set(_) => self.counts.record(key, users),
                Count::Later(wait) => self.queue().push(key, Due::after(wait, false)),
                Count::Keep => {}
            }
        }
        if problem.is_some() || outcome.is_err() {
            return Ok(failed);
        }
        // A user whose call fails has the config reconciled at once.
        let wait = if is_proven { (self.poll() * QUIET_POLLS).min(self.shared.options.sync) } else { self.poll() };
        finalizers.map(|()| Reconciled::Settled(Due::after(recheck.unwrap_or(wait), false)))
    }

    /// Drops all that is kept for a config that this process no longer reconciles.
    fn forget(&self, key: &ConfigKey) -> Reconciled {
        self.configs.sessions.forget(key);
        self.checks.lock().remove(key);
        self.counts.forget(key);
        self.reports.forget(key);
        self.shared.metrics.set_credential_expiry(key, None);
        self.shared.metrics.failures.set_config(key, false);
        // A release that fails is retried, and reported on the input.
        _ = self.configs.finalizers.releaser.update(key);
        Reconciled::Gone
    }

    /// For how many objects of other shares a config that is being deleted must keep its finalizer.
    async fn other_users(&self, key: &ConfigKey, config: &Object) -> Result<usize> {
        let Some(others) = self.shared.other_shares.as_ref().filter(|_| config.meta.has_finalizer(IN_USE)) else {
            return Ok(0);
        };
        others.tallies.users(key, Instant::now()).await.context("cannot tell whether another share uses it")
    }

    /// Whether this process reports on a config that none of its objects use. A config may match no share's selector,
    /// so every share of its namespace also reports until it is ready.
    fn reports_unused(&self, key: &ConfigKey, config: &Object) -> Result<bool> {
        let (share, meta) = (&self.shared.options.share, &config.meta);
        if share.contains(meta) || self.counts.may_include_own(key) {
            return Ok(true);
        }
        let Status { conditions, .. } = config.status()?;
        let is_current = conditions.get("Ready").is_some_and(|it| it.observed_generation == Some(meta.generation));
        Ok(share.namespaces().contains(meta.namespace.as_deref()) && !(is_current && conditions.is_true("Ready")))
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
        count: Count,
        outcome: &Outcome,
        problem: Option<&str>,
    ) -> Result<()> {
        let (store, old) = (&self.configs.cache.stores[&key.kind], config.status::<Status>()?);
        let users = if let Count::Set(users) = count { Some(users).filter(|users| *users > 0) } else { old.users };
        let mut new = Status { users, ..old.clone() };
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
        new.observed_generation = Some(config.meta.generation);
        new.conditions.set_progress(false, config.meta.generation, Utc::now());
        self.shared.metrics.failures.set_config(key, outcome.is_err() || problem.is_some());
        let messages = ["Ready", expiry::EXPIRING].map(|type_| new.conditions.get(type_).map(|it| &it.message));
        let finding = format!("{:?}", (&config.meta.uid, config.meta.generation, outcome, problem, messages));
        let is_due = old.conditions.is_empty() || self.reports.is_due(key, &finding);
        if !is_due {
            (new, events) = (Status { users, ..old.clone() }, Vec::new());
        }
        if let Some(patch) = merge::diff(&old, &new) {
            store.patch(config, json!({"status": patch}), Write::Status).await?;
        }
        if is_due {
            self.reports.record(key, finding);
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
