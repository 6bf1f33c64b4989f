//! Creates, updates and deletes a scale set, by performing the steps that the managed-resource planner decides.
//!
//! The planner sees the fleet as a managed resource whose external name is the scale set's ID. A scale set has no
//! field for a note, so its marker is a label.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use chrono::Utc;
use fleet::Fleet;
use longeron_core::{
    Diff, ErrorClass, Identity, Marker, Time,
    plan::{
        self, CreatePermit, Deleted, Facts, Found, ListNeed, ListedClaim, MetadataPatch, Outcome, Present, Problem,
        Query, SearchResult, SpecInfo, Stage, Step, Timeouts,
    },
    wire::{CreateTarget, Managed, Meta, Record, Status, keys},
};
use longeron_kube::internal::cluster::ApiError;
use longeron_kube::internal::{
    cluster::{Metadata, Object, is_stale},
    text::describe,
};
use runners_api_types::status::FleetStatus;
use serde_json::json;

use crate::{
    client::{Client, ScaleSet, ScaleSets},
    labels::{self, MARKER},
};

const DEFAULT_GROUP: u64 = 1;
/// Far more steps than any reconcile needs.
const MAX_STEPS: usize = 32;

/// The scale set that a spec asks for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wanted {
    pub(crate) name: String,
    pub(crate) group: Option<String>,
    pub(crate) labels: Option<Vec<String>>,
}

/// The result of reconciling a scale set.
pub(crate) struct Reconciled {
    /// The scale set, if it was seen to exist and is the fleet's.
    pub(crate) set: Option<ScaleSet>,
    /// Whether GitHub said that the fleet has none.
    pub(crate) is_gone: bool,
    /// Why another reconcile is needed soon, or what went wrong.
    pub(crate) waiting: Result<Option<String>>,
}

struct ScaleSetReconciler<'a, 'f> {
    fleet: &'a mut Fleet<'f>,
    client: Result<&'a Client, &'a str>,
    wanted: &'a Wanted,
    facts: Facts,
    seen: Vec<ScaleSet>,
}

/// Creates, adopts or updates the scale set or, for a fleet that is being deleted, deletes it.
pub(crate) async fn run(fleet: &mut Fleet<'_>, client: Result<&Client, &str>, wanted: &Wanted) -> Reconciled {
    let spec_info = SpecInfo { placement: json!([wanted.group, wanted.name]).to_string(), ..SpecInfo::default() };
    let timeouts = Timeouts { grace: fleet.retry() * 5, window: fleet.retry() * 90 };
    let managed = match as_managed(fleet) {
        Ok(managed) => managed,
        Err(error) => return Reconciled { set: None, is_gone: false, waiting: Err(error) },
    };
    let mut facts = Facts::new(managed, spec_info, true, timeouts, Utc::now());
    facts.is_usage_tracked = true;
    let mut reconciler = ScaleSetReconciler { fleet, client, wanted, facts, seen: Vec::new() };
    let waiting = reconciler.steps().await;
    let ScaleSetReconciler { fleet, facts, seen, .. } = reconciler;
    let is_ours = |set: &ScaleSet| facts.present().is_some() && facts.record.name == Some(set.id.to_string().into());
    let is_gone = facts.is_absent();
    fleet.status.external = Some(facts.record.clone()).filter(|record| *record != Record::default());
    Reconciled { set: seen.into_iter().rfind(is_ours), is_gone, waiting }
}

fn as_managed(fleet: &Fleet<'_>) -> Result<Managed> {
    Ok(managed(fleet.meta(), fleet.stored_status()?))
}

/// The fleet's own finalizer, which it has for as long as it has a scale set, stands for Crossplane's.
fn managed(meta: &Meta, status: FleetStatus) -> Managed {
    let meta = Meta { finalizers: vec![keys::FINALIZER.into()], ..meta.clone() };
    let status = Status { external: status.external.unwrap_or_default(), ..Status::default() };
    Managed { meta, status, ..Managed::default() }
}

/// The UID of the fleet that created `set`, and the time of its attempt.
fn marker_of(set: &ScaleSet) -> Option<(&str, Time)> {
    set.labels().find_map(|label| {
        let (uid, attempt) = labels::parse_marker(label)?;
        Some((uid, Time::from_timestamp(attempt, 0)?))
    })
}

impl<'a> ScaleSetReconciler<'a, '_> {
    async fn steps(&mut self) -> Result<Option<String>> {
        for _ in 0..MAX_STEPS {
            let step = plan::next(&self.facts, Utc::now());
            self.facts.note_tried(&step);
            let outcome = match &step {
                Step::Finish(outcome) => outcome,
                Step::Finalize { .. } => &Outcome::Gone,
                _ => {
                    match self.perform(&step).await {
                        Err(error) if step.is_optional() && !is_stale(&error) => {
                            self.facts.problems.push(problem(&step, &error))
                        }
                        result => result?,
                    }
                    continue;
                }
            };
            return match (self.facts.problem(outcome), outcome) {
                (Some(problem), _) => Err(anyhow!(problem.message.clone())),
                (_, Outcome::Waiting(why)) => Ok(Some(why.clone())),
                (_, Outcome::Gone) => Ok(None),
                _ => Ok((!self.facts.record.unsettled.is_empty()).then(|| "watching for an interrupted create".into())),
            };
        }
        bail!("the scale set did not settle in {MAX_STEPS} steps")
    }

    async fn perform(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Connect => self.facts.server.clone_from(&self.sets()?.0.target.url),
            Step::Observe(name) => self.observe(name).await?,
            Step::Search(queries) => self.facts.search = Some(self.search(queries).await?),
            Step::SetRecord(record) => self.facts.record = record.clone(),
            Step::SaveRecord => self.save().await?,
            Step::PatchMetadata(edit) => self.edit(edit).await?,
            Step::Adopt(made) => self.adopt(made.name(), made.attempt()).await?,
            Step::Create(permit) => self.create(permit).await?,
            Step::Update(_) => self.update().await?,
            Step::DeleteDuplicate(duplicate) => {
                self.delete(duplicate.name()).await?;
                self.facts.note_duplicate_deleted(duplicate.name(), &Deleted::Requested);
            }
            Step::Delete(ours) => {
                self.delete(ours.name()).await?;
                self.facts.note_deleted(ours.name(), &Deleted::Requested, Utc::now());
            }
            // It has no references, sources, operations, token or connection Secret, and it keeps its marker.
            Step::ResolveReferences
            | Step::ReadSources
            | Step::PollOperation(_)
            | Step::CreateSuccessor(..)
            | Step::Revoke(_)
            | Step::Locate
            | Step::TrackUsage
            | Step::ReadSecret
            | Step::RotateToken(..)
            | Step::Publish(_)
            | Step::RemoveMarker => {}
            Step::LateInitialize(_)
            | Step::HandOver(_)
            | Step::TakeOver(_)
            | Step::Finalize { .. }
            | Step::Finish(_) => {}
        }
        Ok(())
    }

    fn sets(&self) -> Result<ScaleSets<'a>> {
        self.client.map(ScaleSets).map_err(|why| anyhow!(why.to_owned()))
    }

    async fn edit(&mut self, edit: &MetadataPatch) -> Result<()> {
        let annotations = edit.annotations.iter().map(|(key, value)| (key.to_string(), value.clone())).collect();
        self.fleet.edit(Metadata { annotations, ..Metadata::default() }).await?;
        self.facts.object = as_managed(self.fleet)?;
        Ok(())
    }

    async fn save(&mut self) -> Result<()> {
        self.fleet.status.external = Some(self.facts.record.clone());
        self.fleet.save().await?;
        self.facts.object = as_managed(self.fleet)?;
        Ok(())
    }

    async fn observe(&mut self, name: &str) -> Result<()> {
        let (present, set) = match self.look_up(name).await {
            Ok(seen) => seen,
            Err(error) => {
                return self.facts.note_observe_error(name, problem(&Step::Connect, &error)).map_err(|_| error);
            }
        };
        self.facts.note_observation(name, present);
        self.seen.extend(set);
        Ok(())
    }

    /// Reads the scale set and, before an import, the claims of other fleets to it.
    async fn look_up(&mut self, name: &str) -> Result<(Option<Present>, Option<ScaleSet>)> {
        let why = || format!("the annotation {} must be a scale set's ID", keys::EXTERNAL_NAME);
        let Some(set) = self.sets()?.set(name.parse().ok().with_context(why)?).await? else { return Ok((None, None)) };
        let mut present = self.present(&set).await?;
        if !self.facts.has_verified(&set.id.to_string()) && present.marker.is_none() {
            let is_forbidden =
                |error: &anyhow::Error| error.chain().filter_map(|it| it.downcast_ref()).any(ApiError::is_forbidden);
            let others = match self.fleet.others().await {
                // The import was never allowed, so the deletion leaves the scale set alone.
                Err(error) if self.fleet.meta().is_deleting() && is_forbidden(&error) => {
                    present.other_owner = Some("a fleet that this share may not list".into());
                    return Ok((Some(present), Some(set)));
                }
                others => others.with_context(|| cannot_tell(&set))?,
            };
            present.other_owner = self.other_owner(&set, &others);
            if self.fleet.is_in_share() && self.facts.list_need(name, Some(&present)) == ListNeed::Always {
                // `other_owner` has already objected to a fleet whose status does not decode.
                let claims = others.iter().filter_map(|it| Some((it, managed(&it.meta, it.status().ok()?))));
                let claims =
                    claims.flat_map(|(it, other)| ListedClaim::all_of(&other, name, false, &self.describe(it)));
                let claims = claims.collect();
                self.facts.note_listed_claims(name, claims);
            }
        }
        Ok((Some(present), Some(set)))
    }

    async fn present(&self, set: &ScaleSet) -> Result<Present> {
        let (id, Wanted { name, group, .. }) = (set.id.to_string(), self.wanted);
        let actual = set.runner_group_name.as_ref().map(|it| it.to_lowercase());
        let is_in_group =
            group.as_ref().map_or(set.runner_group_id == DEFAULT_GROUP, |it| actual == Some(it.to_lowercase()));
        let present = Present {
            diff: Diff::new().compare("name", Some(name), &set.name).compare("group", Some(&true), &is_in_group),
            identity: set.created_at().map(|at| Identity::new(None, Some(at))),
            marker: self.own_marker(set).await?,
            ..Present::default()
        };
        if self.facts.has_verified(&id) || present.marker.is_some() {
            return Ok(present);
        }
        // An ID may have been copied from another manifest, or from another server.
        let misplaced = (set.name != *name)
            .then(|| format!("the scale set {id} is not named {name}: set spec.github.runnerScaleSetName to its name"));
        Ok(Present { misplaced, ..present })
    }

    /// The marker of `set`, under the fleet's present UID, if the fleet created it.
    ///
    /// A tenant can write the UID from before a restore, so that one counts only if no other fleet has the scale set.
    async fn own_marker(&self, set: &ScaleSet) -> Result<Option<Marker>> {
        let (Some((creator, attempt)), uid) = (marker_of(set), &self.fleet.meta().uid) else { return Ok(None) };
        if creator != uid && creator != self.fleet.first_uid() {
            return Ok(None);
        }
        if creator != uid && !self.facts.has_verified(&set.id.to_string()) {
            let others = self.fleet.visible_others().await.with_context(|| cannot_tell(set))?;
            if self.other_owner(set, &others).is_some() {
                return Ok(None);
            }
        }
        Ok(Some(Marker::new(uid, attempt)))
    }

    /// Describes the one of `others` that created or records `set`.
    fn other_owner(&self, set: &ScaleSet, others: &[Arc<Object>]) -> Option<String> {
        let (id, creator) = (set.id.to_string(), marker_of(set).map(|(uid, _)| uid));
        let other_owner = others.iter().find(|other| {
            // A status that does not decode may record this scale set.
            let Ok(FleetStatus { external, .. }) = other.status() else { return true };
            let record = external.unwrap_or_default();
            creator == Some(&other.meta.uid)
                || (record.name.as_deref() == Some(&id) && record.server.as_ref() == Some(&self.facts.server))
        });
        other_owner.map(|other| self.describe(other))
    }

    /// A name in another namespace is not this tenant's to know.
    fn describe(&self, other: &Object) -> String {
        match other.meta.namespace == self.fleet.meta().namespace {
            true => format!("the fleet {}", other.meta.name),
            false => "a fleet in another namespace".into(),
        }
    }

    async fn find_group(&self, name: Option<&str>) -> Result<Option<u64>> {
        let Some(name) = name else { return Ok(Some(DEFAULT_GROUP)) };
        Ok(self.sets()?.group_id(name).await?)
    }

    async fn wanted_group(&self) -> Result<u64> {
        let (name, fix) = (self.wanted.group.as_deref(), "create it, or correct spec.github.runnerGroup");
        self.find_group(name)
            .await?
            .with_context(|| format!("there is no runner group {:?}: {fix}", name.unwrap_or_default()))
    }

    async fn search(&self, queries: &[Query]) -> Result<SearchResult> {
        let (began, mut found) = (Utc::now(), Vec::new());
        for Query { placement, .. } in queries {
            let Ok((group, name)) = serde_json::from_str::<(Option<String>, String)>(placement) else {
                let why = format!("the annotation {} does not name a runner group and a scale set", keys::ATTEMPT);
                return Ok(SearchResult::Impossible(why));
            };
            let Some(group) = self.find_group(group.as_deref()).await? else { continue };
            let Some(set) = self.sets()?.find_set(group, &name).await? else { continue };
            let id = set.id.to_string();
            if let Some(marker) = self.own_marker(&set).await? {
                found.push(Found { name: id.into(), marker, placement: placement.clone() });
            } else if marker_of(&set).is_none() && self.facts.name() != Some(&id) {
                let why = "but no marker, as on a server that drops labels";
                return Ok(SearchResult::Impossible(format!("the scale set {id} has the name {name} {why}")));
            }
        }
        Ok(SearchResult::Complete(began, found))
    }

    async fn adopt(&mut self, name: &str, attempt: Time) -> Result<()> {
        self.edit(&self.facts.create_succeeded_patch(name, None, Utc::now())).await?;
        self.facts.note_created(name, attempt, Utc::now());
        Ok(())
    }

    async fn create(&mut self, permit: &CreatePermit) -> Result<()> {
        let attempt = permit.attempt();
        let (client, group, Wanted { name, labels, .. }) = (self.sets()?, self.wanted_group().await?, self.wanted);
        if let Some(set) = client.find_set(group, name).await? {
            let (id, key) = (set.id.to_string(), keys::EXTERNAL_NAME);
            if self.own_marker(&set).await?.is_some() {
                return self.adopt(&id, attempt).await;
            }
            bail!(
                "a scale set named {name} exists that this fleet did not create: choose another \
                 spec.github.runnerScaleSetName or, to take it over, set the annotation {key} to {id}"
            );
        }
        let target = CreateTarget { placement: self.facts.spec_info.placement.clone(), server_time: None };
        self.edit(&self.facts.create_pending_patch(permit, &target)).await?;
        let marker = format!("{MARKER}{}-{}", self.fleet.meta().uid, attempt.timestamp());
        let labels = labels::all(name, labels.iter().flatten().map(String::as_str), Some(&marker));
        match client.create_set(group, name, &labels).await {
            Ok(set) => {
                self.adopt(&set.id.to_string(), attempt).await?;
                self.fleet.record_event("CreatedScaleSet", format!("Created the scale set {} as {name}", set.id)).await;
                Ok(())
            }
            // The create stays pending, so the next reconcile searches for the scale set.
            Err(error) if error.class == ErrorClass::Unknown => Err(error.into()),
            Err(error) => self.edit(&self.facts.create_failed_patch(Utc::now())).await.and(Err(error.into())),
        }
    }

    async fn update(&mut self) -> Result<()> {
        let diff = self.facts.present().map(|present| present.diff.clone()).unwrap_or_default();
        let (id, mut changes) = (self.facts.name().unwrap_or_default().parse()?, json!({}));
        if diff.contains("name") {
            changes["name"] = json!(self.wanted.name);
        }
        if diff.contains("group") {
            changes["runnerGroupId"] = json!(self.wanted_group().await?);
        }
        self.sets()?.update_set(id, &changes).await?;
        self.facts.forget_observation();
        self.fleet.record_event("UpdatedScaleSet", format!("Updated the scale set {id}: {changes}")).await;
        Ok(())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        Ok(self.sets()?.delete_set(name.parse()?).await?)
    }
}

fn cannot_tell(set: &ScaleSet) -> String {
    format!("cannot tell whether another fleet has the scale set {}", set.id)
}

fn problem(step: &Step, error: &anyhow::Error) -> Problem {
    let stage = if matches!(step, Step::DeleteDuplicate(_)) { Stage::Delete } else { Stage::Observe };
    Problem::new(stage, ErrorClass::Rejected, describe(error, None))
}
