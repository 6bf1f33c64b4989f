//! Finds the mistakes in a provider's declarations that would otherwise first show on a user's object.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_core::{ManagedKind, Reference, Version};
use longeron_kube::internal::flags;
use serde_json::{Value, json};

use super::paths;
use crate::family::{Family, Scope};

/// Checks the names of `K`, and the columns against its `schema`.
pub(super) fn check_kind<K: ManagedKind>(schema: &Value) -> Result<()> {
    let is_camel_case = K::KIND.starts_with(char::is_uppercase) && K::KIND.chars().all(|c| c.is_ascii_alphanumeric());
    ensure!(is_camel_case, "write KIND in CamelCase, such as Bucket");
    ensure!(is_label(K::PLURAL), "write PLURAL in lower case, such as buckets");
    ensure!(K::GROUP.is_none_or(|it| flags::domain(it).is_ok()), "write GROUP in lower case, such as storage");
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    ensure!(
        K::TOKEN.is_none_or(|token| is_key(token.key)),
        "the key of TOKEN may have only letters, digits, -, _ and ."
    );
    for column in K::COLUMNS {
        let path = column
            .path
            .strip_prefix('.')
            .with_context(|| format!("begin the path of the column {} with a dot", column.name))?;
        // The rest of a JSONPath, such as a filter, is the API server's to check.
        let plain = path.split(['[', '\\']).next().unwrap_or_default();
        let ends = plain.match_indices('.').map(|(end, _)| end);
        let is_open =
            ends.filter_map(|end| paths::find(schema, &plain[..end]).ok()).any(|it| it.get("properties").is_none());
        if !plain.starts_with("metadata.") && !is_open {
            paths::find(schema, plain).with_context(|| format!("the column {} shows nothing", column.name))?;
        }
    }
    Ok(())
}

fn is_label(text: &str) -> bool {
    !text.contains('.') && text.starts_with(|c: char| c.is_ascii_lowercase()) && flags::domain(text).is_ok()
}

/// Serves `others` beside the one version that `crd` has.
pub(super) fn with_versions(mut crd: CustomResourceDefinition, others: &[Version]) -> Result<CustomResourceDefinition> {
    let (kind, versions) = (&crd.spec.names.kind, &mut crd.spec.versions);
    ensure!(
        others.iter().filter(|it| it.is_stored).count() <= 1,
        "{kind} has several stored versions: keep one .stored()"
    );
    for other in others {
        ensure!(
            versions.iter().all(|it| it.name != other.name),
            "{kind} has the version {} twice: remove one",
            other.name
        );
        let mut version = versions[0].clone();
        (version.name, version.storage) = (other.name.into(), other.is_stored);
        version.deprecated = other.is_deprecated.then_some(true);
        versions[0].storage &= !other.is_stored;
        versions.push(version);
    }
    ensure!(
        versions.iter().all(|it| is_label(&it.name)),
        "write the versions of {kind} in lower case, such as v1alpha1"
    );
    Ok(crd)
}

/// Checks that no kind is served twice.
pub(crate) fn check_distinct(crds: &[CustomResourceDefinition]) -> Result<()> {
    let mut seen = HashSet::new();
    for spec in crds.iter().map(|crd| &crd.spec) {
        let is_new = [&spec.names.kind, &spec.names.plural].iter().all(|name| seen.insert((&spec.group, *name)));
        ensure!(is_new, "{} is served twice in {}: rename one, or give it a GROUP", spec.names.kind, spec.group);
    }
    Ok(())
}

/// Checks a reference that is given by type against the CRDs that the provider serves.
pub(crate) fn check_target(reference: &Reference, family: &Family, crds: &[CustomResourceDefinition]) -> Result<()> {
    let Some(target) = family.target(reference, Scope::Cluster) else { return Ok(()) };
    let Some(crd) = crds.iter().find(|crd| crd.spec.group == target.group && crd.spec.names.kind == target.kind) else {
        ensure!(
            !reference.cluster_api.is_empty(),
            "the provider does not serve {}: pass its connector to serve",
            target.kind
        );
        return Ok(());
    };
    let Some(path) = reference.status_field else { return Ok(()) };
    let schema = json!(crd.spec.versions.first().map(|version| &version.schema));
    let state = paths::find(&schema["openAPIV3Schema"], "status.atProvider")?;
    let type_ =
        &paths::find(state, path).with_context(|| format!("the state of {} lacks the field", target.kind))?["type"];
    if paths::passes_list(state, path) || (type_ != "string" && type_ != "integer") {
        bail!("{path} in the state of {} is not one text or integer: take the value from another field", target.kind);
    }
    Ok(())
}
