//! The things that can go wrong, enumerated from a recording.

use std::fmt;

/// A write, named so that it can be recognised in another run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Point {
    pub(super) writer: Writer,
    pub(super) side: Side,
    /// The method and what it acts on, with names and IDs left out.
    pub(super) label: String,
    /// How many such writes came before it. Those of a concurrent batch count in order of arrival.
    pub(super) index: usize,
}

/// One of a scenario's controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Writer {
    pub(super) index: usize,
    pub(super) name: &'static str,
    /// Whether it is the only one, so that its writes need no name.
    pub(super) alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Kubernetes,
    External,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Refused,
    ReplyLost,
    KilledBefore,
    KilledAfter,
    OvertakenBefore,
    OvertakenAfter,
    LandsLate,
}

/// What becomes of watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Weather {
    Delayed,
    /// At every write.
    Cut,
    /// At every write.
    Expired,
}

#[derive(Clone, Debug)]
pub(super) enum Trial {
    Fault(Point, Way),
    Watches(Weather),
    /// Two processes of each controller, throughout.
    Twins,
}

impl Trial {
    pub(super) fn all(writes: &[Point]) -> impl Iterator<Item = Self> {
        use Way::*;
        let ways = [Refused, ReplyLost, KilledBefore, KilledAfter, OvertakenBefore, OvertakenAfter, LandsLate];
        let faults = writes.iter().flat_map(move |point| {
            // A late write to Kubernetes is guarded by its version, which the overtaken runs test.
            let ways = ways.into_iter().filter(|way| *way != LandsLate || point.side == Side::External);
            ways.map(|way| Self::Fault(point.clone(), way))
        });
        faults.chain([Weather::Delayed, Weather::Cut, Weather::Expired].map(Self::Watches)).chain([Self::Twins])
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)?;
        if self.index > 0 {
            write!(f, " #{}", self.index + 1)?;
        }
        if self.writer.alone { Ok(()) } else { write!(f, " by {}", self.writer) }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(point @ Point { writer, .. }, way) => match way {
                Way::Refused => write!(f, "{point} is refused"),
                Way::ReplyLost => write!(f, "the reply to {point} is lost"),
                Way::KilledBefore => write!(f, "the {writer} is killed before {point}"),
                Way::KilledAfter => write!(f, "the {writer} is killed after {point}"),
                Way::OvertakenBefore => write!(f, "another {writer} overtakes before {point}"),
                Way::OvertakenAfter => write!(f, "another {writer} overtakes after {point}"),
                Way::LandsLate => write!(f, "{point} lands late"),
            },
            Self::Watches(Weather::Delayed) => f.write_str("watch events are delayed"),
            Self::Watches(Weather::Cut) => f.write_str("watches are cut"),
            Self::Watches(Weather::Expired) => f.write_str("watches expire"),
            Self::Twins => f.write_str("each controller runs twice over"),
        }
    }
}
