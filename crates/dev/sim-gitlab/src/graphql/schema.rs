//! Which fields and arguments exist. Anything else is refused, even if GitLab has it.

use serde_json::Value;

use crate::profile::Behaviour;

/// An argument's name, and its type as a query would spell it.
pub(super) type Argument = (&'static str, &'static str);

/// A type that has fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Query,
    Runner,
    Manager,
    Permissions,
    Job,
    Project,
    Group,
    User,
    CurrentUser,
    Complexity,
    PageInfo,
    Connection(&'static Type),
    Edge(&'static Type),
}

pub(super) struct Definition {
    /// `None` for a scalar or a list of them.
    pub(super) returns: Option<Type>,
    pub(super) arguments: Vec<Argument>,
}

const PAGING: &[Argument] = &[("first", "Int"), ("last", "Int"), ("after", "String"), ("before", "String")];
const FULL_PATH: &[Argument] = &[("fullPath", "ID!")];
const MEMBERSHIP: &[Argument] = &[("membership", "CiRunnerMembershipFilter")];
const JOB_FILTERS: &[Argument] = &[("statuses", "[CiJobStatus!]")];
const JOB_MATCHING: &[Argument] = &[("compatibleRunnerId", "CiRunnerID")];
const RUNNER_FILTERS: &[Argument] = &[
    ("type", "CiRunnerType"),
    ("status", "CiRunnerStatus"),
    ("paused", "Boolean"),
    ("tagList", "[String!]"),
    ("search", "String"),
    ("creatorId", "UserID"),
    ("creatorUsername", "String"),
    ("versionPrefix", "String"),
    ("sort", "CiRunnerSort"),
];

impl Type {
    pub(super) fn name(self) -> String {
        match self {
            Self::Query => "Query".into(),
            Self::Runner => "CiRunner".into(),
            Self::Manager => "CiRunnerManager".into(),
            Self::Permissions => "RunnerPermissions".into(),
            Self::Job => "CiJobInterface".into(),
            Self::Project => "Project".into(),
            Self::Group => "Group".into(),
            Self::User => "UserCore".into(),
            Self::CurrentUser => "CurrentUser".into(),
            Self::Complexity => "QueryComplexity".into(),
            Self::PageInfo => "PageInfo".into(),
            Self::Connection(node) => node.name() + "Connection",
            Self::Edge(node) => node.name() + "Edge",
        }
    }

    pub(super) fn field(self, name: &str, behaviour: &Behaviour) -> Option<Definition> {
        if name == "__typename" || self.scalars().split_whitespace().any(|scalar| scalar == name) {
            return Some(Definition { returns: None, arguments: Vec::new() });
        }
        let (returns, arguments): (_, &[&[Argument]]) = match (self, name) {
            (Self::Query, "runner") => (Self::Runner, &[&[("id", "CiRunnerID!")]]),
            (Self::Query, "project") => (Self::Project, &[FULL_PATH]),
            (Self::Query, "group") => (Self::Group, &[FULL_PATH]),
            (Self::Query, "currentUser") => (Self::CurrentUser, &[]),
            (Self::Query, "queryComplexity") => (Self::Complexity, &[]),
            (Self::Query | Self::Project, "runners") => (Self::Connection(&Self::Runner), &[PAGING, RUNNER_FILTERS]),
            (Self::Group, "runners") => (Self::Connection(&Self::Runner), &[PAGING, RUNNER_FILTERS, MEMBERSHIP]),
            (Self::Query, "jobs") if behaviour.job_matching => {
                (Self::Connection(&Self::Job), &[PAGING, JOB_FILTERS, JOB_MATCHING])
            }
            (Self::Query, "jobs") => (Self::Connection(&Self::Job), &[PAGING, JOB_FILTERS]),
            (Self::Runner, "userPermissions") => (Self::Permissions, &[]),
            (Self::Runner, "createdBy") => (Self::User, &[]),
            (Self::Runner, "ownerProject") => (Self::Project, &[]),
            (Self::Runner, "projects") => (Self::Connection(&Self::Project), &[PAGING]),
            (Self::Runner, "groups") => (Self::Connection(&Self::Group), &[PAGING]),
            (Self::Runner, "managers") => (Self::Connection(&Self::Manager), &[PAGING]),
            (Self::Connection(node), "nodes") | (Self::Edge(node), "node") => (*node, &[]),
            (Self::Connection(node), "edges") => (Self::Edge(node), &[]),
            (Self::Connection(_), "pageInfo") => (Self::PageInfo, &[]),
            _ => return None,
        };
        Some(Definition { returns: Some(returns), arguments: arguments.concat() })
    }

    fn scalars(self) -> &'static str {
        match self {
            Self::Runner => {
                "id description paused locked runUntagged tagList accessLevel maximumTimeout maintenanceNote runnerType
                 status contactedAt createdAt tokenExpiresAt shortSha jobExecutionStatus ephemeralAuthenticationToken"
            }
            Self::Manager => {
                "id systemId createdAt contactedAt status jobExecutionStatus
                 version revision platformName architectureName ipAddress"
            }
            Self::Permissions => "updateRunner",
            Self::Job => "tags queuedAt",
            Self::Project => "id name path fullPath webUrl nameWithNamespace",
            Self::Group => "id name path fullPath webUrl fullName",
            Self::User | Self::CurrentUser => "id username name",
            Self::Complexity => "score limit",
            Self::PageInfo => "hasNextPage hasPreviousPage startCursor endCursor",
            Self::Connection(Self::Group) | Self::Query => "",
            Self::Connection(_) => "count",
            Self::Edge(_) => "cursor",
        }
    }
}

/// The values of an enum, or `None` if the type is not one.
pub(super) fn enum_values(name: &str) -> Option<&'static [&'static str]> {
    Some(match name {
        "CiJobStatus" => &["PENDING"],
        "CiRunnerType" => &["INSTANCE_TYPE", "GROUP_TYPE", "PROJECT_TYPE"],
        "CiRunnerStatus" => &["ONLINE", "OFFLINE", "STALE", "NEVER_CONTACTED"],
        "CiRunnerMembershipFilter" => &["DIRECT", "DESCENDANTS"],
        "CiRunnerSort" => &[
            "CREATED_ASC",
            "CREATED_DESC",
            "CONTACTED_ASC",
            "CONTACTED_DESC",
            "TOKEN_EXPIRES_AT_ASC",
            "TOKEN_EXPIRES_AT_DESC",
        ],
        _ => return None,
    })
}

/// A global ID, such as `gid://gitlab/Ci::Runner/7`.
pub(super) fn global_id(model: &str, id: u64) -> Value {
    format!("gid://gitlab/{model}/{id}").into()
}

pub(super) fn parse_global_id(model: &str, text: &str) -> Option<u64> {
    text.strip_prefix("gid://gitlab/")?.strip_prefix(model)?.strip_prefix('/')?.parse().ok()
}

/// On failure, the message for the reply's `errors`.
pub(super) type Checked<T> = Result<T, String>;
