//! Applies an object's references to its spec.

use longeron_core::{plan::Stage, wire::Managed};
use longeron_kube::internal::{cluster::Write, text::describe};

use super::{
    context::KindContext,
    error::{StepError, StepResult},
    object::ManagedObject,
};
use crate::references::{MANAGER, Resolver};

fn resolvers<'a>(context: &'a KindContext, object: &'a Managed) -> impl Iterator<Item = Resolver<'a>> {
    let (targets, queue) = (&*context.shared.targets, &context.kind.queue);
    context.connector.references().iter().map(move |reference| Resolver { targets, queue, object, reference })
}

/// Whether the caches show that no reference needs a write.
pub(super) async fn are_current(context: &KindContext, object: &Managed) -> bool {
    for resolver in resolvers(context, object) {
        if resolver.needs_requests() || !matches!(resolver.patch(false).await, Ok(None)) {
            return false;
        }
    }
    true
}

/// Resolves each reference. With `follows_all`, values also follow the objects of other providers.
pub(super) async fn resolve(context: &KindContext, managed: &mut ManagedObject<'_>, follows_all: bool) -> StepResult {
    let (targets, queue) = (&*context.shared.targets, &context.kind.queue);
    targets.forget_reads(queue, &managed.latest.key());
    for reference in context.connector.references() {
        let patch = Resolver { targets, queue, object: &managed.facts.object, reference }.patch(follows_all).await;
        let Some(patch) = patch.map_err(|error| StepError::new(Stage::Resolve, describe(&error, [])))? else {
            continue;
        };
        managed.patch_spec(patch, Write::As(MANAGER)).await.map_err(|error| match error {
            StepError::Problem(problem) => {
                let why = format!("cannot fill spec.forProvider.{} in from its reference", reference.field);
                StepError::new(Stage::Resolve, format!("{why}: {}", problem.message))
            }
            error => error,
        })?;
    }
    Ok(())
}

/// After a failure, checks whether a target has changed, as when it was deleted and made again.
///
/// An object that has no external resource follows the target, and its reconcile starts again. For any other, this
/// returns what to add to the failure's message.
pub(super) async fn recheck(context: &KindContext, managed: &mut ManagedObject<'_>) -> StepResult<Option<String>> {
    if managed.facts.is_absent() {
        let generation = managed.latest.meta.generation;
        if let Err(StepError::Problem(problem)) = resolve(context, managed, true).await {
            return Ok(Some(problem.message));
        }
        if managed.latest.meta.generation != generation {
            return Err(StepError::Conflict);
        }
    }
    for resolver in resolvers(context, &managed.facts.object) {
        if let Some(why) = resolver.disagreement().await {
            return Ok(Some(why));
        }
    }
    Ok(None)
}
