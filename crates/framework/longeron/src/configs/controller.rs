//! Reconciles the provider configs themselves: their finalizers, their users and whether their credential works.

use std::sync::{Arc, Weak};

use anyhow::Result;
use chrono::Utc;
use longeron_core::{
    Time,
    plan::{Event, backoff},
    wire::{Condition, Conditions},
};
use longeron_kube::{
    cluster::{Object, Write, merge},
    queue::{Done, Due, Turn},
    text::describe,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::{ConfigKey, Configs, Session, expiry};
use crate::erased::guarded;

/// The last test of a config's credential.
#[derive(Clone)]
pub(super) struct Check {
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

impl Configs {
    /// Reconciles configs until the provider stops.
    pub(crate) async fn run(self: Arc<Self>) {
        let (shared, queue) = (&self.shared, &self.shared.directory.config_queue);
        let passes = shared.term.work(queue, |turn| {
            let configs = self.clone();
            async move { _ = configs.shared.directory.config_queue.run(&turn, configs.pass(&turn)).await }
        });
        tokio::join!(passes, shared.term.stopping.run_until_cancelled(self.clear_strays()));
    }

    /// Deals with what no config's pass would: the holds of one that was deleted while no provider ran, and whatever a
    /// restore brings back.
    async fn clear_strays(&self) {
        let mut failures = 0;
        loop {
            let (swept, adopted) = (self.sweep_strays().await, self.adopt_usages().await);
            if let Err(error) = swept.and(adopted) {
                warn!(error = describe(&error, []), "Cannot release unused credentials and usages");
                sleep(backoff(self.shared.options.retry, failures)).await;
                failures += 1;
            } else {
                failures = 0;
                self.strays.appeared().await;
            }
        }
    }

    async fn pass(&self, turn: &Turn<ConfigKey>) -> Done {
        let (key, options) = (&turn.key, &self.shared.options);
        let retry = Done::Unsettled(Due::after(backoff(options.retry, turn.failures), false));
        match self.shared.term.stopping.run_until_cancelled(self.reconcile(key)).await {
            None | Some(Ok(None)) => Done::Forget,
            Some(Ok(Some(true))) => Done::Settled(Due::after(options.poll.min(options.sync), false)),
            Some(Ok(Some(false))) => retry,
            Some(Err(error)) => {
                warn!(config = %key, error = describe(&error, []), "Cannot reconcile the provider config");
                // Most often the cache was behind.
                _ = self.stores[&key.kind].refresh(&key.key).await;
                retry
            }
        }
    }

    /// Whether the config works, or `None` if it is gone.
    async fn reconcile(&self, key: &ConfigKey) -> Result<Option<bool>> {
        let (store, users) = (&self.stores[&key.kind], self.shared.directory.users(key));
        let config = store.get(&key.key);
        if config.as_ref().is_none_or(|config| config.meta.is_deleting() && users == 0) {
            if let Some(config) = config {
                self.release(key, &config).await?;
            }
            self.forget(key);
            return self.sweep().await.map(|()| None);
        }
        let session = self.session(key).await;
        // Whatever fails here, the status must still say what it can.
        let held = self.account(key).await;
        let outcome = match session {
            Ok(session) => self.check(key, &session).await,
            Err(why) => {
                // So that its users are woken even if the very same credential comes back.
                self.checks.lock().remove(key);
                Err(why)
            }
        };
        if let Some(config) = store.get(&key.key) {
            self.report(key, &config, users, &outcome).await?;
        }
        held.map(|()| Some(outcome.is_ok()))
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
        let result = guarded(options.call_timeout, self.connect.check(&session.client)).await;
        // A new credential, or a server that is back, is what failing users are waiting for.
        if same.is_none_or(|last| last.outcome.is_err() && result.is_ok()) {
            self.shared.directory.wake_users(key, false);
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
        let asked = guarded(self.shared.options.call_timeout, self.connect.credential_expiry(&session.client)).await;
        asked.map(Expiry::Known).unwrap_or_else(|error| {
            let error = describe(&error, session.inputs.secrets());
            debug!(config = %key, error, "Cannot learn when the credential expires");
            if is_replaced { Expiry::Known(None) } else { Expiry::Unchanged }
        })
    }

    async fn report(&self, key: &ConfigKey, config: &Object, users: usize, outcome: &Outcome) -> Result<()> {
        let (store, old) = (&self.stores[&key.kind], config.status::<Status>()?);
        let mut new = Status { users: Some(users).filter(|users| *users > 0), ..old.clone() };
        let ready = match outcome {
            // An expired credential cannot be asked about, so the last known expiry stays.
            Err(why) => Condition::new("Ready", false, "Unavailable").because(why),
            Ok(expiry) => {
                if let Expiry::Known(expires_at) = expiry {
                    new.credential_expires_at = *expires_at;
                }
                Condition { message: self.terminating_input(key, config), ..Condition::new("Ready", true, "Available") }
            }
        };
        new.conditions.set(ready, config.meta.generation, Utc::now());
        self.shared.metrics.set_credential_expiry(key, new.credential_expires_at);
        let warning = new.credential_expires_at.and_then(|at| expiry::warning(at, Utc::now()));
        let known = old.conditions.get(expiry::EXPIRING).and_then(|known| known.message.as_ref());
        let news = warning.as_ref().and_then(|it| it.message.clone()).filter(|message| Some(message) != known);
        let mut events = Vec::from_iter(news.map(|message| Event::warning(expiry::EXPIRING, message)));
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
