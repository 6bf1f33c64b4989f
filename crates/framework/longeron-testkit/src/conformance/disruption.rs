//! Lists the ways to disrupt a story, from the writes of its clean run.

use std::fmt;

/// A write, named so that it can be recognised in another run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Write {
    pub(super) writer: Writer,
    pub(super) server: Server,
    /// The method and what it acts on, with names and IDs left out.
    pub(super) label: String,
    /// How many writes with the same label came before it. Concurrent writes count in order of arrival.
    pub(super) index: usize,
}

/// One of a scenario's controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Writer {
    pub(super) index: usize,
    pub(super) name: &'static str,
    /// If so, descriptions of its writes leave its name out.
    pub(super) is_only_controller: bool,
}

/// Where a write goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Server {
    Kubernetes,
    External,
}

/// What goes wrong with a write. "Before" and "after" refer to the moment at which the server commits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WriteFault {
    Refused,
    ReplyLost,
    KilledBefore,
    KilledAfter,
    OvertakenBefore,
    OvertakenAfter,
    LandsLate,
}

/// What goes wrong with watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WatchFault {
    Delayed,
    /// Every write closes the connections of all watches.
    Cut,
    /// Every write ends all watches with 410 Gone.
    Expired,
}

/// The one thing that goes wrong in a rerun.
#[derive(Clone, Debug)]
pub(super) enum Disruption {
    /// A fault point.
    Write(Write, WriteFault),
    Watches(WatchFault),
    /// Two processes of each controller run from start to end.
    TwoReplicas,
}

impl Disruption {
    /// Every fault at every one of `writes`.
    pub(super) fn fault_points(writes: &[Write]) -> Vec<Self> {
        use WriteFault::*;
        let faults = [Refused, ReplyLost, KilledBefore, KilledAfter, OvertakenBefore, OvertakenAfter, LandsLate];
        let points = writes.iter().flat_map(|write| {
            // A late write to Kubernetes is guarded by its resourceVersion, which the `Overtaken` faults test.
            let faults = faults.into_iter().filter(|fault| *fault != LandsLate || write.server == Server::External);
            faults.map(|fault| Self::Write(write.clone(), fault))
        });
        points.collect()
    }

    /// The disruptions that last for a whole run.
    pub(super) fn others() -> Vec<Self> {
        use WatchFault::*;
        vec![Self::Watches(Delayed), Self::Watches(Cut), Self::Watches(Expired), Self::TwoReplicas]
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)?;
        if self.index > 0 {
            write!(f, " #{}", self.index + 1)?;
        }
        if self.writer.is_only_controller { Ok(()) } else { write!(f, " by {}", self.writer) }
    }
}

impl fmt::Display for Disruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(write @ Write { writer, .. }, fault) => match fault {
                WriteFault::Refused => write!(f, "{write} is refused"),
                WriteFault::ReplyLost => write!(f, "the reply to {write} is lost"),
                WriteFault::KilledBefore => write!(f, "the {writer} is killed before {write}"),
                WriteFault::KilledAfter => write!(f, "the {writer} is killed after {write}"),
                WriteFault::OvertakenBefore => write!(f, "another {writer} overtakes before {write}"),
                WriteFault::OvertakenAfter => write!(f, "another {writer} overtakes after {write}"),
                WriteFault::LandsLate => write!(f, "{write} lands late"),
            },
            Self::Watches(WatchFault::Delayed) => f.write_str("watch events are delayed"),
            Self::Watches(WatchFault::Cut) => f.write_str("watches are cut"),
            Self::Watches(WatchFault::Expired) => f.write_str("watches expire"),
            Self::TwoReplicas => f.write_str("each controller has two replicas"),
        }
    }
}
