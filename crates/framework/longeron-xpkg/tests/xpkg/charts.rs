//! Helm charts. `make e2e` gives one to real Helm.

use serde_json::{Value, json};

use crate::project::{Project, digest, gunzip, untar};
use crate::registry::{Auth, Registry};

const CHART: &str = "chart --chart chart --output out.tgz";
const METADATA: &str = "apiVersion: v2\nname: provider\nversion: 0.1.0\nappVersion: v0.1.0\n";
const VALUES: &str = "proxy:\n  registry: other\nimage:\n  # Where it is.\n  registry: \"\"\nflow: {key: 1}\n";

fn set_up() -> Project {
    let project = Project::new();
    project.write("chart/Chart.yaml", METADATA);
    project.write("chart/values.yaml", VALUES);
    project.write("chart/templates/_helpers.tpl", "{{/* Not YAML. */}}");
    project
}

#[test]
fn an_archive_has_the_visible_files_under_the_charts_name_and_is_the_same_each_time() {
    let (project, other) = (set_up(), set_up());
    other.write("chart/.env", "hidden");
    assert_eq!(project.succeeds(CHART), "out.tgz");
    other.succeeds(CHART);
    assert_eq!(project.read("out.tgz"), other.read("out.tgz"));
    let files = untar(&gunzip(&project.read("out.tgz")));
    let names: Vec<_> = files.keys().collect();
    assert_eq!(names, ["provider/Chart.yaml", "provider/templates/_helpers.tpl", "provider/values.yaml"]);
    assert_eq!(files["provider/values.yaml"], VALUES.as_bytes());
}

#[test]
fn versions_and_defaults_are_replaced_and_nothing_else() {
    let project = set_up();
    project.succeeds(&format!("{CHART} --version 2.0.0-rc.1 --app-version 1.10 --set image.registry=a.test:5000/b"));
    let files = untar(&gunzip(&project.read("out.tgz")));
    let text = |name: &str| str::from_utf8(&files[name]).unwrap();
    assert_eq!(text("provider/Chart.yaml"), METADATA.replace("v0.1.0", "\"1.10\"").replace("0.1.0", "\"2.0.0-rc.1\""));
    assert_eq!(text("provider/values.yaml"), VALUES.replace("\"\"", "\"a.test:5000/b\""));
    assert_eq!(project.read("chart/values.yaml"), VALUES.as_bytes());
}

#[test]
fn what_helm_would_refuse_or_a_user_would_not_expect_is_refused() {
    for (flags, expected) in [
        ("--version v1.0.0", "not like 1.2.3"),
        ("--set image.regsitry=a", "no single value at image.regsitry"),
        ("--set image=a", "no single value at image"),
        ("--set flow.key=a", "a line of their own"),
        ("--set image.registry", "has no `=`"),
    ] {
        set_up().refuses(&format!("{CHART} {flags}"), &[expected]);
    }
    for (file, content, expected) in [
        ("Chart.yaml", METADATA.replace("provider", "../up"), "a chart's name"),
        ("Chart.yaml", METADATA.replace("v2", "v9"), "apiVersion: v2"),
        ("Chart.yaml", "[]".into(), "needs a string as its apiVersion"),
        ("Chart.yaml", "a: [".into(), "not valid YAML"),
        (".helmignore", "*.key".into(), ".helmignore would not be obeyed"),
    ] {
        let project = set_up();
        project.write(&format!("chart/{file}"), content);
        project.refuses(CHART, &[expected]);
        assert!(!project.path("out.tgz").exists());
    }
    set_up().refuses("chart --chart package --output out.tgz", &["cannot pack package", "no Chart.yaml"]);
}

#[test]
fn a_chart_is_pushed_as_helms_artifact_and_only_where_helm_would_look() {
    let (project, registry) = (set_up(), Registry::start(Auth::Open));
    project.write("chart/charts/inner/Chart.yaml", METADATA.replace("provider", "inner"));
    project.succeeds(&format!("{CHART} --version 1.0.0+7"));
    let push = |place| format!("push out.tgz --kind chart --to {}/acme/{place}", registry.host);
    for place in ["provider:v1", "other:1.0.0_7"] {
        project.refuses(&push(place), &["ends in /provider:1.0.0_7"]);
    }
    let (push, archive) = (push("provider:1.0.0_7"), project.read("out.tgz"));
    project.refuses(&format!("{push} out.tgz"), &["one at a time"]);
    project.write("out.tgz", &archive[..archive.len() - 4]);
    project.refuses(&push, &["out.tgz is not a chart"]);
    assert_eq!(registry.state().uploads, 0);

    project.write("out.tgz", &archive);
    project.succeeds(&push);
    let manifest = registry.manifest("1.0.0_7");
    let content_type = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
    assert_eq!(
        manifest["layers"],
        json!([{"digest": digest(&archive), "mediaType": content_type, "size": archive.len()}])
    );
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.cncf.helm.config.v1+json");
    let config = registry.state().blobs[manifest["config"]["digest"].as_str().unwrap()].clone();
    assert_eq!(
        serde_json::from_slice::<Value>(&config).unwrap(),
        json!({"apiVersion": "v2", "name": "provider", "version": "1.0.0+7", "appVersion": "v0.1.0"})
    );
}
