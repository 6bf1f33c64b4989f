//! Saves what upstream stored, for the test that needs no peer.

use std::path::Path;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_tests::{Runner, World};
use serde_json::{Value, json};

use crate::compat::stored::name;

/// Writes the runner's config, the runner, its Secret and its usage to one file.
pub(crate) async fn save(world: &World, runner: &Runner<'_>, directory: &Path) -> Result<()> {
    let (object, namespace) = (runner.get().await?, &*world.namespace);
    let infix = if object["metadata"]["namespace"].is_string() { ".m" } else { "" };
    let api = format!("gitlab{infix}.crossplane.io/v1beta1");
    let get = async |kind: &str, name: &str| {
        world.cluster.get(&api, kind, Some(namespace), name).await?.with_context(|| format!("there is no {kind}"))
    };
    let config = get("ProviderConfig", namespace).await?;
    let usage = get("ProviderConfigUsage", object["metadata"]["uid"].as_str().context("no UID")?).await?;
    let mut secret = runner.secret().await?.context("there is no Secret")?;
    // Even a simulated token would set off secret scanners.
    secret["data"]["token"] = json!(BASE64_STANDARD.encode("removed"));

    let mut text =
        String::from("# Written by `compat --samples`, as the Go provider stored them. The token is removed.\n");
    for mut object in [config, object, secret, usage] {
        if let Value::Object(metadata) = &mut object["metadata"] {
            metadata.remove("managedFields");
        }
        text += "---\n";
        text += &serde_saphyr::to_string(&object)?.replace(namespace, "sample");
    }
    std::fs::create_dir_all(directory)?;
    Ok(std::fs::write(directory.join(format!("{}.yaml", name(runner))), text)?)
}
