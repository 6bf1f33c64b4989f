//! Shares out a user's own limit on requests per minute.
//!
//! Polls alone could use up any cap, and a renewal is a poll and then a reset. So polls that must wait keep their place
//! in a line, which brings every runner its turn, and they leave some of the cap for the requests that follow them.

use std::{collections::VecDeque, num::NonZeroU32};

use chrono::TimeDelta;
use longeron_core::Time;

const MINUTE: TimeDelta = TimeDelta::minutes(1);
/// How long after its turn a place in the line is kept.
const GRACE: TimeDelta = TimeDelta::seconds(30);

/// What a request is for, which decides how much of the cap it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// One that can be done without. It goes only if no poll is waiting.
    Optional,
    /// The read that starts a pass.
    Poll,
    /// A change, or a read that one needs.
    Work,
    /// A token's reset.
    Renewal,
}

#[derive(Debug, Default)]
pub(crate) struct Cap {
    /// When each recent request stops counting, soonest first.
    counted: VecDeque<(Time, Lane)>,
    /// What each waiting poll is about, and when it loses its place.
    line: Vec<(String, Time)>,
}

impl Cap {
    /// Counts a request about `subject` that is about to go, or says when to ask again.
    pub(crate) fn admit(&mut self, per_minute: NonZeroU32, lane: Lane, subject: &str, now: Time) -> Result<(), Time> {
        while self.counted.pop_front_if(|(until, _)| *until <= now).is_some() {}
        self.line.retain(|(_, until)| *until > now);
        let (limit, period) = window(per_minute);
        let room = room(limit, lane);
        let place = self.line.iter().position(|(waiting, _)| lane == Lane::Poll && waiting == subject);
        let turn = match lane {
            Lane::Optional | Lane::Poll => self.turn(room, place.unwrap_or(self.line.len()), period, now),
            Lane::Work => self.turn(room, 0, period, now).max(self.yield_to_polls(room).unwrap_or(now)),
            Lane::Renewal => self.turn(room, 0, period, now),
        };
        if turn > now {
            match place.and_then(|place| self.line.get_mut(place)) {
                Some((_, until)) => *until = turn + GRACE,
                None if lane == Lane::Poll => self.line.push((subject.into(), turn + GRACE)),
                None => {}
            }
            return Err(turn);
        }
        if let Some(place) = place {
            self.line.remove(place);
        }
        self.counted.push_back((now + period, lane));
        Ok(())
    }

    /// Whether any request still counts.
    pub(crate) fn is_in_use(&self, now: Time) -> bool {
        self.counted.back().is_some_and(|(until, _)| *until > now)
    }

    /// When there is room for a request that has `ahead` others before it.
    fn turn(&self, room: usize, ahead: usize, period: TimeDelta, now: Time) -> Time {
        let to_expire = (self.counted.len() + ahead % room).checked_sub(room);
        let first = to_expire.and_then(|index| self.counted.get(index)).map_or(now, |(until, _)| *until);
        first + period * i32::from(u16::try_from(ahead / room).unwrap_or(u16::MAX))
    }

    /// While polls wait, work has half its room, so that creates that keep failing cannot shut them out.
    fn yield_to_polls(&self, room: usize) -> Option<Time> {
        let work = self.counted.iter().rev().filter(|(_, lane)| *lane == Lane::Work);
        work.map(|(until, _)| *until).nth((room / 2).saturating_sub(1)).filter(|_| !self.line.is_empty())
    }
}

/// No change is made without a read just before it, so a cap of one is kept as two in two minutes.
fn window(per_minute: NonZeroU32) -> (usize, TimeDelta) {
    match per_minute.get() {
        1 => (2, MINUTE * 2),
        limit => (limit.try_into().unwrap_or(usize::MAX), MINUTE),
    }
}

/// A lane's requests go while fewer than this many count. At least 1, given a `limit` of at least 2.
fn room(limit: usize, lane: Lane) -> usize {
    let for_renewals = if limit < 4 { 0 } else { (limit / 8).max(1) };
    match lane {
        Lane::Renewal => limit,
        Lane::Work => limit - for_renewals,
        Lane::Optional | Lane::Poll => limit - for_renewals - for_renewals.max(1),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn at(seconds: i64) -> Time {
        Time::from_timestamp(seconds, 0).unwrap()
    }

    fn ask(cap: &mut Cap, limit: u32, lane: Lane, subject: impl ToString, now: i64) -> Result<(), Time> {
        cap.admit(limit.try_into().unwrap(), lane, &subject.to_string(), at(now))
    }

    #[test]
    fn each_lane_leaves_room_for_the_next() {
        let mut cap = Cap::default();
        for (lane, admitted) in [(Lane::Poll, 12), (Lane::Optional, 0), (Lane::Work, 2), (Lane::Renewal, 2)] {
            assert_eq!((0..20).filter(|n| ask(&mut cap, 16, lane, n, 0).is_ok()).count(), admitted, "{lane:?}");
        }
        assert_eq!(ask(&mut cap, 16, Lane::Renewal, "", 59), Err(at(60)));
        assert_eq!(ask(&mut cap, 16, Lane::Renewal, "", 60), Ok(()));
    }

    #[test]
    fn a_place_is_kept_until_a_little_after_its_turn() {
        let mut cap = Cap::default();
        assert_eq!(["a", "b"].map(|subject| ask(&mut cap, 2, Lane::Poll, subject, 0)), [Ok(()), Err(at(60))]);
        assert!(ask(&mut cap, 2, Lane::Poll, "a", 60).is_err());
        assert_eq!(ask(&mut cap, 2, Lane::Poll, "a", 90), Ok(()));
    }

    #[test]
    fn under_any_load_the_cap_holds_and_every_runner_is_renewed() {
        for limit in [1, 2, 3, 4, 7, 8, 30] {
            let (mut cap, mut sent, mut renewed) = (Cap::default(), Vec::new(), HashSet::new());
            for now in (0..14_400).step_by(5) {
                let mut send =
                    |lane, subject| ask(&mut cap, limit, lane, subject, now).map(|()| sent.push(now)).is_ok();
                // The same runners always ask first, and creates never stop coming where the cap has room for any.
                for runner in 0..20 {
                    if send(Lane::Poll, runner) {
                        send(Lane::Optional, runner);
                        if !renewed.contains(&runner) && send(Lane::Renewal, runner) {
                            renewed.insert(runner);
                        }
                    }
                    _ = limit >= 4 && send(Lane::Work, runner);
                }
            }
            assert_eq!(renewed.len(), 20, "cap {limit}");
            let (most, seconds) = if limit == 1 { (2, 120) } else { (limit as usize, 60) };
            assert!(sent.windows(most + 1).all(|run| run[most] - run[0] >= seconds), "cap {limit}");
        }
    }
}
