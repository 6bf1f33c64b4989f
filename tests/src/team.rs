//! One object of each kind that a team has.

use anyhow::Result;
use serde_json::{Value, json};
use sim_gitlab::GROUP_ID;

use crate::{managed::Managed, world::World};

/// The value of the team's masked variables.
pub const MASKED_VALUE: &str = "masked-3f9a1c77";

impl World {
    /// Applies the group `acme/NAME`, a project in it, and an object of each other kind that refers to them.
    ///
    /// The group and the project come first in the result. They are removed for good when they are deleted.
    pub async fn apply_team(&self, is_namespaced: bool, name: &str) -> Result<Vec<Managed<'_>>> {
        let users = ["lead", "guest"].map(|role| format!("{name}-{role}"));
        let ids = users.clone().map(|user| self.gitlab.add_user(user));
        let metadata = json!({"name": format!("{name}-value"), "namespace": self.namespace});
        let mut secret = json!({"name": metadata["name"], "key": "value"});
        if !is_namespaced {
            secret["namespace"] = json!(self.namespace);
        }
        let data = json!({"value": MASKED_VALUE});
        self.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await?;

        let new = |kind: &str, parameters: Value| {
            let name = format!("{name}-{}", kind.to_lowercase().replace('.', "-"));
            self.managed_in(is_namespaced, kind, &name).with_parameters(parameters)
        };
        let reference = |to: &Managed<'_>| json!({"name": to.manifest["metadata"]["name"]});
        let group = new("Group.groups", json!({"path": name, "parentId": GROUP_ID, "description": "A team"}));
        let in_group = reference(&group);
        let project = new(
            "Project.projects",
            json!({"path": "api", "namespaceIdRef": in_group, "ciDefaultGitDepth": 5, "initializeWithReadme": true}),
        );
        let (in_project, scopes) = (reference(&project), ["read_repository"]);
        let permanently = || json!({"permanentlyRemove": true});
        let team = [
            group.with_parameters(permanently()),
            project.with_parameters(permanently()),
            new("Member.groups", json!({"groupIdRef": in_group, "userName": users[0], "accessLevel": 40})),
            new(
                "Member.projects",
                json!({"projectIdRef": in_project, "userID": ids[1], "accessLevel": 20, "expiresAt": "2999-01-31"}),
            ),
            new("Variable.groups", json!({"groupIdRef": in_group, "key": "TOKEN", "valueSecretRef": secret})),
            new(
                "Variable.projects",
                json!({"projectIdRef": in_project, "key": "URL", "value": "x", "environmentScope": "review/*"}),
            ),
            new("Variable.instance", json!({"key": name.replace('-', "_"), "valueSecretRef": secret})),
            new(
                "AccessToken.groups",
                json!({"groupIdRef": in_group, "name": "bot", "scopes": scopes, "renewalPeriodDays": 30}),
            ),
            new(
                "AccessToken.projects",
                json!({"projectIdRef": in_project, "name": "bot", "scopes": scopes, "renewalPeriodDays": 30, "renewBeforeDays": 7}),
            ),
            new("DeployToken.groups", json!({"groupIdRef": in_group, "scopes": scopes})),
            new(
                "DeployToken.projects",
                json!({"projectIdRef": in_project, "scopes": scopes, "username": "deploy", "expiresAt": "2999-01-31T12:00:00Z"}),
            ),
        ];
        for object in &team {
            self.apply(&object.manifest).await?;
        }
        Ok(team.into())
    }
}
