//! Loads the example manifests, and refuses any that name a GitLab other than the simulator.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::files;

/// Where the examples expect the simulator.
pub(crate) const DEFAULT_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8929));

/// A directory of manifests whose provider configs all name the simulator, and a claim that uses one of those.
pub(crate) struct Examples {
    pub(crate) directory: PathBuf,
    pub(crate) manifests: Vec<Manifest>,
    /// The file that holds a `RunnerPool`.
    pub(crate) pool_path: PathBuf,
    pub(crate) pool: Value,
    /// The file that holds a group and what is in it.
    pub(crate) team_path: PathBuf,
    pub(crate) team: Vec<Value>,
}

/// One file of the examples.
pub(crate) struct Manifest {
    /// Relative to the directory.
    pub(crate) path: PathBuf,
    pub(crate) objects: Vec<Value>,
}

impl Examples {
    /// Reads every manifest under `gitlab/`, in the order that `kubectl apply --recursive` does, the claim and the team.
    pub(crate) fn load(root: &Path) -> Result<Self> {
        let (directory, pool_path) = (root.join("gitlab"), root.join("claims/runner-pool.yaml"));
        let is_manifest =
            |path: &PathBuf| path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json");
        let mut manifests = Vec::new();
        for path in files::list(&directory)?.into_iter().filter(is_manifest) {
            manifests.push(Manifest { path: path.strip_prefix(&directory)?.to_owned(), objects: read(&path)? });
        }
        let pool = read(&pool_path)?.into_iter().find(|object| object["kind"] == "RunnerPool");
        let pool = pool.with_context(|| format!("{} has no RunnerPool", pool_path.display()))?;
        let team_path = root.join("team/payments.yaml");
        Ok(Self { directory, manifests, pool_path, pool, team: read(&team_path)?, team_path })
    }
}

impl Manifest {
    /// The manifest for a simulator at `url`. Nothing changes but each provider config's `baseURL`.
    pub(crate) fn yaml_for(&self, url: &str) -> Result<String> {
        let mut yaml = String::new();
        for mut object in self.objects.iter().cloned() {
            if is_provider_config(&object) {
                object["spec"]["baseURL"] = url.into();
            }
            yaml.extend(["---\n", &serde_saphyr::to_string(&object)?]);
        }
        Ok(yaml)
    }
}

pub(crate) fn default_url() -> String {
    format!("http://{DEFAULT_ADDRESS}")
}

fn read(path: &Path) -> Result<Vec<Value>> {
    parse(&files::read(path)?).with_context(|| format!("cannot use {}", path.display()))
}

fn parse(yaml: &str) -> Result<Vec<Value>> {
    let mut objects: Vec<Value> =
        serde_saphyr::from_multiple(yaml).map_err(|error| anyhow!("invalid YAML: {error}"))?;
    objects.retain(|object| !object.is_null());
    // Someone may have edited the examples to try a real GitLab, and the demo creates and deletes runners.
    for config in objects.iter().filter(|object| is_provider_config(object)) {
        ensure!(
            config["spec"]["baseURL"] == default_url(),
            "the provider config {} is not for the simulator, and this runs against nothing else: \
             set its spec.baseURL to {}",
            config["metadata"]["name"],
            default_url()
        );
    }
    Ok(objects)
}

fn is_provider_config(object: &Value) -> bool {
    object["kind"].as_str().is_some_and(|kind| kind.ends_with("ProviderConfig"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_for_another_server_is_refused() {
        for kind in ["ProviderConfig", "ClusterProviderConfig"] {
            for spec in ["{}", "{baseURL: 'https://gitlab.example'}", "{baseURL: 'http://127.0.0.1:8929.example'}"] {
                let error = parse(&format!("kind: Secret\n---\nkind: {kind}\nspec: {spec}")).unwrap_err();
                assert!(error.to_string().contains("not for the simulator"), "{kind} {spec}: {error}");
            }
        }
    }

    #[test]
    fn only_the_port_of_the_examples_changes() {
        let examples = Examples::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../examples")).unwrap();
        assert!(!examples.manifests.is_empty());
        for manifest in &examples.manifests {
            let moved = manifest.yaml_for("http://127.0.0.1:40000").unwrap();
            assert!(!moved.contains(&default_url()), "{moved}");
            assert_eq!(parse(&moved.replace(":40000", ":8929")).unwrap(), manifest.objects);
        }
    }
}
