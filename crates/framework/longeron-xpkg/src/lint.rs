//! What Crossplane accepts in a provider's `package.yaml`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::range;
use crate::yaml::Document;

const META_GROUP: &str = "meta.pkg.crossplane.io/";
/// The kinds that a provider may install, each with its `apiVersion`.
const PAYLOAD: [(&str, &str); 4] = [
    ("CustomResourceDefinition", "apiextensions.k8s.io/v1"),
    ("ManagedResourceDefinition", "apiextensions.crossplane.io/v1alpha1"),
    ("MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1"),
    ("ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1"),
];
const CONFIGURATION_PAYLOAD: [&str; 6] = [
    "CompositeResourceDefinition",
    "Composition",
    "CronOperation",
    "ManagedResourceActivationPolicy",
    "Operation",
    "WatchOperation",
];
/// The largest request that a Kubernetes API server takes.
const OBJECT_LIMIT: usize = 3 << 20;

/// Checks a whole package.
pub(crate) fn check(meta_file: &str, documents: &[Document]) -> Result<()> {
    let mut seen = BTreeMap::new();
    for Document { origin, value, .. } in documents {
        let identity = identify(value).with_context(|| origin.clone())?;
        match (seen.insert(identity, origin), identity) {
            (None, _) => {}
            (Some(first), Identity::Meta) => {
                bail!("{origin}: a second meta object, after the one at {first}: a package has exactly one")
            }
            (Some(first), Identity::Definition(name) | Identity::Webhooks(_, name)) => {
                bail!("{origin}: {name} is already defined at {first}: remove one of them")
            }
        }
    }
    ensure!(seen.contains_key(&Identity::Meta), "{meta_file} has no meta object: add a {META_GROUP}v1 Provider");
    Ok(())
}

/// What must be unique in a package. Crossplane turns CRDs into MRDs, so those two share their names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Identity<'a> {
    Meta,
    Definition(&'a str),
    Webhooks(&'a str, &'a str),
}

fn identify(object: &Value) -> Result<Identity<'_>> {
    let (api_version, kind) = (text(object, "apiVersion")?, text(object, "kind")?);
    if let Some(version) = api_version.strip_prefix(META_GROUP) {
        check_meta(object, version, kind)?;
        check_metadata(object)?;
        return Ok(Identity::Meta);
    }
    check_payload_kind(api_version, kind)?;
    let name = check_metadata(object)?;
    ensure!(object.to_string().len() <= OBJECT_LIMIT, "{name} is over Kubernetes' limit of 3 MiB: trim its schema");
    if kind.ends_with("WebhookConfiguration") {
        return Ok(Identity::Webhooks(kind, name));
    }
    let expected = format!("{}.{}", text(object, "spec.names.plural")?, text(object, "spec.group")?);
    ensure!(name == expected, "a definition is named after its plural and group: rename {name} to {expected}");
    check_definition(object)?;
    Ok(Identity::Definition(name))
}

/// Checks a CRD's names, scope and versions. The API server validates its schemas when the package is installed.
fn check_definition(object: &Value) -> Result<()> {
    text(object, "spec.names.kind")?;
    ensure!(
        matches!(text(object, "spec.scope")?, "Cluster" | "Namespaced"),
        "spec.scope must be Cluster or Namespaced"
    );
    let versions = list(&object["spec"], "versions")?;
    versions.iter().try_for_each(|version| text(version, "name").map(drop)).context("in spec.versions")?;
    let stored = versions.iter().filter(|version| version["storage"] == true).count();
    ensure!(stored == 1, "{stored} of spec.versions have `storage: true`: give it to exactly one");
    Ok(())
}

fn check_meta(object: &Value, version: &str, kind: &str) -> Result<()> {
    ensure!(
        kind != "Configuration" && kind != "Function",
        "only a Provider is built here: use Crossplane's CLI for a {kind}"
    );
    ensure!(kind == "Provider", "Crossplane knows no meta kind {kind}: use kind Provider");
    ensure!(matches!(version, "v1" | "v1alpha1"), "Provider has no version {version}: use apiVersion {META_GROUP}v1");
    let spec = &object["spec"];
    ensure!(spec.is_null() || spec.is_object(), "spec must be a mapping");
    if !spec["crossplane"].is_null() {
        check_range(text(object, "spec.crossplane.version")?)?;
    }
    let capabilities = list(spec, "capabilities")?;
    ensure!(capabilities.iter().all(Value::is_string), "spec.capabilities must hold strings, such as safe-start");
    for dependency in list(spec, "dependsOn")? {
        let version = text(dependency, "version").context("in spec.dependsOn")?;
        if !version.starts_with("sha256:") {
            check_range(version).context("in spec.dependsOn")?;
        }
        let is_named =
            ["package", "provider", "configuration", "function"].iter().any(|key| dependency[key].is_string());
        ensure!(is_named, "an entry of spec.dependsOn names nothing: give it apiVersion, kind and package");
    }
    Ok(())
}

fn check_range(range: &str) -> Result<()> {
    ensure!(range::is_valid(range), "{range:?} is not a version range: write one such as \">=v2.0.0\"");
    Ok(())
}

fn check_payload_kind(api_version: &str, kind: &str) -> Result<()> {
    match PAYLOAD.iter().find(|(known, _)| *known == kind) {
        Some((_, expected)) if *expected == api_version => Ok(()),
        Some((_, expected)) => bail!("a {kind} of {api_version} cannot be installed: use apiVersion {expected}"),
        None if kind == "Provider" => {
            bail!("a package describes itself with apiVersion {META_GROUP}v1, not {api_version}")
        }
        None if CONFIGURATION_PAYLOAD.contains(&kind) => {
            bail!("a provider cannot install a {kind}: move it to a Configuration package, or to the examples")
        }
        None => bail!(
            "a package cannot hold a {kind}: move it out of the package directory, which may hold only {}",
            PAYLOAD.map(|(kind, _)| kind).join(", ")
        ),
    }
}

/// Returns the object's name.
fn check_metadata(object: &Value) -> Result<&str> {
    for field in ["labels", "annotations"] {
        let map = &object["metadata"][field];
        ensure!(map.is_null() || map.is_object(), "metadata.{field} must be a mapping");
        for (key, value) in map.as_object().into_iter().flatten() {
            ensure!(value.is_string() || value.is_null(), "{key} in metadata.{field} must be a string: quote it");
        }
    }
    text(object, "metadata.name")
}

fn text<'a>(object: &'a Value, path: &str) -> Result<&'a str> {
    match path.split('.').fold(object, |value, key| &value[key]) {
        Value::String(text) if !text.is_empty() => Ok(text),
        Value::String(_) | Value::Null => bail!("{path} is missing: add it"),
        _ => bail!("{path} must be a string: quote it"),
    }
}

fn list<'a>(spec: &'a Value, field: &str) -> Result<&'a [Value]> {
    match &spec[field] {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        _ => bail!("spec.{field} must be a list"),
    }
}
