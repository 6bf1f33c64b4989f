//! Renders `config.toml`. No I/O.

pub(crate) mod cache;
mod defaults;
mod job_pod;
mod limits;
mod placeholders;
mod schema;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fleet::JOB_LABEL;
use longeron::ErrorClass;
use toml::{Table, Value, toml};

/// Where a replica's Secret is mounted, and its keys there.
pub(crate) const DIRECTORY: &str = "/etc/gitlab-runner";
pub(crate) const FILE: &str = "config.toml";
pub(crate) const SYSTEM_ID: &str = ".runner_system_id";
/// Not `certs/ca.crt`, which the image's entrypoint would need root to install.
pub(crate) const CA: &str = "ca.crt";
pub(crate) const GCS_FILE: &str = "gcs-application-credentials-file";
pub(crate) const PORT: u16 = 9252;

const LONGEST_TOKEN: usize = 1024;
/// With `token_expires_at` the agent would reset the token itself, and so lock the other pods out.
const RESERVED: [&str; 6] = ["url", "token", "id", "token_expires_at", "token_obtained_at", "listen_address"];
/// The global settings that `run-single` reads from variables, and not from the file.
const FROM_VARIABLES: [&str; 2] = ["log_format", "log_level"];
/// The settings that only `run` has.
const ONLY_FOR_RUN: [&str; 8] = [
    "concurrent",
    "check_interval",
    "connection_max_age",
    "experimental",
    "machine",
    "sentry_dsn",
    "session_server",
    "shutdown_timeout",
];

/// What goes into the file besides the token.
pub(crate) struct Parts<'a> {
    /// The user's own text.
    pub(crate) given: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) fleet: &'a str,
    pub(crate) url: &'a str,
    pub(crate) runner_id: u64,
    /// The agent's image.
    pub(crate) image: &'a str,
    pub(crate) has_ca: bool,
    pub(crate) docker: bool,
    pub(crate) restricted_jobs: bool,
    /// Whether the agent runs one job, with `run-single`.
    pub(crate) one_job: bool,
    /// `NAME=value` for every job.
    pub(crate) environment: Vec<String>,
    pub(crate) cache: cache::Variables,
}

/// The file, but for its token. It has no `Debug`, since it may hold the cache's credentials.
#[derive(Clone)]
pub(crate) struct Config {
    global: Table,
    runner: Table,
}

impl Config {
    /// Also returns the settings that have no effect, each with why.
    pub(crate) fn new(parts: &Parts<'_>) -> Result<(Self, Vec<String>)> {
        // The agent expands variables in the URL and the token, with no way to escape them.
        ensure!(
            !parts.url.contains('$'),
            "the provider config's baseURL has a $, which the agent would expand: write it as %24"
        );
        Self::merged(parts).map_err(|error| ErrorClass::Invalid.wrap(error))
    }

    fn merged(parts: &Parts<'_>) -> Result<(Self, Vec<String>)> {
        let (given, unknown) = Self::given(parts).context("spec.gitlab.config is not valid")?;
        let mut ignored = given.ignored(parts, &unknown);
        let (mut global, mut runner) = (toml! { concurrent = 10 }, defaults::with_defaults(given.runner, parts));
        ignored.extend(cache::configure(&mut runner, &parts.cache, parts.url, parts.runner_id)?);
        defaults::merge(&mut global, given.global);
        global.insert("listen_address".into(), format!(":{PORT}").into());
        runner.extend([("url".into(), parts.url.into()), ("id".into(), i64::try_from(parts.runner_id)?.into())]);
        let config = Self { global, runner };
        // A replica's copy is read back under the same limits, when its token is replaced.
        let longest = config.clone().for_pod(&"x".repeat(63)).render(&"x".repeat(LONGEST_TOKEN));
        Self::parse(&longest).context("spec.gitlab.config is not valid once it is written out")?;
        Ok((config, ignored))
    }

    /// The user's settings, and the keys among them that the agent does not know.
    fn given(parts: &Parts<'_>) -> Result<(Self, Vec<String>)> {
        let mut file = Value::Table(parse_table(&placeholders::fill(parts.given, parts.namespace)?)?);
        let unknown = schema::normalize(&mut file)?;
        let mut config = Self::split(file.try_into()?)?;
        // GitLab's `register` writes these keys even when they are not set.
        if let Some(Value::Table(kubernetes)) = config.runner.get_mut("kubernetes") {
            kubernetes.retain(|key, value| !["host", "image", "namespace"].contains(&key) || *value != "".into());
        }
        for key in config.global.keys().chain(config.runner.keys()) {
            ensure!(!RESERVED.contains(&key.to_lowercase().as_str()), "the fleet decides {key}: remove it");
        }
        ensure!(config.runner.get("name") != Some(&"".into()), "give the runner a name, or leave the key out");
        let concurrent = config.global.get("concurrent").and_then(Value::as_integer);
        ensure!(parts.one_job || concurrent.is_none_or(|it| it > 0), "concurrent must be at least 1");
        let labels = setting(&config.runner, "kubernetes.pod_labels");
        ensure!(
            labels.is_none_or(|it| it.get(JOB_LABEL).is_none()),
            "the fleet sets the pod label {JOB_LABEL}: remove it"
        );
        Ok((config, unknown))
    }

    /// Why some of these settings, which are the user's, have no effect.
    fn ignored(&self, parts: &Parts<'_>, unknown: &[String]) -> Vec<String> {
        // A newer agent may know more keys.
        let unknown = unknown.iter().filter(|_| version_of(parts.image).is_some_and(|it| it <= schema::VERSION));
        let unknown = unknown.map(|key| {
            format!("the agent has no setting {}: correct its name or its table", &key[..key.floor_char_boundary(200)])
        });
        let for_run = ONLY_FOR_RUN.into_iter().filter(|key| self.global.contains_key(*key));
        let for_run = for_run.chain(self.runner.get("limit").filter(|it| **it != 0.into()).map(|_| "runners.limit"));
        let for_run = for_run
            .filter(|_| parts.one_job)
            .map(|key| format!("an autoscaled agent runs one job, and ignores {key}: remove it"));
        unknown.chain(for_run).map(|why| format!("in spec.gitlab.config, {why}")).collect()
    }

    /// A setting that needs more rights than the Role of a fleet in `namespace` gives.
    pub(crate) fn beyond_role(&self, namespace: &str) -> Option<&'static str> {
        let is_set =
            |key: &&str| setting(&self.runner, key).is_some_and(|it| ![false.into(), namespace.into()].contains(it));
        let keys = ["kubernetes.namespace", "kubernetes.namespace_per_job", "kubernetes.autoscaler"];
        keys.into_iter().find(is_set).filter(|_| self.setting("kubernetes.host").is_empty())
    }

    /// Reads a file that [`render`](Self::render) wrote.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::split(parse_table(text)?)
    }

    fn split(mut global: Table) -> Result<Self> {
        let runner = match global.remove("runners").as_ref().map(|it| it.as_array().map(Vec::as_slice)) {
            None => Table::new(),
            Some(Some([Value::Table(runner)])) => runner.clone(),
            Some(_) => bail!("write [[runners]] once, with double brackets"),
        };
        Ok(Self { global, runner })
    }

    /// A text setting of the runner.
    pub(crate) fn setting(&self, key: &str) -> &str {
        setting(&self.runner, key).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn runner_id(&self) -> Option<u64> {
        self.runner.get("id")?.as_integer()?.try_into().ok()
    }

    /// The variables that give `run-single` its global settings.
    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        FROM_VARIABLES
            .iter()
            .filter_map(|key| Some((key.to_uppercase(), self.global.get(*key)?.as_str()?.into())))
            .collect()
    }

    /// The settings of the Kubernetes executor, if jobs run as pods in `namespace` of this cluster.
    fn executor_in(&self, namespace: &str) -> Option<&Table> {
        let is_here = self.setting("kubernetes.namespace") == namespace && self.setting("kubernetes.host").is_empty();
        let is_shared = setting(&self.runner, "kubernetes.namespace_per_job") != Some(&true.into());
        self.runner
            .get("kubernetes")?
            .as_table()
            .filter(|_| self.setting("executor") == "kubernetes" && is_here && is_shared)
    }

    /// Whether jobs run as pods in `namespace` of this cluster.
    pub(crate) fn runs_jobs_in(&self, namespace: &str) -> bool {
        self.executor_in(namespace).is_some()
    }

    /// The spec of a job's pod in `namespace`, if it is known.
    pub(crate) fn job_pod(&self, namespace: &str) -> Option<serde_json::Value> {
        job_pod::spec(self.executor_in(namespace)?)
    }

    /// Whether the agent gives each job's pod a PodDisruptionBudget.
    pub(crate) fn budgets_job_pods(&self) -> bool {
        setting(&self.runner, "kubernetes.pod_disruption_budget") == Some(&true.into())
    }

    /// Has the agent in the pod of this name label its jobs' pods with that name.
    pub(crate) fn for_pod(mut self, name: &str) -> Self {
        let labels = Table::from_iter([(JOB_LABEL.into(), name.into())]);
        defaults::merge(&mut self.runner, toml! { kubernetes.pod_labels = labels });
        self
    }

    pub(crate) fn render(&self, token: &str) -> String {
        let (mut file, mut runner) = (self.global.clone(), self.runner.clone());
        runner.insert("token".into(), token.into());
        file.insert("runners".into(), vec![runner].into());
        file.to_string()
    }
}

/// Errors give the place but not the text, which may hold a secret.
fn parse_table(text: &str) -> Result<Table> {
    limits::check_text(text)?;
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {} is not TOML: {}", before.matches('\n').count() + 1, error.message())
    })?;
    limits::check_table(&table).map(|()| table)
}

/// The value at a dotted `path`.
fn setting<'a>(table: &'a Table, path: &str) -> Option<&'a Value> {
    let mut keys = path.split('.');
    let first = table.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key))
}

/// The major and minor version in a tag such as `v19.3.0` or `alpine-v19.3.0`.
fn version_of(image: &str) -> Option<(u32, u32)> {
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    let mut numbers = tag.split('-').find_map(|part| part.strip_prefix('v'))?.split('.').map(|it| it.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}
