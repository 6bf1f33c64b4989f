//! Decides which members start and which retire. No I/O, no clock.

use chrono::TimeDelta;
use longeron_core::Time;

/// A registration that no pod has used for this long is made afresh, since it may have lapsed.
const SHELF_LIFE: TimeDelta = TimeDelta::minutes(10);

/// How many pods the spec asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Fixed(usize),
    Elastic { min: usize, max: usize },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub(crate) size: Size,
    /// Jobs that wait or run. `None` if that is not known, which never means none.
    pub(crate) jobs: Option<usize>,
    /// Whether there is anything to make a pod from.
    pub(crate) can_start: bool,
    /// How long a new pod is spared when demand falls.
    pub(crate) cooldown: TimeDelta,
    /// How long a new revision has to start a pod, before old pods that have done their one job are replaced.
    pub(crate) patience: TimeDelta,
}

/// How far a member has come, with the cheapest to lose first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Its one job is over.
    Finished,
    /// It has no pod.
    Unborn,
    /// It keeps its place until `retry_at`, which is the backoff. With `None` it stops its revision.
    Failed {
        retry_at: Option<Time>,
    },
    Starting,
    Available,
}

/// What the plan needs to know of a member.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    pub(crate) stage: Stage,
    pub(crate) born: Time,
    pub(crate) busy: bool,
    /// From when its being available shows that it works, if not at once.
    pub(crate) steady_at: Option<Time>,
    /// Whether it was made from another template.
    pub(crate) outdated: bool,
    /// Whether its token has been replaced, so that it gets no more jobs.
    pub(crate) locked_out: bool,
    /// Whether it has been retired, which cannot be taken back.
    pub(crate) leaving: bool,
    /// The same for all members of one revision.
    pub(crate) kin: usize,
    /// Whether it is an outdated one-job member, and more like it could be made.
    pub(crate) can_be_copied: bool,
}

impl Standing {
    pub(crate) fn is_current(&self) -> bool {
        !self.outdated && !self.locked_out
    }

    /// Whether old members may go on its account.
    fn is_proven(&self, now: Time) -> bool {
        self.stage == Stage::Available && !self.leaving && (self.busy || self.steady_at.is_none_or(|at| at <= now))
    }

    fn is_halted(&self) -> bool {
        self.stage == Stage::Failed { retry_at: None } && self.is_current()
    }

    fn is_spent(&self, model: Option<&Self>, now: Time) -> bool {
        let is_wanted = self.is_current() || model.is_some_and(|model| model.kin == self.kin);
        match self.stage {
            Stage::Finished => true,
            Stage::Unborn => !is_wanted || now - self.born > SHELF_LIFE,
            Stage::Failed { retry_at } => !is_wanted || retry_at.is_some_and(|at| at <= now),
            // A template that came between the two has had its chance.
            Stage::Starting if model.is_some() => !is_wanted && !self.busy,
            Stage::Starting | Stage::Available => false,
        }
    }

    /// Whether it counts against the maximum. An idle agent with a dead token can take minutes to notice a signal.
    fn takes_room(&self) -> bool {
        !self.leaving || self.busy || !(self.stage == Stage::Unborn || self.locked_out)
    }
}

/// Why a member retires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Why {
    Spent,
    Surplus,
    Superseded,
    LockedOut,
}

/// What to do. Members are named by their place in the list.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Plan {
    /// How many members there should be.
    pub(crate) wanted: usize,
    pub(crate) start: usize,
    /// The old member that others are copied from while no new one serves, and how many copies to start.
    pub(crate) model: Option<usize>,
    pub(crate) copy: usize,
    /// The model, if nothing but its Secret is of any more use.
    pub(crate) shelve: Option<usize>,
    pub(crate) retire: Vec<(usize, Why)>,
    /// Old members that must go on serving, and so need the new token.
    pub(crate) rekey: Vec<usize>,
    /// When the passing of time alone changes the plan.
    pub(crate) again_at: Option<Time>,
}

type Placed<'a> = (usize, &'a Standing);

pub(crate) fn plan(goal: &Goal, members: &[Standing], now: Time) -> Plan {
    let (model, like) = model(goal, members, now).unzip();
    let shelve = model.filter(|_| like.is_some_and(|it| it.leaving || it.is_spent(like, now)));
    let staying = members.iter().enumerate().filter(|(place, it)| !it.leaving && Some(*place) != shelve);
    let (spent, mut active): (Vec<_>, Vec<_>) = staying.partition(|(_, it)| it.is_spent(like, now));
    active.sort_by_key(|(place, it)| (it.busy, it.stage, Some(*place) == model, it.born));
    let mut plan = Plan { model, shelve, ..Plan::default() };
    plan.retire_all(spent, Why::Spent);
    for (_, member) in &active {
        if let Stage::Failed { retry_at: Some(at) } = member.stage {
            plan.look_again(at);
        }
    }
    let is_halted = active.iter().any(|(_, it)| it.is_halted());
    match goal.size {
        Size::Fixed(wanted) => plan.fixed(goal, wanted, active, now),
        Size::Elastic { min, max } => plan.elastic(goal, [min, max], members, active, now),
    }
    if is_halted || !goal.can_start {
        plan.start = 0;
    }
    if !goal.can_start {
        plan.copy = 0;
    }
    plan
}

/// One-job pods run out, so a revision that never starts would soon leave none. An old member is therefore kept to be
/// copied from, even after its pod has gone. Once shelved it stays the model, unless another revision serves.
fn model<'a>(goal: &Goal, members: &'a [Standing], now: Time) -> Option<Placed<'a>> {
    let serves = |kin| members.iter().any(|it| it.kin == kin && it.is_proven(now));
    let has_taken_over = members.iter().any(|it| it.is_current() && it.is_proven(now));
    let is_needed = matches!(goal.size, Size::Fixed(1..)) && !has_taken_over;
    let candidates = members
        .iter()
        .enumerate()
        .filter(|(_, it)| is_needed && it.can_be_copied && it.stage != Stage::Failed { retry_at: None });
    candidates
        .min_by_key(|(_, it)| (!serves(it.kin), it.stage != Stage::Finished, it.stage != Stage::Available, it.born))
}

impl Plan {
    fn retire_all<'a>(&mut self, members: impl IntoIterator<Item = Placed<'a>>, why: Why) {
        self.retire.extend(members.into_iter().map(|(place, _)| (place, why)));
    }

    fn look_again(&mut self, at: Time) {
        self.again_at = Some(self.again_at.map_or(at, |known| known.min(at)));
    }

    /// Old members serve until all the new ones can, so the fleet may surge to twice its size.
    fn fixed(&mut self, goal: &Goal, wanted: usize, active: Vec<Placed<'_>>, now: Time) {
        let (mut old, new): (Vec<_>, Vec<_>) = active.into_iter().partition(|(_, it)| it.outdated);
        let (locked_out, mut new): (Vec<_>, Vec<_>) = new.into_iter().partition(|(_, it)| it.locked_out);
        self.retire_all(locked_out, Why::LockedOut);
        (self.wanted, self.start) = (wanted, wanted.saturating_sub(new.len()));
        self.retire_all(new.drain(..new.len().saturating_sub(wanted)), Why::Surplus);
        // With nothing to make a pod from, there is no telling that the new ones are right.
        let is_sure = goal.can_start || wanted == 0;
        if is_sure && new.iter().filter(|(_, it)| it.is_proven(now)).count() == wanted {
            return self.retire_all(old, Why::Superseded);
        }
        if self.model.is_some() || !old.is_empty() {
            new.iter().filter_map(|(_, it)| it.steady_at).filter(|at| *at > now).for_each(|at| self.look_again(at));
        }
        self.retire_all(old.drain(..old.len().saturating_sub(wanted)), Why::Surplus);
        self.rekey = old.iter().filter(|(_, it)| it.locked_out).map(|(place, _)| *place).collect();
        let overdue_at = |it: &Standing| match it.stage {
            Stage::Failed { .. } => now,
            _ => it.born + goal.patience,
        };
        match new.iter().map(|(_, it)| overdue_at(it)).min().filter(|_| self.model.is_some() && old.len() < wanted) {
            Some(at) if at <= now => self.copy = wanted - old.len(),
            Some(at) => self.look_again(at),
            None => {}
        }
    }

    /// Busy members are left to finish, and nothing starts until there is room for it.
    fn elastic(&mut self, goal: &Goal, [min, max]: [usize; 2], all: &[Standing], active: Vec<Placed<'_>>, now: Time) {
        let draining = all.iter().filter(|it| it.leaving && it.busy).count();
        self.wanted = goal.jobs.map_or(active.len() + draining, |jobs| min.saturating_add(jobs)).max(min).min(max);
        let (busy, idle): (Vec<_>, Vec<_>) = active.into_iter().partition(|(_, it)| it.busy);
        let (locked_out, idle): (Vec<_>, Vec<_>) = idle.into_iter().partition(|(_, it)| it.locked_out);
        // With no reading, a pod that looks idle may have a job.
        let (old, mut idle): (Vec<_>, Vec<_>) =
            idle.into_iter().partition(|(_, it)| it.outdated && goal.jobs.is_some());
        self.retire_all(locked_out, Why::LockedOut);
        self.retire_all(old, Why::Superseded);

        let serving = draining + busy.len() + idle.len();
        let room = max.saturating_sub(all.iter().filter(|it| it.takes_room()).count());
        self.start = self.wanted.saturating_sub(serving).min(room);

        let ripe_at = |it: &Standing| if it.stage == Stage::Unborn { now } else { it.born + goal.cooldown };
        idle.retain(|(_, it)| !it.is_halted());
        idle.sort_by_key(|(_, it)| ripe_at(it).max(now));
        for (count, (place, member)) in idle.into_iter().take(serving.saturating_sub(self.wanted)).enumerate() {
            match ripe_at(member) {
                at if at > now && serving - count <= max => self.look_again(at),
                _ => self.retire.push((place, Why::Surplus)),
            }
        }
    }
}

#[cfg(test)]
mod tests;
