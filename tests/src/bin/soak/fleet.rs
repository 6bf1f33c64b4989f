//! The runner objects, and what their user has asked of each.

use anyhow::Result;
use longeron_tests::{Kind, Runner, World};
use serde_json::{Value, json};

pub(crate) struct Fleet<'a> {
    pub(crate) world: &'a World,
    pub(crate) members: Vec<Member<'a>>,
}

/// One name, which many objects may hold in turn.
pub(crate) struct Member<'a> {
    /// Also the name of its connection Secret.
    pub(crate) name: String,
    pub(crate) runner: Runner<'a>,
    /// Whether the object's deletion was asked for.
    pub(crate) deleted: bool,
    /// Whether the object was ever stripped of its annotations and finalizer.
    pub(crate) replaced: bool,
}

impl<'a> Fleet<'a> {
    pub(crate) async fn apply(world: &'a World, size: usize) -> Result<Self> {
        let kinds: Vec<_> = Kind::all().collect();
        let mut members = Vec::new();
        for (index, kind) in kinds.into_iter().cycle().take(size).enumerate() {
            let name = format!("runner-{index:03}");
            let settings = json!({"description": name, "tagList": ["soak"], "paused": false});
            let runner = world.runner_of(kind, &name).with_parameters(settings).apply().await?;
            members.push(Member { name, runner, deleted: false, replaced: false });
        }
        Ok(Self { world, members })
    }

    /// Makes anew each deleted object that is gone by now.
    pub(crate) async fn refill(&mut self) -> Result<()> {
        for member in self.members.iter_mut().filter(|member| member.deleted) {
            if member.runner.find().await?.is_none() {
                self.world.apply(&member.runner.manifest).await?;
                (member.deleted, member.replaced) = (false, false);
            }
        }
        Ok(())
    }

    /// Every stored object of the six kinds.
    pub(crate) async fn objects(&self) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for kind in Kind::all() {
            let manifest = self.world.runner_of(kind, "any").manifest;
            let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
            objects.extend(self.world.cluster.list(api_version, "Runner", None).await?);
        }
        Ok(objects)
    }
}

impl Member<'_> {
    pub(crate) async fn delete(&mut self) -> Result<()> {
        self.deleted = true;
        self.runner.remove().await
    }
}

/// The ID in the object's external name.
pub(crate) fn runner_id(object: &Value) -> Option<u64> {
    object["metadata"]["annotations"]["crossplane.io/external-name"].as_str()?.parse().ok()
}

pub(crate) fn is_held(object: &Value) -> bool {
    object["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty())
}
