//! Reads a kubeconfig in the forms that kubectl accepts. Errors never quote it, because it contains a credential.

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use egress::Roots;
use kube::{
    Config,
    config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError},
};
use secrecy::ExposeSecret;

/// Returns the client configuration for the current context, or for the only context if there is just one.
pub(crate) fn load(bytes: &[u8]) -> Result<Config> {
    // Like kubectl, `decode` switches to UTF-16 after a byte-order mark. PowerShell writes such files.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed, "it is not UTF-8 text: save it as UTF-8");
    let mut kubeconfig = Kubeconfig::from_yaml(&text).map_err(redact)?;
    if let [only] = &kubeconfig.contexts[..] {
        kubeconfig.current_context = Some(only.name.clone());
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|it| it.auth_info.as_mut()) {
        normalize_user(user);
    }
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|it| it.cluster.as_mut()) {
        normalize_cluster(cluster);
    }
    check_self_contained(&kubeconfig)?;
    let cluster =
        current_cluster(&mut kubeconfig).context("its current-context must name a context and its cluster")?;
    if let Some(data) = &mut cluster.certificate_authority_data {
        *data = normalize_authorities(data).context("cannot use its certificate-authority-data")?;
    }
    Config::try_from(kubeconfig).map_err(redact)
}

fn current_cluster(kubeconfig: &mut Kubeconfig) -> Option<&mut Cluster> {
    let context = kubeconfig.contexts.iter().find(|it| Some(&it.name) == kubeconfig.current_context.as_ref())?;
    let name = &context.context.as_ref()?.cluster;
    kubeconfig.clusters.iter_mut().find(|it| it.name == *name)?.cluster.as_mut()
}

/// Trims a field. Like kubectl, it treats an empty field as unset.
fn trimmed(value: Option<&str>) -> Option<String> {
    value.map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned)
}

/// Removes the line breaks that the `base64` command adds by default.
pub(crate) fn without_whitespace(base64: Option<&str>) -> Option<String> {
    trimmed(base64).map(|it| it.split_whitespace().collect())
}

fn normalize_user(user: &mut AuthInfo) {
    let AuthInfo { username, token_file, client_certificate, client_key, impersonate, impersonate_uid, .. } = user;
    for field in [username, token_file, client_certificate, client_key, impersonate, impersonate_uid] {
        *field = trimmed(field.as_deref());
    }
    user.client_certificate_data = without_whitespace(user.client_certificate_data.as_deref());
    user.client_key_data =
        without_whitespace(user.client_key_data.as_ref().map(|it| it.expose_secret())).map(Into::into);
}

fn normalize_cluster(cluster: &mut Cluster) {
    let Cluster { server, certificate_authority, proxy_url, tls_server_name, .. } = cluster;
    for field in [server, certificate_authority, proxy_url, tls_server_name] {
        *field = trimmed(field.as_deref());
    }
    cluster.certificate_authority_data = without_whitespace(cluster.certificate_authority_data.as_deref());
    if let Some(server) = cluster.server.as_mut().filter(|it| !it.contains("://")) {
        server.insert_str(0, "https://");
    }
}

/// Rejects commands and file paths. They would let the Secret's author run code in the provider's pod or read its files.
fn check_self_contained(kubeconfig: &Kubeconfig) -> Result<()> {
    let users = kubeconfig.auth_infos.iter().filter_map(|it| it.auth_info.as_ref()).flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]
    });
    let clusters = kubeconfig.clusters.iter().filter_map(|it| it.cluster.as_ref());
    for (field, is_set) in users.chain(clusters.map(|it| ("certificate-authority", it.certificate_authority.is_some())))
    {
        ensure!(!is_set, "it has {field}, which names a command or a file: use token, or the fields that end in -data");
    }
    Ok(())
}

/// Validates and re-encodes the CA bundle. kube would skip a truncated certificate, then fail with an unclear error.
fn normalize_authorities(data: &str) -> Result<String> {
    let pem =
        BASE64_STANDARD.decode(data).map_err(|_| anyhow!("it is not base64: encode the PEM file with `base64`"))?;
    Ok(BASE64_STANDARD.encode(Roots::from_pem(pem)?.pem().context("it holds no certificate")?))
}

fn redact(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(error) => {
            let place = error.location().map(|at| format!(": check line {}", at.line())).unwrap_or_default();
            anyhow!("it is not a kubeconfig in YAML or JSON{place}")
        }
        KubeconfigError::MissingClusterUrl | KubeconfigError::ParseClusterUrl(_) => {
            anyhow!("its cluster needs a server, such as https://api.example.com:6443")
        }
        KubeconfigError::ParseProxyUrl(_) => {
            anyhow!("its proxy-url, or else HTTPS_PROXY, must be an address such as http://proxy.example.com:3128")
        }
        // The rest quote at most the name of a context or a cluster.
        error => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn kubeconfig(cluster: Value, user: Value) -> Value {
        json!({
            "clusters": [{"name": "c", "cluster": cluster}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "users": [{"name": "u", "user": user}],
        })
    }

    /// As a YAML block scalar, in lines of 76 characters.
    fn wrapped(pem: &str) -> String {
        let lines = pem.as_bytes().chunks(57).map(|line| format!("\n      {}", BASE64_STANDARD.encode(line)));
        format!("|{}", lines.collect::<String>())
    }

    #[tokio::test]
    async fn every_way_to_save_a_kubeconfig_gives_a_client() {
        let identity = rcgen::generate_simple_self_signed(["a.test".into()]).unwrap();
        let (certificate, key) = (wrapped(&identity.cert.pem()), wrapped(&identity.signing_key.serialize_pem()));
        let yaml = format!(
            "clusters:\n- name: c\n  cluster:\n    server: https://a.test:6443\n    \
             certificate-authority-data: {certificate}\n\
             contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n\
             users:\n- name: u\n  user:\n    client-certificate-data: {certificate}\n    client-key-data: {key}\n    \
             token: |\n      abc\n"
        );
        let authority = BASE64_STANDARD.encode([b"# Autorit\xe9\n", identity.cert.pem().as_bytes()].concat());
        let json = kubeconfig(
            json!({
                "server": "https://a.test:6443",
                "certificate-authority-data": authority,
                "certificate-authority": "",
                "tls-server-name": "",
            }),
            json!({"token": "abc", "tokenFile": "", "client-certificate-data": "", "client-key-data": ""}),
        );
        let forms: [(_, Vec<u8>); 9] = [
            ("wrapped", yaml.clone().into()),
            ("folded", yaml.replace('|', ">").into()),
            ("Notepad", format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into()),
            ("UTF-16", format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
            ("indented", format!("  {}", yaml.replace('\n', "\n  ")).into()),
            ("between document markers", format!("---\n{yaml}---\n").into()),
            ("no scheme", yaml.replace("https://", "").into()),
            ("JSON with empty fields", json.to_string().into()),
            ("JSON with tabs", format!("\u{feff}{json:#}").replace("  ", "\t").into()),
        ];
        for (form, bytes) in forms {
            let config = load(&bytes).expect(form);
            assert_eq!(config.cluster_url, "https://a.test:6443/", "{form}");
            assert_eq!(config.root_cert, Some(vec![identity.cert.der().to_vec()]), "{form}");
            assert_eq!(config.auth_info.token.as_ref().map(|it| it.expose_secret().trim()), Some("abc"), "{form}");
            longeron_kube::internal::connection::client(config).expect(form);
        }
    }

    #[test]
    fn fuzz_a_kubeconfig_is_read_or_refused_without_its_token() {
        let seed = "current-context: a\ncontexts: [{name: a, context: {cluster: b, user: c}}]\n\
                    clusters: [{name: b, cluster: {server: 'https://a.test', certificate-authority-data: QUJD}}]\n\
                    users:\n- name: c\n  user: &u\n    token: |\n      hunter2hunter2\n";
        fuzz::bytes(&[seed.as_bytes()], |bytes| {
            assert!(load(bytes).err().is_none_or(|error| !format!("{error:#}").contains("hunter2hunter2")));
        });
    }

    #[test]
    fn each_mistake_is_named_and_not_quoted() {
        let with = |field: &str, value: &str| {
            let mut cluster = json!({"server": "https://a.test"});
            cluster[field] = json!(value);
            kubeconfig(cluster, json!({"token": "hunter2"})).to_string().into_bytes()
        };
        let cut_off = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----\nhunter2");
        for (bytes, why) in [
            (b"token: hunter2\xe9".into(), "not UTF-8"),
            ("kind: Config\nusers: hunter2".into(), "line 2"),
            ("".into(), "current-context"),
            (with("server", ""), "needs a server"),
            (with("server", "https://hunter2 .test"), "needs a server"),
            (with("proxy-url", "http://me:hunter2 @p.test"), "proxy-url"),
            (with("certificate-authority", "/hunter2"), "names a command or a file"),
            (with("certificate-authority-data", "hunter2!"), "certificate-authority-data: it is not base64"),
            (with("certificate-authority-data", &cut_off), "cut off"),
        ] {
            let message = format!("{:#}", load(&bytes).expect_err(why));
            assert!(message.contains(why) && !message.contains("hunter2"), "{why}: {message}");
        }
    }
}
