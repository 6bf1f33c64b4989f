//! What is refused before any registry is asked.

use std::fs::File;

use longeron_xpkg::Reference;

use crate::project::{AMD64, BUILD, LOAD, META, Project, crd, elf};

fn object(api_version: &str, kind: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: thing}}\n")
}

#[test]
fn a_bad_meta_object_is_refused() {
    let cases = [
        ("# Nothing\n".to_owned(), "no meta object"),
        (format!("{META}---\n{META}"), "a second meta object"),
        (META.replace("Provider", "Configuration"), "only a Provider"),
        (META.replace("Provider", "Plugin"), "use kind Provider"),
        (META.replace("/v1", "/v1beta1"), "no version v1beta1"),
        (META.replace("meta.pkg", "pkg"), "apiVersion meta.pkg.crossplane.io/v1"),
        (META.replace("name: acme", ""), "metadata.name is missing"),
        (META.replace("acme", "acme, labels: {stable: true}"), "quote it"),
        (format!("{META}spec: {{crossplane: {{version: 2.0}}}}"), "quote it"),
        (format!("{META}spec: {{capabilities: safe-start}}"), "must be a list"),
        (format!("{META}spec: {{dependsOn: [{{version: v1}}]}}"), "names nothing"),
        (format!("{META}spec: {{dependsOn: [{{version: latest}}]}}"), "not a version range"),
    ];
    for (meta, reason) in cases {
        let project = Project::new();
        project.write("package/crossplane.yaml", meta);
        project.refuses(BUILD, &["package/crossplane.yaml", reason]);
        assert!(!project.path("out.xpkg").exists());
    }
    Project::new().refuses(&BUILD.replace(" package", " package/crds"), &["crds/crossplane.yaml is missing"]);
}

#[test]
fn version_ranges_follow_crossplanes_grammar() {
    let project = Project::new();
    let set =
        |range| project.write("package/crossplane.yaml", format!("{META}spec: {{crossplane: {{version: '{range}'}}}}"));
    for range in [">=v2.0.0-0", ">= 1.20, <3 || 4.x", "1.2 - 1.4.5", "~>1.2 !=1.2.3+b.1", "*"] {
        set(range);
        project.succeeds(BUILD);
    }
    for range in ["latest", ">=", "==1", "1.2.3.4", ">=1,", "1 ||", ">=1<2", "1 -", "1.0.0-01"] {
        set(range);
        project.refuses(BUILD, &["crossplane.yaml:1", "not a version range"]);
    }
}

#[test]
fn a_bad_payload_is_refused() {
    let as_mrd = crd("widgets").replace("k8s.io/v1", "crossplane.io/v1alpha1").replace("Custom", "Managed");
    let cases = [
        (object("v1", "ConfigMap"), "move it out of the package directory"),
        (object("apiextensions.crossplane.io/v1", "Composition"), "move it to a Configuration"),
        (crd("gadgets").replace("/v1", "/v1beta1"), "use apiVersion apiextensions.k8s.io/v1"),
        (crd("gadgets").replace("gadgets.", "gadget."), "to gadgets.example.org"),
        (crd("gadgets").replace("storage: true", "storage: false"), "exactly one"),
        (crd("gadgets").replace("Cluster", "Global"), "spec.scope"),
        (crd("widgets"), "already defined at package/crds/widgets.yaml:1"),
        (as_mrd, "already defined"),
        (format!("{}---\na: b\n\tc: [", crd("gadgets")), "line 6"),
        ("--- {a: b}".to_owned(), "only a comment after"),
        ("- a list".to_owned(), "apiVersion is missing"),
        (format!("{}x: {}", crd("gadgets"), "x".repeat(3 << 20)), "3 MiB"),
    ];
    for (payload, reason) in cases {
        let project = Project::new();
        project.write("package/extra.yaml", payload);
        project.refuses(BUILD, &["package/extra.yaml", reason]);
    }
}

#[test]
fn more_yaml_than_crossplane_reads_is_refused() {
    let project = Project::new();
    File::create(project.path("package/huge.yaml")).unwrap().set_len(200 << 20).unwrap();
    project.refuses(BUILD, &["huge.yaml", "200 MiB"]);
}

#[test]
fn a_binary_that_could_not_start_is_refused_and_the_old_output_kept() {
    let mut wild_offset = elf(AMD64, LOAD);
    wild_offset[32..40].fill(0xff);
    let mut library = elf(AMD64, LOAD);
    library[24] = 0;
    let cases = [
        (b"#!/bin/sh".to_vec(), "not an ELF"),
        (elf(AMD64, 3), "dynamically linked"),
        (elf(243, LOAD), "amd64 or arm64"),
        (elf(AMD64, LOAD)[..40].to_vec(), "cut short"),
        (wild_offset, "cut short"),
        (library, "a library"),
        (elf(AMD64, LOAD), "both for amd64"),
    ];
    let project = Project::new();
    project.write("out-amd64.xpkg", "old");
    for (binary, reason) in cases {
        project.write("second", binary);
        project.refuses(&format!("{BUILD} --binary second"), &["second", reason]);
        assert_eq!(project.read("out-amd64.xpkg"), b"old");
    }
}

#[test]
fn bad_options_are_refused() {
    let project = Project::new();
    project.write("examples/bad.yaml", "a: [");
    project.refuses(&format!("{BUILD} --examples examples"), &["examples/bad.yaml is not valid YAML"]);
    project.refuses(&format!("{BUILD} --ca-roots package/crossplane.yaml"), &["no certificate"]);
    project.refuses(&format!("{BUILD} --env NAME"), &["NAME=VALUE"]);
    project.refuses(&format!("{BUILD} --env =value"), &["cannot name"]);
    project.refuses(&BUILD.replace("out.xpkg", "examples"), &["not a regular file"]);
}

#[test]
fn a_reference_must_be_one_that_a_provider_can_name() {
    for good in ["registry.example.com/a/b-c__d:v1.0.0-rc.1", "127.0.0.1:5000/a:_"] {
        assert_eq!(good.parse::<Reference>().unwrap().to_string(), good);
    }
    let cases = [
        ("localhost:5000/a:v1", "needs a dot"),
        ("acme/provider:v1", "needs a dot"),
        ("provider:v1", "no registry"),
        ("example.com:5000/a", "no tag"),
        ("example.com:port/a:v1", "HOST:PORT"),
        ("example.com/Acme:v1", "lower-case"),
        ("example.com/a/../b:v1", "lower-case"),
        ("example.com/a:v1+build", "a tag is"),
        ("example.com/a@sha256:00", "digest"),
        ("https://example.com/a:v1", "scheme"),
    ];
    for (bad, reason) in cases {
        let message = format!("{:#}", bad.parse::<Reference>().unwrap_err());
        assert!(message.contains(reason), "{bad}: {message}");
    }
}
