//! Decides whether a missing external resource may be created now.

use std::ops::ControlFlow::{Break, Continue};

use chrono::SubsecRound;

use super::{
    access,
    evidence::CreatePermit,
    facts::Facts,
    observation::SearchResult,
    phase::{Phase, once, read_secret_live, refuse, set_record},
    problem::Stage,
    recover_create::presumed_attempt,
    step::Step,
    verb::Verb,
};
use crate::{ErrorClass, Time, wire::Record};

pub(super) fn create(facts: &Facts, now: Time) -> Phase {
    if facts.has_tried(Verb::Create) || !facts.problems.is_empty() {
        return Continue(());
    }
    if !facts.allowed().create {
        let why = "the external resource does not exist, and spec.managementPolicies does not allow Create: \
                   set the annotation crossplane.io/external-name to one that exists, or allow Create";
        let chosen =
            facts.spec_info.chosen_name.as_deref().filter(|name| facts.name().is_none() && !facts.is_gone(name));
        let why = chosen.map_or(why.into(), |name| {
            format!("{name} exists: to observe it, set the annotation crossplane.io/external-name to {name}")
        });
        return refuse(Stage::Observe, ErrorClass::Rejected, why);
    }
    let permit = match CreatePermit::prove(facts, now) {
        Ok(permit) => permit,
        Err(why) => return refuse(Stage::Create, ErrorClass::Rejected, why),
    };
    if let Some(why) = &facts.spec_info.invalid {
        return refuse(Stage::Create, ErrorClass::Invalid, why);
    }
    if facts.spec_info.token.is_some() && !facts.wants_secret() {
        let why = "spec.writeConnectionSecretToRef is not set, and the token is shown only once: \
                   name a Secret to receive it";
        return refuse(Stage::Create, ErrorClass::Invalid, why);
    }
    access::check_create(facts)?;
    read_secret_live(facts)?;
    if let Some(why) = facts.foreign_secret() {
        return refuse(Stage::Publish, ErrorClass::Rejected, why);
    }
    if !facts.is_usage_tracked {
        once(facts, Step::TrackUsage)?;
    }
    // The search that found nothing may have lagged. Record the presumed create, so that later searches remove a
    // duplicate.
    if let (Some(mut presumed), Some(SearchResult::Complete(searched_at, _))) = (presumed_attempt(facts), &facts.search)
    {
        // Counted from the start of a slow reconcile, the search window could already be over.
        presumed.since = searched_at.trunc_subsecs(3);
        set_record(facts, Record { unsettled: vec![presumed], ..facts.record.clone() })?;
    }
    Break(Step::Create(permit))
}
