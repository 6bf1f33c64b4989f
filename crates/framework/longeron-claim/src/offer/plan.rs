//! Decides what an offer amounts to, from the CRDs and the XRD around it.

use anyhow::{Context, Result};
use claims_api_types::ClaimOfferSpec;
use kube::core::ApiResource;
use longeron_core::wire::{Condition, Meta};
use longeron_kube::internal::cluster::{Object, merge, resource};
use serde_json::{Value, json};

use super::derive::{self, Source};
use crate::{
    claim::{Duty, Shape},
    keys, status,
};

/// What was read for one offer.
pub(super) struct Facts<'a> {
    pub(super) offer: &'a Meta,
    pub(super) spec: &'a ClaimOfferSpec,
    pub(super) claim_crd: Option<Object>,
    /// Another live offer that the claim's CRD names.
    pub(super) rival: Option<String>,
    pub(super) composite_crd: Option<Object>,
    /// The spec of the XRD that defines the composite, or null.
    pub(super) xrd: Value,
}

/// What is to be done for an offer.
pub(super) struct Plan {
    /// What is done for its claims, if there can be any.
    pub(super) shape: Option<Shape>,
    /// What the claim's CRD should be, if that is ours to say and can be known.
    pub(super) crd: Option<Value>,
    /// Whether the claim's CRD exists and is ours to delete.
    pub(super) owns_crd: bool,
    /// Why nothing is bound.
    pub(super) obstacle: Option<Condition>,
}

pub(super) fn unready(reason: &str, message: impl Into<String>) -> Condition {
    Condition::new("Ready", false, reason).because(message)
}

pub(super) fn claim_kind(spec: &ClaimOfferSpec) -> ApiResource {
    let (group, version) = spec.composite_ref.api_version.split_once('/').unwrap_or_default();
    resource(group, version, &spec.claim_names.kind, &spec.claim_names.plural)
}

pub(super) fn crd_name(kind: &ApiResource) -> String {
    format!("{}.{}", kind.plural, kind.group)
}

/// The name of the composite's CRD, if the claim's was made for a composite of this kind.
pub(super) fn offered(claim_crd: Option<&Object>) -> Option<&str> {
    claim_crd?.meta.annotation(keys::OFFERED)
}

pub(super) fn plan(facts: &Facts) -> Result<Plan> {
    let (spec, claim_crd) = (facts.spec, facts.claim_crd.as_ref());
    let composite = facts.composite_crd.as_ref().map_or(Ok(Value::Null), spec_of)?;
    let claim = claim_kind(spec);
    let served = || composite["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true);
    let version = served().find(|it| it["name"] == claim.version);
    // XRs can be found and deleted through any version.
    let reachable = version.or(served().next()).and_then(|it| it["name"].as_str()).unwrap_or(&claim.version);
    let plural = composite["names"]["plural"].as_str().or_else(|| offered(claim_crd)?.split('.').next());
    // Until their CRD has moved to the offer's version, claims are reached through the one that it has.
    let stored = claim_crd.map(spec_of).transpose()?.as_ref().and_then(storage_version);
    let shape = |duty| {
        Some(Shape {
            composite: resource(&claim.group, reachable, &spec.composite_ref.kind, plural?),
            claim: resource(&claim.group, stored.as_ref().unwrap_or(&claim.version), &claim.kind, &claim.plural),
            duty,
            schema: version.map_or(Value::Null, |it| derive::part(&it["schema"]["openAPIV3Schema"], "spec")),
            enforced: facts.xrd["enforcedCompositionRef"].is_object(),
            secret_namespace: spec.write_connection_secrets_to_namespace.clone(),
        })
    };
    let stopped = |obstacle, shape, owns_crd| Ok(Plan { shape, crd: None, owns_crd, obstacle: Some(obstacle) });

    let is_served = claim_crd.map_or(Ok(false), |crd| has_kind(crd, &claim.kind))?;
    let taken = claim_crd.and_then(|crd| why_taken(facts, crd, is_served));
    let owns_crd = claim_crd.is_some() && taken.is_none();
    if let Some(why) = why_aside(facts, owns_crd) {
        // Claims that we bound earlier still hold our finalizer.
        let had_claims = is_served && facts.offer.has_finalizer(keys::OFFER_FINALIZER);
        return stopped(unready("OfferedByCrossplane", why), shape(Duty::StandAside).filter(|_| had_claims), false);
    }
    if let Some(why) = taken {
        return stopped(unready("NameTaken", why), None, false);
    }
    let kind = &spec.composite_ref.kind;
    let (reason, why) = match version {
        _ if composite.is_null() => ("CompositeNotFound", format!("no CRD serves {kind} in {}", claim.api_version)),
        _ if composite["scope"] != "Cluster" => {
            ("InvalidComposite", format!("{kind} is namespaced, so it needs no claim: offer a cluster-scoped kind"))
        }
        None => ("InvalidComposite", format!("the CRD of {kind} does not serve the version {}", claim.version)),
        // Claims are not converted, so the new schema would prune fields that the composite's webhook renames.
        Some(_) if composite["conversion"]["strategy"] == "Webhook" && stored.iter().any(|it| *it != claim.version) => {
            let stored = stored.as_deref().unwrap_or_default();
            ("InvalidComposite", format!("a webhook converts {kind}, and cannot convert claims: offer {stored} again"))
        }
        Some(version) => {
            let delete_policy = facts.xrd["defaultCompositeDeletePolicy"].as_str();
            let (offer, names) = (facts.offer.name.as_str(), &spec.claim_names);
            let crd = derive::crd(Source { offer, names, composite: (&composite, version), delete_policy })?;
            return Ok(Plan { shape: shape(Duty::Bind), crd: Some(crd), owns_crd, obstacle: None });
        }
    };
    let shape = shape(Duty::Refuse(why.clone())).filter(|_| owns_crd);
    stopped(unready(reason, format!("{why} (spec.compositeRef)")), shape, owns_crd)
}

fn spec_of(crd: &Object) -> Result<Value> {
    crd.spec().with_context(|| format!("the CRD {} does not decode", crd.meta.name))
}

pub(super) fn has_kind(crd: &Object, kind: &str) -> Result<bool> {
    Ok(spec_of(crd)?["names"]["kind"] == kind)
}

fn storage_version(spec: &Value) -> Option<String> {
    let version = spec["versions"].as_array()?.iter().find(|it| it["storage"] == true)?;
    version["name"].as_str().map(Into::into)
}

fn why_aside(facts: &Facts, owns_crd: bool) -> Option<String> {
    let controller = facts.claim_crd.as_ref().and_then(|crd| crd.meta.controller());
    if let Some(xrd) = controller.filter(|owner| owner.kind == "CompositeResourceDefinition") {
        return Some(format!("Crossplane serves this claim for the XRD {}: this offer can be deleted", xrd.name));
    }
    let (theirs, ours) = (&facts.xrd["claimNames"], &facts.spec.claim_names);
    let kind = theirs["kind"].as_str()?;
    // Claims that already exist under another name are still ours to look after.
    (!owns_crd || theirs["plural"] == ours.plural)
        .then(|| format!("the composite's XRD has claimNames, so Crossplane offers it as {kind}: use that claim"))
}

fn why_taken(facts: &Facts, crd: &Object, has_our_kind: bool) -> Option<String> {
    let composite = facts.composite_crd.as_ref().map(|it| it.meta.name.as_str());
    let why = match (offered(Some(crd)), &facts.rival) {
        (None, _) => "was not made by an offer".into(),
        (_, Some(rival)) => format!("belongs to the offer {rival}"),
        (Some(theirs), _) if composite.is_some_and(|ours| ours != theirs) => format!("holds claims for {theirs}"),
        _ if composite.is_none() && crd.meta.annotation(keys::OFFER) != Some(&facts.offer.name) => {
            "was made by another offer".into()
        }
        _ if !has_our_kind => "has another kind".into(),
        _ => return None,
    };
    Some(format!(
        "the CRD {} {why}: delete this offer, and make one with another spec.claimNames.plural",
        crd.meta.name
    ))
}

/// The patch that makes the claim's CRD `wanted`. While an offer is being deleted, it refuses new claims.
pub(super) fn crd_patch(current: &Object, wanted: Option<&Value>, closed: bool) -> Result<Option<Value>> {
    let current = current.content()?;
    let wanted = wanted.unwrap_or(&current);
    let mut offered = wanted["spec"]["versions"][0].clone();
    if let Some(root) = offered.pointer_mut("/schema/openAPIV3Schema").filter(|_| closed) {
        let message = "the ClaimOffer of this kind is being deleted, so it takes no new claims";
        root["x-kubernetes-validations"] =
            json!([{"rule": "oldSelf.hasValue()", "optionalOldSelf": true, "message": message}]);
    }
    // Earlier versions stay, as other names for the offered one: stored claims and their manifests still use them.
    let names = current["spec"]["versions"].as_array().into_iter().flatten().map(|it| &it["name"]);
    let earlier = names.filter(|name| **name != offered["name"]).map(|name| {
        let mut version = offered.clone();
        (version["name"], version["storage"]) = (name.clone(), json!(false));
        version
    });
    let versions: Value = [offered.clone()].into_iter().chain(earlier).collect();
    let mut patch = json!({});
    if versions != current["spec"]["versions"] {
        patch["spec"]["versions"] = versions;
    }
    if let Some(names) = merge::diff(&current["spec"]["names"], &wanted["spec"]["names"]) {
        patch["spec"]["names"] = names;
    }
    let [offer, theirs] = [wanted, &current].map(|crd| &crd["metadata"]["annotations"][keys::OFFER]);
    if offer != theirs {
        patch["metadata"]["annotations"][keys::OFFER] = offer.clone();
    }
    Ok((patch != json!({})).then_some(patch))
}

pub(super) fn is_established(crd: &Object) -> Result<bool> {
    Ok(status::holds(&crd.status()?, "Established"))
}

/// Whether the API server serves the claim's CRD.
pub(super) fn readiness(crd: &Object) -> Result<Condition> {
    Ok(match status::condition(&crd.status()?, "NamesAccepted").filter(|it| it.status == "False") {
        Some(refusal) => unready(
            "NameTaken",
            format!("{}: offer it under other spec.claimNames", refusal.message.unwrap_or_default()),
        ),
        None if is_established(crd)? && !crd.meta.is_deleting() => Condition::new("Ready", true, "Offered"),
        None => unready("Establishing", format!("waiting for the API server to serve {}", crd.meta.name)),
    })
}
