//! Plain images.

use serde_json::json;

use crate::project::{AMD64, BUILD, Package, Project, digest, elf};
use crate::registry::{Auth, Registry};

const IMAGE: &str = "image --binary amd64 --output out.tar";

#[test]
fn an_image_is_a_package_less_the_package_and_is_the_same_each_time() {
    let (project, other) = (Project::new(), Project::new());
    assert_eq!(project.succeeds(IMAGE), "out.tar");
    other.succeeds(IMAGE);
    assert_eq!(project.read("out.tar"), other.read("out.tar"));

    project.succeeds(BUILD);
    let (image, package) = (Package::open(&project.read("out.tar")), Package::open(&project.read("out.xpkg")));
    assert_eq!(image.layers, package.layers[..2]);
    assert!(image.text(0, "etc/ssl/certs/ca-certificates.crt").contains("BEGIN CERTIFICATE"));
    let config = &image.config["config"];
    assert_eq!(
        [&config["Entrypoint"], &config["User"], &config["Labels"]],
        [&json!(["/usr/local/bin/amd64"]), &json!("2000:2000"), &json!({})]
    );
}

#[test]
fn a_dynamic_binary_is_refused() {
    const INTERPRETER: u8 = 3;
    let project = Project::new();
    project.write("amd64", elf(AMD64, INTERPRETER));
    project.refuses(IMAGE, &["dynamically linked"]);
    assert!(!project.path("out.tar").exists());
}

#[test]
fn images_are_pushed_as_an_index_but_never_as_packages() {
    let (project, registry) = (Project::new(), Registry::start(Auth::Open));
    assert_eq!(project.succeeds(&format!("{IMAGE} --binary arm64")), "out-amd64.tar\nout-arm64.tar");
    let push = format!("push out-arm64.tar out-amd64.tar --to {}/acme/provider:v1", registry.host);
    project.refuses(&push, &["out-arm64.tar is not a package", "no package.yaml"]);
    assert_eq!(registry.state().uploads, 0);

    let printed = project.succeeds(&format!("{push} --kind image"));
    assert_eq!(printed, digest(&registry.state().manifests["v1"]));
    let index = registry.manifest("v1");
    assert_eq!([0, 1].map(|entry| &index["manifests"][entry]["platform"]["architecture"]), ["amd64", "arm64"]);
}
