//! Gives a pod the fleet's CA as well as its image's own roots. No I/O.
//!
//! `SSL_CERT_FILE` and `GIT_SSL_CAINFO` replace a program's roots, so they must name a file that has both. An init
//! container writes it. The public roots are about 200 KiB, which is too much to store in the Secret of every pod.

use fleet::pod::{empty_dir, mount, strings, variable};
use k8s_openapi::api::core::v1::{EnvVar, KeyToPath, SecretVolumeSource, Volume, VolumeMount};

/// The key of a replica's Secret that has the fleet's certificates.
pub(crate) const CA: &str = "ca.crt";

/// The fleet's certificates, from the pod's Secret.
const CA_VOLUME: &str = "ca";
const CA_DIRECTORY: &str = "/etc/longeron";
/// The name of the init container, and of the volume that it writes to.
pub(crate) const NAME: &str = "longeron-roots";
const ROOTS_DIRECTORY: &str = "/etc/longeron-roots";
const ROOTS_FILE: &str = "ca-certificates.crt";
/// Where Debian, Red Hat, SUSE and Alpine keep their roots.
const SYSTEM_FILES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// Writes to `$1` the file `$2`, and then the first of the other files that exists.
const SCRIPT: &str =
    r#"exec >"$1"; cat "$2"; shift 2; for roots in "$@"; do if [ -e "$roots" ]; then exec cat "$roots"; fi; done"#;
pub(crate) const COMMAND: [&str; 4] = ["/bin/sh", "-ec", SCRIPT, NAME];

/// Node.js adds its file to its own roots, so it needs only the fleet's.
pub(crate) fn variables() -> [EnvVar; 3] {
    let (all, own) = (format!("{ROOTS_DIRECTORY}/{ROOTS_FILE}"), format!("{CA_DIRECTORY}/{CA}"));
    [variable("SSL_CERT_FILE", &all), variable("NODE_EXTRA_CA_CERTS", &own), variable("GIT_SSL_CAINFO", &all)]
}

pub(crate) fn mounts() -> [VolumeMount; 2] {
    [mount(CA_VOLUME, CA_DIRECTORY), mount(NAME, ROOTS_DIRECTORY)]
}

pub(crate) fn volumes(secret: &str) -> [Volume; 2] {
    let items = Some(vec![KeyToPath { key: CA.into(), path: CA.into(), mode: None }]);
    let secret = Some(SecretVolumeSource { secret_name: Some(secret.into()), items, ..Default::default() });
    [Volume { name: CA_VOLUME.into(), secret, ..Default::default() }, empty_dir(NAME)]
}

/// The arguments of [`COMMAND`].
pub(crate) fn args() -> Option<Vec<String>> {
    let (all, own) = (format!("{ROOTS_DIRECTORY}/{ROOTS_FILE}"), format!("{CA_DIRECTORY}/{CA}"));
    strings(&[&[all.as_str(), own.as_str()][..], &SYSTEM_FILES].concat())
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use super::*;

    /// Runs the init container in an image with these files, and returns what `SSL_CERT_FILE` then holds.
    fn roots_in(system_files: &[&str]) -> String {
        let image = tempfile::tempdir().unwrap();
        let inside = |path: &str| image.path().join(&path[1..]);
        let own = format!("{CA_DIRECTORY}/{CA}");
        for (path, content) in system_files.iter().map(|path| (*path, "public\n")).chain([(&*own, "private\n")]) {
            fs::create_dir_all(inside(path).parent().unwrap()).unwrap();
            fs::write(inside(path), content).unwrap();
        }
        fs::create_dir_all(inside(ROOTS_DIRECTORY)).unwrap();
        let paths = args().unwrap().into_iter().map(|path| inside(&path));
        assert!(Command::new(COMMAND[0]).args(&COMMAND[1..]).args(paths).status().unwrap().success());
        fs::read_to_string(inside(variables()[0].value.as_ref().unwrap())).unwrap()
    }

    #[test]
    fn the_ca_is_added_to_the_image_s_roots_wherever_they_are() {
        for files in SYSTEM_FILES.chunks(1).chain([&SYSTEM_FILES[..]]) {
            assert_eq!(roots_in(files), "private\npublic\n", "{files:?}");
        }
        assert_eq!(roots_in(&[]), "private\n");
    }
}
