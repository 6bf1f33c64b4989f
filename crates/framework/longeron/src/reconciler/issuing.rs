//! The two spans that must not be cut short: from a create or a reset to the writes that record it.

use std::time::Duration;

use chrono::{SubsecRound, Utc};
use longeron_core::{
    ConnectionDetails, ErrorClass, Marker, Time,
    plan::{CreatePermit, Deleted, Event, Facts, MetadataPatch, OwnedResource, RotationReason, Stage, backoff},
    wire::CreateTarget,
};
use longeron_kube::cluster::ApiError;
use tokio::time::Instant;
use tracing::warn;

use super::pass::{Acted, Fault, Pass};
use crate::erased::Outcome;

/// Resets in one pass, when another controller keeps storing tokens of its own.
const MAX_RESETS: u32 = 3;

/// Paces the retries of a write that records what cannot be learned again.
///
/// It never gives up on an API server that is away, since only this process knows what is to be written.
pub(super) struct Persistence {
    first: Duration,
    failures: u32,
    /// How many more refusals to take, or `None` for any number.
    refusals: Option<u32>,
}

impl Persistence {
    /// For a write that can be made up for later, at a price, if the API server refuses it.
    pub(super) fn new(retry: Duration) -> Self {
        Self { first: retry.min(Duration::from_secs(1)) / 10, failures: 0, refusals: Some(2) }
    }

    /// For a write that nothing could make up for.
    fn endless(retry: Duration) -> Self {
        Self { refusals: None, ..Self::new(retry) }
    }

    /// Waits for the next try, or gives the error back if there is to be none.
    pub(super) async fn after(&mut self, error: ApiError) -> Result<(), ApiError> {
        if let Some(left) = self.refusals.as_mut().filter(|_| error.is_refusal()) {
            *left = left.checked_sub(1).ok_or_else(|| error.clone())?;
        }
        if self.failures >= 4 && self.failures.is_power_of_two() {
            warn!(%error, "Cannot store what the server returned; keeping it in memory and trying again");
        }
        if !error.is_conflict() || self.failures >= 4 {
            tokio::time::sleep(backoff(self.first, self.failures)).await;
        }
        self.failures = self.failures.saturating_add(1);
        Ok(())
    }
}

/// How a write that was insisted on ended.
enum Recorded {
    /// At the first try, so the pass may go on.
    AtOnce,
    /// After the object was read again, or it no longer applied. The pass must start again.
    Eventually,
    /// The object no longer exists.
    Gone,
}

impl Recorded {
    fn go_on(self) -> Acted {
        if matches!(self, Self::AtOnce) { Ok(()) } else { Err(Fault::Race) }
    }
}

impl Pass<'_> {
    pub(super) async fn create(&mut self, vacant: &CreatePermit) -> Acted {
        let attempt = vacant.attempt();
        let (session, placement) = (self.session()?, self.facts.spec_info.placement.clone());
        let server_time = self.controller.connector.server_time(&session.client).map(|time| time.trunc_subsecs(0));
        let aim = CreateTarget { placement, server_time };
        // A Secret that reads as absent may be in a namespace that is absent too, unless that is the object's own.
        if self.secret.is_none() && self.object.meta.namespace.is_none() {
            self.rehearse(&self.facts.secret_write("", ConnectionDetails::new(), None, Utc::now())).await?;
        }
        self.committed = true;
        self.edit(&self.facts.create_pending_patch(vacant, &aim)).await?;
        self.facts.note_create_pending(vacant);

        let (name, before) = (vacant.name().unwrap_or_default(), self.facts.object.external_name().map(str::to_owned));
        let marker = Marker::new(&self.object.meta.uid, attempt);
        let create = self.controller.connector.create(&session.client, self.subject(name), &marker);
        match self.call(Stage::Create, create).await {
            Ok(created) => self.record_creation(created, attempt, before.as_deref(), &aim).await,
            Err(Fault::Problem(problem)) if problem.class != ErrorClass::Unknown => {
                let still_open = |facts: &Facts| facts.object.pending_create() == Some(attempt);
                self.insist(|facts| still_open(facts).then(|| facts.create_failed_patch(Utc::now()))).await?.go_on()?;
                Err(Fault::Problem(problem))
            }
            Err(fault) => self.leave_to_search(attempt, &aim).await.and(Err(fault)),
        }
    }

    async fn record_creation(
        &mut self,
        created: Outcome,
        attempt: Time,
        before: Option<&str>,
        aim: &CreateTarget,
    ) -> Acted {
        let name = &created.name;
        self.events.push(Event::normal("CreatedExternalResource", format!("Created {name}")));
        let write = self.facts.secret_write(name, created.details, created.token_expires_at, Utc::now());
        let stored = self.store_issued(&write).await;
        let token_info = write.token_info.as_ref().filter(|_| matches!(stored, Ok(true)));

        self.find_other_owners(name);
        let superseded = |facts: &Facts| facts.is_superseded(attempt, before);
        let recorded = self
            .insist(|facts| (!superseded(facts)).then(|| facts.create_succeeded_patch(name, token_info, Utc::now())))
            .await?;
        match recorded {
            Recorded::AtOnce => {}
            // Its finalizer was taken away, so this is the last chance to leave nothing behind.
            Recorded::Gone if self.facts.allowed().delete => {
                self.remove_unrecorded(name).await?;
                return self.unpublish(false).await.and(Err(Fault::Race));
            }
            Recorded::Eventually if self.facts.object.external_name() != Some(name) => {
                self.facts.record = self.facts.object.status.external.clone();
                return self.leave_to_search(attempt, aim).await.and(Err(Fault::Race));
            }
            Recorded::Gone | Recorded::Eventually => return Err(Fault::Race),
        }
        self.facts.note_created(name, attempt, Utc::now());
        (self.facts.state, self.is_new) = (created.state, true);
        // The next steps make up for a token that was not stored. Other details are lost, which must be said.
        if let Err(Fault::Problem(problem)) = stored {
            self.events.push(Event::warning(problem.stage.describe().0, problem.to_string()));
        }
        Ok(())
    }

    /// Deletes what was just created for an object that has vanished. No later pass will, so this one keeps trying for
    /// as long as the server may fail to find something so new.
    async fn remove_unrecorded(&mut self, name: &str) -> Acted {
        let (began, retry) = (Instant::now(), self.controller.shared.options.retry);
        loop {
            let is_last_try = began.elapsed() >= self.facts.timeouts.grace;
            match self.remove(name).await {
                Ok(answer) if answer != Deleted::NotFound || is_last_try => return Ok(()),
                Err(fault) if is_last_try => {
                    warn!(object = %self.turn.key, name, "Cannot delete what was created for an object that has vanished");
                    return Err(fault);
                }
                _ => tokio::time::sleep(retry).await,
            }
        }
    }

    /// Stores the record through conflicts and outages. It holds the server's confirmation of a deletion, which cannot
    /// be had again.
    pub(super) async fn insist_on_record(&mut self) -> Acted {
        let mut persistence = Persistence::new(self.controller.shared.options.retry);
        while let Err(error) = self.try_save_record().await {
            persistence.after(error).await.map_err(|error| Fault::of_write(Stage::Write, error))?;
            let is_same = self.reread().await
                && self.facts.object.status.external.name.as_ref().is_none_or(|stored| self.facts.has_verified(stored));
            if !is_same {
                return Err(Fault::Race);
            }
        }
        Ok(())
    }

    /// Puts the attempt on the list of those to search for, in status, since its annotations may already be gone.
    async fn leave_to_search(&mut self, attempt: Time, aim: &CreateTarget) -> Acted {
        let mut persistence = Persistence::new(self.controller.shared.options.retry);
        loop {
            self.facts.record = self.facts.with_unconfirmed_create(attempt, Some(aim), Utc::now());
            let Err(error) = self.try_save_record().await else { return Ok(()) };
            persistence.after(error).await.map_err(|error| Fault::of_write(Stage::Write, error))?;
            if !self.reread().await {
                return Ok(());
            }
            self.facts.record = self.facts.object.status.external.clone();
        }
    }

    pub(super) async fn reissue(&mut self, ours: &OwnedResource, why: RotationReason) -> Acted {
        let (controller, session, name) = (self.controller, self.session()?, ours.name());
        let key = self.facts.spec_info.token.map(|token| token.key).unwrap_or_default();
        let rehearsal = self.facts.secret_write(name, ConnectionDetails::new().with(key, "dry run"), None, Utc::now());
        self.confirm().await?;
        self.rehearse(&rehearsal).await?;
        self.committed = true;
        for _ in 0..MAX_RESETS {
            let issued = self.call(Stage::Rotate, controller.connector.reissue(&session.client, self.subject(name)));
            let issued = issued.await.inspect_err(|fault| {
                if matches!(fault, Fault::Problem(problem) if problem.class == ErrorClass::Unknown) {
                    self.facts.record.reset_unanswered_at = Some(Utc::now().trunc_subsecs(3));
                }
            })?;
            let write = self.facts.secret_write(name, issued.details, issued.expires_at, Utc::now());
            let Some(token_info) = &write.token_info else {
                return Err(Fault::new(Stage::Rotate, format!("the provider returned no {key}, which is a bug")));
            };
            // If another controller stored a token meanwhile, there is no telling which of the two is the live one.
            if self.store_issued(&write).await? {
                let (label, reason) = why.describe();
                controller.shared.metrics.count_rotation(&controller.kind, label);
                let event = if matches!(why, RotationReason::Lost | RotationReason::Revoked) {
                    Event::warning
                } else {
                    Event::normal
                };
                self.events.push(event("RotatedToken", format!("Published a new token, because {reason}")));
                self.facts.note_new_token(&write);
                return self.edit(&self.facts.token_published_patch(token_info)).await;
            }
            if !controller.shared.term.mandate.is_valid() {
                return Err(Fault::Stopped);
            }
        }
        Err(Fault::new(Stage::Rotate, "something else keeps writing tokens to the connection Secret"))
    }

    /// Writes the edit that `decide` gives, through conflicts and outages, deciding anew after each.
    async fn insist(&mut self, decide: impl Fn(&Facts) -> Option<MetadataPatch>) -> Acted<Recorded> {
        let (mut persistence, mut recorded) =
            (Persistence::endless(self.controller.shared.options.retry), Recorded::AtOnce);
        while let Some(edit) = decide(&self.facts) {
            let Err(error) = self.try_edit(&edit).await else { return Ok(recorded) };
            persistence.after(error).await.map_err(|error| Fault::of_write(Stage::Write, error))?;
            if !self.reread().await {
                return Ok(Recorded::Gone);
            }
            recorded = Recorded::Eventually;
        }
        Ok(Recorded::Eventually)
    }

    /// Reads the object again if it can be read. False if it is known to be gone, or can no longer be held.
    async fn reread(&mut self) -> bool {
        match self.controller.store.refresh(&self.turn.key).await {
            Ok(Some(object)) if object.meta.uid == self.object.meta.uid => self.absorb(object),
            Ok(_) => return false,
            Err(_) => {}
        }
        self.facts.object.has_finalizer() || !self.object.meta.is_deleting()
    }
}
