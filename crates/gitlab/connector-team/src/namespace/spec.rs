//! What the specs of a group and of a project have in common.

use anyhow::{Result, ensure};
use gitlab_api_types::team::{Group, GroupShare, IgnoredSettings, Project, ProjectParameters};
use gitlab_client::{GroupId, PathKind};
use longeron::{ManagedKind, Prerequisite, Source};
use serde_json::{Value, json};

/// A group or a project.
pub trait Namespace: ManagedKind<State: Default> {
    /// The parameters, as the shared code takes them.
    fn spec(parameters: &Self::Parameters) -> Spec<'_>;

    /// What the last observation left for the next.
    fn memory(state: &Self::State) -> Memory;
}

/// The parameters of a group or a project. It has no `Debug`, since an import's address may hold a password.
pub struct Spec<'a> {
    pub(super) kind: PathKind,
    /// `parentId` or `namespaceId`. 0 means none.
    pub(super) parent_id: Option<i64>,
    pub(super) path: Option<&'a str>,
    pub(super) name: Option<&'a str>,
    pub(super) description: Option<&'a str>,
    pub(super) shares: Option<&'a [GroupShare]>,
    pub(super) import_url: Option<&'a str>,
    pub(super) import_source: Option<Source>,
    /// What a create would do with the credential's own rights, beyond its place.
    pub(super) privileged: Option<&'static str>,
    pub(super) removal: Removal<'a>,
    /// Every parameter, under its name in the spec.
    pub(super) parameters: Value,
}

/// What the spec says about deletion.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Removal<'a> {
    pub(super) is_permanent: bool,
    pub(super) full_path: Option<&'a str>,
    pub(super) leaves_when_marked: bool,
    pub(super) takes_contents: bool,
}

/// The parts of the last state that a new observation needs.
#[derive(Debug, Default)]
pub struct Memory {
    pub(super) is_marked_for_deletion: bool,
    pub(super) ignored: IgnoredSettings,
    /// The fields that a list of projects leaves out.
    pub(super) unlisted: Value,
}

impl Namespace for Group {
    fn spec(parameters: &Self::Parameters) -> Spec<'_> {
        Spec {
            kind: PathKind::Group,
            parent_id: parameters.parent_id,
            path: Some(&parameters.path),
            name: parameters.name.as_deref(),
            description: parameters.description.as_deref(),
            shares: parameters.shared_with_groups.as_deref(),
            import_url: None,
            import_source: None,
            privileged: None,
            removal: Removal {
                is_permanent: parameters.permanently_remove == Some(true),
                full_path: parameters.full_path_to_remove.as_deref().filter(|path| !path.is_empty()),
                leaves_when_marked: parameters.remove_finalizer_on_pending_deletion == Some(true),
                takes_contents: parameters.delete_contents == Some(true),
            },
            parameters: json!(parameters),
        }
    }

    fn memory(state: &Self::State) -> Memory {
        Memory {
            is_marked_for_deletion: state.marked_for_deletion_on.is_some(),
            ignored: state.ignored_settings.clone().unwrap_or_default(),
            unlisted: Value::Null,
        }
    }
}

impl Namespace for Project {
    fn spec(parameters: &Self::Parameters) -> Spec<'_> {
        Spec {
            kind: PathKind::Project,
            parent_id: parameters.namespace_id,
            path: parameters.path.as_deref().filter(|path| !path.is_empty()),
            name: parameters.name.as_deref(),
            description: parameters.description.as_deref(),
            shares: None,
            import_url: parameters.import_url.as_deref().map(str::trim).filter(|url| !url.is_empty()),
            import_source: parameters.import_url_secret_ref.clone().map(Source::Secret),
            privileged: privileged(parameters),
            removal: Removal {
                is_permanent: parameters.permanently_remove == Some(true),
                leaves_when_marked: parameters.remove_finalizer_on_pending_deletion == Some(true),
                ..Removal::default()
            },
            parameters: json!(parameters),
        }
    }

    fn memory(state: &Self::State) -> Memory {
        Memory {
            is_marked_for_deletion: state.marked_for_deletion_on.is_some(),
            ignored: state.ignored_settings.clone().unwrap_or_default(),
            unlisted: json!({"permissions": state.permissions, "importError": state.import_error}),
        }
    }
}

impl Spec<'_> {
    pub(super) fn noun(&self) -> &'static str {
        self.kind.as_str()
    }

    pub(super) fn parent_field(&self) -> &'static str {
        match self.kind {
            PathKind::Group => "parentId",
            PathKind::Project => "namespaceId",
        }
    }

    pub(super) fn parent(&self) -> Option<GroupId> {
        self.parent_id.and_then(|id| id.try_into().ok()).filter(|id| *id > 0).map(GroupId)
    }

    /// The display name of a new one.
    pub(super) fn name_or<'a>(&'a self, object_name: &'a str) -> &'a str {
        self.name.filter(|name| !name.is_empty()).unwrap_or(object_name)
    }

    /// The path of a new one. It is always sent, so that it is the path that access rules were checked against.
    pub(super) fn path_or(&self, object_name: &str) -> String {
        let name = self.name_or(object_name);
        let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        match self.path {
            Some(path) => path.into(),
            None if is_path(name) => name.into(),
            None => words.collect::<Vec<_>>().join("-").to_lowercase(),
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        ensure!(
            self.path.is_none_or(is_path),
            "spec.forProvider.path may have only letters, digits, _, - and .: give the last part of the address alone, \
             and the group above in {}",
            self.parent_field()
        );
        ensure!(self.parent_id.is_none_or(|id| id >= 0), "spec.forProvider.{} is not an ID", self.parent_field());
        ensure!(
            self.shares.into_iter().flatten().all(|share| share.group_id.is_some_and(|id| id > 0)),
            "each of spec.forProvider.sharedWithGroups needs groupId, groupIdRef or groupIdSelector"
        );
        ensure!(
            self.shares
                .into_iter()
                .flatten()
                .all(|share| [5, 10, 15, 20, 25, 30, 40, 50].contains(&share.group_access_level)),
            "each groupAccessLevel in spec.forProvider.sharedWithGroups must be a role, such as 20, 30 or 40"
        );
        Ok(())
    }

    pub(super) fn prerequisites(self) -> Vec<Prerequisite> {
        let parent = self.parent().map(|id| Prerequisite::of::<Group>(self.parent_field(), id.to_string()));
        let shared = self.shares.into_iter().flatten().filter_map(|share| share.group_id);
        let shared = shared.map(|id| Prerequisite::of::<Group>("sharedWithGroups.groupId", id.to_string()));
        parent.map(Prerequisite::only_to_create).into_iter().chain(shared).collect()
    }
}

fn privileged(spec: &ProjectParameters) -> Option<&'static str> {
    let is_given = |id: Option<i64>| id.is_some_and(|id| id != 0);
    if spec.use_custom_template == Some(true)
        || is_given(spec.template_project_id)
        || is_given(spec.group_with_project_templates_id)
    {
        return Some("a custom template can be any project that the credential can read");
    }
    let is_elsewhere = spec.ci_config_path.as_ref().is_some_and(|path| path.contains(['@', ':']));
    (is_elsewhere && spec.initialize_with_readme == Some(true))
        .then_some("initializeWithReadme would run the pipeline in ciConfigPath as the credential's user")
}

fn is_path(text: &str) -> bool {
    text.chars().any(|c| c != '.') && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}
