//! What a built package holds.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::project::{BUILD, META, Package, Project, crd, digest, gunzip, untar};

const ROOTS: &str = "etc/ssl/certs/ca-certificates.crt";

#[test]
fn one_image_is_both_the_package_and_the_runtime() {
    let project = Project::new();
    project.write("package/examples/widget.yml", "kind: Widget");
    project.write("package/README.md", "not: [yaml");
    project.write("package/.hidden.yaml", "not: [yaml");
    assert_eq!(project.succeeds(&format!("{BUILD} --examples ./package/examples --env B=x=y --env A=")), "out.xpkg");

    let package = Package::open(&project.read("out.xpkg"));
    let label = |layer: usize| format!("io.crossplane.xpkg:{}", digest(&package.layers[layer]));
    let expected = json!({
        "Entrypoint": ["/usr/local/bin/amd64"],
        "Env": ["A=", "B=x=y"],
        "Labels": {label(2): "base", label(3): "upbound"},
        "User": "2000:2000",
        "WorkingDir": "/",
    });
    assert_eq!(package.config["config"], expected);
    let diff_ids: Value = package.layers.iter().map(|layer| digest(&gunzip(layer))).collect();
    assert_eq!(package.config["rootfs"]["diff_ids"], diff_ids);
    assert!(package.text(0, ROOTS).matches("BEGIN CERTIFICATE").count() > 50);
    assert_eq!(untar(&gunzip(&package.layers[1]))["usr/local/bin/amd64"], project.read("amd64"));
    assert_eq!(package.text(2, "package.yaml"), format!("---\n{META}---\n{}", crd("widgets")));
    assert_eq!(package.text(3, ".up/examples.yaml"), "---\nkind: Widget\n");
}

#[test]
fn times_modes_creation_order_and_line_endings_change_nothing() {
    let (first, second) = (Project::new(), Project::new());
    for plural in ["as", "bs", "cs"] {
        first.write(&format!("package/{plural}.yaml"), crd(plural));
    }
    for plural in ["cs", "bs", "as"] {
        let windows = format!("\u{feff}--- # A comment\n{}---\n# Nothing\n", crd(plural)).replace('\n', "\r\n");
        second.write(&format!("package/{plural}.yaml"), windows);
    }
    File::open(second.path("amd64")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::set_permissions(second.path("amd64"), Permissions::from_mode(0o700)).unwrap();
    first.succeeds(BUILD);
    second.succeeds(BUILD);

    assert_eq!(digest(&first.read("out.xpkg")), digest(&second.read("out.xpkg")));
    for layer in Package::open(&first.read("out.xpkg")).layers {
        assert_eq!(layer[3..10], [0, 0, 0, 0, 0, 2, 255], "no name, no time, best level, no system");
    }
}

#[test]
fn several_binaries_give_a_file_for_each_architecture() {
    let project = Project::new();
    let printed = project.succeeds("build --package package --binary arm64 --binary amd64 --output dist/v1.2.xpkg");
    assert_eq!(printed, "dist/v1.2-amd64.xpkg\ndist/v1.2-arm64.xpkg");
    assert_eq!(fs::read_dir(project.path("dist")).unwrap().count(), 2);
    assert_eq!(Package::open(&project.read("dist/v1.2-arm64.xpkg")).config["architecture"], "arm64");
}

#[test]
fn given_roots_replace_mozillas_and_a_key_beside_them_stays_out() {
    let project = Project::new();
    let block = |label| format!("-----BEGIN {label}-----\nMAA=\n-----END {label}-----\n");
    project.write("ca.pem", block("PRIVATE KEY") + &block("CERTIFICATE"));
    project.succeeds(&format!("{BUILD} --ca-roots ca.pem"));
    assert_eq!(Package::open(&project.read("out.xpkg")).text(0, ROOTS), block("CERTIFICATE"));
}
