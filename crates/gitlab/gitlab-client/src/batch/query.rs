//! The text of a query, and what GitLab charges for it.

use std::fmt::Write;

use serde_json::{Map, Value};

use crate::{OwnerPath, PathKind};

/// GitLab's limit on the complexity of a user's query. A query within it is far below the limit of 10,000 characters.
pub(super) const MAX_COMPLEXITY: u32 = 250;
/// How many projects are read for each runner. A runner with this many may have more, so REST reads it instead.
pub(super) const PROJECTS: usize = 10;

const FIELDS: &str = "id description paused locked runUntagged tagList accessLevel maximumTimeout maintenanceNote \
                      status contactedAt tokenExpiresAt shortSha";
/// The complexity of `FIELDS`: one point each.
const PLAIN_COST: u32 = 13;
/// The complexity of the `groups` connection with its three fields.
const GROUPS_COST: u32 = 5;
/// The complexity of the `projects` connection, with one point for the sort order that GitLab 17 applies by default.
const PROJECTS_COST: u32 = 6;

/// The list of runners in which a runner appears.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RunnerList {
    /// The instance's runners.
    Instance,
    /// The runners of the project or group at this path.
    At(OwnerPath),
}

/// One field of a query.
#[derive(Debug, PartialEq)]
pub(super) enum Part {
    Runner(u64),
    Page { source: RunnerList, after: Option<String>, number: usize },
}

impl Part {
    /// The most that any supported version charges.
    pub(super) fn cost(&self, kind: Option<PathKind>) -> u32 {
        let runner = match kind {
            Some(PathKind::Project) => PLAIN_COST + PROJECTS_COST,
            Some(PathKind::Group) => PLAIN_COST + GROUPS_COST,
            None => PLAIN_COST,
        };
        match self {
            Self::Runner(_) => 1 + runner,
            // A full page doubles the cost of the connection, its nodes and its page info.
            Self::Page { .. } => 1 + 2 * (5 + runner),
        }
    }
}

pub(super) fn alias(index: usize) -> String {
    format!("a{index}")
}

/// The query and its variables. Paths and cursors are variables, so they stay text.
pub(super) fn build(kind: Option<PathKind>, parts: &[Part]) -> (String, Value) {
    let (mut declared, mut fields, mut variables) = (Vec::new(), String::new(), Map::new());
    let mut variable = |type_: &str, value: Value| {
        let name = format!("v{}", variables.len());
        declared.push(format!("${name}: {type_}"));
        variables.insert(name.clone(), value);
        format!("${name}")
    };
    for (index, part) in parts.iter().enumerate() {
        let field = match part {
            Part::Runner(id) => {
                format!("runner(id: {}) {{ ...R }}", variable("CiRunnerID!", crate::graphql::runner_id(*id).into()))
            }
            Part::Page { source, after, .. } => {
                let after = variable("String", after.as_deref().into());
                let list = |filter| {
                    format!(
                        "runners({filter}, after: {after}) {{ nodes {{ ...R }} pageInfo {{ hasNextPage endCursor }} }}"
                    )
                };
                match source {
                    RunnerList::Instance => list("type: INSTANCE_TYPE"),
                    RunnerList::At(path) => {
                        let filter =
                            if path.kind() == PathKind::Group { "membership: DIRECT" } else { "type: PROJECT_TYPE" };
                        let (noun, path) = (path.kind().as_str(), variable("ID!", path.as_str().into()));
                        format!("{noun}(fullPath: {path}) {{ {} }}", list(filter))
                    }
                }
            }
        };
        // Writing to a string cannot fail.
        _ = write!(fields, " {}: {field}", alias(index));
    }
    let owners = match kind {
        Some(PathKind::Project) => {
            format!("projects(first: {PROJECTS}) {{ nodes {{ id fullPath nameWithNamespace }} }}")
        }
        Some(PathKind::Group) => "groups(first: 1) { nodes { id name webUrl } }".into(),
        None => String::new(),
    };
    let text = format!("query({}) {{{fields} }} fragment R on CiRunner {{ {FIELDS} {owners} }}", declared.join(", "));
    (text, variables.into())
}
