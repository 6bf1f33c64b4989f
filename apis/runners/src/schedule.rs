//! A fleet's `spec.schedules`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fleet::MAX_PODS;

/// The most schedules that a fleet may have.
pub const MAX_SCHEDULES: usize = 50;

const TIME: &str = "^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$";

/// Another size for a part of the week.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Schedule<Size> {
    /// When it applies.
    #[serde(flatten)]
    pub period: Period,
    /// The size meanwhile.
    #[serde(flatten)]
    pub size: Size,
}

/// Some hours of some days, each week.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Period {
    /// The days on which it starts. By default, every day.
    #[schemars(length(min = 1, max = 7))]
    pub days: Option<Vec<Day>>,
    /// The time of day at which it starts, such as `08:00`.
    #[serde(default = "start_of_day")]
    #[schemars(pattern(TIME))]
    pub start: String,
    /// The time of day at which it ends. If that is not after `start`, it ends on the next day.
    #[serde(default = "end_of_day")]
    #[schemars(pattern(TIME))]
    pub end: String,
    /// The IANA name of the time zone, such as `Europe/Berlin`.
    #[serde(default = "utc")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
}

/// A day of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Day {
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

/// The size of a `RunnerDeployment`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Replicas {
    /// How many runner pods to keep meanwhile.
    #[schemars(range(max = MAX_PODS))]
    pub replicas: u32,
}

/// The size of an `AutoscalingRunnerSet`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MinRunners {
    /// How many spare pods to keep meanwhile.
    #[schemars(range(max = MAX_PODS))]
    pub min_runners: u32,
}

/// The size of either kind of fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PoolSize {
    /// How many agent pods to keep meanwhile, in a pool that has `replicas`.
    #[schemars(range(max = MAX_PODS))]
    pub replicas: Option<u32>,
    /// How many spare pods to keep meanwhile, in a pool that autoscales.
    #[schemars(range(max = MAX_PODS))]
    pub min_runners: Option<u32>,
}

fn start_of_day() -> String {
    "00:00".into()
}

fn end_of_day() -> String {
    "24:00".into()
}

fn utc() -> String {
    "UTC".into()
}
