//! Decides what to do for an offer, from the claim's CRD and the composite's CRD and XRD.

use anyhow::{Context, Result};
use claims_api_types::ClaimOfferSpec;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition as Crd, CustomResourceDefinitionNames as Names, CustomResourceDefinitionSpec as CrdSpec,
    CustomResourceDefinitionVersion as Version, ValidationRule,
};
use kube::core::ApiResource;
use longeron_core::wire::{Condition, Meta};
use longeron_kube::internal::cluster::{Object, merge, resource};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::derive;
use crate::{
    claim::{Config, Mode},
    keys, status,
};

/// The fields of a CompositeResourceDefinition's spec that concern claims.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Xrd {
    claim_names: Option<Names>,
    default_composite_delete_policy: Option<String>,
    enforced_composition_ref: Option<IgnoredAny>,
}

/// What was read for one offer.
pub(super) struct Observation<'a> {
    pub(super) offer: &'a Meta,
    pub(super) spec: &'a ClaimOfferSpec,
    pub(super) claim_crd: Option<Object>,
    /// Another live offer that the claim's CRD names.
    pub(super) other_offer: Option<String>,
    pub(super) composite_crd: Option<Object>,
    /// The XRD that defines the composite. It is empty if there is none.
    pub(super) xrd: Xrd,
}

/// What is to be done for an offer.
pub(super) struct Plan {
    /// How its claims are reconciled, if there can be any.
    pub(super) config: Option<Config>,
    /// What the claim's CRD should be, if the offer manages it and the composite can be offered.
    pub(super) crd: Option<Crd>,
    /// Whether the claim's CRD exists and is ours to delete.
    pub(super) owns_crd: bool,
    /// Why nothing is bound.
    pub(super) not_ready: Option<Condition>,
}

pub(super) fn unready(reason: &str, message: impl Into<String>) -> Condition {
    Condition::new("Ready", false, reason).because(message)
}

fn claim_kind(spec: &ClaimOfferSpec) -> ApiResource {
    let (group, version) = spec.composite_ref.api_version.split_once('/').unwrap_or_default();
    resource(group, version, &spec.claim_names.kind, &spec.claim_names.plural)
}

pub(super) fn crd_name(spec: &ClaimOfferSpec) -> String {
    format!("{}.{}", spec.claim_names.plural, claim_kind(spec).group)
}

/// The name of the composite's CRD, if the claim's was made for a composite of this kind.
pub(super) fn offered(claim_crd: Option<&Object>) -> Option<&str> {
    claim_crd?.meta.annotation(keys::OFFERED)
}

pub(super) fn plan(observed: &Observation) -> Result<Plan> {
    let (spec, claim_crd, claim) = (observed.spec, observed.claim_crd.as_ref(), claim_kind(observed.spec));
    let kind = &spec.composite_ref.kind;
    let composite = observed.composite_crd.as_ref().map(spec_of).transpose()?;
    let served = || composite.iter().flat_map(|it| &it.versions).filter(|it| it.served);
    let version = served().find(|it| it.name == claim.version);
    // XRs can be found and deleted through any version.
    let reachable = version.or(served().next()).map_or(&claim.version, |it| &it.name);
    let plural = composite.as_ref().map(|it| &*it.names.plural).or_else(|| offered(claim_crd)?.split('.').next());
    // Until their CRD has moved to the offer's version, claims are reached through its storage version.
    let current = claim_crd.map(spec_of).transpose()?;
    let stored = current.iter().flat_map(|it| &it.versions).find(|it| it.storage).map_or(&claim.version, |it| &it.name);
    let config = |mode| {
        Some(Config {
            composite: resource(&claim.group, reachable, kind, plural?),
            claim: resource(&claim.group, stored, &claim.kind, &claim.plural),
            mode,
            schema: version.map_or(Value::Null, |it| derive::part(&derive::root_schema(it), "spec")),
            enforced: observed.xrd.enforced_composition_ref.is_some(),
            secret_namespace: spec.write_connection_secrets_to_namespace.clone(),
        })
    };
    let stopped = |why, config, owns_crd| Ok(Plan { config, crd: None, owns_crd, not_ready: Some(why) });

    let is_served = current.as_ref().is_some_and(|it| it.names.kind == claim.kind);
    let taken = claim_crd.and_then(|crd| why_taken(observed, crd, is_served));
    let owns_crd = claim_crd.is_some() && taken.is_none();
    if let Some(why) = why_deferred(observed, owns_crd) {
        // Claims that we bound earlier still have our finalizer.
        let had_claims = is_served && observed.offer.has_finalizer(keys::OFFER_FINALIZER);
        let config = config(Mode::DeferToCrossplane).filter(|_| had_claims);
        return stopped(unready("OfferedByCrossplane", why), config, false);
    }
    if let Some(why) = taken {
        return stopped(unready("NameTaken", why), None, false);
    }
    let has_webhook = |crd: &CrdSpec| crd.conversion.as_ref().is_some_and(|it| it.strategy == "Webhook");
    let (reason, why) = match (&composite, version) {
        (None, _) => ("CompositeNotFound", format!("no CRD serves {kind} in {}", claim.api_version)),
        (Some(crd), _) if crd.scope != "Cluster" => {
            ("InvalidComposite", format!("{kind} is namespaced, so it needs no claim: offer a cluster-scoped kind"))
        }
        (_, None) => ("InvalidComposite", format!("the CRD of {kind} does not serve the version {}", claim.version)),
        // Claims are not converted, so the new schema would prune fields that the composite's webhook renames.
        (Some(crd), _) if has_webhook(crd) && *stored != claim.version => {
            ("InvalidComposite", format!("a webhook converts {kind}, and cannot convert claims: offer {stored} again"))
        }
        (Some(crd), Some(version)) => {
            let delete_policy = observed.xrd.default_composite_delete_policy.as_deref();
            let crd = derive::crd(&observed.offer.name, &spec.claim_names, crd, version, delete_policy)?;
            return Ok(Plan { config: config(Mode::Bind), crd: Some(crd), owns_crd, not_ready: None });
        }
    };
    let config = config(Mode::Refuse(why.clone())).filter(|_| owns_crd);
    stopped(unready(reason, format!("{why} (spec.compositeRef)")), config, owns_crd)
}

pub(super) fn spec_of(crd: &Object) -> Result<CrdSpec> {
    crd.spec().with_context(|| format!("the CRD {} does not decode", crd.meta.name))
}

/// Why the claims are left to Crossplane.
fn why_deferred(observed: &Observation, owns_crd: bool) -> Option<String> {
    let controller = observed.claim_crd.as_ref().and_then(|crd| crd.meta.controller());
    if let Some(xrd) = controller.filter(|owner| owner.kind == "CompositeResourceDefinition") {
        return Some(format!("Crossplane serves this claim for the XRD {}: this offer can be deleted", xrd.name));
    }
    let Names { kind, plural, .. } = observed.xrd.claim_names.as_ref()?;
    // We still reconcile claims that already exist under another name.
    (!owns_crd || *plural == observed.spec.claim_names.plural)
        .then(|| format!("the composite's XRD has claimNames, so Crossplane offers it as {kind}: use that claim"))
}

fn why_taken(observed: &Observation, crd: &Object, has_our_kind: bool) -> Option<String> {
    let composite = observed.composite_crd.as_ref().map(|it| it.meta.name.as_str());
    let why = match (offered(Some(crd)), &observed.other_offer) {
        (None, _) => "was not made by an offer".into(),
        (_, Some(other_offer)) => format!("belongs to the offer {other_offer}"),
        (Some(theirs), _) if composite.is_some_and(|ours| ours != theirs) => format!("holds claims for {theirs}"),
        _ if composite.is_none() && crd.meta.annotation(keys::OFFER) != Some(&observed.offer.name) => {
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
pub(super) fn crd_patch(crd: &Object, wanted: Option<&Crd>, closed: bool) -> Result<Option<Value>> {
    let (current, mut patch) = (spec_of(crd)?, json!({}));
    let spec = wanted.map_or(&current, |it| &it.spec);
    let mut offered = spec.versions.first().context("the CRD has no versions")?.clone();
    if let Some(root) = offered.schema.as_mut().and_then(|it| it.open_api_v3_schema.as_mut()).filter(|_| closed) {
        let message = Some("the ClaimOffer of this kind is being deleted, so it takes no new claims".into());
        let (rule, optional_old_self) = ("oldSelf.hasValue()".into(), Some(true));
        root.x_kubernetes_validations =
            Some(vec![ValidationRule { rule, optional_old_self, message, ..Default::default() }]);
    }
    // Earlier versions stay, as other names for the offered one: stored claims and their manifests still use them.
    let earlier = current.versions.iter().filter(|it| it.name != offered.name);
    let earlier = earlier.map(|it| Version { name: it.name.clone(), storage: false, ..offered.clone() });
    let versions: Vec<_> = [offered.clone()].into_iter().chain(earlier).collect();
    if versions != current.versions {
        patch["spec"]["versions"] = json!(versions);
    }
    if let Some(names) = merge::diff(&current.names, &spec.names) {
        patch["spec"]["names"] = names;
    }
    let offer = wanted.and_then(|it| it.metadata.annotations.as_ref()?.get(keys::OFFER));
    if let Some(offer) = offer.filter(|it| crd.meta.annotation(keys::OFFER) != Some(it)) {
        patch["metadata"]["annotations"][keys::OFFER] = json!(offer);
    }
    Ok((patch != json!({})).then_some(patch))
}

pub(super) fn is_established(crd: &Object) -> Result<bool> {
    Ok(status::is_true(&crd.status()?, "Established"))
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

#[cfg(test)]
mod tests;
