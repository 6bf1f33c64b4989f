//! The text of a query, and what GitLab charges for it.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::plan::{Home, Part};
use crate::PathKind;

/// GitLab's limit for a user. What fits in it is far from the limit of 10,000 characters.
pub(crate) const COMPLEXITY: u32 = 250;
/// A runner that this many projects share may have more, and is left to REST.
pub(super) const PROJECTS: usize = 10;

const FIELDS: &str = "id description paused locked runUntagged tagList accessLevel maximumTimeout maintenanceNote \
                      status contactedAt tokenExpiresAt shortSha";
/// One for each of those fields.
const PLAIN_COST: u32 = 13;
/// A short connection with three fields of its own.
const GROUPS_COST: u32 = 5;
/// The same, and one for the sort order that GitLab 17 applies by default.
const PROJECTS_COST: u32 = 6;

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
            Part::Page { home, after, .. } => {
                let after = variable("String", after.as_deref().into());
                let list = |filter| {
                    format!(
                        "runners({filter}, after: {after}) {{ nodes {{ ...R }} pageInfo {{ hasNextPage endCursor }} }}"
                    )
                };
                match home {
                    Home::Instance => list("type: INSTANCE_TYPE"),
                    Home::At(path) => {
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
