//! Renders `config.toml`. No I/O.

use anyhow::{Context, Result, anyhow, bail, ensure};
use longeron::ErrorClass;
use toml::{Table, Value, toml};

use crate::limits;

/// Where a replica's Secret is mounted, and its keys there.
pub(crate) const DIRECTORY: &str = "/etc/gitlab-runner";
pub(crate) const FILE: &str = "config.toml";
pub(crate) const SYSTEM_ID: &str = ".runner_system_id";
/// Not `certs/ca.crt`, which the image's entrypoint would need root to install.
pub(crate) const CA: &str = "ca.crt";
pub(crate) const PORT: u16 = 9252;

const LONGEST_TOKEN: usize = 1024;
const DOCKER_IMAGE: &str = "docker:29.7.1-dind";
/// With `token_expires_at` the agent would reset the token itself, and so lock the other pods out.
const RESERVED: [&str; 6] = ["url", "token", "id", "token_expires_at", "token_obtained_at", "listen_address"];

/// What goes into the file besides the token.
pub(crate) struct Parts<'a> {
    /// The user's own text.
    pub(crate) given: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) fleet: &'a str,
    pub(crate) url: &'a str,
    pub(crate) runner_id: u64,
    pub(crate) has_ca: bool,
    pub(crate) docker: bool,
    /// `NAME=value` for every job.
    pub(crate) environment: Vec<String>,
}

/// The file, but for its token.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    global: Table,
    runner: Table,
}

impl Config {
    pub(crate) fn new(parts: Parts<'_>) -> Result<Self> {
        let Parts { namespace, fleet, url, mut environment, .. } = parts;
        let given = Self::parse(parts.given).and_then(Self::checked).context("spec.gitlab.config is not valid");
        let given = given.map_err(|error| ErrorClass::Invalid.wrap(error))?;
        // The agent expands variables in both, with no way to escape them.
        ensure!(
            !url.contains('$'),
            "the provider config's baseURL has a $, which the agent would expand: write it as %24"
        );
        let name = format!("{namespace}/{fleet}");
        let mut global = toml! { concurrent = 10 };
        let mut runner = toml! {
            name = name
            executor = "kubernetes"
            [kubernetes]
            namespace = namespace
            image = "ubuntu:24.04"
        };
        if parts.docker {
            merge(&mut runner, docker());
            let variables = ["HOST=tcp://docker:2376", "TLS_CERTDIR=/certs", "TLS_VERIFY=1", "CERT_PATH=/certs/client"];
            environment.extend(variables.map(|variable| format!("DOCKER_{variable}")));
        }
        runner.extend((!environment.is_empty()).then(|| ("environment".into(), environment.into())));
        runner.extend(parts.has_ca.then(|| ("tls-ca-file".into(), format!("{DIRECTORY}/{CA}").into())));
        merge(&mut global, given.global);
        merge(&mut runner, given.runner);
        global.insert("listen_address".into(), format!(":{PORT}").into());
        runner.extend([("url".into(), url.into()), ("id".into(), i64::try_from(parts.runner_id)?.into())]);
        let config = Self { global, runner };
        // A replica's copy is read back under the same limits, when its token is replaced.
        let reread = Self::parse(&config.render(&"x".repeat(LONGEST_TOKEN)));
        reread
            .context("spec.gitlab.config is not valid once it is written out")
            .map_err(|error| ErrorClass::Invalid.wrap(error))?;
        Ok(config)
    }

    /// Errors give the place but not the text, which may hold a secret.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        limits::check_text(text)?;
        let mut global: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow!("line {} is not TOML: {}", before.matches('\n').count() + 1, error.message())
        })?;
        limits::check_table(&global)?;
        let runner = match global.remove("runners").as_ref().map(|it| it.as_array().map(Vec::as_slice)) {
            None => Table::new(),
            Some(Some([Value::Table(runner)])) => runner.clone(),
            Some(_) => bail!("write [[runners]] once, with double brackets"),
        };
        Ok(Self { global, runner })
    }

    /// The agent matches keys in any case, and Go folds a few letters from outside ASCII into it.
    fn checked(self) -> Result<Self> {
        for key in self.global.keys().chain(self.runner.keys()) {
            ensure!(key.is_ascii(), "the key {key:?} is not ASCII");
            ensure!(!RESERVED.contains(&key.to_lowercase().as_str()), "the fleet decides {key}: remove it");
            ensure!(!key.eq_ignore_ascii_case("runners"), "write {key} as [[runners]]");
        }
        let has_name = self.runner.get("name").is_none_or(|name| name.as_str().is_some_and(|name| !name.is_empty()));
        ensure!(has_name, "give the runner's name as text, or leave it out");
        Ok(self)
    }

    /// A text setting of the runner.
    pub(crate) fn setting(&self, key: &str) -> &str {
        self.runner.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn runner_id(&self) -> Option<u64> {
        self.runner.get("id")?.as_integer()?.try_into().ok()
    }

    pub(crate) fn render(&self, token: &str) -> String {
        let (mut file, mut runner) = (self.global.clone(), self.runner.clone());
        runner.insert("token".into(), token.into());
        file.insert("runners".into(), vec![runner].into());
        file.to_string()
    }
}

/// A daemon beside each job, as GitLab documents it for the Kubernetes executor.
fn docker() -> Table {
    toml! {
        [kubernetes]
        privileged = true
        [[kubernetes.services]]
        name = DOCKER_IMAGE
        alias = "docker"
        [[kubernetes.volumes.empty_dir]]
        name = "docker-certs"
        mount_path = "/certs/client"
        medium = "Memory"
    }
}

/// Tables are merged, lists are added to, and any other value is replaced.
fn merge(base: &mut Table, more: Table) {
    for (key, value) in more {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(more)) => merge(base, more),
            (Some(Value::Array(base)), Value::Array(more)) => base.extend(more),
            (_, value) => _ = base.insert(key, value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(given: &str, docker: bool) -> Result<Config> {
        let (url, environment) = ("https://gitlab.test", Vec::new());
        Config::new(Parts {
            given,
            namespace: "ci",
            fleet: "build",
            url,
            runner_id: 7,
            has_ca: false,
            docker,
            environment,
        })
    }

    #[test]
    fn by_default_jobs_run_unprivileged_in_the_namespace_and_the_token_stays_text() {
        let token = "a\"\n[x]";
        let expected = toml! {
            concurrent = 10
            listen_address = ":9252"
            [[runners]]
            name = "ci/build"
            url = "https://gitlab.test"
            id = 7
            token = token
            executor = "kubernetes"
            kubernetes = { namespace = "ci", image = "ubuntu:24.04" }
        };
        assert_eq!(config("", false).unwrap().render(token).parse::<Table>().unwrap(), expected);
    }

    #[test]
    fn the_user_s_settings_are_merged_in() {
        let given = "concurrent = 2\n[[runners]]\nenvironment = ['A=b']\nkubernetes.image = 'mine'";
        let Config { global, runner } = config(given, true).unwrap();
        let (kubernetes, environment) = (&runner["kubernetes"], runner["environment"].as_array().unwrap());
        assert_eq!((&global["concurrent"], &kubernetes["image"]), (&2.into(), &"mine".into()));
        assert_eq!((&kubernetes["namespace"], &kubernetes["privileged"]), (&"ci".into(), &true.into()));
        assert!(environment.contains(&"A=b".into()) && environment.contains(&"DOCKER_TLS_VERIFY=1".into()));
    }

    #[test]
    fn a_config_past_a_limit_is_refused_by_its_name() {
        let key = ["a"; 79].join(".");
        let nested = format!("{}1{}", format!("{key} = {{").repeat(79) + "b = ", "}".repeat(79));
        let keys: String = (0..3600).map(|n| format!("k{n}.a = 1\n")).collect();
        for (given, limit) in [
            (nested, "32 levels"),
            (format!("a = {}", "[".repeat(60_000)), "32 levels"),
            (format!("[{}]\n{keys}", "t".repeat(32_000)), "128 KiB"),
            (format!("a = [{}]", "1,".repeat(30_000)), "20000 values"),
        ] {
            let message = format!("{:#}", config(&given, false).unwrap_err());
            assert!(message.contains(limit), "{message}");
        }
    }

    /// Run it with `--nocapture` to see the times.
    #[test]
    fn a_config_grows_in_proportion_to_its_size() {
        let sizes = [0, 10, 100, 1000].map(|volumes| {
            let volume = |n| format!("[[runners.kubernetes.volumes.secret]]\nname = 's{n}'\nmount_path = '/{n}'\n");
            let (given, began) =
                (format!("[[runners]]\n{}", (0..volumes).map(volume).collect::<String>()), std::time::Instant::now());
            let size = config(&given, false).unwrap().render("token").len();
            println!("{} bytes take {:?}, and give {size} bytes", given.len(), began.elapsed());
            size
        });
        assert!(sizes[3] - sizes[0] <= 11 * (sizes[2] - sizes[0]));
    }

    #[test]
    fn fuzz_no_config_changes_the_token_or_the_url() {
        let seed =
            "concurrent = 2\n[[runners]]\nname = 'a'\nenvironment = ['A=b']\n[runners.kubernetes]\nimage = \"x\"\n";
        fuzz::text(&[seed, "runners = [{URL = 'x', 'token' = 1, a.b = {c = 2030-01-01}}]"], |given| {
            let Ok(config) = config(given, true) else { return };
            let read = Config::parse(&config.render("secret")).unwrap();
            assert_eq!([read.setting("token"), read.setting("url")], ["secret", "https://gitlab.test"]);
        });
    }

    #[test]
    fn nothing_lets_the_agent_rotate_or_redirect_the_token() {
        for (given, why) in [
            ("[[runners]]\ntoken_expires_at = 2030-01-01T00:00:00Z", "token_expires_at"),
            ("[[runners]]\nURL = 'hunter2'", "URL"),
            ("[[runners]]\n'to\u{212a}en' = 'hunter2'", "ASCII"),
            ("[[Runners]]\nurl = 'hunter2'", "[[runners]]"),
            ("[[runners]]\n[[runners]]", "once"),
            ("[runners]", "double brackets"),
            ("a = 1\nb = hunter2", "line 2"),
        ] {
            let message = format!("{:#}", config(given, false).unwrap_err());
            assert!(message.contains(why) && !message.contains("hunter2"), "{message}");
        }
    }
}
