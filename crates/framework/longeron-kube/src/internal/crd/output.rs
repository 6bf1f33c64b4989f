//! CRDs as YAML. The same CRDs always give the same bytes.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

const HEADER: &str = "# Generated from Rust types by the `crds` command. Do not edit.\n";

/// Writes each CRD to `GROUP_PLURAL.yaml` in `directory`, which is created if need be. Other files are left alone.
pub fn write(crds: &[CustomResourceDefinition], directory: &Path) -> Result<()> {
    fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
    for crd in crds {
        let path = directory.join(format!("{}_{}.yaml", crd.spec.group, crd.spec.names.plural));
        fs::write(&path, to_yaml(std::slice::from_ref(crd))?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// All the CRDs in one stream, in the order given.
pub fn to_yaml(crds: &[CustomResourceDefinition]) -> Result<String> {
    let mut stream = HEADER.to_owned();
    for crd in crds {
        let mut document = serde_json::to_value(crd)?;
        restore_integers(&mut document);
        document.sort_all_objects();
        stream.extend(["---\n", &serde_saphyr::to_string(&document)?]);
    }
    Ok(stream)
}

/// k8s-openapi holds every bound as a float, which would be written as `minimum: 1.0`.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(restore_integers),
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Number(number) => {
            if let Some(Ok(whole)) = number.to_string().strip_suffix(".0").map(str::parse::<i64>) {
                *number = whole.into();
            }
        }
        _ => {}
    }
}
