//! The runner objects, and what the soak has done to each.

use anyhow::Result;
use longeron_tests::{Kind, Runner, World};
use serde_json::{Value, json};

pub(crate) struct Workload<'a> {
    pub(crate) world: &'a World,
    pub(crate) slots: Vec<Slot<'a>>,
}

/// One object name. After the object is deleted, a new object is created with the same name.
pub(crate) struct Slot<'a> {
    /// Also the name of its connection Secret.
    pub(crate) name: String,
    pub(crate) runner: Runner<'a>,
    /// Whether the object's deletion was asked for.
    pub(crate) deleted: bool,
    /// Whether the object was ever stripped of its annotations and finalizer.
    pub(crate) replaced: bool,
}

impl<'a> Workload<'a> {
    pub(crate) async fn apply(world: &'a World, size: usize) -> Result<Self> {
        let kinds: Vec<_> = Kind::all().collect();
        let mut slots = Vec::new();
        for (index, kind) in kinds.into_iter().cycle().take(size).enumerate() {
            let name = format!("runner-{index:03}");
            let settings = json!({"description": name, "tagList": ["soak"], "paused": false});
            let runner = world.runner_of(kind, &name).with_parameters(settings).apply().await?;
            slots.push(Slot { name, runner, deleted: false, replaced: false });
        }
        Ok(Self { world, slots })
    }

    /// Recreates each deleted object whose deletion has finished.
    pub(crate) async fn recreate_deleted(&mut self) -> Result<()> {
        for slot in self.slots.iter_mut().filter(|slot| slot.deleted) {
            if slot.runner.find().await?.is_none() {
                self.world.apply(&slot.runner.manifest).await?;
                (slot.deleted, slot.replaced) = (false, false);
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

impl Slot<'_> {
    pub(crate) async fn delete(&mut self) -> Result<()> {
        self.deleted = true;
        self.runner.remove().await
    }
}
