use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_core::wire::Status;
use longeron_core::{Column, Credentials, ManagedKind, Reference, Source, TokenSpec};
use longeron_kube::internal::crd::{
    output::{to_yaml, write},
    schema,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::*;
use crate::family::{ConfigKind, Family, Scope};
use crate::{Connect, Inputs};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    /// How large it
    /// is.
    ///
    /// - In GiB, rounded
    ///   up.
    /// - Never less.
    size: u32,
    /// How fast it is.
    #[serde(default)]
    tier: Option<Tier>,
    zone_id: String,
    nullable: Option<bool>,
    extras: Option<BTreeMap<String, Value>>,
}

/// A class of storage.
#[derive(Serialize, Deserialize, JsonSchema)]
enum Tier {
    /// Fast.
    Hot,
    /// Cheap.
    Cold,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct State {
    id: u64,
    #[serde(default)]
    replicas: Vec<String>,
}

struct Bucket;

impl ManagedKind for Bucket {
    type Parameters = Parameters;
    type State = State;
    const KIND: &str = "Bucket";
    const PLURAL: &str = "buckets";
    const DESCRIPTION: &str = "A bucket.";
    const GROUP: Option<&str> = Some("storage");
    const COLUMNS: &[Column] = &[Column::new("SIZE", ".spec.forProvider.size")];
    const REFERENCES: &[Reference] = &[Reference::new("zoneId", "a.org/v1", "Zone", "zones").namespaced("m.a.org/v1")];
    const TOKEN: Option<TokenSpec> = Some(TokenSpec::new("token").with_renew_at());
}

struct Plain;

impl ManagedKind for Plain {
    type Parameters = State;
    type State = ();
    const KIND: &str = "Plain";
    const PLURAL: &str = "plains";
    const DESCRIPTION: &str = "Has no token and no state.";
}

struct Toy;

#[async_trait]
impl Connect for Toy {
    type Config = Credentials;
    type Client = ();

    fn sources(&self, _: &Credentials) -> Result<Vec<Source>> {
        Ok(vec![])
    }

    async fn connect(&self, _: &Credentials, _: &Inputs) -> Result<()> {
        Ok(())
    }
}

fn family() -> Family {
    Family { name: "toy", domain: "example.org".into(), config_version: "v1beta1" }
}

fn bucket(scope: Scope) -> CustomResourceDefinition {
    managed::<Bucket>(&family(), scope).unwrap()
}

/// The schema at a dotted path, or null.
fn field(crd: &CustomResourceDefinition, path: &str) -> Value {
    let root = json!(crd.spec.versions[0].schema)["openAPIV3Schema"].take();
    path.split('.').fold(root, |schema, name| schema["properties"][name].clone())
}

fn columns(crd: &CustomResourceDefinition) -> String {
    let columns = crd.spec.versions[0].additional_printer_columns.iter().flatten();
    columns.map(|column| column.name.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_two_scopes_have_crossplanes_names_and_defaults() {
    let (cluster, namespaced) = (bucket(Scope::Cluster), bucket(Scope::Namespaced));
    assert_eq!(cluster.metadata.name.as_deref(), Some("buckets.storage.toy.example.org"));
    assert_eq!(namespaced.metadata.name.as_deref(), Some("buckets.storage.toy.m.example.org"));
    assert_eq!([&cluster.spec.scope, &namespaced.spec.scope], ["Cluster", "Namespaced"]);
    assert_eq!(json!(cluster.spec.names.categories), json!(["crossplane", "managed", "toy"]));
    for (path, defaults) in [
        ("spec.managementPolicies", json!([["*"], ["*"]])),
        ("spec.deletionPolicy", json!(["Delete", null])),
        ("spec.providerConfigRef", json!([{"name": "default"}, {"kind": "ClusterProviderConfig", "name": "default"}])),
        ("spec.forProvider.zoneIdRef.policy.resolution", json!(["Required", "Required"])),
    ] {
        assert_eq!(json!([field(&cluster, path)["default"], field(&namespaced, path)["default"]]), defaults, "{path}");
    }
}

#[test]
fn a_reference_can_stand_in_for_its_parameter() {
    for scope in [Scope::Cluster, Scope::Namespaced] {
        assert_eq!(field(&bucket(scope), "spec.forProvider")["required"], json!(["size"]));
        for path in ["spec.forProvider.zoneIdRef.namespace", "spec.forProvider.zoneIdSelector.namespace"] {
            assert_eq!(field(&bucket(scope), path).is_object(), scope == Scope::Namespaced, "{path}");
        }
    }
}

#[test]
fn rust_types_become_structural_schemas() {
    let fields = &field(&bucket(Scope::Cluster), "spec.forProvider")["properties"];
    assert_eq!(fields["tier"], json!({"type": "string", "enum": ["Hot", "Cold"], "description": "How fast it is."}));
    assert_eq!(fields["nullable"], json!({"type": "boolean"}), "a field may be named like a keyword");
    assert_eq!(fields["extras"]["additionalProperties"], json!({"x-kubernetes-preserve-unknown-fields": true}));
    assert_eq!(fields["size"]["format"], "int64");
    assert_eq!(fields["size"]["maximum"], f64::from(u32::MAX));
    assert_eq!(fields["size"]["description"], "How large it is.\n\n- In GiB, rounded up.\n- Never less.");
}

#[test]
fn status_holds_all_that_the_reconciler_writes_and_adds_nothing() {
    let crd = bucket(Scope::Namespaced);
    for name in json!(Status::default()).as_object().unwrap().keys() {
        assert!(field(&crd, &format!("status.{name}")).is_object(), "{name}");
    }
    assert_eq!(field(&crd, "status.conditions")["x-kubernetes-list-map-keys"], json!(["type"]));
    assert_eq!(field(&crd, "status.atProvider")["required"], Value::Null);
    assert_eq!(field(&crd, "status.atProvider.replicas")["default"], Value::Null);
}

#[test]
fn only_a_kind_with_a_token_has_its_fields_and_columns() {
    let (bucket, plain) = (bucket(Scope::Cluster), managed::<Plain>(&family(), Scope::Cluster).unwrap());
    for path in ["tokenRenewAt", "lastHandledRotateAt", "atProvider.tokenCreatedAt", "atProvider.tokenExpiresAt"] {
        let path = format!("status.{path}");
        assert!(field(&bucket, &path).is_object() && field(&plain, &path).is_null(), "{path}");
    }
    assert_eq!(columns(&bucket), "READY SYNCED TOKEN-RENEW-AT TOKEN-EXPIRES-AT SIZE EXTERNAL-NAME AGE");
    assert_eq!(columns(&plain), "READY SYNCED EXTERNAL-NAME AGE");
}

#[test]
fn configs_and_usages_are_served_in_their_users_group() {
    let config = |kind| config::<Toy>(&family(), kind).unwrap();
    let usage = |scope| usage::<Toy>(&family(), scope).unwrap();
    for (crd, name, scope, has_status) in [
        (config(ConfigKind::Legacy), "providerconfigs.toy.example.org", "Cluster", true),
        (config(ConfigKind::Cluster), "clusterproviderconfigs.toy.m.example.org", "Cluster", true),
        (config(ConfigKind::Namespaced), "providerconfigs.toy.m.example.org", "Namespaced", true),
        (usage(Scope::Cluster), "providerconfigusages.toy.example.org", "Cluster", false),
        (usage(Scope::Namespaced), "providerconfigusages.toy.m.example.org", "Namespaced", false),
    ] {
        assert_eq!(crd.metadata.name.as_deref(), Some(name));
        assert_eq!(crd.spec.scope, scope, "{name}");
        assert_eq!(crd.spec.versions[0].subresources.is_some(), has_status, "{name}");
    }
    assert_eq!(columns(&config(ConfigKind::Legacy)), "READY USERS AGE SECRET-NAME");
}

#[test]
fn a_type_that_no_crd_can_describe_is_an_error() {
    #[derive(Serialize, JsonSchema)]
    struct Tree {
        children: Vec<Tree>,
    }
    assert!(schema::of::<Tree>().unwrap_err().to_string().contains("Tree is recursive"));
    assert!(schema::of_object::<String>().unwrap_err().to_string().contains("must be a struct"));
    let mut parameters = schema::of_object::<State>().unwrap();
    assert!(reference::inject(&mut parameters, &Bucket::REFERENCES[0], Scope::Cluster).is_err());
}

#[test]
fn yaml_reads_back_as_the_same_crds() {
    let crds = [bucket(Scope::Cluster), usage::<Toy>(&family(), Scope::Namespaced).unwrap()];
    let yaml = to_yaml(&crds).unwrap();
    assert!(yaml.starts_with("# Generated") && yaml.contains("minimum: 0\n"), "{yaml}");
    assert_eq!(serde_saphyr::from_multiple::<CustomResourceDefinition>(&yaml).unwrap(), crds);
}

#[test]
fn each_crd_is_written_to_a_file_of_its_own() {
    let directory = std::env::temp_dir().join(format!("longeron-crds-{}", fastrand::u64(..)));
    let crds = [bucket(Scope::Cluster), bucket(Scope::Namespaced)];
    write(&crds, &directory).unwrap();
    let written = std::fs::read_to_string(directory.join("storage.toy.m.example.org_buckets.yaml"));
    std::fs::remove_dir_all(&directory).unwrap();
    assert_eq!(written.unwrap(), to_yaml(&crds[1..]).unwrap());
}
