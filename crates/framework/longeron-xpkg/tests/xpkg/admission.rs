//! The admission rule in a package. What it refuses is tested against an API server, in the `provider` tests.

use serde_json::{Value, json};

use crate::project::{BUILD, Package, Project};

const OURS: [&str; 2] = ["delete.finalizer.longeron.dev", "update.finalizer.longeron.dev"];

fn with_managed_resource() -> Project {
    let (project, unsettled) = (Project::new(), json!({"properties": {"unsettled": {"type": "array"}}}));
    let schema = json!({"openAPIV3Schema": {"properties": {"status": {"properties": {"external": unsettled}}}}});
    let spec = json!({
        "group": "example.org",
        "scope": "Cluster",
        "names": {"kind": "Link", "plural": "links"},
        "versions": [{"name": "v1", "storage": true, "schema": schema}],
    });
    let (api_version, metadata) = ("apiextensions.k8s.io/v1", json!({"name": "links.example.org"}));
    let crd =
        json!({"apiVersion": api_version, "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec});
    project.write("package/crds/links.yaml", crd.to_string());
    project
}

fn configurations(project: &Project) -> Vec<Value> {
    project.succeeds(BUILD);
    let stream = Package::open(&project.read("out.xpkg")).text(2, "package.yaml");
    let documents: Vec<Value> = serde_saphyr::from_multiple(&stream).unwrap();
    documents.into_iter().filter(|it| it["kind"] == "ValidatingWebhookConfiguration").collect()
}

fn names(configuration: &Value) -> Vec<&Value> {
    configuration["webhooks"].as_array().unwrap().iter().map(|webhook| &webhook["name"]).collect()
}

#[test]
fn only_managed_resources_get_the_rule() {
    assert!(configurations(&Project::new()).is_empty());
    Project::new().refuses("admission --package package", &["defines no managed resource"]);

    let project = with_managed_resource();
    let printed: Value = serde_saphyr::from_str(&project.succeeds("admission --package package")).unwrap();
    assert_eq!(names(&printed), OURS);
    let rule =
        json!({"operations": ["DELETE"], "apiGroups": ["example.org"], "apiVersions": ["*"], "resources": ["links"]});
    assert_eq!(printed["webhooks"][0]["rules"], json!([rule]));
    assert_eq!(configurations(&project), [printed]);
}

#[test]
fn the_rule_joins_a_packages_own_webhooks() {
    let project = with_managed_resource();
    let own = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\n\
               metadata: {name: own}\nwebhooks: [{name: own.example.org}, {name: delete.finalizer.longeron.dev}]\n";
    project.write("package/webhooks.yaml", own);
    let [configuration] = &configurations(&project)[..] else { panic!("there is not exactly one") };
    assert_eq!(names(configuration), ["own.example.org", OURS[0], OURS[1]]);
}
