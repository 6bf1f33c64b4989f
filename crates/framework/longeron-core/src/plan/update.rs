//! Brings an existing external resource, its token and its connection Secret into line with the spec.

use std::ops::ControlFlow::{Break, Continue};

use serde_json::{Map, Value};

use super::{
    access,
    evidence::OwnedResource,
    facts::Facts,
    irreplaceable,
    observation::Present,
    operation,
    phase::{Phase, once, patch_metadata, read_secret_live, refuse, set_record},
    problem::Stage,
    step::{MetadataPatch, RotationReason, SecretWrite, Step},
    successor,
    token::{Token, published},
    verb::Verb,
};
use crate::{
    ErrorClass, Time,
    time::after,
    wire::{Record, keys, seconds},
};

pub(super) fn update(facts: &Facts, present: &Present, now: Time) -> Phase {
    let Some(name) = facts.name() else { return Continue(()) };
    if let Some(why) = facts.refusal_reason(name) {
        if facts.import_refusal(name, present).is_some() {
            return refuse(Stage::Authorize, ErrorClass::Rejected, why);
        }
        if !facts.has_verified(name) && facts.other_owner(name, Some(present)).is_some() {
            patch_metadata(facts, MetadataPatch::default().set(keys::REFUSED, facts.refusal_annotation()))?;
            set_record(facts, Record { refused: Some(name.into()), ..facts.record.clone() })?;
        }
        return refuse(Stage::Observe, ErrorClass::Rejected, format!("cannot import {}: {why}", keys::EXTERNAL_NAME));
    }
    // Add the finalizer before changing anything in the external system.
    if !facts.object.has_finalizer() {
        annotate(facts, name, present, now)?;
    }
    // This comes first, so that a refused successor does not prolong the life of an earlier token.
    successor::revoke(facts, now)?;
    if facts.foreign_secret().is_none() {
        rotate_token(facts, name, present, now)?;
        irreplaceable::mark_before_publishing(facts, present)?;
        publish(facts, present, now)?;
    }
    annotate(facts, name, present, now)?;
    if !facts.is_usage_tracked {
        once(facts, Step::TrackUsage)?;
    }
    if present.marker.is_some() && (facts.allowed().create || facts.allowed().update) {
        once(facts, Step::RemoveMarker)?;
    }
    access::check_update(facts, present)?;
    late_initialize(facts, present)?;
    correct_drift(facts, name, present, now)?;
    if let Some(why) = &present.obstacle {
        return refuse(Stage::Update, ErrorClass::Rejected, why);
    }
    report_conflicts(facts, name)
}

fn rotate_token(facts: &Facts, name: &str, present: &Present, now: Time) -> Phase {
    let Some(why) = facts.rotation_reason(now) else { return Continue(()) };
    read_secret_live(facts)?;
    let allowed = facts.allowed().update || (why == RotationReason::NeverPublished && facts.allowed().create);
    if !allowed || facts.has_tried(Verb::RotateToken) {
        return Continue(());
    }
    match OwnedResource::prove(facts, name, present) {
        Ok(ours) if facts.has_successors() => successor::create(facts, &ours, present, why, now),
        Ok(ours) => {
            withdraw_applied_sources(facts, name)?;
            Break(Step::RotateToken(ours, why))
        }
        Err(why) => refuse(Stage::Rotate, ErrorClass::Rejected, why),
    }
}

fn publish(facts: &Facts, present: &Present, now: Time) -> Phase {
    if !facts.wants_secret() || (facts.awaits_secret_until().is_some() && facts.former_secrets.is_empty()) {
        return Continue(());
    }
    let owned = facts.should_own_secret(present);
    let mut write = SecretWrite { data: present.details.clone(), token_info: None, owned };
    if let Token::Published { token_info, moved_from, .. } = facts.token(now) {
        write.token_info = Some(token_info);
        if let Some(former) = moved_from {
            write.data = write.data.merged(&former.data);
        }
    }
    let is_current = facts.secret.as_ref().is_some_and(|secret| {
        let is_described = write.token_info.is_none() || write.token_info == secret.token_info;
        secret.claimed && secret.owned == write.owned && is_described && secret.data.contains(&write.data)
    });
    // An update can change the details, so each observation gets its own write.
    let is_tried = facts.has_tried_since_observing(Verb::Publish) || facts.has_failed(Stage::Publish).is_some();
    if is_current || is_tried { Continue(()) } else { Break(Step::Publish(write)) }
}

/// Keeps the same facts in the annotations and in status, so that either can be rebuilt from the other.
fn annotate(facts: &Facts, name: &str, present: &Present, now: Time) -> Phase {
    let (replaced, named_by_user) =
        (facts.replaced_annotation(name, now), facts.has_created(name) && facts.is_named_by_user(name));
    let mut change = MetadataPatch::add_finalizer()
        .set(keys::REPLACED, replaced.clone())
        .set(keys::NAMED_BY_USER, named_by_user.then(|| name.to_owned()))
        .set(keys::SERVER, facts.server.clone())
        .set(keys::SEAL, facts.record.seal.clone())
        .set(keys::REFUSED, facts.refusal_annotation())
        .set(keys::OBJECT_UID, facts.uid_annotation(now));
    if facts.has_verified(name) {
        change = change.set(keys::SEALED_FOR, None);
    }
    if let Some(imported) = facts.import_annotation(name) {
        change = change.set(keys::IMPORTED, imported);
    }
    change = facts.with_irreplaceable(change, present);
    if facts.has_created(name) {
        change = change.set(keys::CREATED, name.to_owned());
    }
    // `kubectl replace` drops this time. A restored object needs it to tell its resource from a later one with that ID.
    let lacks_time =
        facts.object.meta.time(keys::CREATE_SUCCEEDED).is_none() && facts.object.pending_create().is_none();
    if let Some(at) = facts.record.created_at.filter(|_| lacks_time) {
        change = change.set(keys::CREATE_SUCCEEDED, seconds(at));
    }
    let mut issued_at = facts.last_published(name);
    let mut has_unconfirmed_reset =
        facts.record.reset_unanswered_at.is_some_and(|at| now < after(at, facts.timeouts.window));
    // An observe-only object does not record the token as published, or it would later replace a token that is not its
    // own.
    if let Token::Published { token_info, .. } = facts.token(now)
        && (facts.allowed().manages() || issued_at.is_some())
    {
        issued_at = Some(token_info.issued_at);
        change = facts.with_token(change, &token_info);
        has_unconfirmed_reset |= facts.unconfirmed_reset_until(&token_info).is_some() && facts.cannot_verify_token();
    } else if let Some(at) = issued_at {
        change = change.set(keys::TOKEN_PUBLISHED, published(at, name));
    }
    patch_metadata(facts, change)?;
    let token_issued_at = issued_at.filter(|_| facts.has_verified(name));
    let reset_unanswered_at = facts.record.reset_unanswered_at.filter(|_| has_unconfirmed_reset);
    // An observe-only object records no name.
    let named_by_user = named_by_user && facts.record.name.is_some();
    set_record(facts, Record { token_issued_at, reset_unanswered_at, replaced, named_by_user, ..facts.record.clone() })
}

fn late_initialize(facts: &Facts, present: &Present) -> Phase {
    let defaults = present.defaults.as_ref().filter(|_| facts.allowed().late_initialize);
    match defaults.and_then(|defaults| missing(Some(&facts.object.spec.for_provider), defaults)) {
        Some(values) => once(facts, Step::LateInitialize(values)),
        None => Continue(()),
    }
}

/// The parts of `defaults` for which `given` has no value.
fn missing(given: Option<&Value>, defaults: &Value) -> Option<Value> {
    match (given, defaults) {
        (_, Value::Null) => None,
        (None | Some(Value::Null), _) => Some(defaults.clone()),
        (Some(Value::Object(given)), Value::Object(defaults)) => {
            let gaps: Map<_, _> = defaults
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), missing(given.get(key), value)?)))
                .collect();
            (!gaps.is_empty()).then_some(Value::Object(gaps))
        }
        _ => None,
    }
}

fn correct_drift(facts: &Facts, name: &str, present: &Present, now: Time) -> Phase {
    if let Some(why) = &present.misplaced {
        return refuse(Stage::Update, ErrorClass::Invalid, why);
    }
    if let Some(tag) = facts.sources_tag().filter(|_| present.diff.is_empty() && facts.has_verified(name)) {
        set_record(facts, Record { applied_sources: Some(tag), ..facts.record.clone() })?;
    }
    if !facts.allowed().update {
        return Continue(());
    }
    if let Some(why) = &facts.spec_info.invalid {
        return refuse(Stage::Update, ErrorClass::Invalid, why);
    }
    if facts.is_immutable_token() {
        return report_immutable_drift(facts, present, now);
    }
    operation::await_update(facts)?;
    // A value that could not be filled in would be taken for one that the user left out.
    let lacks_values = [Stage::Resolve, Stage::Read].into_iter().any(|stage| facts.has_failed(stage).is_some());
    if present.diff.is_empty()
        || facts.has_tried(Verb::Update)
        || lacks_values
        || facts.has_failed(Stage::Update).is_some()
    {
        return Continue(());
    }
    withdraw_applied_sources(facts, name)?;
    match OwnedResource::prove(facts, name, present) {
        Ok(ours) => Break(Step::Update(ours)),
        Err(why) => refuse(Stage::Update, ErrorClass::Rejected, why),
    }
}

/// A token that this provider issued gets a successor. Others may be using any other, so its user must ask.
fn report_immutable_drift(facts: &Facts, present: &Present, now: Time) -> Phase {
    let needs_request = match facts.token(now) {
        Token::Published { token_info, .. } => token_info.attempt.is_none(),
        token => matches!(token, Token::Imported | Token::NoSecretRef),
    };
    if present.diff.is_empty() || !needs_request {
        return Continue(());
    }
    let why = format!(
        "the token cannot be edited ({}): change the spec to match it or, to replace it, set \
         spec.writeConnectionSecretToRef and the annotation {}",
        present.diff,
        keys::ROTATE_REQUESTED
    );
    refuse(Stage::Update, ErrorClass::Invalid, why)
}

/// Comes before a write that may replace what the sources once gave. If the spec later goes back to those, the old digest
/// must not vouch for the server's value.
fn withdraw_applied_sources(facts: &Facts, name: &str) -> Phase {
    if !facts.has_applied_sources(name) && facts.object.status.external.applied_sources.is_some() {
        set_record(facts, Record { applied_sources: None, ..facts.record.clone() })?;
        once(facts, Step::SaveRecord)?;
    }
    Continue(())
}

/// Reports a Secret that belongs to something else, or a refused import. Neither stops the update before it.
fn report_conflicts(facts: &Facts, name: &str) -> Phase {
    if let Some(why) = facts.foreign_secret() {
        return refuse(Stage::Publish, ErrorClass::Rejected, why);
    }
    match facts.object.external_name().filter(|asked| *asked != name).and_then(|asked| facts.refusal_reason(asked)) {
        Some(why) => {
            let key = keys::EXTERNAL_NAME;
            let message = format!("cannot import {key}: {why}. This object still manages {name}: set it back to that");
            refuse(Stage::Observe, ErrorClass::Invalid, message)
        }
        None => Continue(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::missing;

    #[test]
    fn late_initialisation_fills_gaps_and_overwrites_nothing() {
        let given = json!({"size": 0, "tags": [], "disk": {"kind": "ssd"}});
        let defaults = json!({"size": 5, "tags": ["a"], "disk": {"kind": "hdd", "iops": 9}, "zone": "z", "none": null});
        assert_eq!(missing(Some(&given), &defaults), Some(json!({"disk": {"iops": 9}, "zone": "z"})));
        assert_eq!(missing(Some(&defaults), &defaults), None);
    }
}
