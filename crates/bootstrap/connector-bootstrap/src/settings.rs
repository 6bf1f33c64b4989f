//! Validates and parses `spec.forProvider`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bootstrap_api_types::{Mode, Parameters};
use chrono::TimeDelta;
use longeron::ErrorClass;

const MIN_DURATION: Duration = Duration::from_secs(1);
const MAX_DURATION: Duration = Duration::from_hours(365 * 24);

pub(crate) struct Settings<'a> {
    pub(crate) spec: &'a Parameters,
    pub(crate) is_pool: bool,
    pub(crate) ttl: TimeDelta,
    pub(crate) max_lifetime: Option<TimeDelta>,
}

impl<'a> Settings<'a> {
    pub(crate) fn parse(spec: &'a Parameters) -> Result<Self> {
        Self::validate(spec).map_err(|why| ErrorClass::Invalid.wrap(why))
    }

    fn validate(spec: &'a Parameters) -> Result<Self> {
        let ttl = duration("ttl", &spec.ttl)?;
        let max_lifetime = spec.max_lifetime.as_deref().map(|text| duration("maxLifetime", text)).transpose()?;
        ensure!(
            max_lifetime.is_none_or(|it| it >= ttl),
            "spec.forProvider.maxLifetime is less than ttl: raise it, or lower ttl"
        );
        ensure!(
            spec.expected_nodes == 1 || (spec.mode == Mode::Pool && spec.node_name.is_none()),
            "spec.forProvider.expectedNodes is more than 1: set mode to Pool, with no nodeName"
        );
        ensure!(
            spec.node_name.is_none() || spec.node_selector.is_none(),
            "spec.forProvider.nodeName and nodeSelector are both set: remove one"
        );
        // The node name and labels go into selectors, where any other character could be read as an operator.
        let is_plain = |text: &String| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        ensure!(
            spec.node_name.iter().all(is_plain),
            "spec.forProvider.nodeName is not a name: use letters, digits, '-' and '.'"
        );
        ensure!(
            spec.node_selector.iter().flatten().all(|(key, value)| !key.is_empty() && is_plain(key) && is_plain(value)),
            "spec.forProvider.nodeSelector must hold labels and their values: use letters, digits, '-', '_', '.' and '/'"
        );
        Ok(Self { spec, is_pool: spec.mode == Mode::Pool, ttl, max_lifetime })
    }
}

fn duration(field: &str, text: &str) -> Result<TimeDelta> {
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|it| !it.is_negative()).map(Duration::from);
    let parsed =
        parsed.filter(|it| (MIN_DURATION..=MAX_DURATION).contains(it)).and_then(|it| TimeDelta::from_std(it).ok());
    parsed.with_context(|| format!("spec.forProvider.{field} is {text:?}: give from 1s to 8760h, such as 15m or 1h30m"))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_bad_spec_is_refused_by_field() {
        for (spec, field) in [
            (json!({"ttl": "1d"}), "ttl"),
            (json!({"ttl": "-5m"}), "ttl"),
            (json!({"ttl": "0"}), "ttl"),
            (json!({"ttl": "99999999999h"}), "ttl"),
            (json!({"maxLifetime": "1m"}), "maxLifetime"),
            (json!({"expectedNodes": 2}), "expectedNodes"),
            (json!({"nodeName": "a,spec.unschedulable=true"}), "nodeName"),
            (json!({"nodeName": "a", "nodeSelector": {"a": "b"}}), "nodeName"),
            (json!({"nodeSelector": {"a": "b,!c"}}), "nodeSelector"),
        ] {
            let why = Settings::parse(&from_value(spec).unwrap()).err().unwrap().to_string();
            assert!(why.starts_with(&format!("spec.forProvider.{field} ")), "{why}");
        }
    }
}
