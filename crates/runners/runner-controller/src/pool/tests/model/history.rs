//! What can happen.

use proptest::{collection::vec, prelude::*, sample::select};

use super::cluster::{CLAIMS, COMPOSITES, FLEETS, Kind, RUNNERS, SECRETS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Controller {
    Claims,
    Composites,
}

/// What becomes of a controller's next write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    Refused,
    ReplyLost,
    /// The controller gets an error, and the write lands after it has gone on.
    Late,
    CrashAfter,
}

/// What is lost, and what the backup holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Loss {
    Everything,
    /// The composite and its Secret stay.
    Namespace,
    /// Everything is lost, and only the namespace is restored.
    Composite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tool {
    /// It removes owner references.
    Velero,
    /// It keeps them, with UIDs that no longer exist.
    Apply,
}

/// What the pool's user does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Edit {
    Tags,
    Replicas,
    OtherProject,
    /// Names a project that does not exist, or corrects that.
    Typo,
    /// Adds a value 130 levels deep, or removes it.
    Deep,
    /// `kubectl replace`.
    Replace,
    /// Deletes the claim, or creates it if it is gone.
    Claim,
    DeleteComposite,
    DeleteRunner,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    /// Answers this many requests.
    Answer(u8),
    /// Answers all requests for this many seconds.
    Wait(u16),
    /// Ends every fault, completes any restore, and waits until all is done.
    Settle,
    Edit(Edit),
    Break(Controller, Fault),
    /// Stops a controller that runs, or starts one that does not.
    Toggle(Controller),
    ToggleProvider,
    ToggleCollector,
    /// A kind's watches begin to lag, or catch up.
    Lag(Kind),
    /// Requests about a kind begin or cease to get a plain 404.
    Hide(Kind),
    /// Backs up and loses. The number chooses the order in which the objects will come back.
    Lose(Loss, Tool, u8),
    /// Restores the next object.
    Restore,
    /// Someone else makes a Runner under a name that the composite has saved.
    Squat,
    /// Another namespace's claim lists the pool's children as its own. If true, it names the pool's composite too.
    Intrude(bool),
}

pub(crate) fn any() -> impl Strategy<Value = Vec<Step>> {
    use {Edit::*, Fault::*};
    let controller = || select(vec![Controller::Claims, Controller::Composites]);
    let edit = select(vec![Tags, Replicas, OtherProject, Typo, Deep, Replace, Claim, DeleteComposite, DeleteRunner]);
    let fault = select(vec![Refused, ReplyLost, Late, CrashAfter]);
    let loss = select(vec![Loss::Everything, Loss::Namespace, Loss::Composite]);
    let step = prop_oneof![
        8 => (1..25_u8).prop_map(Step::Answer),
        4 => select(vec![1, 8, 40, 400]).prop_map(Step::Wait),
        1 => Just(Step::Settle),
        5 => edit.prop_map(Step::Edit),
        4 => (controller(), fault).prop_map(|(controller, fault)| Step::Break(controller, fault)),
        2 => controller().prop_map(Step::Toggle),
        1 => Just(Step::ToggleProvider),
        1 => Just(Step::ToggleCollector),
        2 => select(vec![CLAIMS, COMPOSITES, RUNNERS, FLEETS, SECRETS]).prop_map(Step::Lag),
        2 => select(vec![CLAIMS, COMPOSITES, RUNNERS, FLEETS]).prop_map(Step::Hide),
        3 => (loss, select(vec![Tool::Velero, Tool::Apply]), 0..=u8::MAX).prop_map(|(a, b, c)| Step::Lose(a, b, c)),
        6 => Just(Step::Restore),
        1 => Just(Step::Squat),
        1 => prop::bool::ANY.prop_map(Step::Intrude),
    ];
    vec(step, 0..40)
}
