//! `Member`.

use std::marker::PhantomData;

use longeron_core::{Column, ManagedKind, Reference, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Level;

/// A direct membership.
#[derive(Debug)]
pub struct Member<L>(PhantomData<L>);

impl<L: Level> ManagedKind for Member<L> {
    type Parameters = MemberParameters<L>;
    type State = MemberState;

    const KIND: &str = "Member";
    const PLURAL: &str = "members";
    const DESCRIPTION: &str = "One user's direct membership of a GitLab group or project. A membership that the user \
                               inherits is never changed or removed.";
    const GROUP: Option<&str> = Some(L::GROUP);
    const REFERENCES: &[Reference] = L::REFERENCES;
    const COLUMNS: &[Column] = L::MEMBER_COLUMNS;
    const HAS_IMPLICIT_NAME: bool = true;
}

/// The owner and the settings of a membership.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemberParameters<L> {
    /// The owner.
    #[serde(flatten)]
    pub level: L,
    /// The settings.
    #[serde(flatten)]
    pub settings: MemberSettings,
}

/// Who is a member, and with which role.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberSettings {
    /// The user's numeric ID. If `userName` is set too, this decides.
    #[serde(rename = "userID")]
    pub user_id: Option<i64>,
    /// The user's name in GitLab, such as `alice`. The membership stays with that user if the name changes later.
    pub user_name: Option<String>,
    /// The role: 10 is Guest, 15 Planner, 20 Reporter, 30 Developer, 40 Maintainer and 50 Owner. GitLab refuses a lower
    /// role than the user inherits.
    pub access_level: i64,
    /// The day on which GitLab ends the membership, such as `2030-01-31`. `""` removes the date.
    pub expires_at: Option<String>,
    /// Deleting this object also removes a membership that it imported. By default, only one that it created is
    /// removed.
    pub remove_imported: Option<bool>,
}

/// The membership as GitLab last showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberState {
    /// The membership's external name.
    pub id: Option<String>,
    /// The user's numeric ID.
    #[serde(rename = "userID")]
    pub user_id: Option<i64>,
    /// The user's name in GitLab.
    pub username: Option<String>,
    /// The user's display name.
    pub name: Option<String>,
    /// The state of the user's account, such as `active` or `blocked`.
    pub state: Option<String>,
    /// The user's address, if GitLab shows it to the credential.
    pub email: Option<String>,
    /// The address of the user's picture.
    #[serde(rename = "avatarURL", alias = "avatarUrl")]
    pub avatar_url: Option<String>,
    /// The address of the user's page.
    #[serde(rename = "webURL", alias = "webUrl")]
    pub web_url: Option<String>,
    /// The role.
    pub access_level: Option<i64>,
    /// When the membership ends.
    pub expires_at: Option<Time>,
    /// When the membership began.
    pub created_at: Option<Time>,
    /// Who the user is to the group's SAML provider.
    pub group_saml_identity: Option<SamlIdentity>,
}

/// A user's identity at a SAML provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SamlIdentity {
    /// The provider's ID for the user.
    #[serde(rename = "externUID", alias = "externUid")]
    pub extern_uid: String,
    /// The provider's name.
    pub provider: String,
    /// The provider's numeric ID.
    #[serde(rename = "samlProviderID", alias = "samlProviderId")]
    pub saml_provider_id: i64,
}
