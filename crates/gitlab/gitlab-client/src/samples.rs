//! Every GraphQL query that the client sends, for checking against a schema or a server.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{PathKind, batch, graphql, jobs};

/// The largest form of one query.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SampleQuery {
    /// What it is for.
    pub name: &'static str,
    /// Its text.
    pub text: String,
    /// Variables that it can be sent with. They name runners, projects and groups that need not exist.
    pub variables: Value,
    /// The major and minor version of the first GitLab that accepts it, unless every supported one does.
    pub since: Option<(u32, u32)>,
}

/// The largest form of every query that the client sends.
pub fn sample_queries() -> Vec<SampleQuery> {
    let of_one_runner = [
        ("one runner's token and owner", graphql::METADATA, None),
        ("the jobs that a runner could take", jobs::COMPATIBLE, Some((18, 1))),
        ("every pending job", jobs::ALL, None),
    ];
    let of_one_runner = of_one_runner.map(|(name, text, since)| SampleQuery {
        name,
        text: text.into(),
        variables: json!({"id": graphql::runner_id(1)}),
        since,
    });
    let batches = [
        (Some(PathKind::Project), ["project runners by ID", "project runners by project"]),
        (Some(PathKind::Group), ["group runners by ID", "group runners by group"]),
        (None, ["instance runners by ID", "instance runners by page"]),
    ];
    let batches = batches.into_iter().flat_map(|(kind, names)| names.into_iter().zip(batch::largest_queries(kind)));
    let batches = batches.map(|(name, (text, variables))| SampleQuery { name, text, variables, since: None });
    of_one_runner.into_iter().chain(batches).collect()
}
