use anyhow::{Context, Result, ensure};
use longeron_testkit::eventually;
use serde_json::json;
use sim_gitlab::{GROUP_ID, PROJECT_ID};

use crate::{managed::Managed, world::World};

/// Whom a runner belongs to in GitLab.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "GitLab's own terms")]
pub enum Owner {
    Project,
    Group,
    Instance,
}

/// One of the six runner kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Kind {
    pub owner: Owner,
    pub namespaced: bool,
}

impl Kind {
    /// The namespaced project runner.
    pub const PROJECT: Self = Self { owner: Owner::Project, namespaced: true };

    /// All six.
    pub fn all() -> impl Iterator<Item = Self> {
        let owners = [Owner::Project, Owner::Group, Owner::Instance];
        owners.into_iter().flat_map(|owner| [true, false].map(|namespaced| Self { owner, namespaced }))
    }
}

/// A managed resource that is a runner.
pub type Runner<'a> = Managed<'a>;

impl World {
    /// A namespaced project runner that is not applied yet.
    pub fn runner(&self, name: &str) -> Runner<'_> {
        self.runner_of(Kind::PROJECT, name)
    }

    /// A runner that is not applied yet. Its connection Secret is `name`, in the world's namespace.
    pub fn runner_of(&self, kind: Kind, name: &str) -> Runner<'_> {
        let (prefix, parameters) = match kind.owner {
            Owner::Project => ("projects", json!({"projectId": PROJECT_ID})),
            Owner::Group => ("groups", json!({"groupId": GROUP_ID})),
            Owner::Instance => ("instance", json!({})),
        };
        self.managed_in(kind.namespaced, &format!("Runner.{prefix}"), name).with_parameters(parameters)
    }
}

impl Runner<'_> {
    /// The runner of that ID in GitLab.
    pub async fn in_gitlab(&self) -> Result<sim_gitlab::Runner> {
        self.world.gitlab.runner(self.id().await?).context("GitLab has no such runner")
    }

    /// Waits until the Secret holds a token that GitLab accepts for this runner, and returns it.
    pub async fn working_token(&self) -> Result<String> {
        eventually("the published token works", async || {
            let token = self.details().await?.remove("token").context("no token")?;
            ensure!(self.world.gitlab.accepts(&token) == Some(self.id().await?), "GitLab does not accept it");
            Ok(token)
        })
        .await
    }

    /// Waits until it is ready with a working token, and returns how often that token has been reset.
    pub async fn resets(&self) -> Result<u32> {
        self.working_token().await?;
        self.ready().await?;
        Ok(self.in_gitlab().await?.resets)
    }
}
