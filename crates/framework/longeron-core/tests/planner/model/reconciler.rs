//! Performs the planner's steps on the world, in the order and with the guards that the real reconciler uses.

use std::{sync::Arc, time::Duration};

use longeron_core::{
    ConnectionDetails, Creator, Diff, ErrorClass, Identity, Marker, Replacement, Time, TokenSpec,
    plan::{
        self, CreatePermit, Deleted, Facts, Found, MetadataPatch, Outcome, OwnedResource, Predecessor, Present,
        Problem, Sealer, SearchResult, SecretWrite, SpecInfo, Stage, Step, Timeouts,
    },
    wire::{CreateTarget, Handover, Managed, Status},
};

use super::{
    cluster::{StoredSecret, TOKEN, token_details},
    history::{Fault, Faults, Tenant},
    server::{Request, Resource},
    world::{Evidence, World},
};
use crate::fixture::{apply, other_owner};

const WAITS: Timeouts = Timeouts { grace: Duration::from_secs(30), window: Duration::from_secs(90) };
const SERVER: &str = "server";

/// Why a step did not finish.
pub(super) enum Stop {
    /// The process was killed, or a write met a newer version.
    Abandoned,
    Failed(Problem),
    Violation(String),
}

pub(super) struct Reconciler<'a> {
    world: &'a mut World,
    tenant: Tenant,
    faults: Faults,
    /// The external name that the tenant's own proxy gives to every create, in place of asking the server.
    impersonating: Option<String>,
    facts: Facts,
    object_version: u32,
    secret: (Option<StoredSecret>, u32),
    /// Whether the next request creates a successor.
    is_succeeding: bool,
    reads: u32,
    writes: u8,
}

impl<'a> Reconciler<'a> {
    /// `None` if the cache has no object.
    pub(super) fn new(
        world: &'a mut World,
        tenant: Tenant,
        faults: Faults,
        impersonating: Option<String>,
    ) -> Option<Self> {
        let namespace = &world.namespaces[tenant];
        let (object, object_version) = namespace.object.cached(faults.stale_cache);
        let (object, secret) = (object?, namespace.secret.cached(faults.stale_cache));
        let token = match world.has_successors {
            true => TokenSpec::new(TOKEN).replaced_by(Replacement::Successor),
            false => TokenSpec::new(TOKEN).mirrored("issued-at", "expires-at"),
        };
        let spec_info = SpecInfo {
            token: Some(token),
            overlap: Duration::from_secs(200),
            chosen_name: world.chosen_name(tenant).map(Into::into),
            ..SpecInfo::default()
        };
        let mut facts = Facts::new(object, spec_info, true, WAITS, world.now);
        facts.predecessor = namespace.handover.clone().map(Predecessor::Gone);
        // Only Secrets with the provider's label are cached.
        let secret = (secret.0.filter(|secret| secret.owner_uid.is_some()), secret.1);
        facts.secret = secret.0.as_ref().map(|secret| secret.assess(&facts.object));
        Some(Self {
            world,
            tenant,
            faults,
            impersonating,
            facts,
            object_version,
            secret,
            is_succeeding: false,
            reads: 0,
            writes: 0,
        })
    }

    /// Runs one reconcile, and says how many writes it made to either side. The error is a broken promise.
    pub(super) fn run(mut self) -> Result<u8, String> {
        match self.steps() {
            Err(Stop::Violation(why)) => Err(why),
            _ => Ok(self.writes),
        }
    }

    fn steps(&mut self) -> Result<(), Stop> {
        for _ in 0..64 {
            let step = plan::next(&self.facts, self.world.now);
            self.facts.note_tried(&step);
            match (self.perform(&step), &step) {
                (Ok(()), Step::Finalize { .. } | Step::Finish(Outcome::Gone)) => return Ok(()),
                (Ok(()), Step::Finish(outcome)) => return self.report(outcome),
                (Ok(()), _) => {}
                (Err(Stop::Failed(problem)), _) => {
                    self.facts.problems.push(problem);
                    if !step.is_optional() {
                        return self.report(&Outcome::Idle);
                    }
                }
                (Err(stop), _) => return Err(stop),
            }
        }
        Err(Stop::Violation(format!("the planner does not settle: {:?}", plan::next(&self.facts, self.world.now))))
    }

    fn perform(&mut self, step: &Step) -> Result<(), Stop> {
        let now = self.world.now;
        match step {
            Step::ResolveReferences | Step::ReadSources | Step::PollOperation(_) | Step::Locate => {}
            Step::LateInitialize(_) | Step::Finish(_) => {}
            Step::Connect => self.connect(),
            Step::TrackUsage => {
                (self.world.namespaces[self.tenant].has_usage, self.facts.is_usage_tracked) = (true, true)
            }
            Step::ReadSecret => self.read_secret(),
            Step::Observe(name) => self.observe(name),
            Step::Search(_) => self.search(),
            Step::SetRecord(record) => self.facts.record = record.clone(),
            Step::SaveRecord => self.save_record()?,
            Step::PatchMetadata(edit) => self.edit(edit)?,
            Step::Adopt(made) => {
                self.find_other_owners(made.name());
                self.edit(&self.facts.create_succeeded_patch(made.name(), None, now))?;
                self.facts.note_created(made.name(), made.attempt(), now);
            }
            Step::DeleteDuplicate(duplicate) => {
                let answer = self.delete(duplicate.name())?;
                self.facts.note_duplicate_deleted(duplicate.name(), &answer);
            }
            Step::Create(permit) => self.create(permit)?,
            Step::CreateSuccessor(permit, _) => {
                // The oracle allows a successor exactly when it would allow a reset.
                let reset = Request::Reset(self.facts.name().unwrap_or_default().into());
                self.confirm_object()?;
                self.world.check_request(self.tenant, &reset).map_err(Stop::Violation)?;
                self.is_succeeding = true;
                self.create(permit)?
            }
            Step::Revoke(token) => {
                self.world.check_revocation(self.tenant, token.name()).map_err(Stop::Violation)?;
                let answer = self.send(Stage::Revoke, Request::Delete(token.name().into()))?;
                self.facts.note_revoked(token.name(), &answer.map_or(Deleted::NotFound, |_| Deleted::Confirmed));
            }
            Step::RotateToken(ours, _) => self.reissue(ours)?,
            Step::Publish(write) => self.publish(write)?,
            Step::RemoveMarker => {
                _ = self.send(Stage::Create, Request::Unmark(self.facts.name().unwrap_or_default().into()))?
            }
            Step::Update(ours) => {
                self.send(Stage::Update, Request::Resize(ours.name().into(), self.size()))?;
                self.facts.forget_observation();
            }
            Step::Delete(ours) => {
                self.world.check_deletion(self.tenant).map_err(Stop::Violation)?;
                let answer = self.delete(ours.name())?;
                self.facts.note_deleted(ours.name(), &answer, now);
            }
            Step::HandOver(left) => self.write_handover(Some(left.clone()))?,
            Step::TakeOver(_) => {
                self.read_secret();
                let is_free = self.facts.secret.as_ref().is_some_and(|it| it.foreign.is_none() && !it.claimed);
                if let Some(secret) = self.secret.0.clone().filter(|_| is_free) {
                    self.write_secret(Some(StoredSecret {
                        owner_uid: Some(self.facts.object.meta.uid.clone()),
                        ..secret
                    }))?;
                }
                self.write_handover(None)?;
            }
            Step::Finalize { keep_secret } => self.release(*keep_secret)?,
        }
        Ok(())
    }

    fn size(&self) -> i64 {
        self.facts.object.spec.for_provider.as_i64().expect("the spec is a number")
    }

    fn connect(&mut self) {
        let has_usage = self.world.namespaces[self.tenant].has_usage;
        (self.facts.had_usage, self.facts.is_usage_tracked) = (has_usage, has_usage);
        if self.world.withholds(Evidence::Seals) {
            return self.facts.server = SERVER.into();
        }
        let has_route = self.impersonating.is_some() && !self.world.withholds(Evidence::Routes);
        let sealer = Sealer {
            key: Arc::clone(&self.world.key),
            kind: "resources".into(),
            route: has_route.then(|| "proxy".into()),
        };
        self.facts.note_connected(SERVER, sealer);
    }

    fn is_next_read_stale(&mut self) -> bool {
        self.reads += 1;
        self.faults.stale_reads.rotate_right(self.reads - 1) & 1 == 1
    }

    fn observe(&mut self, name: &str) {
        let is_stale = self.is_next_read_stale();
        let present = match &self.impersonating {
            Some(made_up) => (made_up == name && self.facts.has_verified(name)).then(Present::default),
            None => self.world.server.read(is_stale, self.world.now).get(name).map(|resource| self.describe(resource)),
        };
        self.find_other_owners(name);
        self.facts.note_observation(name, present);
    }

    fn describe(&self, resource: &Resource) -> Present {
        let published =
            self.secret.0.as_ref().filter(|_| self.facts.secret.as_ref().is_some_and(|it| it.foreign.is_none()));
        let is_maker =
            |object: &Managed| resource.marker.as_ref().is_some_and(|marker| marker.uid() == object.meta.uid);
        let identity = Identity::new(Some(resource.is_in_our_project.to_string()), Some(resource.created_at));
        let shows_creator = self.world.chooses_names && !self.world.withholds(Evidence::Creators);
        Present {
            diff: Diff::new().compare("size", Some(&self.size()), &resource.size),
            misplaced: (!resource.is_in_our_project).then(|| "it is in another project".into()),
            identity: Some(identity).filter(|_| !self.world.withholds(Evidence::Identities)),
            creator: if shows_creator && resource.maker.is_none() { Creator::SomeoneElse } else { Creator::Unknown },
            other_owner: self.others().any(is_maker).then(|| "the object that made it".into()),
            marker: resource.marker.clone(),
            token_is_current: published.and_then(StoredSecret::token).map(|token| token == resource.token),
            token_expires_at: Some(resource.token_expires_at),
            ..Present::default()
        }
    }

    fn others(&self) -> impl Iterator<Item = &Managed> {
        let others = self.world.namespaces.iter().enumerate().filter(|(tenant, _)| *tenant != self.tenant);
        others.filter_map(|(_, namespace)| namespace.object.current.as_ref())
    }

    fn find_other_owners(&mut self, name: &str) {
        let others = self.others().filter(|_| !self.world.withholds(Evidence::OtherOwners));
        let other_owners = others.filter_map(|other| other_owner(other, name, false)).collect();
        self.facts.note_other_owners(name, other_owners);
    }

    fn search(&mut self) {
        let (is_stale, now) = (self.is_next_read_stale(), self.world.now);
        let found = self.world.server.read(is_stale, now).iter().filter_map(|(name, resource)| {
            let marker = resource.marker.clone().filter(|marker| marker.uid() == self.facts.object.meta.uid)?;
            Some(Found { name: name.as_str().into(), marker, placement: String::new() })
        });
        self.facts.search = Some(SearchResult::Complete(now, found.collect()));
    }

    fn create(&mut self, permit: &CreatePermit) -> Result<(), Stop> {
        let (attempt, target, now) = (permit.attempt(), CreateTarget::default(), self.world.now);
        self.edit(&self.facts.create_pending_patch(permit, &target))?;
        self.facts.note_create_pending(permit);
        let marker = (!self.world.chooses_names).then(|| Marker::new(&self.facts.object.meta.uid, attempt));
        let (name, maker) = (permit.name().map(Into::into), Some(self.tenant));
        let request = Request::Create { name, maker, is_in_our_project: true, marker, size: self.size() };
        let (name, token, expires_at) = match (self.impersonating.clone(), request) {
            (Some(name), _) => (name, 0, None),
            (None, request) => match self.send(Stage::Create, request) {
                Ok(Some((name, resource))) => (name, resource.token, Some(resource.token_expires_at)),
                Ok(None) => {
                    self.edit(&self.facts.create_failed_patch(now))?;
                    return Err(Stop::Failed(Problem::new(Stage::Create, ErrorClass::Rejected, "the name is taken")));
                }
                Err(Stop::Failed(problem)) => {
                    self.facts.record = self.facts.with_unconfirmed_create(attempt, Some(&target), now);
                    return self.save_record().and(Err(Stop::Failed(problem)));
                }
                Err(stop) => return Err(stop),
            },
        };
        let write = self.facts.secret_write(&name, token_details(token), expires_at, now);
        self.store_issued(&write)?;
        self.find_other_owners(&name);
        self.edit(&self.facts.create_succeeded_patch(&name, write.token_info.as_ref(), now))?;
        self.facts.note_created(&name, attempt, now);
        Ok(())
    }

    fn reissue(&mut self, ours: &OwnedResource) -> Result<(), Stop> {
        self.confirm_object()?;
        let (name, now) = (ours.name(), self.world.now);
        let reply = self.send(Stage::Rotate, Request::Reset(name.into())).inspect_err(|_| {
            self.facts.record.reset_unanswered_at = Some(now);
        })?;
        let (_, resource) =
            reply.ok_or(Stop::Failed(Problem::new(Stage::Rotate, ErrorClass::Rejected, "not found")))?;
        let write = self.facts.secret_write(name, token_details(resource.token), Some(resource.token_expires_at), now);
        self.store_issued(&write)?;
        self.facts.note_new_token(&write);
        self.edit(&self.facts.token_published_patch(write.token_info.as_ref().expect("a token is described")))
    }

    /// Stops unless the object is still as it was read.
    fn confirm_object(&self) -> Result<(), Stop> {
        if self.world.namespaces[self.tenant].object.version == self.object_version {
            Ok(())
        } else {
            Err(Stop::Abandoned)
        }
    }

    fn delete(&mut self, name: &str) -> Result<Deleted, Stop> {
        Ok(self.send(Stage::Delete, Request::Delete(name.into()))?.map_or(Deleted::NotFound, |_| Deleted::Confirmed))
    }

    fn release(&mut self, keep_secret: bool) -> Result<(), Stop> {
        self.read_secret();
        let former_uid = self.facts.object.former_uid();
        let is_ours = |secret: &StoredSecret| {
            secret.owner_uid.as_deref().is_some_and(|uid| uid == self.facts.object.meta.uid || Some(uid) == former_uid)
        };
        if let Some(secret) = self.secret.0.clone().filter(is_ours) {
            let kept = (keep_secret && secret.token().is_some()).then_some(StoredSecret { owner_uid: None, ..secret });
            self.write_secret(kept)?;
        }
        self.write_object(None)
    }

    fn report(&mut self, outcome: &Outcome) -> Result<(), Stop> {
        self.write_status(plan::report(&self.facts, outcome, self.world.now).0)
    }

    fn save_record(&mut self) -> Result<(), Stop> {
        self.write_status(Status { external: self.facts.record.clone(), ..self.facts.object.status.clone() })
    }

    fn write_status(&mut self, status: Status) -> Result<(), Stop> {
        if status == self.facts.object.status {
            return Ok(());
        }
        self.write_object(Some(Managed { status, ..self.facts.object.clone() }))
    }

    fn edit(&mut self, edit: &MetadataPatch) -> Result<(), Stop> {
        let mut object = self.facts.object.clone();
        apply(&mut object, edit);
        self.write_object(Some(object))
    }

    fn write_object(&mut self, object: Option<Managed>) -> Result<(), Stop> {
        self.confirm_object()?;
        self.write(|reconciler| {
            let stored = &mut reconciler.world.namespaces[reconciler.tenant].object;
            stored.set_and_cache(object.clone());
            reconciler.object_version = stored.version;
            reconciler.facts.object = object.unwrap_or_default();
        })
    }

    fn read_secret(&mut self) {
        self.secret = self.world.namespaces[self.tenant].secret.cached(false);
        self.facts.secret = self.secret.0.as_ref().map(|secret| secret.assess(&self.facts.object));
    }

    /// Unlike other writes, this one is repeated after a conflict.
    fn store_issued(&mut self, write: &SecretWrite) -> Result<(), Stop> {
        self.read_secret();
        self.publish(write)
    }

    fn publish(&mut self, write: &SecretWrite) -> Result<(), Stop> {
        let old = self.secret.0.clone().unwrap_or_default();
        self.write_secret(Some(StoredSecret {
            data: ConnectionDetails::merged(old.data, &write.data),
            token_info: write.token_info.clone().or(old.token_info),
            owner_uid: Some(self.facts.object.meta.uid.clone()),
        }))
    }

    fn write_secret(&mut self, secret: Option<StoredSecret>) -> Result<(), Stop> {
        if self.world.namespaces[self.tenant].secret.version != self.secret.1 {
            return Err(Stop::Abandoned);
        }
        self.world.check_secret_write(self.tenant, secret.as_ref()).map_err(Stop::Violation)?;
        self.write(|reconciler| {
            reconciler.world.namespaces[reconciler.tenant].secret.set_and_cache(secret);
            reconciler.read_secret();
        })
    }

    fn write_handover(&mut self, handover: Option<Handover>) -> Result<(), Stop> {
        self.write(|reconciler| reconciler.world.namespaces[reconciler.tenant].handover = handover)
    }

    fn next_fault(&mut self) -> Option<Fault> {
        self.writes += 1;
        self.faults.fault.filter(|(at, _)| at + 1 == self.writes).map(|(_, fault)| fault)
    }

    /// A write to Kubernetes. The reconciler repeats one that gets no reply, or starts again as after a kill.
    fn write(&mut self, commit: impl FnOnce(&mut Self)) -> Result<(), Stop> {
        let fault = self.next_fault();
        if fault != Some(Fault::KilledBefore) {
            commit(self);
        }
        if matches!(fault, Some(Fault::KilledBefore | Fault::KilledAfter)) { Err(Stop::Abandoned) } else { Ok(()) }
    }

    fn send(&mut self, stage: Stage, request: Request) -> Result<Option<(String, Resource)>, Stop> {
        let unanswered = Stop::Failed(Problem::new(stage, ErrorClass::Unknown, "no answer"));
        if self.impersonating.is_some() {
            return Err(unanswered);
        }
        if !std::mem::take(&mut self.is_succeeding) {
            self.world.check_request(self.tenant, &request).map_err(Stop::Violation)?;
        }
        let now: Time = self.world.now;
        match self.next_fault() {
            None => Ok(self.world.server.handle(&request, now)),
            Some(Fault::KilledBefore) => Err(Stop::Abandoned),
            Some(Fault::Late) => {
                self.world.server.delay(request, now);
                Err(unanswered)
            }
            Some(fault) => {
                self.world.server.handle(&request, now);
                Err(if fault == Fault::LostReply { unanswered } else { Stop::Abandoned })
            }
        }
    }
}
