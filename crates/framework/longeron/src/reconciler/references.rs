//! Fills a parameter `x` in from `xRef` or `xSelector`, by Crossplane's rules.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use longeron_core::{
    Reference,
    plan::Stage,
    wire::{Managed, Meta, keys},
};
use longeron_kube::internal::{
    cluster::{Api, ApiError, Key, Write, resource},
    text::describe,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    context::KindContext,
    error::{StepError, StepResult},
    object::ManagedObject,
};

/// Crossplane's name for it, so that either provider may change what the other resolved.
const MANAGER: &str = "managed.crossplane.io/api-simple-reference-resolver";

/// An `xRef` or an `xSelector`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pointer {
    name: Option<String>,
    namespace: Option<String>,
    match_labels: BTreeMap<String, String>,
    match_controller_ref: bool,
    policy: Policy,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Policy {
    resolve: String,
    resolution: String,
}

/// The `xRef` or `xSelector` to resolve and the suffix of its field, or `None` if the value of `x` is kept.
///
/// Crossplane keeps any value that is set. We replace a value that we `resolved` from another target, or an edit of
/// `xRef` would be silently ignored.
fn pointer(parameters: &Value, field: &str, resolved: Option<&str>) -> Option<(Pointer, &'static str)> {
    let read = |suffix| Some((Pointer::deserialize(parameters.get(format!("{field}{suffix}"))?).ok()?, suffix));
    let always = |pointer: &Option<(Pointer, _)>| pointer.as_ref().is_some_and(|it| it.0.policy.resolve == "Always");
    let (named, selector) = (read("Ref"), read("Selector"));
    let value = parameters.get(field).filter(|value| !value.is_null() && *value != "");
    let is_outdated = resolved.and_then(|it| it.rsplit_once(' ')).zip(value).is_some_and(|((was, from), value)| {
        serde_json::from_str::<Value>(was).is_ok_and(|was| was == *value)
            && named.as_ref().is_some_and(|it| it.0.name.as_deref() != Some(from))
    });
    let is_set = value.is_some() && !is_outdated;
    if always(&selector) {
        selector
    } else if is_set && (selector.is_some() || !always(&named)) {
        None
    } else {
        named.or(selector)
    }
}

/// The annotation that says where a value came from.
fn origin_annotation(reference: &Reference) -> String {
    format!("{}{}", keys::RESOLVED, reference.field)
}

fn pointer_of(object: &Managed, reference: &Reference) -> Option<(Pointer, &'static str)> {
    pointer(&object.spec.for_provider, reference.field, object.meta.annotation(&origin_annotation(reference)))
}

pub(super) fn has_unresolved(context: &KindContext, object: &Managed) -> bool {
    context.connector.references().iter().any(|reference| pointer_of(object, reference).is_some())
}

pub(super) async fn resolve(context: &KindContext, managed: &mut ManagedObject<'_>) -> StepResult {
    for reference in context.connector.references() {
        let (object, annotation) = (&managed.facts.object, origin_annotation(reference));
        let Some((pointer, suffix)) = pointer_of(object, reference) else { continue };
        let values = follow(context, object, reference, &pointer).await;
        let values = values.with_context(|| format!("spec.forProvider.{}{suffix}", reference.field));
        let values = values.map_err(|error| StepError::new(Stage::Resolve, describe(&error, [])))?;
        if let Some((values, origin)) = values
            && (!values.is_empty() || object.meta.annotation(&annotation) != Some(&origin))
        {
            let patch = json!({"metadata": {"annotations": {annotation: origin}}, "spec": {"forProvider": values}});
            managed.patch_spec(patch, Write::As(MANAGER)).await?;
        }
    }
    Ok(())
}

/// The parameters that must change, and the annotation that says where the value came from. `None` if there is no
/// value.
async fn follow(
    context: &KindContext,
    object: &Managed,
    reference: &Reference,
    pointer: &Pointer,
) -> Result<Option<(Map<String, Value>, String)>> {
    let (field, kind) = (reference.field, reference.kind);
    let (parameters, ref_field) = (&object.spec.for_provider, format!("{field}Ref"));
    let own = object.meta.namespace.as_deref();
    let api_version = if own.is_some() { reference.namespaced_api } else { reference.cluster_api };
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    let api = context.store.api.sibling(resource(group, version, kind, reference.plural));
    let namespace = own.map(|own| pointer.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(own));

    let current = parameters[&ref_field]["name"].as_str();
    let target = target(&api, namespace, pointer, &object.meta, current).await;
    let target = target.map_err(|error| unreadable(error, &format!("{}.{group}", reference.plural), field))?;
    let found = target.as_ref().and_then(|target| Some((target, target.annotation(keys::EXTERNAL_NAME)?)));
    let Some((meta, name)) = found else {
        ensure!(pointer.policy.resolution == "Optional", absence(kind, pointer, target.as_ref()));
        return Ok(None);
    };
    let value = match name.parse::<i64>() {
        _ if !reference.integer => json!(name),
        Ok(number) => json!(number),
        Err(_) => bail!("the external name of {kind} {} is {name:?}, not a number yet", meta.name),
    };
    let (mut values, origin) = (Map::new(), format!("{value} {}", meta.name));
    if parameters[field] != value {
        values.insert(field.into(), value);
    }
    if current != Some(&meta.name) {
        values.insert(ref_field, json!({"name": meta.name, "namespace": namespace}));
    }
    Ok(Some((values, origin)))
}

async fn target(
    api: &Api,
    namespace: Option<&str>,
    pointer: &Pointer,
    from: &Meta,
    current: Option<&str>,
) -> Result<Option<Meta>, ApiError> {
    if let Some(name) = &pointer.name {
        return Ok(api.get(&Key::new(namespace, name)).await?.map(|object| object.meta));
    }
    let selector: Vec<_> = pointer.match_labels.iter().map(|(label, value)| format!("{label}={value}")).collect();
    let candidates = api.list(namespace, &selector.join(",")).await?.into_iter().map(|object| object.meta);
    let controller = |meta: &Meta| meta.controller().map(|owner| owner.uid.clone());
    let matches = candidates.filter(|meta| {
        // Checked again, since a value could have been read as selector syntax.
        pointer.match_labels.iter().all(|(label, value)| meta.labels.get(label) == Some(value))
            && (!pointer.match_controller_ref || (controller(from).is_some() && controller(meta) == controller(from)))
    });
    // The current target is kept for as long as it matches.
    Ok(matches.min_by_key(|meta| (Some(meta.name.as_str()) != current, meta.name.clone())))
}

fn absence(kind: &str, pointer: &Pointer, target: Option<&Meta>) -> String {
    match (target, &pointer.name) {
        (Some(target), _) => format!("{kind} {} has no external name yet", target.name),
        (None, Some(name)) => format!("{kind} {name} does not exist"),
        (None, None) => format!("no {kind} matches"),
    }
}

fn unreadable(error: ApiError, resource: &str, field: &str) -> anyhow::Error {
    let instead = format!("or set spec.forProvider.{field} instead");
    match error.code {
        Some(404) => anyhow!("the CRD {resource} is not installed: install the provider that serves it, {instead}"),
        Some(403) => anyhow!(
            "this provider may not read {resource}: install the provider that serves that CRD and bind a ClusterRole \
             with get and list on it to this provider's ServiceAccount, {instead}"
        ),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_wins_then_the_ref_then_the_selector_unless_a_policy_says_always() {
        let (plain, always) = (json!({"name": "a"}), json!({"name": "a", "policy": {"resolve": "Always"}}));
        for (parameters, followed) in [
            (json!({}), None),
            (json!({"x": 1, "xRef": plain}), None),
            (json!({"x": "", "xRef": plain}), Some("Ref")),
            (json!({"xRef": plain, "xSelector": {}}), Some("Ref")),
            (json!({"xSelector": {}}), Some("Selector")),
            (json!({"x": 1, "xRef": always}), Some("Ref")),
            (json!({"x": 1, "xRef": always, "xSelector": {}}), None),
            (json!({"x": 1, "xRef": plain, "xSelector": {"policy": {"resolve": "Always"}}}), Some("Selector")),
        ] {
            assert_eq!(pointer(&parameters, "x", None).map(|(_, suffix)| suffix), followed, "{parameters}");
        }
    }

    #[test]
    fn an_edited_ref_is_followed_only_if_the_value_is_the_one_resolved() {
        let parameters = json!({"x": 1, "xRef": {"name": "b"}});
        let followed =
            ["1 a", "1 b", "2 a", "junk"].map(|resolved| pointer(&parameters, "x", Some(resolved)).is_some());
        assert_eq!(followed, [true, false, false, false]);
    }
}
