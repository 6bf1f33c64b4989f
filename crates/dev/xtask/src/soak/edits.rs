//! What people do to runners, in Kubernetes and in GitLab.

use anyhow::Result;
use longeron_tests::World;
use serde_json::json;

use crate::objects::{ROTATE_REQUESTED, has_finalizer, runner_id};
use crate::soak::workload::Slot;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Edit {
    ChangeSpec,
    RequestRotation,
    DeleteSecret,
    BlankSecret,
    DeleteObject,
    Replace,
    DriftInGitLab,
    ResetInGitLab,
    DeleteInGitLab,
}

impl Edit {
    pub(crate) const ALL: [(Self, &str); 9] = [
        (Self::ChangeSpec, "specs changed"),
        (Self::RequestRotation, "rotations requested"),
        (Self::DeleteSecret, "Secrets deleted"),
        (Self::BlankSecret, "Secrets blanked"),
        (Self::DeleteObject, "objects deleted, to be recreated"),
        (Self::Replace, "objects stripped as by kubectl replace"),
        (Self::DriftInGitLab, "runners changed in GitLab"),
        (Self::ResetInGitLab, "tokens reset in GitLab"),
        (Self::DeleteInGitLab, "runners deleted in GitLab"),
    ];

    /// Returns false if the edit's target does not exist. `serial` makes each written value unique.
    pub(crate) async fn perform(self, world: &World, slot: &mut Slot<'_>, serial: u32) -> Result<bool> {
        let Some(object) = slot.runner.find().await? else { return Ok(false) };
        let (runner, namespace, id) = (&slot.runner, Some(&*world.namespace), runner_id(&object));
        match self {
            Self::DriftInGitLab => return Ok(id.is_some_and(|id| world.gitlab.edit_runner(id, drift))),
            Self::ResetInGitLab => return Ok(id.is_some_and(|id| reset(world, id, serial))),
            Self::DeleteInGitLab => return Ok(id.is_some_and(|id| world.gitlab.delete_runner(id))),
            // The object and its Secret may vanish under any of the edits below.
            _ if slot.deleted => return Ok(false),
            Self::DeleteSecret | Self::BlankSecret if runner.secret().await?.is_none() => return Ok(false),
            // An object with no finalizer is removed at once, so the provider might never see the deletion.
            Self::DeleteObject if slot.replaced && !has_finalizer(&object) => return Ok(false),
            Self::DeleteObject => slot.delete().await?,
            Self::DeleteSecret => world.cluster.remove("v1", "Secret", namespace, &slot.name).await?,
            Self::BlankSecret => {
                let blank = json!({"data": {"token": "", "runner-token": ""}});
                world.cluster.patch("v1", "Secret", namespace, &slot.name, blank).await?;
            }
            Self::ChangeSpec => {
                let settings = json!({
                    "description": format!("{} edit {serial}", slot.name),
                    "tagList": ["soak", format!("edit-{serial}")],
                    "paused": serial.is_multiple_of(2),
                });
                runner.patch(json!({"spec": {"forProvider": settings}})).await?;
            }
            Self::RequestRotation => _ = runner.annotate(ROTATE_REQUESTED, Some(&serial.to_string())).await?,
            Self::Replace => {
                runner.patch(json!({"metadata": {"annotations": null, "finalizers": null}})).await?;
                slot.replaced = true;
            }
        }
        Ok(true)
    }
}

fn drift(runner: &mut sim_gitlab::Runner) {
    runner.description = Some("drifted".into());
    runner.tags = vec!["drifted".into()];
    runner.paused = !runner.paused;
}

/// `Sim::reset_token` would panic if the provider had just deleted the runner.
fn reset(world: &World, id: u64, serial: u32) -> bool {
    world.gitlab.edit_runner(id, |runner| runner.token = format!("glrt-{serial:08}-reset-by-someone-else"))
}
