//! Compares the installed CRDs with the provider's.

use anyhow::{Context, Result};
use futures::future::join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;
use longeron_kube::internal::cluster::{Api, Key};
use serde_json::{Value, json};

use crate::Check;

const INSTALL: &str = "install the provider's package, or apply what the subcommand crds prints";

/// Those of `crds` that may be installed, and what was found.
pub(super) async fn check<'a>(client: &kube::Client, crds: &'a [Crd]) -> Result<(Vec<&'a Crd>, Vec<Check>)> {
    let api = Api::crds(client);
    let stored = join_all(crds.iter().map(async |crd| api.get_as::<Crd>(&Key::new(None, &crd.name_any())).await)).await;
    let (mut installed, mut missing, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for (crd, stored) in crds.iter().zip(stored) {
        match stored {
            Ok(stored) => {
                installed.push(crd);
                checks.extend(flaw(crd, &stored).map(|flaw| Check::failure(format!("{} {flaw}", crd.name_any()))));
            }
            Err(error) if error.is_not_found() => missing.push(crd),
            Err(error) if error.is_forbidden() => {
                return Ok((crds.iter().collect(), vec![Check::warning(format!("They were not checked: {error}"))]));
            }
            Err(error) => return Err(error).context("cannot read the CRDs"),
        }
    }
    if checks.is_empty() && !installed.is_empty() {
        checks.push(Check::ok(format!("{} of {} are installed, and have every field.", installed.len(), crds.len())));
    }
    let (configs, managed): (Vec<_>, Vec<_>) =
        missing.iter().partition(|it| it.spec.names.kind.contains("ProviderConfig"));
    let names = |crds: &[&&Crd]| crds.iter().map(|crd| crd.name_any()).collect::<Vec<_>>().join(", ");
    if installed.is_empty() {
        checks.push(Check::failure(format!("None is installed: {INSTALL}.")));
    } else if !configs.is_empty() {
        checks.push(Check::failure(format!("These are missing: {}. To add them, {INSTALL}.", names(&configs))));
    }
    if !installed.is_empty() && !managed.is_empty() {
        checks.push(Check::warning(format!(
            "These kinds cannot be used: {}. If you need one, activate it with a ManagedResourceActivationPolicy, or {INSTALL}.",
            names(&managed)
        )));
    }
    Ok((installed, checks))
}

fn flaw(ours: &Crd, stored: &Crd) -> Option<String> {
    let mut conditions = stored.status.iter().flat_map(|status| status.conditions.iter().flatten());
    if !conditions.any(|it| it.type_ == "Established" && it.status == "True") {
        return Some("is not established: see its conditions.".into());
    }
    ours.spec.versions.iter().filter(|version| version.served).find_map(|version| {
        let lack = match stored.spec.versions.iter().find(|it| it.name == version.name && it.served) {
            None => format!("the version {}", version.name),
            Some(theirs) => {
                let [ours, theirs] = [version, theirs].map(|it| json!(it.schema)["openAPIV3Schema"].take());
                format!("the field {}", missing_field(&ours, &theirs)?)
            }
        };
        Some(format!("lacks {lack}, so it is from another release or provider: {INSTALL}."))
    })
}

/// The path of a field that the API server would drop.
fn missing_field(ours: &Value, theirs: &Value) -> Option<String> {
    if ours["items"].is_object() {
        return missing_field(&ours["items"], &theirs["items"]);
    }
    ours["properties"].as_object()?.iter().find_map(|(name, inner)| match &theirs["properties"][name] {
        Value::Null => Some(name.clone()),
        theirs => missing_field(inner, theirs).map(|path| format!("{name}.{path}")),
    })
}
