//! The settings of the jobs' cache.
//!
//! The agent reads `CACHE_` variables only when it registers, which ours never do. So they go into the file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use longeron_core::wire::digest;
use toml::{Table, Value};

use super::{
    DIRECTORY, GCS_FILE,
    defaults::{merge, variable_name},
    schema::{self, Type},
    setting,
};

/// The keys of the chart's Secret, and the variable that the chart sets from each.
const SECRET_KEYS: [(&str, &str); 6] = [
    ("accesskey", "CACHE_S3_ACCESS_KEY"),
    ("secretkey", "CACHE_S3_SECRET_KEY"),
    ("gcs-access-id", "CACHE_GCS_ACCESS_ID"),
    ("gcs-private-key", "CACHE_GCS_PRIVATE_KEY"),
    ("azure-account-name", "CACHE_AZURE_ACCOUNT_NAME"),
    ("azure-account-key", "CACHE_AZURE_ACCOUNT_KEY"),
];

/// Settings of the cache, by the names of their variables. It has no `Debug`, since it holds credentials.
pub(crate) type Variables = BTreeMap<String, String>;

/// Whether the agent has a setting of the cache for this variable.
pub(crate) fn is_variable(name: &str) -> bool {
    key_of(name).is_some()
}

/// Whether the agent has a setting of the cache for this variable, and would take `text` for it.
pub(crate) fn is_setting(name: &str, text: &str) -> bool {
    key_of(name).is_some_and(|(.., type_)| parse(text.trim(), type_).is_ok())
}

/// The variables for the data of a Secret that has the chart's keys.
pub(crate) fn from_secret(data: &BTreeMap<String, String>) -> Result<Variables> {
    let mut variables = Variables::new();
    for pair in SECRET_KEYS.chunks(2).filter(|pair| pair.iter().any(|(key, _)| data.contains_key(*key))) {
        for (key, variable) in pair {
            let value =
                data.get(*key).filter(|it| !it.trim().is_empty()).with_context(|| format!("it has no {key}"))?;
            // Google's JSON file has the private key on one line, and people copy it from there.
            variables.insert(
                (*variable).into(),
                if *key == "gcs-private-key" { value.replace("\\n", "\n") } else { value.clone() },
            );
        }
    }
    if data.contains_key(GCS_FILE) {
        variables.insert("CACHE_GCS_CREDENTIALS_FILE".into(), format!("{DIRECTORY}/{GCS_FILE}"));
    }
    let keys =
        "accesskey and secretkey, gcs-access-id and gcs-private-key, or azure-account-name and azure-account-key";
    ensure!(!variables.is_empty(), "it needs the keys {keys}, or else {GCS_FILE}");
    Ok(variables)
}

/// Completes the cache of `runner`, which is the runner with this `id` at `url`. Returns why it cannot work, if so.
pub(super) fn configure(runner: &mut Table, given: &Variables, url: &str, id: u64) -> Result<Option<String>> {
    let mut variables = take_from_jobs(runner, given);
    variables.extend(given.clone());
    for (name, text) in variables.iter().filter(|(_, text)| !text.trim().is_empty()) {
        let Some((section, key, type_)) = key_of(name) else { continue };
        let value = Table::from_iter([(
            key.into(),
            parse(text.trim(), type_).with_context(|| format!("{name} is not valid"))?,
        )]);
        let nest = |key: &str, table: Table| Table::from_iter([(key.into(), table.into())]);
        merge(runner, nest("cache", section.into_iter().fold(value, |value, section| nest(section, value))));
    }
    let Some(Value::Table(cache)) = runner.get_mut("cache") else { return Ok(None) };
    let type_ = cache.get("Type").and_then(Value::as_str).unwrap_or_default();
    let section = type_.trim_end_matches("v2");
    if type_.is_empty() {
        // GitLab's `register` writes an empty section for each type.
        let is_described = cache.values().filter_map(Value::as_table).any(|section| !section.is_empty());
        return Ok(is_described.then(|| "nothing is cached: set runners.cache.Type in spec.gitlab.config".into()));
    }
    let bucket = format!("{section}.{}", if section == "azure" { "ContainerName" } else { "BucketName" });
    if setting(cache, &bucket).is_none() {
        return Ok(Some(format!("nothing is cached: set runners.cache.{bucket} in spec.gitlab.config")));
    }
    let has_keys =
        |s3: &&mut Value| ["AccessKey", "SecretKey"].iter().all(|key| s3.get(key).is_some_and(|it| *it != "".into()));
    // With no `ServerAddress`, the agent would otherwise ignore the keys.
    if let Some(Value::Table(s3)) = cache.get_mut("s3").filter(has_keys) {
        s3.entry("AuthenticationType").or_insert("access-key".into());
    }
    // The agent's own private path has the start of the token in it. It adds the project to this one too.
    if cache.get("Shared") != Some(&true.into()) {
        let parent = cache.get("Path").and_then(Value::as_str).unwrap_or_default().trim_end_matches('/');
        let path = format!("{parent}/runner/{id}-{}", &digest(url.as_bytes())[..8]);
        cache.extend([("Path".into(), path.trim_start_matches('/').into()), ("Shared".into(), true.into())]);
    }
    Ok(None)
}

/// Takes the settings of a cache's server out of `environment`, which every job can print.
fn take_from_jobs(runner: &mut Table, given: &Variables) -> Variables {
    let has_cache = runner.contains_key("cache") || given.contains_key("CACHE_TYPE");
    let Some(Value::Array(environment)) = runner.get_mut("environment").filter(|_| has_cache) else {
        return Variables::new();
    };
    let taken =
        environment.extract_if(.., |it| key_of(variable_name(it)).is_some_and(|(section, ..)| section.is_some()));
    taken
        .filter_map(|it| it.as_str()?.split_once('=').map(|(name, value)| (name.to_uppercase(), value.into())))
        .collect()
}

/// The section, the key and the type that a variable such as `CACHE_S3_ACCESS_KEY` stands for.
fn key_of(variable: &str) -> Option<(Option<&'static str>, &'static str, Type)> {
    let wanted = variable.to_lowercase().strip_prefix("cache_")?.replace('_', "").replace("maximum", "max");
    schema::fields(schema::CACHE).find_map(|(name, type_)| match type_ {
        Type::Fields(section) => {
            let rest = wanted.strip_prefix(name)?;
            schema::fields(section)
                .find(|(key, _)| key.eq_ignore_ascii_case(rest))
                .map(|(key, type_)| (Some(name), key, type_))
        }
        _ => name.eq_ignore_ascii_case(&wanted).then_some((None, name, type_)),
    })
}

fn parse(text: &str, type_: Type) -> Result<Value> {
    Ok(match (type_, &*text.to_lowercase()) {
        (Type::Flag, "1" | "t" | "true") => true.into(),
        (Type::Flag, "0" | "f" | "false") => false.into(),
        (Type::Flag, _) => bail!("write true or false"),
        (Type::Integer, _) => text.parse::<i64>()?.into(),
        (Type::Choice(words), word) if words.split(' ').any(|it| it == word) => word.into(),
        (Type::Choice(words), _) => bail!("write one of {}", words.replace(' ', ", ")),
        _ => text.into(),
    })
}
