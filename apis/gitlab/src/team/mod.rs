//! The kinds that onboard a team: groups, projects, members, variables and tokens.
//!
//! A kind that exists in several API groups is generic over its [`Level`], so `Member<InGroup>` is the `Member` of the
//! `groups` API groups. Parameters that can hold a secret have no `Debug`.

mod group;
mod level;
mod member;
mod project;
mod project_state;
mod token;
mod variable;

use std::collections::BTreeMap;

pub use group::{Group, GroupParameters, GroupShare, GroupShareState, GroupState, LdapLink};
pub use level::{InGroup, InInstance, InProject, InProjectOrPath, Level, OwnerRef, Scoped};
pub use member::{Member, MemberParameters, MemberSettings, MemberState, SamlIdentity};
pub use project::{CleanupPolicy, GitStrategy, Project, ProjectParameters, PushRules};
pub use project_state::{
    CleanupPolicyState, ForkSource, Links, NamespaceState, Permission, Permissions, ProjectShareState, ProjectState,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use token::{
    AccessToken, AccessTokenParameters, AccessTokenSettings, AccessTokenState, DeployToken, DeployTokenParameters,
    DeployTokenSettings, DeployTokenState, Lifespan,
};
pub use variable::{Variable, VariableParameters, VariableSettings, VariableState, VariableType};

/// The settings that GitLab did not apply, each with a digest of the value that was sent and the one that it kept.
pub type IgnoredSettings = BTreeMap<String, String>;

/// An object that this provider never fills in. The schema keeps what another provider stored in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Unfilled {}
