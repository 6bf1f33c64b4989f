//! Where a member, a variable or a token is: in a group, in a project or in the instance.

use longeron_core::{Column, Reference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Group, Project};

/// The parameters that name an owner, and the API group that goes with them.
pub trait Level: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// The label before the provider's API group.
    const GROUP: &str;
    /// The reference that fills in the owner.
    const REFERENCES: &[Reference];
    /// The printer columns of a `Member` at this level.
    const MEMBER_COLUMNS: &[Column] = &[];

    /// The owner, as the spec gives it.
    fn owner(&self) -> OwnerRef<'_>;

    /// The environment scope, at a level that has them.
    fn environment_scope(&self) -> Option<&str> {
        None
    }
}

/// An owner, as a spec gives it. `None` means that the field is not set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnerRef<'a> {
    /// `groupId`.
    Group(Option<i64>),
    /// `projectId`, as a number.
    Project(Option<i64>),
    /// `projectId`, as a text that holds an ID or a path.
    ProjectOrPath(Option<&'a str>),
    /// The whole instance.
    Instance,
}

const USERNAME: Column = Column::new("Username", ".status.atProvider.username");
/// The heading has the spelling that scripts know from crossplane-contrib/provider-gitlab.
const ACCESS_LEVEL: Column = Column::new("Acceess Level", ".spec.forProvider.accessLevel");

/// In a group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InGroup {
    /// The numeric ID of the group. It cannot change afterwards.
    pub group_id: Option<i64>,
}

impl Level for InGroup {
    const GROUP: &str = "groups";
    const REFERENCES: &[Reference] = &[Reference::to::<Group>("groupId").integer()];
    const MEMBER_COLUMNS: &[Column] = &[Column::new("Group ID", ".spec.forProvider.groupId"), USERNAME, ACCESS_LEVEL];

    fn owner(&self) -> OwnerRef<'_> {
        OwnerRef::Group(self.group_id)
    }
}

/// In a project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InProject {
    /// The numeric ID of the project. It cannot change afterwards.
    pub project_id: Option<i64>,
}

impl Level for InProject {
    const GROUP: &str = "projects";
    const REFERENCES: &[Reference] = &[Reference::to::<Project>("projectId").integer()];
    const MEMBER_COLUMNS: &[Column] =
        &[Column::new("Project ID", ".spec.forProvider.projectId"), USERNAME, ACCESS_LEVEL];

    fn owner(&self) -> OwnerRef<'_> {
        OwnerRef::Project(self.project_id)
    }
}

/// In a project that may also be named by its path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InProjectOrPath {
    /// The project's numeric ID in quotes, or its whole path. The project cannot change afterwards.
    pub project_id: Option<String>,
}

impl Level for InProjectOrPath {
    const GROUP: &str = "projects";
    const REFERENCES: &[Reference] = &[Reference::to::<Project>("projectId")];

    fn owner(&self) -> OwnerRef<'_> {
        OwnerRef::ProjectOrPath(self.project_id.as_deref())
    }
}

/// In the whole instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InInstance {}

impl Level for InInstance {
    const GROUP: &str = "instance";
    const REFERENCES: &[Reference] = &[];

    fn owner(&self) -> OwnerRef<'_> {
        OwnerRef::Instance
    }
}

/// A level whose variables have an environment scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scoped<L> {
    /// The group or project.
    #[serde(flatten)]
    pub level: L,
    /// The environments whose jobs get the variable, such as `production` or `review/*`. The default is `*`. The key
    /// and the scope together say which variable is meant, so neither can change afterwards. In a group, another scope
    /// than `*` needs GitLab Premium.
    pub environment_scope: Option<String>,
}

impl<L: Level> Level for Scoped<L> {
    const GROUP: &str = L::GROUP;
    const REFERENCES: &[Reference] = L::REFERENCES;

    fn owner(&self) -> OwnerRef<'_> {
        self.level.owner()
    }

    fn environment_scope(&self) -> Option<&str> {
        Some(self.environment_scope.as_deref().filter(|scope| !scope.is_empty()).unwrap_or("*"))
    }
}
