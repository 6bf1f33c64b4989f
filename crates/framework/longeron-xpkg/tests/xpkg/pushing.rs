//! Pushing to a registry.

use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::project::{BUILD, Package, Project, digest, gunzip};
use crate::registry::{Auth, PASSWORD, Registry, login};

/// Packages for both architectures, a registry, and the arguments that push the amd64 one to it.
fn set_up(auth: Auth) -> (Project, Registry, String) {
    let (project, registry) = (Project::new(), Registry::start(auth));
    project.write("examples/widget.yaml", "kind: Widget");
    project.succeeds(&format!("{BUILD} --binary arm64 --examples examples"));
    configure(&project, json!({"auths": {&registry.host: {"auth": login(PASSWORD)}}}));
    let push = format!("push out-amd64.xpkg --to {}/acme/provider:v1 --plain-http", registry.host);
    (project, registry, push)
}

fn configure(project: &Project, config: Value) {
    project.write("docker/config.json", config.to_string());
}

/// Links to the script, since a file that was just written may be too busy to run while other tests fork.
fn install_helpers(project: &Project) {
    fs::create_dir(project.path("bin")).unwrap();
    for name in ["good", "empty", "broken"] {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/xpkg/credentials.sh");
        std::os::unix::fs::symlink(script, project.path(&format!("bin/docker-credential-{name}"))).unwrap();
    }
}

fn write_archive(project: &Project, config: &Value, layers: &[Vec<u8>]) {
    let names: Vec<_> = (0..layers.len()).map(|layer| format!("{layer}/layer.tar")).collect();
    let contents = json!([{"Config": "config.json", "RepoTags": ["a:b"], "Layers": names}]).to_string();
    let config = config.to_string();
    let layers = names.iter().map(String::as_str).zip(layers.iter().map(Vec::as_slice));
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in layers.chain([("manifest.json", contents.as_bytes()), ("config.json", config.as_bytes())]) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, content).unwrap();
    }
    project.write("out-amd64.xpkg", tar.into_inner().unwrap());
}

#[test]
fn labels_become_annotations_and_a_second_push_uploads_nothing() {
    let (project, registry, push) = set_up(Auth::Bearer);
    let printed = project.succeeds(&push);
    assert_eq!(printed, digest(&registry.state().manifests["v1"]));
    let manifest = registry.manifest("v1");
    let roles = manifest["layers"].as_array().unwrap().iter().map(|layer| &layer["annotations"]["io.crossplane.xpkg"]);
    assert_eq!(roles.cloned().collect::<Value>(), json!([null, null, "base", "upbound"]));

    assert_eq!(project.succeeds(&push), printed);
    assert_eq!(registry.state().uploads, 5);
}

#[test]
fn several_files_make_one_index_in_any_order() {
    let (project, registry, push) = set_up(Auth::Bearer);
    let printed = project.succeeds(&format!("{push} out-arm64.xpkg"));
    assert_eq!(printed, digest(&registry.state().manifests["v1"]));
    let index = registry.manifest("v1");
    assert_eq!(index["manifests"][0]["platform"], json!({"os": "linux", "architecture": "amd64"}));
    assert_eq!(index["manifests"][1]["platform"], json!({"os": "linux", "architecture": "arm64"}));
    assert_eq!(registry.state().uploads, 7, "only the binary and the config differ");
    assert_eq!(project.succeeds(&push.replace("push", "push out-arm64.xpkg")), printed);
}

#[test]
fn an_index_needs_amd64_once_but_arm64_alone_is_only_a_warning() {
    let (project, registry, push) = set_up(Auth::Basic);
    project.refuses(&format!("{push} out-amd64.xpkg"), &["both for linux/amd64"]);
    let mut package = Package::open(&project.read("out-amd64.xpkg"));
    package.config["architecture"] = json!("s390x");
    write_archive(&project, &package.config, &package.layers);
    project.refuses(&format!("{push} out-arm64.xpkg"), &["linux/amd64 package, and there is none"]);
    assert_eq!(registry.state().uploads, 0);

    let output = project.run(&push.replace("amd64", "arm64"));
    assert!(output.status.success());
    assert_eq!(String::from_utf8_lossy(&output.stderr), "warning: this package will run only on linux/arm64 nodes\n");
}

#[test]
fn another_tools_archive_is_pushed_if_it_is_a_whole_package() {
    let (project, _registry, push) = set_up(Auth::Open);
    let original = project.read("out-amd64.xpkg");
    let Package { mut config, layers } = Package::open(&original);
    write_archive(&project, &config, &layers.iter().map(|layer| gunzip(layer)).collect::<Vec<_>>());
    project.succeeds(&push);

    write_archive(&project, &config, &layers[..2]);
    project.refuses(&push, &["out-amd64.xpkg", "not those that its config lists"]);
    config["rootfs"]["diff_ids"].as_array_mut().unwrap().truncate(2);
    write_archive(&project, &config, &layers[..2]);
    project.refuses(&push, &["no package.yaml"]);
    project.write("out-amd64.xpkg", &original[..original.len() / 2]);
    project.refuses(&push, &["out-amd64.xpkg is not a package"]);
}

#[test]
fn a_local_registry_needs_no_flag_unless_it_would_get_credentials() {
    let (project, _registry, push) = set_up(Auth::Open);
    project.succeeds(&push.replace(" --plain-http", ""));
    for auth in [Auth::Basic, Auth::Bearer] {
        let (project, registry, push) = set_up(auth);
        project.refuses(&push.replace(" --plain-http", ""), &["unencrypted", "--plain-http"]);
        assert!(!registry.state().saw_credentials);
    }
}

#[test]
fn credentials_come_from_helpers_stores_and_identity_tokens() {
    let (project, registry, push) = set_up(Auth::Bearer);
    install_helpers(&project);
    for config in [
        json!({"credHelpers": {&registry.host: "good"}, "credsStore": "broken"}),
        json!({"auths": {&registry.host: {}}, "credsStore": "good"}),
        json!({"auths": {&registry.host: {"identitytoken": PASSWORD}}}),
    ] {
        configure(&project, config);
        project.succeeds(&push);
    }
}

#[test]
fn a_failed_login_says_what_to_do_and_shows_no_secret() {
    for auth in [Auth::Basic, Auth::Bearer] {
        let (project, registry, push) = set_up(auth);
        install_helpers(&project);
        for (config, advice) in [
            (json!({}), "log in to"),
            (json!({"auths": {&registry.host: {"auth": login("hunter3")}}}), "log in to"),
            (json!({"auths": PASSWORD}), "config.json"),
            (json!({"credsStore": "empty"}), "log in to"),
            (json!({"credsStore": "broken"}), "docker-credential-broken failed"),
            (json!({"credsStore": "absent"}), "put it on PATH"),
        ] {
            configure(&project, config);
            let message = project.refuses(&push, &[advice]);
            assert!(!message.contains("hunter") && !message.contains(&login("hunter3")), "{message}");
        }
    }
}

#[test]
fn separate_storage_gets_no_credentials_and_is_retried_while_busy() {
    let (project, registry, push) = set_up(Auth::Basic);
    let storage = Arc::new(Registry::start(Auth::Open));
    storage.state().busy = 1;
    registry.state().storage = Some(storage.clone());
    project.succeeds(&push);
    assert_eq!(storage.state().uploads, 5);
    assert!(!storage.state().saw_credentials);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux takes the trusted certificates from SSL_CERT_FILE")]
fn a_registry_with_tls_cannot_ask_for_an_upload_without_it() {
    let (project, registry, _) = set_up(Auth::Basic);
    let (host, certificate) = registry.behind_tls();
    project.write("ca.pem", certificate);
    configure(&project, json!({"auths": {&host: {"auth": login(PASSWORD)}}}));
    let push = format!("push out-amd64.xpkg --to {host}/acme/provider:v1");

    let storage = Arc::new(Registry::start(Auth::Open));
    registry.state().storage = Some(storage.clone());
    project.refuses(&push, &["an upload without TLS", "X-Forwarded-Proto"]);
    assert_eq!(storage.state().uploads, 0);

    registry.state().storage = None;
    project.succeeds(&push);
    assert_eq!(registry.state().uploads, 5);
}

#[test]
fn an_upload_url_may_be_relative() {
    let (project, registry, push) = set_up(Auth::Basic);
    registry.state().has_relative_uploads = true;
    project.succeeds(&push);
    assert_eq!(registry.state().uploads, 5);
}

#[test]
fn a_push_fails_if_the_registry_changes_the_digest() {
    let (project, registry, push) = set_up(Auth::Open);
    registry.state().rewrites_manifests = true;
    project.refuses(&push, &["another digest"]);
}
