//! `Group`.

use longeron_core::{ManagedKind, Reference, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{IgnoredSettings, Unfilled};

/// A group or a subgroup.
#[derive(Clone, Copy, Debug)]
pub struct Group;

impl ManagedKind for Group {
    type Parameters = GroupParameters;
    type State = GroupState;

    const KIND: &str = "Group";
    const PLURAL: &str = "groups";
    const DESCRIPTION: &str = "A GitLab group or subgroup. Its external name is its numeric ID. It is not deleted \
                               while it holds projects or subgroups, unless `deleteContents` is true.";
    const GROUP: Option<&str> = Some("groups");
    const REFERENCES: &[Reference] =
        &[Reference::to::<Self>("parentId").integer(), Reference::to::<Self>("sharedWithGroups.groupId").integer()];
}

/// The group's place and settings. A setting that is left out is left alone in GitLab.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupParameters {
    /// The last part of the group's address, such as `payments`. Changing it renames the group.
    pub path: String,
    /// The numeric ID of the group to put this one in. Without it, or with 0, a top-level group is created. The
    /// provider never moves a group.
    pub parent_id: Option<i64>,
    /// The display name. A new group gets this object's name by default.
    #[schemars(length(max = 255))]
    pub name: Option<String>,
    /// The text at the top of the group's page, up to 500 characters.
    pub description: Option<String>,
    /// Who can see the group: `private`, `internal` or `public`.
    pub visibility: Option<String>,
    /// Runs the Auto DevOps pipeline in projects that have no pipeline of their own.
    pub auto_devops_enabled: Option<bool>,
    /// Lets GitLab send notifications about the group.
    pub emails_enabled: Option<bool>,
    /// The opposite of `emailsEnabled`, which replaces it and decides if both are set.
    pub emails_disabled: Option<bool>,
    /// Allows Git LFS in the group's projects.
    pub lfs_enabled: Option<bool>,
    /// Stops members from being added to the group's projects. It needs GitLab Premium.
    pub membership_lock: Option<bool>,
    /// Stops a mention of the group from notifying its members.
    pub mentions_disabled: Option<bool>,
    /// The least role that may create projects: `developer`, `maintainer`, `owner`, `administrator` or `noone`.
    pub project_creation_level: Option<String>,
    /// The least role that may create subgroups: `maintainer` or `owner`.
    pub subgroup_creation_level: Option<String>,
    /// Lets users ask to join.
    pub request_access_enabled: Option<bool>,
    /// Makes every member set up two-factor authentication.
    pub require_two_factor_authentication: Option<bool>,
    /// How many hours a member has to do that.
    pub two_factor_grace_period: Option<i64>,
    /// Stops the group's projects from being shared with other groups.
    pub share_with_group_lock: Option<bool>,
    /// The monthly quota of compute minutes. Only an administrator can set it.
    pub shared_runners_minutes_limit: Option<i64>,
    /// Compute minutes beyond the monthly quota. Only an administrator can set it.
    pub extra_shared_runners_minutes_limit: Option<i64>,
    /// The groups whose members may use this one. If this is set, every other share is removed.
    pub shared_with_groups: Option<Vec<GroupShare>>,
    /// Lets the deletion of this object delete the group together with every project and subgroup in it, whoever made
    /// them.
    pub delete_contents: Option<bool>,
    /// Removes a deleted subgroup at once, with no time in which to restore it. GitLab does not offer this for a
    /// top-level group.
    pub permanently_remove: Option<bool>,
    /// A safeguard for `permanentlyRemove`: if it is set, the group is removed at once only if this was its whole path.
    pub full_path_to_remove: Option<String>,
    /// Lets this object go as soon as GitLab has marked the group for deletion. By default it stays until the group is
    /// gone, which can take weeks.
    pub remove_finalizer_on_pending_deletion: Option<bool>,
}

/// A group whose members may use this one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupShare {
    /// That group's numeric ID.
    pub group_id: Option<i64>,
    /// The highest role that its members get: 10 is Guest, 15 Planner, 20 Reporter, 30 Developer, 40 Maintainer and 50
    /// Owner.
    pub group_access_level: i64,
    /// The day on which the share ends, in UTC.
    pub expires_at: Option<Time>,
}

/// The group as GitLab last showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupState {
    /// Its numeric ID.
    pub id: Option<i64>,
    /// Its display name, after those of the groups above it.
    pub full_name: Option<String>,
    /// Its whole path, such as `acme/payments`.
    pub full_path: Option<String>,
    /// The address of its page.
    pub web_url: Option<String>,
    /// The address of its picture.
    pub avatar_url: Option<String>,
    /// When it was created.
    pub created_at: Option<Time>,
    /// The day on which it was marked for deletion.
    pub marked_for_deletion_on: Option<Time>,
    /// The groups whose members may use it.
    pub shared_with_groups: Option<Vec<GroupShareState>>,
    /// The LDAP group that it is linked to.
    pub ldap_cn: Option<String>,
    /// The role of that LDAP group's members.
    pub ldap_access: Option<i64>,
    /// Every link to an LDAP group.
    pub ldap_group_links: Option<Vec<LdapLink>>,
    /// The settings that GitLab did not apply when they were sent. Each is sent again only if it changes, here or in
    /// GitLab.
    pub ignored_settings: Option<IgnoredSettings>,
    /// Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
    pub custom_attributes: Option<Vec<Unfilled>>,
    /// Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
    pub statistics: Option<Unfilled>,
}

/// A group whose members may use this one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupShareState {
    /// Its numeric ID.
    pub group_id: Option<i64>,
    /// Its display name.
    pub group_name: Option<String>,
    /// Its whole path.
    pub group_full_path: Option<String>,
    /// The highest role that its members get.
    pub group_access_level: Option<i64>,
    /// When the share ends.
    pub expires_at: Option<Time>,
}

/// A link to an LDAP group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LdapLink {
    /// The LDAP group's common name.
    pub cn: String,
    /// The role of its members.
    pub group_access: i64,
    /// The LDAP server's name in GitLab.
    pub provider: String,
}
