//! The connector calls that can be repeated without harm.

use chrono::Utc;
use longeron_core::{
    ErrorClass,
    plan::{
        Deleted, Duplicate, Event, Found, OwnedResource, Present, Problem, Query, RecoveredCreate, SearchResult,
        SecretWrite, Stage,
    },
};
use longeron_kube::text::describe;

use super::pass::{Acted, Fault, Pass};
use crate::{
    Findings, Search,
    erased::{Subject, guarded},
    metrics::Span,
};

impl Pass<'_> {
    pub(super) fn subject<'s>(&'s self, name: &'s str) -> Subject<'s> {
        let facts = &self.facts;
        Subject {
            object: &facts.object,
            external_name: name,
            state: facts.state_of(name),
            published: facts.secret.as_ref().filter(|secret| secret.foreign.is_none()).map(|secret| &secret.data),
            is_verified: facts.has_verified(name),
            is_new: self.is_new,
            is_routine: !self.turn.urgent && !self.committed && !super::needs_attention(&facts.object),
        }
    }

    /// Runs a connector's call, and makes its error fit to show.
    pub(super) async fn call<T>(&self, stage: Stage, call: impl Future<Output = anyhow::Result<T>>) -> Acted<T> {
        guarded(self.controller.shared.options.call_timeout, call).await.map_err(|error| {
            let token = self.facts.secret.as_ref().and_then(|secret| str::from_utf8(self.facts.token_in(secret)?).ok());
            let credentials = self.session.iter().flat_map(|session| session.inputs.secrets());
            Fault::Problem(Problem::new(stage, ErrorClass::of(&error), describe(&error, credentials.chain(token))))
        })
    }

    pub(super) fn name(&self) -> String {
        self.facts.name().unwrap_or_default().into()
    }

    pub(super) async fn observe(&mut self, name: &str) -> Acted {
        let (controller, session) = (self.controller, self.session()?);
        let importing = !self.facts.has_verified(name);
        if importing && self.facts.allowed().manages() {
            let route = session.route.as_deref().unwrap_or_default();
            self.lock(format!("import {} {} {route} {name}", controller.kind.connector, session.server))?;
        }
        let observe = self.call(Stage::Observe, controller.connector.observe(&session.client, self.subject(name)));
        let present = match self.unless_stopping(observe).await? {
            Err(Fault::Problem(problem)) => {
                return self.facts.note_observe_error(name, problem).map_err(Fault::Problem);
            }
            observed => observed?,
        };
        if importing
            && present.is_some()
            && self.facts.allowed().manages()
            && let Some(kind) = controller.shared.directory.unlisted_scope(&controller.kind)
        {
            let why = format!("cannot tell whether another object manages {name}, because {kind} cannot be listed");
            let problem = Problem::new(Stage::Observe, ErrorClass::Rejected, why);
            return self.facts.note_observe_error(name, problem).map_err(Fault::Problem);
        }
        self.is_new = false;
        self.note_observation(name, present);
        Ok(())
    }

    /// Notes what the connector saw under `name`, and which other objects claim that name.
    pub(super) fn note_observation(&mut self, name: &str, mut present: Option<Present>) {
        let (controller, object) = (self.controller, &self.facts.object);
        let directory = &controller.shared.directory;
        if let Some(present) = &mut present {
            let maker = present.marker.as_ref().map(|marker| marker.uid()).filter(|uid| *uid != object.meta.uid);
            present.other_owner = maker.and_then(|uid| directory.describe(uid, &object.meta));
            if let Some(time) = self.session.as_ref().and_then(|it| controller.connector.server_time(&it.client)) {
                present.server_clock_ahead = time - Utc::now();
            }
        }
        self.find_other_owners(name);
        self.facts.note_observation(name, present);
    }

    pub(super) fn find_other_owners(&mut self, name: &str) {
        let other_owners =
            self.controller.shared.directory.other_owners(&self.controller.kind, &self.facts.object, name);
        self.facts.note_other_owners(name, other_owners);
    }

    pub(super) async fn search(&mut self, queries: &[Query]) -> Acted {
        let (session, began, mut found) = (self.session()?, Utc::now(), Vec::<Found>::new());
        // What has a chosen name can only be under that name, where it was already looked for.
        for Query { placement, since, server_since, marked } in
            queries.iter().filter(|_| self.facts.spec_info.chosen_name.is_none())
        {
            let search =
                Search { placement: placement.clone(), since: *since, server_since: *server_since, marked: *marked };
            let find = self.controller.connector.find(&session.client, self.subject(""), &search);
            let marked = match self.unless_stopping(self.call(Stage::Observe, find)).await?? {
                Findings::Complete(marked) => marked,
                Findings::Impossible(why) => {
                    self.facts.search = Some(SearchResult::Impossible(why));
                    return Ok(());
                }
            };
            for (name, marker) in marked {
                if marker.uid() == self.object.meta.uid && found.iter().all(|known| known.name != name) {
                    found.push(Found { name: name.into(), marker, placement: placement.clone() });
                }
            }
        }
        self.facts.search = Some(SearchResult::Complete(began, found));
        Ok(())
    }

    pub(super) async fn adopt(&mut self, made: &RecoveredCreate) -> Acted {
        let name = made.name();
        self.find_other_owners(name);
        self.edit(&self.facts.create_succeeded_patch(name, None, Utc::now())).await?;
        self.facts.note_created(name, made.attempt(), Utc::now());
        let message = format!("Found {name}, which an interrupted create had made");
        self.events.push(Event::normal("RecoveredExternalResource", message));
        Ok(())
    }

    pub(super) async fn discard(&mut self, surplus: &Duplicate) -> Acted {
        let name = surplus.name();
        let answer = self.remove(name).await?;
        self.facts.note_duplicate_deleted(name, answer);
        if answer != Deleted::NotFound {
            let message = format!("Deleted {name}, which an interrupted create had made and nothing uses");
            self.events.push(Event::normal("DeletedExternalResource", message));
        }
        Ok(())
    }

    pub(super) async fn delete(&mut self, ours: &OwnedResource) -> Acted {
        let name = ours.name();
        let answer = self.remove(name).await?;
        self.facts.note_deleted(name, answer, Utc::now());
        self.events.push(Event::normal("DeletedExternalResource", format!("Requested the deletion of {name}")));
        Ok(())
    }

    pub(super) async fn remove(&mut self, name: &str) -> Acted<Deleted> {
        let session = self.session()?;
        self.committed = true;
        self.call(Stage::Delete, self.controller.connector.delete(&session.client, self.subject(name))).await
    }

    pub(super) async fn unmark(&mut self) -> Acted {
        let (session, name) = (self.session()?, self.name());
        self.committed = true;
        self.call(Stage::Create, self.controller.connector.unmark(&session.client, self.subject(&name))).await?;
        // The marker may have displaced a setting, which is now back.
        if self.facts.present().is_some_and(|present| !present.diff.is_empty()) {
            self.facts.forget_observation();
        }
        Ok(())
    }

    pub(super) async fn update(&mut self, ours: &OwnedResource) -> Acted {
        let (controller, session, name) = (self.controller, self.session()?, ours.name());
        let diff = self.facts.present().map(|present| present.diff.clone()).unwrap_or_default();
        self.committed = true;
        let update = controller.connector.update(&session.client, self.subject(name), &diff);
        let updated = self.call(Stage::Update, update).await?;
        self.events.push(Event::normal("UpdatedExternalResource", format!("Updated {name}: {diff}")));
        if let Some(settled_at) = self.turn.settled_at {
            controller.shared.metrics.measure(&controller.kind, Span::Drift, settled_at.elapsed());
        }
        self.facts.forget_observation();
        self.facts.state = updated.state.or(self.facts.state.take());
        let write: SecretWrite = self.facts.secret_write(name, updated.details, None, Utc::now());
        self.store_issued(&write).await.map(drop)
    }
}
