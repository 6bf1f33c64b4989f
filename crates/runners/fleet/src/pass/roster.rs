//! Starts members, keeps them up, and sees them off.
//!
//! Each step is recorded in the member before the next relies on it, so that any later pass can go on from there.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_core::{Time, wire::OwnerRef};
use longeron_kube::internal::cluster::{Object, is_stale};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::revision::Pattern;
use crate::{
    Data, Fleet, Pool,
    children::{first, let_go},
    controller::span,
    evidence::{Deletable, Owned, Released},
    keys,
    member::{Member, Origin, first_uid_of},
    memory::Knowledge,
};

const TRIES_TO_FORGET: u32 = 5;

/// Acts on members, several at once.
pub(super) struct Roster<'a> {
    pub(super) fleet: &'a Fleet<'a>,
    pub(super) pool: &'a dyn Pool,
    pub(super) knowledge: Mutex<&'a mut Knowledge>,
}

impl Roster<'_> {
    pub(super) async fn start(&self, pattern: Pattern<'_>, name: &str) -> Result<()> {
        let mut body = first(&self.secret_metadata(pattern.origin()), &[], true);
        body["metadata"]["annotations"][keys::MADE_FROM] = json!(pattern.origin().to_string());
        let secret = self.fleet.fleets.secrets.create(&self.fleet.beside(name), body).await?;
        let member = Member::new(self.fleet.first_uid(), Owned::by(&self.fleet.lineage, secret), None);
        let member = member.context("something took the fleet's labels off a new Secret")?;
        self.bring_up(pattern, &member).await
    }

    /// Takes a member that has no pod the rest of the way.
    pub(super) async fn bring_up(&self, pattern: Pattern<'_>, member: &Member) -> Result<()> {
        let (fleets, Some(secret)) = (self.fleet.fleets, &member.secret) else { return Ok(()) };
        if member.data().is_empty() {
            let Some(data) = self.pool.enroll(&member.seat).await? else {
                // The answer to that registration was lost, and it cannot be asked for again.
                return fleets.secrets.delete(&Deletable::record(secret)).await.map(drop);
            };
            let data = encoded(&pattern.data(self.fleet, &member.name, data));
            let annotations = json!({keys::SECRET_UID: first_uid_of(secret)});
            let patch = json!({"metadata": {"annotations": annotations}, "data": data});
            if let Err(error) = fleets.secrets.patch(secret, patch).await {
                // If the Secret has gone meanwhile, nothing else would ever know of this registration.
                if fleets
                    .secrets
                    .store
                    .refresh(&secret.key())
                    .await?
                    .is_none_or(|it| it.meta.uid != secret.meta.uid || it.meta.is_deleting())
                {
                    self.pool.release(self.fleet, &member.seat).await?;
                }
                return Err(error);
            }
        }
        let mut body = first(&self.pod_metadata(member, secret), &self.pod_owners(secret), false);
        body["spec"] = pattern.pod_spec(self.fleet, &member.name);
        fleets.pods.create(&secret.key(), body).await?;
        // It may be gone again before any pass sees it.
        self.knowledge.lock().note(member).had_pod = true;
        Ok(())
    }

    /// Brings labels, annotations and owner references up to date.
    pub(super) async fn keep_up(&self, member: &Member) -> Result<()> {
        let (fleets, Some(secret)) = (self.fleet.fleets, member.secret.as_deref()) else { return Ok(()) };
        let patch = json!({"metadata": {"annotations": {keys::SECRET_UID: secret.meta.uid}}});
        let annotated = match secret.meta.annotation(keys::SECRET_UID) {
            Some(_) => None,
            None => Some(fleets.secrets.patch(secret, patch).await?),
        };
        fleets.secrets.keep(annotated.as_deref().unwrap_or(secret), &self.secret_metadata(&member.origin), &[]).await?;
        match &member.pod {
            Some(pod) => fleets.pods.keep(pod, &self.pod_metadata(member, secret), &self.pod_owners(secret)).await,
            None => Ok(()),
        }
    }

    /// The agent reloads its config once the kubelet has updated the file. The pod's new label prompts that.
    pub(super) async fn rekey(&self, member: &Member) -> Result<()> {
        let Some((secret, keys)) = member.secret.as_ref().zip(self.pool.keys()) else { return Ok(()) };
        let origin = Origin { credential: Origin::of(&keys).credential, ..member.origin.clone() };
        let (data, annotations) =
            (encoded(&self.pool.rekey(member.data())?), json!({keys::MADE_FROM: origin.to_string()}));
        self.fleet
            .fleets
            .secrets
            .patch(secret, json!({"metadata": {"annotations": annotations}, "data": data}))
            .await
            .map(drop)
    }

    /// Takes a retired member as far out as it can go for now. Returns when to ask again, if it was refused.
    pub(super) async fn see_off(&self, member: &Member) -> Result<Option<Time>> {
        let fleets = self.fleet.fleets;
        let secret = match &member.secret {
            Some(secret) => fleets.secrets.delete(&Deletable::record(secret)).await?,
            None => None,
        };
        let released = match self.release(member).await? {
            Ok(released) => released,
            Err(again_at) => return Ok(Some(again_at)),
        };
        if let Some(pod) = &member.pod
            && fleets.pods.delete(&Deletable::pod(pod, released)).await?.is_some()
        {
            return Ok(None);
        }
        for seat in member.seats() {
            if let Err(error) = self.pool.forget(seat, &member.data()).await {
                let mut knowledge = self.knowledge.lock();
                knowledge.note(member).failures_to_forget += 1;
                if knowledge.note(member).failures_to_forget < TRIES_TO_FORGET {
                    return Err(error);
                }
            }
        }
        match secret {
            Some(secret) => let_go(&fleets.secrets.store, &secret, keys::FINALIZER).await.map(|()| None),
            None => Ok(None),
        }
    }

    /// Like [`see_off`](Self::see_off), but its Secret stays.
    pub(super) async fn shelve(&self, member: &Member) -> Result<Option<Time>> {
        let fleets = self.fleet.fleets;
        if let Some(secret) = member.secret.as_ref().filter(|_| !member.is_shelved()) {
            fleets.secrets.patch(secret, json!({"metadata": {"annotations": {keys::SHELVED: "true"}}})).await?;
        }
        let released = self.release(member).await?;
        if let Some((pod, released)) = member.pod.as_ref().zip(released.ok()) {
            fleets.pods.delete(&Deletable::pod(pod, released)).await?;
        }
        Ok(released.err())
    }

    /// Asks the CI server to let the member go. If it refuses, the inner error is when to ask again.
    async fn release(&self, member: &Member) -> Result<Result<Released, Time>> {
        let backoff = span(self.fleet.fleets.shared.settings.pod_backoff);
        // The end of a job is nearly always heard of, so asking again is only a safety net.
        let pause = if member.pod.is_some() && !member.life.has_ended() { backoff * 6 } else { backoff };
        let (released, refused_at) = {
            let mut knowledge = self.knowledge.lock();
            (knowledge.note(member).released, knowledge.note(member).refused_at)
        };
        // Notes are kept by the Secret's seat, and say nothing of another.
        match (released.filter(|_| member.other_seat.is_none()), refused_at.map(|at| at + pause)) {
            (Some(released), _) => return Ok(Ok(released)),
            (_, Some(again_at)) if self.fleet.now() < again_at => return Ok(Err(again_at)),
            _ => {}
        }
        let mut answers = Vec::new();
        for seat in member.seats() {
            answers.push(self.pool.release(self.fleet, seat).await?);
        }
        let (released, now, mut knowledge) = (Released::by(&answers), self.fleet.now(), self.knowledge.lock());
        let note = knowledge.note(member);
        (note.released, note.refused_at) = (released, released.is_none().then_some(now));
        Ok(released.ok_or(now + pause))
    }

    fn pod_owners(&self, secret: &Object) -> [OwnerRef; 2] {
        let (name, uid) = (secret.meta.name.clone(), secret.meta.uid.clone());
        let secret = OwnerRef { api_version: "v1".into(), kind: "Secret".into(), name, uid, ..OwnerRef::default() };
        [self.fleet.as_owner(), secret]
    }

    fn secret_metadata(&self, origin: &Origin) -> Value {
        self.fleet.metadata_for([[(keys::REVISION.into(), origin.revision())].into(), BTreeMap::new()])
    }

    fn pod_metadata(&self, member: &Member, secret: &Object) -> Value {
        let given = self.fleet.spec.template.as_ref().and_then(|it| it.metadata.clone()).unwrap_or_default();
        let (mut labels, mut annotations) = (given.labels.unwrap_or_default(), given.annotations.unwrap_or_default());
        labels.insert(keys::REVISION.into(), member.origin.revision());
        annotations.insert(keys::SECRET_UID.into(), first_uid_of(secret).into());
        self.fleet.metadata_for([labels, annotations])
    }
}

fn encoded(data: &Data) -> Value {
    data.iter().map(|(key, value)| (key.clone(), Value::from(BASE64_STANDARD.encode(value)))).collect()
}

/// The error most worth showing: any other before a mere conflict.
pub(super) fn worst<T>(results: Vec<Result<T>>) -> Option<anyhow::Error> {
    results.into_iter().filter_map(Result::err).min_by_key(is_stale)
}
